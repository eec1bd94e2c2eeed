/* Arrow streams over Python iterators. Such an iterator gives the address of a schema and then that
 * of each batch, and keeps each alive until it is asked for the next, which weir.h allows. Bytes in
 * place of an address say why the source cannot be read. */
#include "python/native/native.h"

#include "base/arrow_abi.h"

typedef struct iterated {
    native_call *call;
    PyObject *iterator, *cause;
} iterated;

static void forget_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void forget_array(struct ArrowArray *array) { array->release = NULL; }

/* `*address` is NULL at the end. */
static int next_address(struct ArrowArrayStream *stream, const void **address) {
    iterated *self = stream->private_data;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *item = PyIter_Next(self->iterator);
    *address = item && PyLong_Check(item) ? PyLong_AsVoidPtr(item) : NULL;
    if (item && PyBytes_Check(item) && !self->cause) self->cause = Py_NewRef(item);
    Py_XDECREF(item);
    if (PyErr_Occurred()) native_call_keep_exception(self->call);
    PyGILState_Release(gil);
    return self->cause || self->call->raised[0] ? EIO : 0;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
    const void *address = NULL;
    if (next_address(stream, &address) != 0 || !address) return EIO;
    *schema = *(const struct ArrowSchema *)address;
    schema->release = forget_schema;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *array) {
    const void *address = NULL;
    int code = next_address(stream, &address);
    *array = address ? *(const struct ArrowArray *)address : (struct ArrowArray){0};
    array->release = address ? forget_array : NULL;
    return code;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
    const iterated *self = stream->private_data;
    PyGILState_STATE gil = PyGILState_Ensure();
    const char *cause = self->cause ? PyBytes_AsString(self->cause) : NULL;
    PyGILState_Release(gil);
    return cause;
}

static void release(struct ArrowArrayStream *stream) {
    iterated *self = stream->private_data;
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF(self->iterator);
    Py_XDECREF(self->cause);
    PyGILState_Release(gil);
    free(self);
    stream->release = NULL;
}

/* Takes `iterator` over, which is NULL if making it raised. */
static bool open_stream(native_call *call, PyObject *iterator, struct ArrowArrayStream *stream) {
    iterated *self = iterator ? malloc(sizeof *self) : NULL;
    if (!self) {
        if (iterator) PyErr_NoMemory();
        native_call_keep_exception(call);
        Py_XDECREF(iterator);
        return false;
    }
    *self = (iterated){call, iterator};
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, self};
    return true;
}

bool native_open_table(void *user, struct ArrowArrayStream *stream) {
    const native_file *table = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool opened = open_stream(table->call, PyObject_CallNoArgs(table->read), stream);
    PyGILState_Release(gil);
    return opened;
}

weir_status native_open_file(void *user, const char *path, struct ArrowArrayStream *stream,
                             int64_t *held_bytes, weir_error *err) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("weir._parquet");
    PyObject *iterator =
        module ? PyObject_CallMethod(module, "read", "yN", path, PyLong_FromVoidPtr(held_bytes))
               : NULL;
    bool opened = open_stream(user, iterator, stream);
    Py_XDECREF(module);
    PyGILState_Release(gil);
    if (opened) return WEIR_OK;
    *err = (weir_error){WEIR_ERR_IO, "cannot start pyarrow"};
    return err->status;
}
