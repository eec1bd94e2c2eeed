/* Loaders and their batches as capsules, and a batch's arrays as DLPack tensors. */
#include "python/native/native.h"

#include <stdatomic.h>

typedef struct held_loader {
    weir_dataset *dataset;
    weir_loader *loader;
} held_loader;

/* Counted here and not by Python, since a framework may drop a tensor on any thread. */
typedef struct held_batch {
    atomic_int holders;
    weir_batch *batch;
} held_batch;

enum { MOST_DIMENSIONS = 5 };

/* DLPack's DLManagedTensor, whose layout is fixed, and then what it points to. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type, device_index;
    int32_t dimensions;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides;
    uint64_t offset_bytes;
    void *owner;
    void (*release)(struct dl_tensor *self);

    int64_t sizes[MOST_DIMENSIONS];
} dl_tensor;

static void close_loader(held_loader *held) {
    weir_loader_close(held->loader);
    weir_dataset_close(held->dataset);
    free(held);
}

static void destroy_loader(PyObject *capsule) {
    close_loader(PyCapsule_GetPointer(capsule, "weir.loader"));
}

static weir_status open_loader(held_loader *held, native_call *call, const char *path) {
    weir_status status = weir_dataset_open(&held->dataset, path, &call->err);
    if (status != WEIR_OK) return status;
    return weir_loader_open(&held->loader, held->dataset, &call->training, &call->loader,
                            &call->context, &call->summary, &call->err);
}

PyObject *native_open_loader(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "O&y", native_call_parse, &call, &path)) return NULL;
    held_loader *held = calloc(1, sizeof *held);
    if (!held) return PyErr_NoMemory();
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = open_loader(held, &call, path));
    PyObject *summary = native_call_end(&call, status);
    PyObject *capsule = summary ? PyCapsule_New(held, "weir.loader", destroy_loader) : NULL;
    if (capsule) return Py_BuildValue("NN", capsule, summary);
    Py_XDECREF(summary);
    close_loader(held);
    return NULL;
}

static void let_go(held_batch *held) {
    if (--held->holders > 0) return;
    weir_batch_release(held->batch);
    free(held);
}

static void destroy_batch(PyObject *capsule) {
    let_go(PyCapsule_GetPointer(capsule, "weir.batch"));
}

PyObject *native_read_batch(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *capsule = NULL;
    int epoch = 0;
    long long index = 0;
    if (!PyArg_ParseTuple(args, "OiL", &capsule, &epoch, &index)) return NULL;
    const held_loader *from = PyCapsule_GetPointer(capsule, "weir.loader");
    if (!from) return NULL;
    held_batch *held = malloc(sizeof *held);
    if (!held) return PyErr_NoMemory();
    *held = (held_batch){.holders = 1};
    weir_error err;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_loader_read(from->loader, epoch, index, &held->batch, &err));
    PyObject *owner =
        status == WEIR_OK ? PyCapsule_New(held, "weir.batch", destroy_batch) : native_raise(&err);
    if (!owner) {
        let_go(held);
        return NULL;
    }
    const weir_batch *batch = held->batch;
    void *y = batch->classes ? (void *)batch->classes : batch->targets;
    if (batch->targets_f64) y = batch->targets_f64;
    return Py_BuildValue("NiNNN", owner, batch->rows, PyLong_FromVoidPtr(batch->x),
                         PyLong_FromVoidPtr(y), PyLong_FromVoidPtr(batch->weights));
}

static void release_tensor(dl_tensor *tensor) {
    let_go(tensor->owner);
    free(tensor);
}

/* A framework that takes the tensor renames the capsule, and then releases the tensor itself. */
static void destroy_unused_tensor(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        release_tensor(PyCapsule_GetPointer(capsule, "dltensor"));
}

PyObject *native_to_dlpack(PyObject *module, PyObject *args) {
    (void)module;
    dl_tensor made = {.type_lanes = 1, .release = release_tensor};
    PyObject *owner = NULL, *address = NULL, *shape = NULL;
    if (!PyArg_ParseTuple(args, "OOO!(bb)(ii)", &owner, &address, &PyTuple_Type, &shape,
                          &made.type_code, &made.type_bits, &made.device_type, &made.device_index))
        return NULL;
    held_batch *held = made.owner = PyCapsule_GetPointer(owner, "weir.batch");
    if (!held) return NULL;
    made.data = PyLong_AsVoidPtr(address);
    for (; made.dimensions < PyTuple_Size(shape) && made.dimensions < MOST_DIMENSIONS;
         made.dimensions++)
        made.sizes[made.dimensions] = PyLong_AsLongLong(PyTuple_GetItem(shape, made.dimensions));
    if (PyErr_Occurred()) return NULL;
    dl_tensor *tensor = malloc(sizeof *tensor);
    if (!tensor) return PyErr_NoMemory();
    *tensor = made;
    tensor->shape = tensor->sizes;
    held->holders++;
    PyObject *capsule = PyCapsule_New(tensor, "dltensor", destroy_unused_tensor);
    if (!capsule) release_tensor(tensor);
    return capsule;
}
