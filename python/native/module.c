/* A function for each call of weir.h. A dataset is opened by its path for each. */
#include "python/native/native.h"
#include "tools/run.h"

typedef weir_status dataset_action(native_call *call, weir_dataset *dataset, const char *output);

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

static PyObject *predict_csv(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    PyObject *capsule = NULL;
    const char *input = NULL, *output = NULL;
    if (!PyArg_ParseTuple(args, "O&Oyy", native_call_parse, &call, &capsule, &input, &output))
        return NULL;
    const weir_run *run = PyCapsule_GetPointer(capsule, "weir.run");
    if (!run) return NULL;
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_predict(run, input, output, NULL, &call.reading, &call.predict,
                                      &call.context, &call.summary, &call.err));
    return native_call_end(&call, status);
}

static PyObject *devices(PyObject *module, PyObject *args) {
    (void)module, (void)args;
    native_call call = {0};
    weir_status status = WEIR_OK;
    WITHOUT_GIL(status = weir_devices(&call.summary, &call.err));
    return native_call_end(&call, status);
}

/* The whole command, in this process, so that it can read files through pyarrow. */
static PyObject *command(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *arguments = NULL;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &arguments)) return NULL;
    int count = (int)PyTuple_Size(arguments), taken = 0, code = 0;
    char **argv = calloc((size_t)count + 1, sizeof *argv);
    if (!argv) return PyErr_NoMemory();
    while (taken < count && (argv[taken] = PyBytes_AsString(PyTuple_GetItem(arguments, taken))))
        taken++;
    native_call call = {.file_reader = {native_open_file, &call}};
    if (taken == count) WITHOUT_GIL(code = cli_main(count, argv, &call.file_reader));
    free(argv);
    if (call.raised[0]) return native_call_end(&call, WEIR_OK);
    return taken == count ? PyLong_FromLong(code) : NULL;
}

static PyMethodDef functions[] = {
    {"command", command, METH_VARARGS},
    {"option_names", native_option_names, METH_VARARGS},
    {"devices", devices, METH_NOARGS},
    {"ingest", ingest, METH_VARARGS},
    {"describe_dataset", describe_dataset, METH_VARARGS},
    {"verify", verify, METH_VARARGS},
    {"train", train, METH_VARARGS},
    {"sweep", sweep, METH_VARARGS},
    {"open_run", native_open_run, METH_VARARGS},
    {"predict", native_predict, METH_VARARGS},
    {"predict_csv", predict_csv, METH_VARARGS},
    {"evaluate", native_evaluate, METH_VARARGS},
    {"explain", native_explain, METH_VARARGS},
    {"export", native_export, METH_VARARGS},
    {"history", history, METH_VARARGS},
    {"copy_run", copy_run, METH_VARARGS},
    {"report", report, METH_VARARGS},
    {"open_loader", native_open_loader, METH_VARARGS},
    {"read_batch", native_read_batch, METH_VARARGS},
    {"to_dlpack", native_to_dlpack, METH_VARARGS},
    {"keras_supported", native_keras_supported, METH_NOARGS},
    {"keras_open", native_keras_open, METH_VARARGS},
    {"keras_write", native_keras_write, METH_VARARGS},
    {"keras_read", native_keras_read, METH_VARARGS},
    {"keras_set_optimizer", native_keras_set_optimizer, METH_VARARGS},
    {"keras_inputs", native_keras_inputs, METH_VARARGS},
    {"keras_start", native_keras_start, METH_VARARGS},
    {"keras_finish", native_keras_finish, METH_VARARGS},
    {"keras_shuffle", native_keras_shuffle, METH_VARARGS},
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
