/* One planned fault: which calls are counted, which of them is struck, and how. */
#ifndef WEIR_TESTS_FAULTS_FAULT_H
#define WEIR_TESTS_FAULTS_FAULT_H

#include <stdbool.h>

typedef enum call_kind {
    CALL_READ = 1 << 0,
    CALL_WRITE = 1 << 1,
    CALL_CLOSE = 1 << 2, /* Of a file that was written, where NFS reports its errors. */
    CALL_SYNC = 1 << 3,
    CALL_RENAME = 1 << 4,
    CALL_CREATE = 1 << 5,
    CALL_REMOVE = 1 << 6,
    CALL_ALLOCATE = 1 << 7, /* Memory or a thread. */
    CALL_MAP = 1 << 8,      /* A file. */
} call_kind;

typedef enum verdict {
    VERDICT_PASS,
    VERDICT_FAIL, /* With errno set. */
    VERDICT_TEAR, /* A write gets half way. The next call is then struck. */
    VERDICT_CUT,  /* A file is truncated as soon as it is mapped. */
} verdict;

/* While set, this thread's calls are not counted: they are the log's own, or a sanitizer's. */
extern _Thread_local bool fault_spared;

/* Plans to strike call `number`, from 1, of those that the fault called `name` counts, and to write
 * that call's stack to `log_fd`. With 0, writes a line for each call: a hash of weir's part of its
 * stack. */
void fault_plan(const char *name, long number, int log_fd);
verdict fault_judge(call_kind kind);
/* Writes this thread's stack, and ends the fault. */
void fault_write_stack(int fd);

#endif
