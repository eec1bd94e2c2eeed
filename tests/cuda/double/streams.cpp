/* Streams, events and graphs. A stream is either eager, and runs its work at once, or lazy, and
 * runs only what a wait forces. Those are the two worst cases, and the seed deals them out anew
 * every few dozen calls. */
#include <algorithm>
#include <deque>
#include <memory>
#include <vector>

#include "machine.hpp"

struct double_graph {
    std::vector<work> nodes;
};

struct double_executable {
    std::shared_ptr<const double_graph> graph; /* A queued launch outlives its destruction. */
};

struct double_stream {
    std::deque<work> pending;
    uint64_t done = 0;
    bool eager = false;
    std::unique_ptr<double_graph> capture;
};

/* A place in a stream; with no stream it has been reached. */
struct double_event {
    cudaStream_t stream = nullptr;
    uint64_t position = 0;
};

namespace {

constexpr int CALLS_PER_DEAL = 64;
constexpr size_t HANDLE_BYTES = 4096; /* So that a leaked handle shows as device memory too. */

std::vector<cudaStream_t> streams;

double_event end_of(cudaStream_t stream) { return {stream, stream->done + stream->pending.size()}; }

void reach(double_event place) {
    static int depth; /* A wait runs another stream's work from inside its own. */
    cudaStream_t stream = place.stream;
    if (!stream) return;
    require(std::count(streams.begin(), streams.end(), stream) == 1,
            "an event outlived its stream");
    if (stream->done >= place.position) return;
    if (depth++ == 0) expose_device_memory(true);
    for (; stream->done < place.position; stream->done++) {
        stream->pending.front()();
        stream->pending.pop_front();
    }
    if (--depth == 0) expose_device_memory(false);
}

void require_not_capturing(cudaStream_t stream) {
    require_live(stream, "stream");
    require(!stream->capture, "the call is not allowed on a stream that is being captured");
}

template <class T> T *make(const char *kind) {
    T *object = new T;
    created(object, kind, HANDLE_BYTES);
    return object;
}

template <class T> cudaError_t destroy(T *object, const char *kind) {
    return clean_up([&] {
        destroyed(object, kind);
        delete object;
    });
}

} // namespace

void enqueue(cudaStream_t stream, const work &task) {
    require_live(stream, "stream");
    if (stream->capture)
        stream->capture->nodes.push_back(task);
    else
        stream->pending.push_back(task);
}

void finish(cudaStream_t stream) {
    require_not_capturing(stream);
    reach(end_of(stream));
}

void finish_all() {
    for (cudaStream_t stream : streams) reach(end_of(stream));
}

void run_some() {
    bool deal = draw() % CALLS_PER_DEAL == 0;
    for (cudaStream_t stream : streams) {
        if (deal) stream->eager = draw() % 3 == 0;
        if (stream->eager) reach(end_of(stream));
    }
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    require(flags == cudaStreamNonBlocking, "the legacy stream is not modelled");
    return call([&] { streams.push_back(*stream = make<double_stream>("stream")); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    clean_up([&] {
        finish(stream);
        streams.erase(std::find(streams.begin(), streams.end(), stream));
    });
    return destroy(stream, "stream");
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return call([&] { finish(stream); });
}

cudaError_t cudaDeviceSynchronize() { return call(finish_all); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    return call([&] {
        require_not_capturing(stream);
        require_live(event, "event");
        enqueue(stream, [place = *event] { reach(place); });
    });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    return call([&] { *event = make<double_event>("event"); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event, "event"); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return call([&] {
        require_not_capturing(stream);
        require_live(event, "event");
        *event = end_of(stream);
    });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return call([&] {
        require_live(event, "event");
        reach(*event);
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    return call([&] {
        require_not_capturing(stream);
        stream->capture = std::make_unique<double_graph>();
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return clean_up([&] {
        require_live(stream, "stream");
        require(stream->capture != nullptr, "the stream is not being captured");
        created(*graph = stream->capture.release(), "graph");
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph, "graph"); }

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long) {
    return call([&] {
        require_live(graph, "graph");
        require(long(graph->nodes.size()) <= setting("WEIR_DOUBLE_MOST_LAUNCHES", 1 << 20),
                "a graph has too many launches");
        *executable = make<double_executable>("executable graph");
        (*executable)->graph = std::make_shared<double_graph>(*graph);
    });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return destroy(executable, "executable graph");
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
    return call([&] {
        require_live(executable, "executable graph");
        require_not_capturing(stream);
    });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return call([&] {
        require_live(executable, "executable graph");
        enqueue(stream, [graph = executable->graph] {
            for (const work &node : graph->nodes) node();
        });
    });
}
