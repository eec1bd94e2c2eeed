#include "base/host.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/fork.h"

/* The number after `label` on the first line that starts with it, or `otherwise`. */
static size_t read_number(const char *path, const char *label, size_t unit, size_t otherwise) {
    FILE *file = weir_stream_open(path, "re");
    if (!file) return otherwise;
    size_t value = otherwise, label_length = strlen(label);
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, label, label_length) != 0) continue;
        char *end = NULL;
        size_t number = strtoull(line + label_length, &end, 10);
        if (end != line + label_length) value = number * unit;
        break;
    }
    weir_stream_close(file);
    return value;
}

static size_t environment_number(const char *name) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static size_t slurm_limit_bytes(void) {
    size_t mib = environment_number("SLURM_MEM_PER_NODE");
    if (mib == 0)
        mib = environment_number("SLURM_MEM_PER_CPU") * environment_number("SLURM_CPUS_ON_NODE");
    return mib ? mib << 20 : SIZE_MAX;
}

weir_limit weir_host_budget(const weir_context *context) {
    if (context->budget_bytes > 0) return (weir_limit){(size_t)context->budget_bytes, "--mem"};
    const weir_limit limits[] = {
        {(size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE), "physical RAM"},
        {weir_cgroup_memory_bytes(""), "the cgroup's limit"},
        {slurm_limit_bytes(), "the Slurm allocation"},
    };
    weir_limit least = limits[0];
    for (int i = 1; i < WEIR_COUNT(limits); i++)
        if (limits[i].bytes < least.bytes) least = limits[i];
    return least;
}

size_t weir_host_available_bytes(void) {
    return read_number("/proc/meminfo", "MemAvailable:", 1024, SIZE_MAX);
}

/* The kernel refuses a mask that is shorter than the machine's. */
static size_t count_affinity(void) {
    cpu_set_t allowed[8];
    return sched_getaffinity(0, sizeof allowed, allowed) == 0
               ? (size_t)CPU_COUNT_S(sizeof allowed, allowed)
               : (size_t)sysconf(_SC_NPROCESSORS_ONLN);
}

weir_cores weir_host_cores(const weir_context *context) {
    if (context->threads > 0) return (weir_cores){context->threads, "--threads"};
    const size_t of_task = environment_number("SLURM_CPUS_PER_TASK");
    const size_t of_job = environment_number("SLURM_CPUS_ON_NODE");
    const size_t quota = weir_cgroup_cores("");
    weir_cores least = {(int)WEIR_MAX(count_affinity(), 1), "the affinity mask", true};
    if (quota < (size_t)least.count) least = (weir_cores){(int)quota, "the cgroup's quota", true};
    const size_t allotted = of_task ? of_task : of_job;
    if (allotted > 0 && allotted <= (size_t)least.count)
        least = (weir_cores){(int)allotted, "the Slurm allocation", .shared = !of_task};
    return least;
}

size_t weir_host_resident_bytes(void) {
    return read_number("/proc/self/status", "VmRSS:", 1024, 0);
}

/* Not getrusage, whose peak includes the process that this one was forked from. */
size_t weir_host_peak_resident_bytes(void) {
    return read_number("/proc/self/status", "VmHWM:", 1024, 0);
}

double weir_host_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
