#include "kernels/inventory.h"

#include "base/host.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/module.h"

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
