/* Options on the way in, callbacks on the way, and the outcome on the way out. */
#include "python/native/native.h"

enum { WRITABLE_BUFFER = 0x200 }; /* PyBUF_WRITE, which the stable ABI names only from 3.11. */

/* File names need not be UTF-8, and messages hold them. */
static PyObject *text_of(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *native_raise(const weir_error *err) {
    PyObject *errors = PyImport_ImportModule("weir._errors");
    PyObject *error = errors ? PyObject_CallMethod(errors, "error_of", "iN", (int)err->status,
                                                   text_of(err->message))
                             : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    return NULL;
}

void native_call_keep_exception(native_call *call) {
    if (call->raised[0])
        PyErr_Clear();
    else
        PyErr_Fetch(&call->raised[0], &call->raised[1], &call->raised[2]);
}

/* Takes a callback's result over, and says whether the call may go on. */
static bool settle(native_call *call, PyObject *result) {
    if (!result) native_call_keep_exception(call);
    Py_XDECREF(result);
    return !call->raised[0];
}

static void on_notice(void *user, const char *message) {
    native_call *call = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!call->raised[0]) settle(call, PyObject_CallFunction(call->notice, "N", text_of(message)));
    PyGILState_Release(gil);
}

static PyObject *report(const native_call *call, const weir_progress *p) {
    if (PyErr_CheckSignals() != 0) return NULL;
    return PyObject_CallFunction(
        call->progress, "zzLLLLiidddzOizzi", p->stage, p->unit, (long long)p->done,
        (long long)p->total, (long long)p->resident_bytes, (long long)p->planned_bytes, p->epoch,
        p->epochs, p->loss, p->val_loss, p->val_metric, p->metric, p->best ? Py_True : Py_False,
        p->trial, p->state, p->settings, p->rank);
}

static bool on_progress(void *user, const weir_progress *progress) {
    native_call *call = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool goes_on = !call->raised[0] && settle(call, report(call, progress));
    PyGILState_Release(gil);
    return goes_on;
}

static int64_t on_read(void *user, int64_t offset, void *bytes, size_t size_bytes) {
    const native_file *file = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *room = PyMemoryView_FromMemory(bytes, (Py_ssize_t)size_bytes, WRITABLE_BUFFER);
    PyObject *count = PyObject_CallFunction(file->read, "LN", (long long)offset, room);
    int64_t got_bytes = count ? PyLong_AsLongLong(count) : -1;
    if (got_bytes < 0) native_call_keep_exception(file->call);
    Py_XDECREF(count);
    PyGILState_Release(gil);
    return got_bytes;
}

static void set_defaults(native_call *call) {
    *call = (native_call){.context = weir_context_defaults(),
                          .reading = weir_source_defaults(),
                          .ingest = weir_ingest_defaults(),
                          .training = weir_train_defaults(),
                          .sweep = weir_sweep_defaults(),
                          .predict = weir_predict_defaults(),
                          .loader = weir_loader_defaults()};
}

static weir_options *options_called(native_call *call, const char *kind) {
    const struct {
        const char *kind;
        weir_options *options;
    } all[] = {
        {"context", &call->context.header}, {"source", &call->reading.header},
        {"ingest", &call->ingest.header},   {"train", &call->training.header},
        {"sweep", &call->sweep.header},     {"loader", &call->loader.header},
        {"predict", &call->predict.header},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (strcmp(all[i].kind, kind) == 0) return all[i].options;
    PyErr_SetString(PyExc_KeyError, kind);
    return NULL;
}

PyObject *native_option_names(PyObject *module, PyObject *args) {
    (void)module;
    native_call call;
    set_defaults(&call);
    const char *kind = NULL;
    const weir_options *options =
        PyArg_ParseTuple(args, "s", &kind) ? options_called(&call, kind) : NULL;
    if (!options) return NULL;
    int count = 0;
    while (weir_options_at(options, count)) count++;
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = text_of(weir_options_at(options, i)->name);
        if (!name || PyTuple_SetItem(names, i, name) != 0) Py_CLEAR(names);
    }
    return names;
}

static bool set_option(native_call *call, PyObject *setting) {
    const char *kind = NULL, *name = NULL, *value = NULL;
    if (!PyArg_ParseTuple(setting, "ssy", &kind, &name, &value)) return false;
    weir_options *options = options_called(call, kind);
    return options && (weir_options_set(options, name, value, &call->err) == WEIR_OK ||
                       native_raise(&call->err));
}

static bool add_table(native_call *call, PyObject *triple) {
    int once = 0;
    const char *name = NULL;
    if (!PyArg_ParseTuple(triple, "sOp", &name, &call->table.read, &once)) return false;
    call->table.call = call;
    call->virtual_table = (weir_virtual_table){name, native_open_table, &call->table, once};
    call->reading.virtual_tables = &call->virtual_table;
    call->reading.virtual_table_count = 1;
    return true;
}

static bool add_file(native_call *call, PyObject *pair) {
    if (PyTuple_Check(pair) && PyTuple_Size(pair) == 3) return add_table(call, pair);
    int at = call->reading.virtual_file_count++;
    if (at == MOST_VIRTUAL_FILES)
        return PyErr_Format(PyExc_ValueError, "too many sources in memory");
    call->files[at].call = call;
    call->virtual_files[at] = (weir_virtual_file){.read = on_read, .user = &call->files[at]};
    return PyArg_ParseTuple(pair, "sO", &call->virtual_files[at].name, &call->files[at].read);
}

int native_call_parse(PyObject *tuple, void *result) {
    native_call *call = result;
    set_defaults(call);
    PyObject *settings = NULL, *files = NULL;
    if (!PyArg_ParseTuple(tuple, "O!O!OO", &PyTuple_Type, &settings, &PyTuple_Type, &files,
                          &call->notice, &call->progress))
        return 0;
    call->context.notice = on_notice;
    call->context.progress = on_progress;
    call->context.user = call;
    call->reading.virtual_files = call->virtual_files;
    call->file_reader = (weir_file_reader){native_open_file, call};
    call->reading.file_reader = &call->file_reader;
    for (Py_ssize_t i = 0; i < PyTuple_Size(settings); i++)
        if (!set_option(call, PyTuple_GetItem(settings, i))) return 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(files); i++)
        if (!add_file(call, PyTuple_GetItem(files, i))) return 0;
    return 1;
}

PyObject *native_call_end(native_call *call, weir_status status) {
    PyObject *result = NULL;
    if (call->raised[0])
        PyErr_Restore(call->raised[0], call->raised[1], call->raised[2]);
    else if (status != WEIR_OK)
        native_raise(&call->err);
    else
        result = call->summary ? text_of(weir_summary_json(call->summary)) : Py_NewRef(Py_None);
    weir_summary_free(call->summary);
    return result;
}
