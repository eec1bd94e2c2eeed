#include "store/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct visit_in_progress {
    uintptr_t start;
    size_t size_bytes;
    sigjmp_buf escape;
} visit_in_progress;

/* Any other model may allocate on a thread's first access, which a signal handler must not. */
static _Thread_local visit_in_progress *volatile current __attribute__((tls_model("initial-exec")));
static struct sigaction earlier;

static void pass_on(int number, siginfo_t *info, void *context) {
    bool is_fault = info->si_code > 0; /* As opposed to a signal that someone sent. */
    if (earlier.sa_handler == SIG_IGN && !is_fault) return;
    if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    if (earlier.sa_flags & SA_RESETHAND) signal(number, SIG_DFL);
    if (earlier.sa_flags & SA_SIGINFO)
        earlier.sa_sigaction(number, info, context);
    else
        earlier.sa_handler(number);
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    visit_in_progress *visit = current;
    if (visit && info->si_code > 0 && (uintptr_t)info->si_addr - visit->start < visit->size_bytes)
        siglongjmp(visit->escape, 1);
    pass_on(number, info, context);
}

static void install_guard(void) {
    /* With the signal left unblocked, a visit need not save the mask, which is a system call. */
    struct sigaction guard = {.sa_sigaction = on_bus_error,
                              .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGBUS, &guard, &earlier);
}

void weir_guard_mappings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_guard);
}

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static bool survives(visit_in_progress *guarded, weir_visitor *visit, const uint8_t *bytes,
                     void *argument) {
    if (sigsetjmp(guarded->escape, 0) != 0) return false;
    current = guarded;
    visit(bytes, argument);
    return true;
}

static uint8_t *map_file(void *at, size_t size_bytes, int fd, uint64_t offset) {
    int flags = MAP_PRIVATE | MAP_POPULATE | (at ? MAP_FIXED : 0);
    return mmap(at, size_bytes, PROT_READ, flags, fd, (off_t)offset);
}

void weir_mapping_range_drop(weir_mapping_range *range) {
    if (range->base) munmap(range->base, WEIR_MAPPING_RANGE_BYTES);
    *range = (weir_mapping_range){0};
}

/* A fixed mapping that fails may leave a hole, which is then any thread's to take. */
static void drop_all_but(weir_mapping_range *range, size_t hole_bytes) {
    int cause = errno;
    size_t after_hole = range->used_bytes + hole_bytes;
    munmap(range->base, range->used_bytes);
    munmap(range->base + after_hole, WEIR_MAPPING_RANGE_BYTES - after_hole);
    *range = (weir_mapping_range){0};
    errno = cause;
}

static uint8_t *map_in_range(weir_mapping_range *range, size_t size_bytes, int fd,
                             uint64_t offset) {
    if (range->used_bytes + size_bytes > WEIR_MAPPING_RANGE_BYTES) weir_mapping_range_drop(range);
    if (!range->base) {
        void *reserved =
            mmap(NULL, WEIR_MAPPING_RANGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (reserved == MAP_FAILED) return MAP_FAILED;
        range->base = reserved;
    }
    uint8_t *mapped = map_file(range->base + range->used_bytes, size_bytes, fd, offset);
    if (mapped == MAP_FAILED)
        drop_all_but(range, size_bytes);
    else
        range->used_bytes += size_bytes;
    return mapped;
}

weir_visit_result weir_mapping_visit(weir_mapping_range *range, int fd, uint64_t offset,
                                     size_t size_bytes, weir_visitor *visit, void *argument) {
    size_t page = page_bytes(), lead_bytes = offset % page;
    size_t mapped_bytes = (lead_bytes + size_bytes + page - 1) / page * page;
    bool alone = !range || mapped_bytes > WEIR_MAPPING_RANGE_BYTES / 2;
    uint8_t *base = alone ? map_file(NULL, mapped_bytes, fd, offset - lead_bytes)
                          : map_in_range(range, mapped_bytes, fd, offset - lead_bytes);
    if (base == MAP_FAILED) return WEIR_VISIT_REFUSED;
    visit_in_progress guarded = {.start = (uintptr_t)base, .size_bytes = mapped_bytes};
    bool done = survives(&guarded, visit, base + lead_bytes, argument);
    current = NULL;
    if (alone) munmap(base, mapped_bytes);
    return done ? WEIR_VISIT_DONE : WEIR_VISIT_FAULTED;
}

size_t weir_mapping_bytes(size_t size_bytes) { return size_bytes + 2 * page_bytes(); }
