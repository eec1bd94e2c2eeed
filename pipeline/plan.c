#include "pipeline/plan.h"

#include <assert.h>
#include <stdarg.h>
#include <string.h>

#include "base/context.h"

enum {
    MIB = 1 << 20,
    /* Code not yet paged in, stacks, stdio's buffers and the temporary array of a qsort. */
    LATER_PAGES_BYTES = 3 * MIB,
    /* The command's memory at its start varies below this, so a floor keeps its plans the same. */
    LEAST_HELD_BYTES = 17 * MIB,
};

static const char *const memory_names[] = {"host", "device"};

static void add_part(weir_plan *plan, weir_memory memory, size_t bytes, const char *name,
                     const char *detail, va_list args) {
    if (plan->open || bytes == 0) return;
    weir_plan_part *part = plan->parts, *end = part + plan->part_count;
    while (part < end && (part->memory != memory || strcmp(part->name, name) != 0)) part++;
    if (part == end) {
        assert(plan->part_count < WEIR_COUNT(plan->parts));
        plan->parts[plan->part_count++] = (weir_plan_part){.name = name, .memory = memory};
        vsnprintf(part->detail, sizeof part->detail, detail, args);
    }
    part->bytes = weir_size_add(part->bytes, bytes);
}

void weir_plan_allow(weir_plan *plan, weir_memory memory, size_t bytes, const char *name,
                     const char *detail, ...) {
    va_list args;
    va_start(args, detail);
    add_part(plan, memory, bytes, name, detail, args);
    va_end(args);
}

void weir_plan_estimate(weir_plan *plan, weir_memory memory, size_t bytes, const char *name,
                        const char *detail) {
    weir_plan_allow(plan, memory, bytes, name, "%s", detail);
    for (weir_plan_part *part = plan->parts; part < plan->parts + plan->part_count; part++)
        part->estimated |= part->memory == memory && strcmp(part->name, name) == 0;
}

void weir_plan_name(weir_plan *plan, const char *name, const char *detail, ...) {
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        size_t used_bytes = plan->arenas[memory].used_bytes;
        va_list args;
        va_start(args, detail);
        add_part(plan, memory, used_bytes - plan->named_bytes[memory], name, detail, args);
        va_end(args);
        plan->named_bytes[memory] = used_bytes;
    }
}

/* A sanitizer's own memory varies from one start to the next, and no plan could bound it. */
static size_t bytes_held_now(void) {
#ifdef WEIR_SANITIZED
    return 0;
#else
    return weir_host_resident_bytes();
#endif
}

weir_status weir_plan_begin(weir_plan *plan, const weir_context *context, weir_device_use use,
                            weir_error *err) {
    *plan = (weir_plan){.cores = weir_host_cores(context)};
    size_t held_bytes = bytes_held_now();
    WEIR_TRY(weir_backend_open_for(&plan->backend, context, use, err));
    /* A GPU's back end counts the memory that opening it took. On the CPU it is measured again,
     * since a GPU that failed to open may have left libraries loaded. */
    if (weir_backend_uses_host_memory(plan->backend)) held_bytes = bytes_held_now();

    plan->budgets[WEIR_MEMORY_HOST] = weir_host_budget(context);
    plan->budgets[WEIR_MEMORY_DEVICE] =
        context->device_budget_bytes > 0
            ? (weir_limit){(size_t)context->device_budget_bytes, "--gpu-mem"}
            : (weir_limit){plan->backend->device_bytes, "the card's size"};
    if (context->owns_process)
        plan->held_bytes = WEIR_MAX((held_bytes + MIB - 1) / MIB * MIB, (size_t)LEAST_HELD_BYTES);
    weir_plan_allow(plan, WEIR_MEMORY_HOST, plan->held_bytes + LATER_PAGES_BYTES, "program",
                    "code, libraries and stacks");
    return WEIR_OK;
}

void weir_plan_close(weir_plan *plan) {
    weir_backend_close(plan->backend); /* First, since its copies read the host's arena. */
    weir_arena_close(weir_plan_host(plan));
    *plan = (weir_plan){0};
}

weir_plan weir_plan_within(weir_plan *plan, const size_t bytes[WEIR_MEMORY_KINDS]) {
    weir_plan within = {.backend = plan->backend, .open = true};
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        if (bytes[memory] > 0)
            within.arenas[memory] = weir_arena_over(
                weir_arena_take(&plan->arenas[memory], bytes[memory], 1), bytes[memory]);
    return within;
}

weir_arena *weir_plan_device(weir_plan *plan) {
    bool shared = weir_backend_uses_host_memory(plan->backend);
    return &plan->arenas[shared ? WEIR_MEMORY_HOST : WEIR_MEMORY_DEVICE];
}

size_t weir_plan_bytes(const weir_plan *plan, weir_memory memory) {
    size_t bytes = 0;
    for (const weir_plan_part *part = plan->parts; part < plan->parts + plan->part_count; part++)
        if (part->memory == memory) bytes = weir_size_add(bytes, part->bytes);
    return bytes;
}

static size_t excess_in(const weir_plan *plan, weir_memory memory) {
    return weir_size_subtract(weir_plan_bytes(plan, memory), plan->budgets[memory].bytes);
}

size_t weir_plan_excess_bytes(const weir_plan *plan) {
    return weir_size_add(excess_in(plan, WEIR_MEMORY_HOST), excess_in(plan, WEIR_MEMORY_DEVICE));
}

static const weir_plan_part *largest_part(const weir_plan *plan, weir_memory memory) {
    const weir_plan_part *largest = NULL;
    for (const weir_plan_part *part = plan->parts; part < plan->parts + plan->part_count; part++)
        if (part->memory == memory && (!largest || part->bytes > largest->bytes)) largest = part;
    assert(largest);
    return largest;
}

weir_status weir_plan_refuse(const weir_plan *plan, const char *advice, weir_error *err) {
    weir_memory memory =
        excess_in(plan, WEIR_MEMORY_DEVICE) > 0 ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_HOST;
    weir_limit budget = plan->budgets[memory];
    const weir_plan_part *largest = largest_part(plan, memory);
    char flags[128] = "";
    for (int over = 0, length = 0; over < WEIR_MEMORY_KINDS; over++)
        if (excess_in(plan, over) > 0)
            length += snprintf(
                flags + length, sizeof flags - length, " %s %s",
                over == WEIR_MEMORY_HOST ? "--mem" : "--gpu-mem",
                weir_size_flag(weir_size_add(weir_plan_bytes(plan, over), WEIR_PLAN_MARGIN_BYTES))
                    .text);
    return weir_fail(err, WEIR_ERR_BUDGET,
                     "this needs %s of %smemory, but the budget is %s (%s). The largest part, %s, "
                     "is %s. It would run with%s%s",
                     weir_size_text(weir_plan_bytes(plan, memory)).text,
                     memory == WEIR_MEMORY_HOST ? "" : "GPU ", weir_size_text(budget.bytes).text,
                     budget.origin, largest->name, weir_size_text(largest->bytes).text, flags,
                     advice);
}

static weir_status check_free(const weir_plan *plan, weir_memory memory, size_t free_bytes,
                              weir_error *err) {
    size_t bytes = weir_plan_bytes(plan, memory);
    if (bytes <= free_bytes) return WEIR_OK;
    bool host = memory == WEIR_MEMORY_HOST;
    return weir_fail(err, WEIR_ERR_MEMORY,
                     "this needs %s of %smemory, but other programs have left only %s; wait for "
                     "them, or make it fit %s %s",
                     weir_size_text(bytes).text, host ? "" : "GPU ",
                     weir_size_text(free_bytes).text, host ? "--mem" : "--gpu-mem",
                     weir_size_flag(free_bytes / MIB * MIB).text);
}

weir_status weir_plan_open(weir_plan *plan, weir_error *err) {
    weir_backend *backend = plan->backend;
    weir_arena *host = weir_plan_host(plan), *device = weir_plan_device(plan);
    WEIR_TRY(check_free(plan, WEIR_MEMORY_HOST,
                        weir_size_add(weir_host_available_bytes(), plan->held_bytes), err));
    WEIR_TRY(check_free(plan, WEIR_MEMORY_DEVICE, backend->device_free_bytes, err));
    plan->open = true;
    WEIR_TRY(weir_arena_open(host, host->used_bytes, err));
    if (device == host || device->used_bytes == 0) return WEIR_OK;
    void *base = NULL;
    WEIR_TRY(backend->ops->allocate(backend, device->used_bytes, &base, err));
    *device = weir_arena_over(base, device->used_bytes);
    return WEIR_OK;
}

weir_status weir_plan_check_device(const weir_plan *plan, const weir_context *context,
                                   weir_error *err) {
    weir_backend *backend = plan->backend;
    if (weir_backend_uses_host_memory(backend)) return WEIR_OK;
    size_t used_bytes = 0, planned_bytes = weir_plan_bytes(plan, WEIR_MEMORY_DEVICE);
    WEIR_TRY(backend->ops->device_used(backend, &used_bytes, err));
    if (used_bytes > plan->budgets[WEIR_MEMORY_DEVICE].bytes)
        return weir_fail(err, WEIR_ERR_BUDGET,
                         "with the driver's share, this takes %s of GPU memory where %s were "
                         "planned; it would run with --gpu-mem %s",
                         weir_size_text(used_bytes).text, weir_size_text(planned_bytes).text,
                         weir_size_flag(used_bytes).text);
    if (used_bytes > planned_bytes)
        weir_notice(context, "with the driver's share, this takes %s of GPU memory, not %s",
                    weir_size_text(used_bytes).text, weir_size_text(planned_bytes).text);
    return WEIR_OK;
}

static json_t *bytes_to_json(size_t bytes) {
    return json_integer((json_int_t)WEIR_MIN(bytes, (size_t)INT64_MAX));
}

json_t *weir_plan_to_json(const weir_plan *plan) {
    json_t *json = json_object(), *parts = json_array();
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        static const char *const keys[][3] = {
            {"host_bytes", "host_budget_bytes", "host_budget_from"},
            {"device_bytes", "device_budget_bytes", "device_budget_from"}};
        size_t bytes = weir_plan_bytes(plan, memory);
        weir_limit budget = plan->budgets[memory];
        weir_json_put(&json, keys[memory][0], bytes_to_json(bytes));
        weir_json_put(&json, keys[memory][1], bytes ? bytes_to_json(budget.bytes) : json_null());
        weir_json_put(&json, keys[memory][2], weir_json_text(bytes ? budget.origin : NULL));
    }
    weir_json_put(&json, "threads", json_integer(plan->cores.count));
    weir_json_put(&json, "threads_from", weir_json_text(plan->cores.origin));
    for (const weir_plan_part *part = plan->parts; part < plan->parts + plan->part_count; part++)
        weir_json_push(&parts,
                       json_pack("{ss ss so sb ss}", "name", part->name, "memory",
                                 memory_names[part->memory], "bytes", bytes_to_json(part->bytes),
                                 "estimated", part->estimated, "detail", part->detail));
    weir_json_put(&json, "parts", parts);
    return json;
}

weir_footprint weir_plan_footprint(const weir_plan *plan) {
    weir_footprint footprint;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        footprint.arena_bytes[memory] = plan->arenas[memory].used_bytes;
        footprint.other_bytes[memory] =
            weir_plan_bytes(plan, memory) - footprint.arena_bytes[memory];
    }
    return footprint;
}

size_t weir_footprint_bytes(weir_footprint footprint, weir_memory memory) {
    return weir_size_add(footprint.arena_bytes[memory], footprint.other_bytes[memory]);
}

weir_footprint weir_footprint_add(weir_footprint a, weir_footprint b, int copies) {
    for (int i = 0; i < WEIR_MEMORY_KINDS; i++) {
        a.arena_bytes[i] =
            weir_size_add(a.arena_bytes[i], weir_size_multiply(b.arena_bytes[i], copies));
        a.other_bytes[i] =
            weir_size_add(a.other_bytes[i], weir_size_multiply(b.other_bytes[i], copies));
    }
    return a;
}

weir_footprint weir_footprint_max(weir_footprint a, weir_footprint b) {
    for (int i = 0; i < WEIR_MEMORY_KINDS; i++) {
        a.arena_bytes[i] = WEIR_MAX(a.arena_bytes[i], b.arena_bytes[i]);
        a.other_bytes[i] = WEIR_MAX(a.other_bytes[i], b.other_bytes[i]);
    }
    return a;
}
