#include "pipeline/device/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/host.h"
#include "base/text.h"
#include "kernels/backend.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/module.h"
#include "kernels/cuda/needs.h"
#include "pipeline/device/probe.h"

/* A card that this machine does not have. It can be planned for, and no more. */

typedef struct imagined_card {
    weir_backend base;
    weir_cuda_costs costs;
} imagined_card;

static weir_backend_needs needs(weir_backend *self, const weir_op_list *list) {
    return weir_cuda_needs(&((imagined_card *)self)->costs, list);
}

/* Having this call is what gives a back end memory of its own in a plan. */
static weir_status allocate(weir_backend *self, size_t bytes, void **base, weir_error *err) {
    *base = NULL;
    return weir_fail(err, WEIR_ERR_DEVICE, "cannot take %s of %s, which is only imagined",
                     weir_size_text(bytes).text, self->name);
}

static void close_card(weir_backend *self) { free(self); }

/* Of the back end's table, only `needs` and `close` may be used. */
static weir_status imagine_card(weir_backend **backend, int index, size_t memory_bytes,
                                bool convolves, weir_error *err) {
    static const weir_backend_ops ops = {
        .fuse = weir_cuda_fuse, .needs = needs, .allocate = allocate, .close = close_card};
    imagined_card *card = malloc(sizeof *card);
    if (!card) return weir_fail_memory(err);
    *card = (imagined_card){{&ops, .description = "an imagined card", .device_bytes = memory_bytes},
                            weir_cuda_costs_assumed(convolves)};
    snprintf(card->base.name, sizeof card->base.name, "cuda:%d", index);
    *backend = &card->base;
    return WEIR_OK;
}

static weir_status open_cpu(weir_backend **backend, const weir_context *context, weir_error *err) {
    weir_isa isa;
    WEIR_TRY(weir_cpu_choose_isa(&isa, err));
    if (context->precision == WEIR_PRECISION_TF32)
        weir_notice(context, "--precision tf32 is for GPUs; the CPU computes in full float32");
    return weir_cpu_open(backend, isa, weir_host_threads(context), err);
}

static weir_status probe_cpu(weir_probe *probe, weir_error *err) {
    weir_isa isa;
    weir_backend *cpu = NULL;
    WEIR_TRY(weir_cpu_choose_isa(&isa, err));
    WEIR_TRY(weir_cpu_open(&cpu, isa, 1, err));
    weir_status status = weir_probe_run(cpu, probe, err);
    weir_backend_close(cpu);
    return status;
}

enum { ANY_CARD = -1, NO_CARD = -2 };

/* A launcher may show each rank all of a node's cards, or only its own. */
static weir_status open_card(weir_backend **backend, int index, weir_precision precision,
                             weir_device_use use, bool checked, weir_error *err) {
    weir_probe on_cpu = {use.convolves}, on_card = on_cpu;
    weir_cuda_request request = {index,
                                 precision,
                                 use.convolves,
                                 weir_host_resident_bytes(),
                                 weir_host_peak_resident_bytes(),
                                 weir_probe_run,
                                 &on_card};
    const weir_cuda_module *cuda = NULL;
    int cards = 0;
    WEIR_TRY(weir_cuda_load(&cuda, err));
    WEIR_TRY(cuda->count(&cards, err));
    if (index >= cards)
        return weir_fail(err, WEIR_ERR_DEVICE, "the last GPU here is cuda:%d", cards - 1);
    if (index == ANY_CARD) request.index = use.local_rank % cards;
    /* The CPU goes first, so that the memory it leaves behind is measured with the card's. */
    if (checked) WEIR_TRY(probe_cpu(&on_cpu, err));
    WEIR_TRY(cuda->open(backend, &request, err));
    if (!checked || weir_probe_agrees(&on_card, &on_cpu)) return WEIR_OK;
    weir_error_set(err, WEIR_ERR_DEVICE,
                   "a trial step on %s (%s) disagrees with the CPU's; please report this",
                   (*backend)->name, (*backend)->description);
    weir_backend_close(*backend);
    *backend = NULL;
    return WEIR_ERR_DEVICE;
}

static weir_status open_auto(weir_backend **backend, const weir_context *context,
                             weir_device_use use, weir_error *err) {
    weir_error why;
    if (open_card(backend, ANY_CARD, context->precision, use, true, &why) != WEIR_OK) {
        weir_notice(context, "using the CPU: %s", why.message);
        return open_cpu(backend, context, err);
    }
    weir_notice(context,
                "using %s (%s): it is the first GPU, and a trial step agrees with the CPU's",
                (*backend)->name, (*backend)->description);
    return WEIR_OK;
}

static int card_index(const char *device) {
    if (strcmp(device, "cuda") == 0) return ANY_CARD;
    if (strncmp(device, "cuda:", 5) != 0) return NO_CARD;
    size_t digits = strspn(device + 5, "0123456789");
    if (digits == 0 || digits > 4 || device[5 + digits] != '\0') return NO_CARD;
    return (int)strtol(device + 5, NULL, 10);
}

weir_status weir_backend_open_for(weir_backend **backend, const weir_context *context,
                                  weir_device_use use, weir_error *err) {
    *backend = NULL;
    const char *device = context->device ? context->device : "auto";
    if (strcmp(device, "auto") == 0) return open_auto(backend, context, use, err);
    bool tf32 = context->precision == WEIR_PRECISION_TF32;
    if (strcmp(device, "cpu") == 0 && (tf32 || context->device_budget_bytes > 0))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "%s is for a GPU, and the device is the CPU; leave it out, or give --device cuda",
            tf32 ? "--precision tf32" : "--gpu-mem");
    if (strcmp(device, "cpu") == 0) return open_cpu(backend, context, err);
    int index = card_index(device);
    if (index == NO_CARD)
        return weir_fail(err, WEIR_ERR_USAGE, "--device takes auto, cpu, cuda or cuda:N, not '%s'",
                         device);
    weir_error why;
    weir_status status = open_card(backend, index, context->precision, use, false, &why);
    if (status == WEIR_OK) return WEIR_OK;
    if (use.purpose == WEIR_PURPOSE_PLANNING && context->device_budget_bytes > 0) {
        weir_notice(context, "planning for an imagined card, since %s", why.message);
        return imagine_card(backend, WEIR_MAX(index, 0), (size_t)context->device_budget_bytes,
                            use.convolves, err);
    }
    return weir_fail(
        err, status, "cannot use --device %s: %s; --device cpu needs no GPU%s", device, why.message,
        use.purpose == WEIR_PURPOSE_OTHER
            ? ""
            : ", and --dry-run with --gpu-mem SIZE plans for a card without having one");
}

weir_status weir_backend_open(weir_backend **backend, const weir_context *context, bool convolves,
                              weir_error *err) {
    return weir_backend_open_for(backend, context, (weir_device_use){convolves}, err);
}

/* The first "model name" in /proc/cpuinfo, which not every architecture has. */
static json_t *describe_processor(void) {
    char name[128] = "unknown";
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return weir_json_text(name);
    for (char line[256]; fgets(line, sizeof line, file);)
        if (sscanf(line, "model name : %127[^\n]", name) == 1) break;
    fclose(file);
    return weir_json_text(name);
}

static json_t *describe_instruction_set(void) {
    weir_error err;
    weir_isa isa;
    weir_backend *cpu = NULL;
    if (weir_cpu_choose_isa(&isa, &err) != WEIR_OK || weir_cpu_open(&cpu, isa, 1, &err) != WEIR_OK)
        return weir_json_text(err.message);
    json_t *name = weir_json_text(cpu->description);
    weir_backend_close(cpu);
    return name;
}

static json_t *describe_cpu(void) {
    const weir_context unlimited = {0};
    size_t memory_bytes = weir_host_budget(&unlimited).bytes;
    size_t free_bytes = weir_host_available_bytes();
    json_t *cpu = json_object();
    weir_json_put(&cpu, "name", describe_processor());
    weir_json_put(&cpu, "instruction_set", describe_instruction_set());
    weir_json_put(&cpu, "threads", json_integer(weir_host_threads(&unlimited)));
    weir_json_put(&cpu, "memory_bytes", json_integer((json_int_t)memory_bytes));
    weir_json_put(&cpu, "free_bytes", json_integer((json_int_t)WEIR_MIN(free_bytes, memory_bytes)));
    return cpu;
}

static json_t *describe_card(int index, const weir_cuda_card *card) {
    json_t *json = json_object();
    weir_json_put(&json, "device", json_sprintf("cuda:%d", index));
    weir_json_put(&json, "name", weir_json_text(card->name));
    weir_json_put(&json, "capability", json_sprintf("%d.%d", card->major, card->minor));
    weir_json_put(&json, "memory_bytes", json_integer((json_int_t)card->memory_bytes));
    weir_json_put(&json, "free_bytes", json_integer((json_int_t)card->free_bytes));
    return json;
}

static weir_status list_cards(json_t **cards, weir_error *err) {
    const weir_cuda_module *cuda = NULL;
    int count = 0;
    WEIR_TRY(weir_cuda_load(&cuda, err));
    WEIR_TRY(cuda->count(&count, err));
    for (int index = 0; index < count; index++) {
        weir_cuda_card card;
        WEIR_TRY(cuda->describe(index, &card, err));
        weir_json_push(cards, describe_card(index, &card));
    }
    return WEIR_OK;
}

static json_t *describe_cuda(void) {
    weir_error why;
    json_t *cards = json_array(), *cuda = json_object();
    bool available = list_cards(&cards, &why) == WEIR_OK;
    weir_json_put(&cuda, "available", json_boolean(available));
    weir_json_put(&cuda, "reason", weir_json_text(available ? NULL : why.message));
    weir_json_put(&cuda, "cards", cards);
    return cuda;
}

json_t *weir_devices_describe(void) {
    json_t *devices = json_object();
    weir_json_put(&devices, "cpu", describe_cpu());
    weir_json_put(&devices, "cuda", describe_cuda());
    return devices;
}
