/* Runs one list of operations on a back end and on the reference, and compares all their memory.
 * What the reference leaves alone must keep its value, which covers the inputs and the guards round
 * every buffer. Guards and unwritten outputs hold NaN, so a stray read shows as well.
 * Pointers are the back end's, for model 0: only operations and these functions may follow them. */
#ifndef WEIR_TESTS_KERNELS_RIG_H
#define WEIR_TESTS_KERNELS_RIG_H

#include "tests/kernels/cases.h"
#include "tests/kernels/reference.h"
#include "tests/testing.h"

enum { RIG_MODELS = 3, RIG_BUFFERS = 128, RIG_OPS = 1024 };

/* An operation's `last_uses`, by which a case offers it to be fused with the one before. */
enum { RIG_MAY_FUSE = UINT16_MAX };

/* A value may miss the reference's by absolute + relative * |reference|. */
typedef struct rig_tolerance {
    double relative, absolute;
} rig_tolerance;

typedef struct rig_buffer {
    const char *name;
    int64_t first, count;
    bool unchecked, holds_bytes;
} rig_buffer;

typedef struct rig {
    weir_backend *backend;
    float *memory;
    float *given, *result; /* The host's copies of `memory`, before and after. */
    double *exact;         /* The reference's. */
    uint64_t draws;

    char title[160];
    int models;
    int64_t used_floats; /* By each model. */
    rig_buffer buffers[RIG_BUFFERS];
    int buffer_count;
    weir_op ops[RIG_OPS], unfused_ops[RIG_OPS]; /* The back end's, and the reference's. */
    int op_count, unfused_count;
    weir_program *program;
    size_t workspace_bytes;
    reference_model references[RIG_MODELS]; /* Set their states before the first run. */
    weir_step_state states[RIG_MODELS];     /* The back end's, after a run. */
} rig;

/* A test whose cmocka state is an open rig, `r`. */
#define RIG_TEST(name)                                                                             \
    static void name##_on(rig *r);                                                                 \
    static void name(void **state) { name##_on(*state); }                                          \
    static void name##_on(rig *r)

rig *rig_open(weir_backend_opener *open);
void rig_close(rig *r);

/* Forgets all buffers and operations. Failures will quote the title. */
WEIR_PRINTF(3) void rig_start(rig *r, int models, const char *format, ...);

/* Buffers lie at every alignment that a float allows. Each model's input has other values. */
float *rig_output(rig *r, const char *name, int64_t count);
float *rig_input(rig *r, const char *name, int64_t count, double low, double high);
/* An output, or an input if the operation adds to it. */
float *rig_sum(rig *r, const char *name, int64_t count, bool accumulates);
float *rig_classes(rig *r, int64_t count, int classes);
void rig_fill(rig *r, const float *at, int64_t count, double low, double high);
void rig_set(rig *r, int model, const float *at, float value);
uint8_t *rig_bytes(rig *r, const char *name, int64_t count);
void rig_set_byte(rig *r, int model, const uint8_t *buffer, int64_t index, uint8_t value);
/* Gives each value a whole multiple of `step` that is no less than `least`, to make ties. */
void rig_coarsen(rig *r, const float *at, int64_t count, double step, double least);
/* For a buffer that the back end may use as it likes. */
void rig_leave_unchecked(rig *r, const void *at);

/* For both the back end and the reference. */
void rig_add(rig *r, weir_op op);

/* The first run records the program. Each starts from the values that the last one left. */
void rig_run(rig *r, int times);
float rig_result(const rig *r, int model, const float *at);
/* A hash of these results in every model. */
uint64_t rig_digest(const rig *r, const float *at, int64_t count);
double *rig_exact(const rig *r, int model, const float *at);

/* For a sum of terms of order 1, which may be off by about as many roundings. */
static inline rig_tolerance rig_for_sums_of(int terms) {
    return (rig_tolerance){2e-6, 1e-7 * (terms + 8)};
}

/* rig_run, the same on the reference, and the comparison. */
void rig_check(rig *r, int times, rig_tolerance tolerance);

#endif
