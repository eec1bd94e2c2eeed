/* An open Keras model as a capsule. Arrays come and go as addresses, since the stable ABI has no
 * buffers before 3.11. */
#include "python/native/native.h"

static void destroy_model(PyObject *capsule) {
    weir_keras_close(PyCapsule_GetPointer(capsule, "weir.keras"));
}

/* Converters for "O&". */
static int to_model(PyObject *capsule, void *result) {
    return (*(weir_keras **)result = PyCapsule_GetPointer(capsule, "weir.keras")) != NULL;
}

static int to_address(PyObject *number, void *result) {
    *(void **)result = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static PyObject *none_or_raise(weir_status status, const weir_error *err) {
    return status == WEIR_OK ? Py_NewRef(Py_None) : native_raise(err);
}

PyObject *native_keras_supported(PyObject *module, PyObject *args) {
    (void)module, (void)args;
    native_call call = {0};
    return native_call_end(&call, weir_keras_supported(&call.summary, &call.err));
}

PyObject *native_keras_open(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    const char *request = NULL;
    if (!PyArg_ParseTuple(args, "O&s", native_call_parse, &call, &request)) return NULL;
    weir_keras *model = NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_keras_open(&model, request, &call.context, &call.summary, &call.err));
    PyObject *summary = native_call_end(&call, status);
    PyObject *capsule = summary ? PyCapsule_New(model, "weir.keras", destroy_model) : NULL;
    if (capsule) return Py_BuildValue("NN", capsule, summary);
    Py_XDECREF(summary);
    weir_keras_close(model);
    return NULL;
}

static PyObject *copy_variable(PyObject *args, bool writes) {
    weir_keras *model = NULL;
    int variable = 0, moment = 0;
    float *values = NULL;
    long long count = 0;
    if (!PyArg_ParseTuple(args, "O&iiO&L", to_model, &model, &variable, &moment, to_address,
                          &values, &count))
        return NULL;
    weir_error err;
    return none_or_raise(writes ? weir_keras_write(model, variable, moment, values, count, &err)
                                : weir_keras_read(model, variable, moment, values, count, &err),
                         &err);
}

PyObject *native_keras_write(PyObject *module, PyObject *args) {
    return (void)module, copy_variable(args, true);
}

PyObject *native_keras_read(PyObject *module, PyObject *args) {
    return (void)module, copy_variable(args, false);
}

PyObject *native_keras_set_optimizer(PyObject *module, PyObject *args) {
    (void)module;
    weir_keras *model = NULL;
    long long steps = 0;
    double rate = 0;
    if (!PyArg_ParseTuple(args, "O&Ld", to_model, &model, &steps, &rate)) return NULL;
    weir_error err;
    return none_or_raise(weir_keras_set_optimizer(model, steps, rate, &err), &err);
}

PyObject *native_keras_inputs(PyObject *module, PyObject *args) {
    (void)module;
    weir_keras *model = NULL;
    if (!PyArg_ParseTuple(args, "O&", to_model, &model)) return NULL;
    float *inputs = NULL;
    weir_error err;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_keras_inputs(model, &inputs, &err));
    return status == WEIR_OK ? PyLong_FromVoidPtr(inputs) : native_raise(&err);
}

PyObject *native_keras_start(PyObject *module, PyObject *args) {
    (void)module;
    weir_keras *model = NULL;
    int rows = 0, training = 0;
    if (!PyArg_ParseTuple(args, "O&ip", to_model, &model, &rows, &training)) return NULL;
    weir_error err;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_keras_start(model, rows, training, &err));
    return none_or_raise(status, &err);
}

PyObject *native_keras_finish(PyObject *module, PyObject *args) {
    (void)module;
    weir_keras *model = NULL;
    if (!PyArg_ParseTuple(args, "O&", to_model, &model)) return NULL;
    const float *outputs = NULL;
    double penalty = 0;
    weir_error err;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_keras_finish(model, &outputs, &penalty, &err));
    if (status != WEIR_OK) return native_raise(&err);
    return Py_BuildValue("Nd", PyLong_FromVoidPtr((void *)outputs), penalty);
}

PyObject *native_keras_shuffle(PyObject *module, PyObject *args) {
    (void)module;
    unsigned long long seed = 0;
    long long rows = 0, first = 0;
    int count = 0;
    int64_t *order = NULL;
    if (!PyArg_ParseTuple(args, "KLLiO&", &seed, &rows, &first, &count, to_address, &order))
        return NULL;
    weir_keras_shuffle(seed, rows, first, count, order);
    Py_RETURN_NONE;
}
