#include "tests/kernels/rig.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/arena.h"

/* `memory` holds each model in turn, with its step state first, and then the workspace. */
enum {
    MEMORY_FLOATS = 9 << 20,
    WORKSPACE_BYTES = 60 << 20,
    STATE_FLOATS = sizeof(weir_step_state) / sizeof(float),
    GUARD_FLOATS = 36,
};

typedef union float_bits {
    uint32_t bits;
    float value;
} float_bits;

static const float_bits guard = {0x7FC0BAD0};

static bool is_guard(float x) { return (float_bits){.value = x}.bits == guard.bits; }

rig *rig_open(weir_backend_opener *open) {
    const size_t bytes = MEMORY_FLOATS * sizeof(float) + WORKSPACE_BYTES;
    weir_error err = {0};
    rig *r = calloc(1, sizeof *r);
    if (!r) fail_now("out of memory");
    assert_ok(open(&r->backend, &err));
    void *memory = NULL;
    if (weir_backend_uses_host_memory(r->backend))
        memory = aligned_alloc(WEIR_ARENA_ALIGNMENT, bytes);
    else
        assert_ok(r->backend->ops->allocate(r->backend, bytes, &memory, &err));
    r->memory = memory;
    r->given = malloc(MEMORY_FLOATS * sizeof *r->given);
    r->result = malloc(MEMORY_FLOATS * sizeof *r->result);
    r->exact = malloc(MEMORY_FLOATS * sizeof *r->exact);
    if (!r->memory || !r->given || !r->result || !r->exact) fail_now("out of memory");
    return r;
}

void rig_close(rig *r) {
    bool ours = weir_backend_uses_host_memory(r->backend);
    weir_backend_close(r->backend);
    if (ours) free(r->memory);
    free(r->given);
    free(r->result);
    free(r->exact);
    free(r);
}

static int64_t origin_of(const rig *r, int model) {
    return (int64_t)model * (MEMORY_FLOATS / r->models);
}

static int64_t index_of(const rig *r, int model, const float *at) {
    return origin_of(r, model) + (at - r->memory);
}

void rig_set(rig *r, int model, const float *at, float value) {
    r->exact[index_of(r, model, at)] = r->given[index_of(r, model, at)] = value;
}

static void add_guards(rig *r, int64_t count) {
    assert_true(r->used_floats + count <= MEMORY_FLOATS / r->models);
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < count; i++)
            rig_set(r, model, r->memory + r->used_floats + i, guard.value);
    r->used_floats += count;
}

void rig_start(rig *r, int models, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(r->title, sizeof r->title, format, args);
    va_end(args);
    assert_in_range(models, 1, RIG_MODELS);
    r->models = models;
    r->used_floats = r->buffer_count = r->op_count = r->unfused_count = 0;
    r->program = NULL;
    for (int model = 0; model < models; model++)
        r->references[model] = (reference_model){
            r->memory, r->exact + origin_of(r, model), r->exact, {.seed = 1000 + model}};
    rig_leave_unchecked(r, rig_output(r, "the step state", STATE_FLOATS));
}

float *rig_output(rig *r, const char *name, int64_t count) {
    assert_true(r->buffer_count < RIG_BUFFERS);
    float *at = r->memory + r->used_floats;
    r->buffers[r->buffer_count++] = (rig_buffer){name, r->used_floats, count};
    add_guards(r, count + GUARD_FLOATS + (int64_t)(weir_random_at(1, r->draws++) % 16));
    return at;
}

void rig_fill(rig *r, const float *at, int64_t count, double low, double high) {
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < count; i++)
            rig_set(r, model, at + i,
                    (float)(low + (high - low) * weir_random_unit_at(2, r->draws++)));
}

float *rig_input(rig *r, const char *name, int64_t count, double low, double high) {
    float *at = rig_output(r, name, count);
    rig_fill(r, at, count, low, high);
    return at;
}

float *rig_sum(rig *r, const char *name, int64_t count, bool accumulates) {
    return accumulates ? rig_input(r, name, count, -1, 1) : rig_output(r, name, count);
}

float *rig_classes(rig *r, int64_t count, int classes) {
    float *at = rig_output(r, "classes", count);
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < count; i++)
            rig_set(r, model, at + i, (float)(weir_random_at(3, r->draws++) % classes));
    return at;
}

void rig_set_byte(rig *r, int model, const uint8_t *buffer, int64_t index, uint8_t value) {
    ((uint8_t *)&r->given[index_of(r, model, (const float *)buffer)])[index] = value;
    reference_bytes(&r->references[model], buffer)[index] = value;
}

uint8_t *rig_bytes(rig *r, const char *name, int64_t count) {
    int64_t floats = weir_divide_up(count, sizeof(float));
    uint8_t *at = (uint8_t *)rig_output(r, name, floats);
    r->buffers[r->buffer_count - 1].holds_bytes = true;
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < floats * (int)sizeof(float); i++)
            rig_set_byte(r, model, at, i, 0xEE);
    return at;
}

void rig_coarsen(rig *r, const float *at, int64_t count, double step, double least) {
    for (int model = 0; model < r->models; model++)
        for (int64_t i = 0; i < count; i++)
            rig_set(r, model, at + i,
                    (float)fmax(least, step * round(*rig_exact(r, model, at + i) / step)));
}

void rig_leave_unchecked(rig *r, const void *at) {
    for (int i = 0; i < r->buffer_count; i++)
        r->buffers[i].unchecked |= r->memory + r->buffers[i].first == at;
}

void rig_add(rig *r, weir_op op) {
    assert_true(r->unfused_count < RIG_OPS);
    r->unfused_ops[r->unfused_count++] = op;
    weir_fusion fusion = WEIR_FUSION_NONE;
    if (op.last_uses) fusion = r->backend->ops->fuse(r->backend, &r->ops[r->op_count - 1], 1, &op);
    if (fusion == WEIR_FUSION_MERGED) return;
    if (fusion) r->ops[r->op_count - 1].fused = (uint8_t)fusion;
    r->ops[r->op_count++] = op;
}

static char *workspace_of(const rig *r) { return (char *)(r->memory + MEMORY_FLOATS); }

/* The list is recorded from a copy that is then freed, since no pointer to it may be kept. */
static void record(rig *r) {
    weir_backend *backend = r->backend;
    weir_error err = {0};
    weir_op *ops = malloc(sizeof r->ops);
    if (!ops) fail_now("out of memory");
    memcpy(ops, r->ops, sizeof r->ops);
    weir_op_list list = {ops, r->op_count, (weir_step_state *)r->memory, r->models,
                         origin_of(r, 1) * sizeof(float)};
    r->workspace_bytes = backend->ops->needs(backend, &list).workspace_bytes;
    assert_true(r->workspace_bytes + sizeof guard <= WORKSPACE_BYTES);
    assert_ok(backend->ops->write(backend, workspace_of(r) + r->workspace_bytes, &guard,
                                  sizeof guard, &err));
    assert_ok(backend->ops->record(backend, &list, workspace_of(r), &r->program, &err));
    free(ops);
}

void rig_run(rig *r, int times) {
    weir_backend *backend = r->backend;
    weir_error err = {0};
    const size_t bytes = r->used_floats * sizeof(float);
    for (int model = 0; model < r->models && !r->program; model++) {
        int64_t at = origin_of(r, model);
        memcpy(r->given + at, &r->references[model].state, sizeof(weir_step_state));
        assert_ok(backend->ops->write(backend, r->memory + at, r->given + at, bytes, &err));
    }
    if (!r->program) record(r);
    assert_ok(backend->ops->replay(backend, r->program, times, &err));
    for (int model = 0; model < r->models; model++) {
        int64_t at = origin_of(r, model);
        assert_ok(backend->ops->read(backend, r->result + at, r->memory + at, bytes, &err));
        memcpy(&r->states[model], r->result + at, sizeof(weir_step_state));
    }
    float beyond = 0;
    assert_ok(backend->ops->read(backend, &beyond, workspace_of(r) + r->workspace_bytes,
                                 sizeof beyond, &err));
    if (!is_guard(beyond)) fail_now("%s: the workspace was overrun", r->title);
}

float rig_result(const rig *r, int model, const float *at) {
    return r->result[index_of(r, model, at)];
}

uint64_t rig_digest(const rig *r, const float *at, int64_t count) {
    uint64_t digest = 0;
    for (int model = 0; model < r->models; model++)
        digest = XXH64(r->result + index_of(r, model, at), count * sizeof(float), digest);
    return digest;
}

double *rig_exact(const rig *r, int model, const float *at) {
    return r->exact + index_of(r, model, at);
}

static bool is_near(double got, double want, rig_tolerance tolerance) {
    if (isnan(want)) return isnan(got);
    return got == want || fabs(got - want) <= tolerance.absolute + tolerance.relative * fabs(want);
}

static bool is_right(const rig *r, int64_t i, rig_tolerance tolerance) {
    if (r->exact[i] == r->given[i] || is_guard((float)r->exact[i]))
        return r->result[i] == r->given[i] || (is_guard(r->result[i]) && is_guard(r->given[i]));
    if (is_guard(r->result[i])) return false;
    return is_near(r->result[i], r->exact[i], tolerance);
}

static void compare_bytes(const rig *r, int model, const rig_buffer *buffer) {
    int64_t at = origin_of(r, model) + buffer->first;
    const uint8_t *got = (uint8_t *)&r->result[at], *want = (uint8_t *)&r->exact[at];
    for (size_t i = 0; i < buffer->count * sizeof(float); i++)
        if (got[i] != want[i])
            fail_now("%s: model %d: %s[%zu] is %d, not %d", r->title, model, buffer->name, i,
                     got[i], want[i]);
}

static void compare_buffer(const rig *r, int model, int b, rig_tolerance tolerance) {
    const rig_buffer *buffer = &r->buffers[b];
    int64_t end = b + 1 < r->buffer_count ? buffer[1].first : r->used_floats;
    if (buffer->holds_bytes && !buffer->unchecked) compare_bytes(r, model, buffer);
    bool guards_only = buffer->unchecked || buffer->holds_bytes;
    for (int64_t i = guards_only ? buffer->count : 0; buffer->first + i < end; i++) {
        int64_t at = origin_of(r, model) + buffer->first + i;
        if (!is_right(r, at, tolerance))
            fail_now("%s: model %d: %s[%ld] of %ld is %.9g, not %.9g", r->title, model,
                     buffer->name, (long)i, (long)buffer->count, r->result[at], r->exact[at]);
    }
}

static void compare_state(const rig *r, int model, rig_tolerance tolerance) {
    const weir_step_state *got = &r->states[model], *want = &r->references[model].state;
    assert_int_equal(got->position.slot_row, want->position.slot_row);
    assert_int_equal(got->position.next_row, want->position.next_row);
    assert_int_equal(got->batch_row, want->batch_row);
    assert_int_equal(got->step, want->step);
    if (!is_near(got->rate, want->rate, (rig_tolerance){1e-6, 1e-12}))
        fail_now("%s: model %d: the rate is %.9g, not %.9g", r->title, model, got->rate,
                 want->rate);
    if (!is_near(got->loss_sum, want->loss_sum, tolerance))
        fail_now("%s: model %d: the loss is %.9g, not %.9g", r->title, model, got->loss_sum,
                 want->loss_sum);
}

void rig_check(rig *r, int times, rig_tolerance tolerance) {
    rig_run(r, times);
    for (int model = 0; model < r->models; model++) {
        for (int time = 0; time < times; time++)
            reference_run(&r->references[model], r->unfused_ops, r->unfused_count);
        for (int b = 0; b < r->buffer_count; b++) compare_buffer(r, model, b, tolerance);
        compare_state(r, model, tolerance);
    }
}
