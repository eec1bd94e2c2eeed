/* A function for each call of weir.h. Datasets and runs are opened by their paths for each. */
#include "python/native/native.h"

typedef weir_status dataset_action(native_call *call, weir_dataset *dataset, const char *output);
typedef weir_status run_action(native_call *call, const weir_run *run, const char *path,
                               void *extra);

static PyObject *ingest(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    PyObject *names = NULL;
    const char *output = NULL;
    if (!PyArg_ParseTuple(args, "O&O!y", native_call_parse, &call, &PyTuple_Type, &names, &output))
        return NULL;
    int count = (int)PyTuple_Size(names);
    const char **sources = calloc((size_t)count + 1, sizeof *sources);
    if (!sources) return PyErr_NoMemory();
    int named = 0;
    while (named < count && (sources[named] = PyBytes_AsString(PyTuple_GetItem(names, named))))
        named++;
    weir_status status = WEIR_OK;
    if (named == count)
        WITHOUT_GIL(status = weir_ingest(sources, count, output, &call.reading, &call.ingest,
                                         &call.context, &call.err));
    free(sources);
    return named == count ? native_call_end(&call, status) : NULL;
}

/* An empty output is none. */
static PyObject *on_dataset(PyObject *args, dataset_action *act) {
    native_call call;
    const char *path = NULL, *output = "";
    if (!PyArg_ParseTuple(args, "O&y|y", native_call_parse, &call, &path, &output)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_dataset *dataset = NULL;
    weir_status status = weir_dataset_open(&dataset, path, &call.err);
    if (status == WEIR_OK) status = act(&call, dataset, *output ? output : NULL);
    weir_dataset_close(dataset);
    PyEval_RestoreThread(thread);
    return native_call_end(&call, status);
}

static weir_status do_verify(native_call *call, weir_dataset *dataset, const char *output) {
    (void)output;
    return weir_dataset_verify(dataset, &call->context, &call->err);
}

static weir_status do_train(native_call *call, weir_dataset *dataset, const char *output) {
    return weir_train(dataset, output, &call->training, &call->context, &call->summary, &call->err);
}

static weir_status do_sweep(native_call *call, weir_dataset *dataset, const char *output) {
    return weir_sweep(dataset, output, &call->training, &call->sweep, &call->context,
                      &call->summary, &call->err);
}

static PyObject *verify(PyObject *module, PyObject *args) {
    return (void)module, on_dataset(args, do_verify);
}
static PyObject *train(PyObject *module, PyObject *args) {
    return (void)module, on_dataset(args, do_train);
}
static PyObject *sweep(PyObject *module, PyObject *args) {
    return (void)module, on_dataset(args, do_sweep);
}

static PyObject *describe_dataset(PyObject *module, PyObject *args) {
    (void)module;
    native_call call = {0};
    const char *path = NULL;
    int head_rows = 0;
    if (!PyArg_ParseTuple(args, "yi", &path, &head_rows)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_dataset *dataset = NULL;
    weir_status status = weir_dataset_open(&dataset, path, &call.err);
    if (status == WEIR_OK)
        status = weir_dataset_describe(dataset, head_rows, &call.summary, &call.err);
    weir_dataset_close(dataset);
    PyEval_RestoreThread(thread);
    return native_call_end(&call, status);
}

static PyObject *on_run(PyObject *args, run_action *act, void *extra) {
    native_call call;
    const char *folder = NULL, *path = NULL;
    if (!PyArg_ParseTuple(args, "O&y|y", native_call_parse, &call, &folder, &path)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    weir_run *run = NULL;
    weir_status status = weir_run_open(&run, folder, &call.err);
    if (status == WEIR_OK) status = act(&call, run, path, extra);
    weir_run_close(run);
    PyEval_RestoreThread(thread);
    return native_call_end(&call, status);
}

static weir_status do_describe(native_call *call, const weir_run *run, const char *path,
                               void *extra) {
    (void)path, (void)extra;
    return weir_run_describe(run, &call->summary, &call->err);
}

static weir_status do_eval(native_call *call, const weir_run *run, const char *input, void *extra) {
    (void)extra;
    return weir_eval(run, input, &call->reading, &call->context, &call->summary, &call->err);
}

static weir_status do_export(native_call *call, const weir_run *run, const char *output,
                             void *extra) {
    (void)extra;
    return weir_export(run, output, &call->context, &call->summary, &call->err);
}

static PyObject *describe_run(PyObject *module, PyObject *args) {
    return (void)module, on_run(args, do_describe, NULL);
}
static PyObject *evaluate(PyObject *module, PyObject *args) {
    return (void)module, on_run(args, do_eval, NULL);
}
static PyObject *export(PyObject *module, PyObject *args) {
    return (void)module, on_run(args, do_export, NULL);
}

static bool write_values(void *stream, const float *values, int count) {
    return fwrite(values, sizeof *values, (size_t)count, stream) == (size_t)count;
}

static weir_status do_predict(native_call *call, const weir_run *run, const char *input,
                              void *stream) {
    return weir_predict_values(run, input, &call->reading, &call->context, write_values, stream,
                               &call->err);
}

static PyObject *predict(PyObject *module, PyObject *args) {
    (void)module;
    char *bytes = NULL;
    size_t size_bytes = 0;
    FILE *stream = open_memstream(&bytes, &size_bytes);
    if (!stream) return PyErr_NoMemory();
    PyObject *done = on_run(args, do_predict, stream), *values = NULL;
    bool whole = !ferror(stream);
    if (fclose(stream) != 0 || !whole)
        PyErr_NoMemory();
    else if (done)
        values = PyByteArray_FromStringAndSize(bytes, (Py_ssize_t)size_bytes);
    Py_XDECREF(done);
    free(bytes);
    return values;
}

static PyObject *history(PyObject *module, PyObject *args) {
    (void)module;
    native_call call = {0};
    const char *path = NULL;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_run_history(path, &call.summary, &call.err));
    return native_call_end(&call, status);
}

static PyObject *copy_run(PyObject *module, PyObject *args) {
    (void)module;
    native_call call = {0};
    const char *path = NULL, *output = NULL;
    int overwrite = 0;
    if (!PyArg_ParseTuple(args, "yyp", &path, &output, &overwrite)) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_run_copy(path, output, overwrite, &call.err));
    return native_call_end(&call, status);
}

static PyObject *report(PyObject *module, PyObject *args) {
    (void)module;
    native_call call = {0};
    const char *path = NULL, *output = NULL;
    if (!PyArg_ParseTuple(args, "yy", &path, &output)) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_report(path, output, NULL, NULL, &call.err));
    return native_call_end(&call, status);
}

static PyObject *devices(PyObject *module, PyObject *args) {
    (void)module, (void)args;
    native_call call = {0};
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_devices(&call.summary, &call.err));
    return native_call_end(&call, status);
}

static PyMethodDef functions[] = {
    {"option_names", native_option_names, METH_VARARGS},
    {"devices", devices, METH_NOARGS},
    {"ingest", ingest, METH_VARARGS},
    {"describe_dataset", describe_dataset, METH_VARARGS},
    {"verify", verify, METH_VARARGS},
    {"train", train, METH_VARARGS},
    {"sweep", sweep, METH_VARARGS},
    {"describe_run", describe_run, METH_VARARGS},
    {"predict", predict, METH_VARARGS},
    {"evaluate", evaluate, METH_VARARGS},
    {"export", export, METH_VARARGS},
    {"history", history, METH_VARARGS},
    {"copy_run", copy_run, METH_VARARGS},
    {"report", report, METH_VARARGS},
    {"open_loader", native_open_loader, METH_VARARGS},
    {"read_batch", native_read_batch, METH_VARARGS},
    {"to_dlpack", native_to_dlpack, METH_VARARGS},
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weir._native", .m_size = -1,
                                     .m_methods = functions};
    weir_guard_mappings();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", weir_version()) != 0)
        Py_CLEAR(module);
    return module;
}
