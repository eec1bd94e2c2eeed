/* weir._native: weir.h for Python's stable ABI. _native.pyi has the signatures. */
#ifndef WEIR_PYTHON_NATIVE_H
#define WEIR_PYTHON_NATIVE_H

#include <Python.h>

#include "weir.h"

enum { MOST_VIRTUAL_FILES = 2 }; /* Rows, and their labels. */

typedef struct native_call native_call;

typedef struct native_file {
    native_call *call;
    PyObject *read;
} native_file;

/* One call into the library. It borrows from the Python arguments, which outlive it. */
struct native_call {
    weir_context context;
    weir_source_options reading;
    weir_ingest_options ingest;
    weir_train_options training;
    weir_sweep_options sweep;
    weir_predict_options predict;
    weir_loader_options loader;
    weir_virtual_file virtual_files[MOST_VIRTUAL_FILES];
    native_file files[MOST_VIRTUAL_FILES];
    weir_virtual_table virtual_table;
    native_file table;
    weir_file_reader file_reader;
    PyObject *notice, *progress;
    PyObject *raised[3]; /* The first exception of a callback, which ends the call. */
    weir_summary *summary;
    weir_error err;
};

/* Runs the statement, and lets other Python threads run meanwhile. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

/* call.c. The first is a converter for "O&", from the tuple that _native.pyi names Call. */
int native_call_parse(PyObject *tuple, void *result);
/* The summary's JSON or None; or NULL, with a callback's exception or else the library's. */
PyObject *native_call_end(native_call *call, weir_status status);
/* For a callback that holds the GIL and has failed. */
void native_call_keep_exception(native_call *call);
PyObject *native_raise(const weir_error *err);
PyObject *native_option_names(PyObject *module, PyObject *args);

/* stream.c: the `open` of a table, whose user is a native_file, and of files, whose user is a call.
 */
bool native_open_table(void *user, struct ArrowArrayStream *stream);
weir_status native_open_file(void *user, const char *path, struct ArrowArrayStream *stream,
                             int64_t *held_bytes, weir_error *err);

/* run.c */
PyObject *native_open_run(PyObject *module, PyObject *args);
PyObject *native_predict(PyObject *module, PyObject *args);
PyObject *native_evaluate(PyObject *module, PyObject *args);
PyObject *native_explain(PyObject *module, PyObject *args);
PyObject *native_export(PyObject *module, PyObject *args);

/* loader.c */
PyObject *native_open_loader(PyObject *module, PyObject *args);
PyObject *native_read_batch(PyObject *module, PyObject *args);
PyObject *native_to_dlpack(PyObject *module, PyObject *args);

/* keras.c */
PyObject *native_keras_supported(PyObject *module, PyObject *args);
PyObject *native_keras_open(PyObject *module, PyObject *args);
PyObject *native_keras_write(PyObject *module, PyObject *args);
PyObject *native_keras_read(PyObject *module, PyObject *args);
PyObject *native_keras_set_optimizer(PyObject *module, PyObject *args);
PyObject *native_keras_inputs(PyObject *module, PyObject *args);
PyObject *native_keras_start(PyObject *module, PyObject *args);
PyObject *native_keras_finish(PyObject *module, PyObject *args);
PyObject *native_keras_shuffle(PyObject *module, PyObject *args);

#endif
