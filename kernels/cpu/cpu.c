/* The back end's table. Every call has finished when it returns, so events have nothing to do. */
#include "kernels/cpu/cpu.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/task.h"
#include "kernels/cpu/team.h"

/* Which vector code this CPU can run. This file is compiled for the oldest of them. */

#ifdef __x86_64__
#define ON_X86(kernels) (kernels)
#else
#define ON_X86(kernels) NULL
#endif

static const struct {
    const char *name, *description;
    const weir_cpu_kernels *kernels;
} sets[] = {
    [WEIR_ISA_PORTABLE] = {"portable", "portable", &weir_kernels_portable},
    [WEIR_ISA_AVX2] = {"avx2", "AVX2", ON_X86(&weir_kernels_avx2)},
    [WEIR_ISA_AVX512] = {"avx512", "AVX-512", ON_X86(&weir_kernels_avx512)},
};

weir_isa weir_isa_widest(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return WEIR_ISA_PORTABLE;
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return wide ? WEIR_ISA_AVX512 : WEIR_ISA_AVX2;
#else
    return WEIR_ISA_PORTABLE;
#endif
}

/* Fails if this CPU lacks `isa`. */
static weir_status find_kernels(const weir_cpu_kernels **kernels, weir_isa isa, weir_error *err) {
    if (isa > weir_isa_widest())
        return weir_fail(err, WEIR_ERR_DEVICE, "this CPU lacks %s; the widest that it has is %s",
                         sets[isa].description, sets[weir_isa_widest()].description);
    *kernels = sets[isa].kernels;
    return WEIR_OK;
}

weir_status weir_cpu_choose_isa(weir_isa *isa, weir_error *err) {
    const char *cap = getenv("WEIR_ISA");
    *isa = weir_isa_widest();
    if (!cap || !*cap) return WEIR_OK;
    for (int i = 0; i < WEIR_COUNT(sets); i++) {
        if (strcmp(cap, sets[i].name) != 0) continue;
        *isa = WEIR_MIN(*isa, (weir_isa)i);
        return WEIR_OK;
    }
    return weir_fail(err, WEIR_ERR_USAGE,
                     "the environment variable WEIR_ISA is '%s'; set it to avx512, avx2 or "
                     "portable, or unset it",
                     cap);
}

enum {
    CODE_BYTES = 768 << 10, /* Pages of the kernels and libm that a step first touches. */
    PROGRAMS_ALLOWED_FOR = 8,
};

struct weir_event {
    char unused;
};

struct weir_program {
    weir_program *next;
    int models;
    weir_task_list first; /* Model 0's. The others' tasks follow. */
    weir_cpu_task tasks[];
};

typedef struct cpu_backend {
    weir_backend base;
    const weir_cpu_kernels *kernels;
    weir_isa isa;
    weir_cpu_planner planner; /* With nothing planned. */
    weir_event event;
    weir_program *programs;
    weir_team *team;
    int team_threads;
    /* Measuring oneDNN loads it, so it counts even if that list is given up. */
    size_t onednn_code_bytes;
} cpu_backend;

/* Two operations are fused if the plan of the first would take the second. */
static weir_fusion cpu_fuse(weir_backend *self, weir_op *group, int count, const weir_op *next) {
    const cpu_backend *cpu = (cpu_backend *)self;
    if (weir_op_merge_activation(&group[count - 1], next)) return WEIR_FUSION_MERGED;
    if (count > 1) return WEIR_FUSION_NONE;
    weir_cpu_planner trial = cpu->planner;
    weir_op pair[] = {*group, *next};
    pair->fused = WEIR_FUSION_AT_ONCE;
    cpu->kernels->plans[pair->kind](&trial, pair);
    return trial.took_next;
}

static void *shifted(const void *pointer, size_t bytes) {
    return pointer ? (char *)pointer + bytes : NULL;
}

/* The same operation on the model that lies `bytes` further on. */
static weir_op shifted_op(const weir_op *op, size_t bytes) {
    weir_op own = *op;
    for (int i = 0; i < weir_op_buffer_count(op); i++)
        weir_op_set_buffer(&own, i, shifted(weir_op_buffer(op, i), bytes));
    if (op->kind == WEIR_OP_COPY && op->copy.route == WEIR_COPY_FETCH)
        own.copy.from = op->copy.from;
    return own;
}

/* The tasks of one model. With NULL `tasks` it only counts them. */
static weir_cpu_planner plan_model(const cpu_backend *cpu, const weir_op_list *list, int model,
                                   weir_cpu_task *tasks) {
    const size_t bytes = model * list->model_stride_bytes;
    weir_cpu_planner p = cpu->planner;
    p.state = shifted(list->state, bytes);
    p.tasks = tasks;
    for (const weir_op *op = list->ops; op < list->ops + list->count; op += p.took_next ? 2 : 1) {
        const weir_op pair[] = {shifted_op(op, bytes), shifted_op(op->fused ? op + 1 : op, bytes)};
        p.took_next = WEIR_FUSION_NONE;
        cpu->kernels->plans[op->kind](&p, pair);
    }
    return p;
}

static size_t program_bytes(const weir_op_list *list, weir_cpu_planner plan) {
    return sizeof(weir_program) + sizeof(weir_cpu_task) * list->models * plan.task_count;
}

static weir_backend_needs cpu_needs(weir_backend *self, const weir_op_list *list) {
    cpu_backend *cpu = (cpu_backend *)self;
    const weir_cpu_planner plan = plan_model(cpu, list, 0, NULL);
    if (plan.uses_onednn) cpu->onednn_code_bytes = weir_onednn_code_bytes();
    size_t onednn_bytes =
        cpu->onednn_code_bytes +
        (plan.uses_onednn ? weir_onednn_running_bytes(cpu->isa, plan.threads) : 0);
    return (weir_backend_needs){
        .workspace_bytes = plan.threads * (sizeof(weir_scratch) + plan.room_floats * sizeof(float)),
        .host_overhead_bytes = CODE_BYTES + PROGRAMS_ALLOWED_FOR * program_bytes(list, plan) +
                               (size_t)(plan.threads - 1) * WEIR_THREAD_BYTES + onednn_bytes,
    };
}

static weir_status cpu_copy(weir_backend *self, void *to, const void *from, size_t bytes,
                            weir_error *err) {
    (void)self, (void)err;
    if (bytes > 0) memmove(to, from, bytes);
    return WEIR_OK;
}

static weir_status cpu_event_create(weir_backend *self, weir_event **event, weir_error *err) {
    (void)err;
    *event = &((cpu_backend *)self)->event;
    return WEIR_OK;
}

static weir_status cpu_host_wait(weir_backend *self, weir_event *event, weir_error *err) {
    (void)self, (void)event, (void)err;
    return WEIR_OK;
}

static weir_status cpu_event_mark(weir_backend *self, weir_event *event, weir_queue queue,
                                  weir_error *err) {
    (void)self, (void)event, (void)queue, (void)err;
    return WEIR_OK;
}

static weir_status cpu_queue_wait(weir_backend *self, weir_queue queue, weir_event *event,
                                  weir_error *err) {
    (void)queue;
    return cpu_host_wait(self, event, err);
}

static weir_status cpu_record(weir_backend *self, const weir_op_list *list, void *workspace,
                              weir_program **program, weir_error *err) {
    cpu_backend *cpu = (cpu_backend *)self;
    assert(workspace && (uintptr_t)workspace % WEIR_ARENA_ALIGNMENT == 0);
    const weir_cpu_planner plan = plan_model(cpu, list, 0, NULL);
    weir_program *made = malloc(program_bytes(list, plan));
    if (!made) return weir_fail_memory(err);
    weir_cpu_task *tasks = made->tasks;
    for (int model = 0; model < list->models; model++, tasks += plan.task_count)
        plan_model(cpu, list, model, tasks);
    made->next = cpu->programs;
    made->models = list->models;
    made->first =
        (weir_task_list){made->tasks, plan.task_count, plan.threads, workspace, plan.room_floats};
    *program = cpu->programs = made;
    return WEIR_OK;
}

/* Threads start only when a program has work for them, since each takes memory. */
static weir_status grow_team(cpu_backend *cpu, int threads, weir_error *err) {
    if (threads <= cpu->team_threads) return WEIR_OK;
    weir_team_close(cpu->team);
    cpu->team_threads = 0;
    WEIR_TRY(weir_team_open(&cpu->team, threads, err));
    cpu->team_threads = threads;
    return WEIR_OK;
}

/* Models share nothing that they write, so each takes all its steps while it is in the cache. */
static weir_status cpu_replay(weir_backend *self, weir_program *program, int times,
                              weir_error *err) {
    cpu_backend *cpu = (cpu_backend *)self;
    weir_task_list list = program->first;
    WEIR_TRY(grow_team(cpu, list.threads, err));
    for (int model = 0; model < program->models; model++, list.tasks += list.count)
        if (!weir_team_run(cpu->team, &list, times)) return weir_fail_memory(err);
    return WEIR_OK;
}

static weir_status cpu_reset(weir_backend *self, weir_error *err) {
    (void)err;
    cpu_backend *cpu = (cpu_backend *)self;
    while (cpu->programs) {
        weir_program *next = cpu->programs->next;
        free(cpu->programs);
        cpu->programs = next;
    }
    return WEIR_OK;
}

static void cpu_close(weir_backend *self) {
    cpu_backend *cpu = (cpu_backend *)self;
    cpu_reset(self, NULL);
    weir_team_close(cpu->team);
    free(cpu);
}

static const weir_backend_ops cpu_ops = {
    .fuse = cpu_fuse,
    .needs = cpu_needs,
    .write = cpu_copy,
    .read = cpu_copy,
    .event_create = cpu_event_create,
    .event_mark = cpu_event_mark,
    .queue_wait = cpu_queue_wait,
    .host_wait = cpu_host_wait,
    .record = cpu_record,
    .replay = cpu_replay,
    .reset = cpu_reset,
    .close = cpu_close,
};

weir_status weir_cpu_open(weir_backend **backend, weir_isa isa, int threads, weir_error *err) {
    assert(threads >= 1);
    *backend = NULL;
    const weir_cpu_kernels *kernels = NULL;
    WEIR_TRY(find_kernels(&kernels, isa, err));
    cpu_backend *cpu = malloc(sizeof *cpu);
    if (!cpu) return weir_fail_memory(err);
    *cpu = (cpu_backend){{.ops = &cpu_ops, .name = "cpu"},
                         kernels,
                         isa,
                         {threads, weir_onednn_cap(isa), .threads = 1}};
    snprintf(cpu->base.description, sizeof cpu->base.description, "%s", sets[isa].description);
    *backend = &cpu->base;
    return WEIR_OK;
}
