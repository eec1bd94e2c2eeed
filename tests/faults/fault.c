#include "tests/faults/fault.h"

#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TAKES_ROOM = CALL_WRITE | CALL_CREATE,
    CHANGES_DISK = TAKES_ROOM | CALL_SYNC | CALL_RENAME | CALL_REMOVE,
    MOST_FRAMES = 48,
};

typedef struct fault {
    const char *name;
    int calls;
    int error; /* 0 kills the process. */
    bool lasts, tears, stalls;
} fault;

static const fault faults[] = {
    {"none", 0},
    {"read", CALL_READ, EIO},
    {"write", CALL_WRITE, EIO},
    {"close", CALL_CLOSE, EIO},
    {"fsync", CALL_SYNC, EIO},
    {"rename", CALL_RENAME, EIO},
    {"create", CALL_CREATE, EIO},
    {"remove", CALL_REMOVE, EIO},
    {"full", TAKES_ROOM, ENOSPC, .lasts = true, .tears = true},
    {"kill", CHANGES_DISK, 0, .lasts = true, .tears = true},
    {"stall", CHANGES_DISK, .stalls = true},
    {"allocate", CALL_ALLOCATE, ENOMEM},
    {"starve", CALL_ALLOCATE, ENOMEM, .lasts = true},
    {"cut", CALL_MAP},
};

static const fault *planned = faults;
static long struck_number;
static atomic_long counted;
static int log_file;
static uintptr_t library_start, library_bytes; /* Of libweir. */
_Thread_local bool fault_spared;

static int find_library(struct dl_phdr_info *object, size_t size_bytes, void *unused) {
    (void)size_bytes, (void)unused;
    if (!strstr(object->dlpi_name, "libweir.")) return 0;
    library_start = object->dlpi_addr;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD) library_bytes = part->p_vaddr + part->p_memsz;
    return 1;
}

void fault_plan(const char *name, long number, int log_fd) {
    const fault *found = faults;
    while (strcmp(found->name, name) != 0)
        if (++found == faults + sizeof faults / sizeof *faults) abort();
    dl_iterate_phdr(find_library, NULL);
    struck_number = number;
    log_file = log_fd;
    planned = found;
}

static void write_stack(int fd) {
    void *frames[MOST_FRAMES];
    backtrace_symbols_fd(frames, backtrace(frames, MOST_FRAMES), fd);
}

void fault_write_stack(int fd) {
    planned = faults;
    write_stack(fd);
}

static void write_stack_hash(int fd) {
    void *frames[MOST_FRAMES];
    uintptr_t hash = 0;
    for (int i = backtrace(frames, MOST_FRAMES); i-- > 0;) {
        uintptr_t offset = (uintptr_t)frames[i] - library_start;
        if (offset < library_bytes) hash = hash * 31 + offset;
    }
    dprintf(fd, "%jx\n", (uintmax_t)hash);
}

verdict fault_judge(call_kind kind) {
    const fault *self = planned;
    if (fault_spared || !(self->calls & kind)) return VERDICT_PASS;
    long number = ++counted;
    fault_spared = true;
    if (struck_number == 0) write_stack_hash(log_file);
    if (number == struck_number) write_stack(log_file);
    fault_spared = false;
    if (struck_number == 0 || number < struck_number || (number > struck_number && !self->lasts))
        return VERDICT_PASS;
    if (self->stalls) return raise(SIGSTOP), VERDICT_PASS;
    if (kind == CALL_MAP) return VERDICT_CUT;
    if (kind == CALL_WRITE && self->tears && number == struck_number) return VERDICT_TEAR;
    if (self->error == 0) raise(SIGKILL);
    errno = self->error;
    return VERDICT_FAIL;
}
