/* Two cards of 4 GiB, the count of what lives on them, and failure on demand. */
#include "machine.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "base/random.h"

namespace {

constexpr int CARDS = 2;
constexpr size_t CONTEXT_BYTES = 100 << 20;

struct record {
    const char *kind;
    int card;
    size_t device_bytes;
};

struct registry : std::map<const void *, record> {
    ~registry() {
        for (const auto &[object, leaked] : *this) fprintf(stderr, "leaked: %s\n", leaked.kind);
        require(empty(), "not everything was released");
    }
} live;

std::mutex lock;

bool has_failed() {
    static const long fail_at = setting("WEIR_DOUBLE_FAIL_AT", 0);
    static long calls;
    return ++calls >= fail_at && fail_at > 0;
}

cudaError_t enter(const work &body, bool even_after_failure) {
    const std::lock_guard<std::mutex> locked(lock);
    bool failed = has_failed();
    if (!failed || even_after_failure) body();
    if (failed) finish_all(); /* Nothing may run later, when its memory could be gone. */
    run_some();
    return failed ? cudaErrorIllegalAddress : cudaSuccess;
}

} // namespace

thread_local int current_card;

void require(bool rule_holds, const char *complaint) {
    if (rule_holds) return;
    fprintf(stderr, "CUDA double: %s\n", complaint);
    _Exit(70);
}

long setting(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text ? strtol(text, nullptr, 10) : otherwise;
}

uint64_t draw() {
    static const long seed = setting("WEIR_DOUBLE_SEED", 0);
    static uint64_t draws;
    return weir_random_at(seed, draws++);
}

cudaError_t call(const work &body) { return enter(body, false); }
cudaError_t clean_up(const work &body) { return enter(body, true); }

void created(const void *object, const char *kind, size_t device_bytes) {
    live[object] = {kind, current_card, device_bytes};
}

void require_live(const void *object, const char *kind) {
    auto found = live.find(object);
    require(found != live.end() && strcmp(found->second.kind, kind) == 0, "a handle is not valid");
    require(found->second.card == current_card, "this thread has selected another card");
}

void destroyed(const void *object, const char *kind) {
    require_live(object, kind);
    live.erase(object);
}

int cuInit(unsigned) { return 0; }
const char *cudaGetErrorName(cudaError_t) { return "cudaErrorIllegalAddress"; }
const char *cudaGetErrorString(cudaError_t) { return "an injected fault"; }

cudaError_t cudaDriverGetVersion(int *version) {
    return call([&] { *version = int(setting("WEIR_DOUBLE_DRIVER", CUDART_VERSION)); });
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (setting("WEIR_DOUBLE_DRIVER", CUDART_VERSION) < CUDART_VERSION)
        return cudaErrorInsufficientDriver;
    return call([&] { *count = CARDS; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *facts, int card) {
    require(card >= 0 && card < CARDS, "there is no such card");
    int capability = int(setting("WEIR_DOUBLE_CAPABILITY", 86));
    return call(
        [&] { *facts = {"CUDA double", CARD_BYTES, capability / 10, capability % 10, 20, 1024}; });
}

cudaError_t cudaGetDevice(int *card) {
    return clean_up([&] { *card = current_card; });
}

cudaError_t cudaSetDevice(int card) {
    require(card >= 0 && card < CARDS, "there is no such card");
    return clean_up([&] { current_card = card; });
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return call([&] {
        size_t used_bytes = CONTEXT_BYTES + (setting("WEIR_DOUBLE_TAKEN_MIB", 0) << 20);
        for (const auto &[object, held] : live)
            if (held.card == current_card) used_bytes += held.device_bytes;
        *free_bytes = CARD_BYTES - used_bytes;
        *total_bytes = CARD_BYTES;
    });
}
