/* An open run as a capsule, and the calls that use one. */
#include "python/native/native.h"

static void destroy_run(PyObject *capsule) {
    weir_run_close(PyCapsule_GetPointer(capsule, "weir.run"));
}

static weir_status open_run(weir_run **run, native_call *call, const char *path) {
    weir_status status = weir_run_open(run, path, &call->err);
    return status == WEIR_OK ? weir_run_describe(*run, &call->summary, &call->err) : status;
}

PyObject *native_open_run(PyObject *module, PyObject *args) {
    (void)module;
    native_call call = {0};
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    weir_run *run = NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = open_run(&run, &call, path));
    PyObject *summary = native_call_end(&call, status);
    PyObject *capsule = summary ? PyCapsule_New(run, "weir.run", destroy_run) : NULL;
    if (capsule) return Py_BuildValue("NN", capsule, summary);
    Py_XDECREF(summary);
    weir_run_close(run);
    return NULL;
}

/* For the calls that take a Call, a run and a path. NULL if they are not that. */
static const weir_run *parse(PyObject *args, native_call *call, const char **path) {
    PyObject *capsule = NULL;
    if (!PyArg_ParseTuple(args, "O&Oy", native_call_parse, call, &capsule, path)) return NULL;
    return PyCapsule_GetPointer(capsule, "weir.run");
}

PyObject *native_evaluate(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    const char *input = NULL;
    const weir_run *run = parse(args, &call, &input);
    if (!run) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status =
                    weir_eval(run, input, &call.reading, &call.context, &call.summary, &call.err));
    return native_call_end(&call, status);
}

PyObject *native_explain(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    const char *path = NULL, *input = NULL;
    if (!PyArg_ParseTuple(args, "O&yy", native_call_parse, &call, &path, &input)) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(
        status = weir_explain(path, input, &call.reading, &call.context, &call.summary, &call.err));
    return native_call_end(&call, status);
}

PyObject *native_export(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    const char *output = NULL;
    const weir_run *run = parse(args, &call, &output);
    if (!run) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_export(run, output, &call.context, &call.summary, &call.err));
    return native_call_end(&call, status);
}

static bool write_doubles(void *stream, const double *values, int count) {
    return fwrite(values, sizeof *values, (size_t)count, stream) == (size_t)count;
}

static bool write_floats(void *stream, const float *values, int count) {
    return fwrite(values, sizeof *values, (size_t)count, stream) == (size_t)count;
}

PyObject *native_predict(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    const char *input = NULL;
    PyObject *capsule = NULL;
    int float64 = 0, features = 0;
    if (!PyArg_ParseTuple(args, "O&Oypp", native_call_parse, &call, &capsule, &input, &float64,
                          &features))
        return NULL;
    const weir_run *run = PyCapsule_GetPointer(capsule, "weir.run");
    if (!run) return NULL;
    char *bytes = NULL;
    size_t size_bytes = 0;
    FILE *stream = open_memstream(&bytes, &size_bytes);
    if (!stream) return PyErr_NoMemory();
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = float64 ? weir_predict_values_f64(run, input, &call.reading, &call.context,
                                                           write_doubles, stream, &call.err)
                                 : (features ? weir_predict_features : weir_predict_values)(
                                       run, input, &call.reading, &call.context, write_floats,
                                       stream, &call.err));
    PyObject *done = native_call_end(&call, status), *values = NULL;
    bool whole = !ferror(stream);
    if (fclose(stream) != 0 || !whole)
        PyErr_NoMemory();
    else if (done)
        values = PyByteArray_FromStringAndSize(bytes, (Py_ssize_t)size_bytes);
    Py_XDECREF(done);
    free(bytes);
    return values;
}
