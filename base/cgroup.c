#include "base/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/fork.h"

/* Reads one group's limit from its folder. */
typedef size_t reader(const char *folder);

/* The file's word number `skipped`, if that is a positive number. "max" and -1 mean no limit. */
static size_t number_in(const char *folder, const char *name, int skipped) {
    char line[64], *rest = line;
    weir_file_peek(weir_path_of("%s/%s", folder, name).text, line, sizeof line);
    for (; skipped > 0; skipped--) strsep(&rest, " ");
    long long number = rest ? strtoll(rest, NULL, 10) : 0;
    return number > 0 ? (size_t)number : SIZE_MAX;
}

static size_t cores_of(size_t quota, size_t period) {
    return quota == SIZE_MAX || period == SIZE_MAX ? SIZE_MAX : (quota + period - 1) / period;
}

/* Above memory.high a process is not killed, but is slowed to a crawl. */
static size_t memory_v2(const char *folder) {
    size_t most = number_in(folder, "memory.max", 0), high = number_in(folder, "memory.high", 0);
    return WEIR_MIN(most, high);
}

static size_t memory_v1(const char *folder) {
    return number_in(folder, "memory.limit_in_bytes", 0);
}

static size_t cores_v2(const char *folder) {
    return cores_of(number_in(folder, "cpu.max", 0), number_in(folder, "cpu.max", 1));
}

static size_t cores_v1(const char *folder) {
    return cores_of(number_in(folder, "cpu.cfs_quota_us", 0),
                    number_in(folder, "cpu.cfs_period_us", 0));
}

static size_t least_above(const char *mount, char *group, reader *read) {
    for (size_t least = SIZE_MAX;;) {
        size_t limit = read(weir_path_of("%s%s", mount, group).text);
        least = WEIR_MIN(least, limit);
        char *slash = strrchr(group, '/');
        if (!slash) return least;
        *slash = '\0';
    }
}

static bool lists(char *controllers, const char *wanted) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), wanted) == 0) return true;
    return false;
}

/* A line of /proc/self/cgroup is NUMBER:CONTROLLERS:GROUP, with no controllers in version 2. */
static size_t least_limit(const char *root, const char *controller, reader *v1, reader *v2) {
    FILE *file = weir_stream_open(weir_path_of("%s/proc/self/cgroup", root).text, "re");
    if (!file) return SIZE_MAX;
    size_t least = SIZE_MAX;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool unified = group && !*controllers;
        if (!group || (!unified && !lists(controllers, controller))) continue;
        weir_path mount = weir_path_of("%s/sys/fs/cgroup/%s", root, unified ? "" : controller);
        size_t limit = least_above(mount.text, group, unified ? v2 : v1);
        least = WEIR_MIN(least, limit);
    }
    weir_stream_close(file);
    return least;
}

size_t weir_cgroup_memory_bytes(const char *root) {
    return least_limit(root, "memory", memory_v1, memory_v2);
}

size_t weir_cgroup_cores(const char *root) { return least_limit(root, "cpu", cores_v1, cores_v2); }
