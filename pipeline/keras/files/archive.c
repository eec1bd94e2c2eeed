/* libhdf5 lays the weights' file out in TMPDIR, with a hole for each array. As libzip copies that
 * into the archive, the holes are filled a piece at a time, so no weight is held or written twice.
 */
#include "pipeline/keras/files/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "base/context.h"
#include "base/fork.h"
#include "base/host.h"
#include "pipeline/keras/call.h"
#include "pipeline/keras/files/places.h"
#include "store/hdf5.h"

enum {
    PIECE_FLOATS = 1 << 12,
    LAYOUT_BYTES_PER_VARIABLE = 8 << 10, /* More than its header and its groups take. */
    ENTRY_SECONDS = 315662400, /* When zip's calendar begins, so that a run gives the same bytes. */
};

typedef struct hole {
    int64_t first_byte, end_byte;
    const json_t *variable;
} hole;

typedef struct writing {
    const weir_keras_archive *archive;
    FILE *stream;
    const weir_context *context;
    weir_error *err;
    weir_status status; /* Of the functions that libzip calls. */
    zip_error_t cause;  /* What they tell it. */

    int layout_fd;
    hole *holes; /* In the file's order. */
    int hole_count, next_hole;
    weir_progress progress; /* Through the weights' file. */
    double reported_seconds;
} writing;

/* ---- The layout ----------------------------------------------------------------------------- */

/* False for a count, whose shape is that of one number. */
static bool read_shape(const json_t *variable, weir_shape *shape) {
    const json_t *sizes = json_object_get(variable, "shape");
    *shape = (weir_shape){0};
    return sizes && weir_keras_read_shape(sizes, 0, shape);
}

static int64_t bytes_of(weir_shape shape) {
    return (int64_t)weir_shape_count(shape) * (int64_t)sizeof(float);
}

static bool add_array(writing *self, hid_t file, hid_t links, hid_t creation,
                      const json_t *variable) {
    weir_shape shape;
    const bool has_values = read_shape(variable, &shape);
    hsize_t sizes[WEIR_MOST_RANK];
    for (int i = 0; i < shape.rank; i++) sizes[i] = (hsize_t)shape.sizes[i];
    hid_t space = H5Screate_simple(shape.rank, sizes, NULL);
    hid_t array = H5Dcreate2(
        file, weir_keras_place(variable, weir_json_int_at(variable, "index")).text,
        has_values ? H5T_IEEE_F32LE : H5T_STD_I64LE, space, links, creation, H5P_DEFAULT);
    const haddr_t offset = H5Dget_offset(array);
    const bool is_added =
        offset != HADDR_UNDEF && (has_values || H5Dwrite(array, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL,
                                                         H5P_DEFAULT, &(int64_t){0}) >= 0);
    if (is_added && has_values)
        self->holes[self->hole_count++] =
            (hole){(int64_t)offset, (int64_t)offset + bytes_of(shape), variable};
    weir_hdf5_release(&space);
    return weir_hdf5_release(&array) && is_added;
}

static bool lay_out(writing *self, const char *path) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), links = H5Pcreate(H5P_LINK_CREATE);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE), file = H5I_INVALID_HID;
    if (H5Pset_fapl_sec2(access) >= 0 && H5Pset_sieve_buf_size(access, 0) >= 0 &&
        H5Pset_file_locking(access, false, true) >= 0 &&
        H5Pset_create_intermediate_group(links, true) >= 0 &&
        H5Pset_obj_track_times(creation, false) >= 0 &&
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY) >= 0 &&
        H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER) >= 0)
        file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    const json_t *variables = self->archive->variables;
    /* Early releases of Keras 3 want the model's own group, though it is empty. */
    hid_t group = H5Gcreate2(file, "vars", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    bool is_done = group >= 0 && weir_hdf5_release(&group);
    for (size_t i = 0; is_done && i < json_array_size(variables); i++)
        is_done = add_array(self, file, links, creation, json_array_get(variables, i));
    weir_hdf5_release(&creation);
    weir_hdf5_release(&links);
    weir_hdf5_release(&access);
    return weir_hdf5_release(&file) && is_done;
}

/* libhdf5 may crash after it has failed to close a file, so what that needs is tried first. */
static bool has_room(const writing *self) {
    const json_t *variables = self->archive->variables;
    const int64_t layout_bytes =
        (int64_t)(json_array_size(variables) + 1) * LAYOUT_BYTES_PER_VARIABLE;
    int64_t all_bytes = layout_bytes;
    weir_shape shape;
    for (size_t i = 0; i < json_array_size(variables); i++)
        if (read_shape(json_array_get(variables, i), &shape)) all_bytes += bytes_of(shape);
    return (errno = posix_fallocate(self->layout_fd, 0, layout_bytes)) == 0 &&
           ftruncate(self->layout_fd, all_bytes) == 0;
}

static int compare_holes(const void *first, const void *second) {
    const hole *a = first, *b = second;
    return (a->first_byte > b->first_byte) - (a->first_byte < b->first_byte);
}

static weir_status make_layout(writing *self) {
    const char *given = getenv("TMPDIR"), *folder = given && *given ? given : "/tmp";
    weir_path path = weir_path_of("%s/" WEIR_SCRATCH_PREFIX "XXXXXX", folder);
    WEIR_TRY(weir_hdf5_check_room(self->err));
    self->layout_fd = mkostemp(path.text, O_CLOEXEC);
    bool is_made = self->layout_fd >= 0 && has_room(self);
    int cause = errno;
    if (is_made) {
        is_made = weir_hdf5_enter() && lay_out(self, path.text);
        cause = errno ? errno : EIO;
        weir_hdf5_leave();
    }
    if (self->layout_fd >= 0) unlink(path.text);
    errno = cause;
    if (!is_made || (self->progress.total = lseek(self->layout_fd, 0, SEEK_END)) < 0)
        return weir_fail_errno(self->err, "cannot lay the weights out in TMPDIR, %s", folder);
    qsort(self->holes, (size_t)self->hole_count, sizeof *self->holes, compare_holes);
    return WEIR_OK;
}

/* ---- What libzip calls ---------------------------------------------------------------------- */

/* Gives up to `*bytes` more of the weights' file, and says how many that was. */
static weir_status read_piece(writing *self, void *to, int64_t *bytes) {
    const int64_t at = self->progress.done;
    const hole *next = self->next_hole < self->hole_count ? &self->holes[self->next_hole] : NULL;
    if (!next || at < next->first_byte) {
        *bytes = WEIR_MIN(*bytes, (next ? next->first_byte : self->progress.total) - at);
        errno = EIO; /* For a short read. */
        if (pread(self->layout_fd, to, (size_t)*bytes, at) == *bytes) return WEIR_OK;
        return weir_fail_errno(self->err, "cannot read the weights' layout in TMPDIR");
    }
    float values[PIECE_FLOATS];
    const int64_t size = sizeof *values, done = at - next->first_byte, skipped = done % size;
    *bytes = WEIR_MIN(WEIR_MIN(*bytes, next->end_byte - at), (int64_t)sizeof values - skipped);
    WEIR_TRY(self->archive->read(self->archive->user, next->variable, done / size,
                                 (int)((skipped + *bytes + size - 1) / size), values, self->err));
    memcpy(to, (char *)values + skipped, (size_t)*bytes);
    self->next_hole += at + *bytes == next->end_byte;
    return WEIR_OK;
}

static weir_status report(writing *self) {
    if (!weir_progress_due(&self->reported_seconds)) return WEIR_OK;
    weir_fork_allow();
    const weir_status status = weir_progress_report(self->context, self->progress, self->err);
    weir_fork_defer();
    return status;
}

static zip_int64_t give_weights(void *user, void *data, zip_uint64_t size, zip_source_cmd_t asked) {
    writing *self = user;
    int64_t bytes = (int64_t)size;
    switch (asked) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&self->cause, data, size);
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = (zip_uint64_t)self->progress.total;
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ:
        if (self->status == WEIR_OK) self->status = read_piece(self, data, &bytes);
        if (self->status == WEIR_OK) self->status = report(self);
        self->progress.done += bytes;
        return self->status == WEIR_OK ? bytes : -1;
    default: return 0;
    }
}

/* To libzip the stream is a file that is not there yet. Its owner publishes or removes it. */
static zip_int64_t take_archive(void *user, void *data, zip_uint64_t size, zip_source_cmd_t asked) {
    writing *self = user;
    const zip_source_args_seek_t *seek = data;
    zip_int64_t result = 0;
    switch (asked) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&self->cause, data, size);
    case ZIP_SOURCE_STAT: return -1;
    case ZIP_SOURCE_WRITE:
        result = fwrite(data, 1, size, self->stream) == size ? (zip_int64_t)size : -1;
        break;
    case ZIP_SOURCE_SEEK_WRITE: result = fseeko(self->stream, seek->offset, seek->whence); break;
    case ZIP_SOURCE_TELL_WRITE: result = ftello(self->stream); break;
    default: break;
    }
    if (result < 0 && self->status == WEIR_OK)
        self->status = weir_fail_errno(self->err, "cannot write the model");
    return result;
}

/* ---- The archive ---------------------------------------------------------------------------- */

/* As in Keras nothing is compressed, so the weights can be read where they lie. */
static bool add_entry(zip_t *zip, const char *name, zip_source_t *source) {
    const zip_int64_t index = source ? zip_file_add(zip, name, source, 0) : -1;
    if (index < 0) zip_source_free(source);
    return index >= 0 && zip_set_file_compression(zip, index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_mtime(zip, index, ENTRY_SECONDS, 0) == 0;
}

static bool add_json(zip_t *zip, const char *name, const json_t *json) {
    char *text = weir_json_dump(json, JSON_COMPACT | JSON_ENSURE_ASCII);
    zip_source_t *source = text ? zip_source_buffer(zip, text, strlen(text), true) : NULL;
    if (!source) free(text);
    return add_entry(zip, name, source);
}

/* libzip converts its entries' times, and the time zone has a lock. */
static weir_status write_entries(writing *self) {
    zip_error_init(&self->cause);
    zip_error_set(&self->cause, ZIP_ER_READ, ENOENT);
    zip_source_t *file = zip_source_function_create(take_archive, self, NULL);
    weir_fork_defer();
    zip_t *zip = file ? zip_open_from_source(file, ZIP_CREATE, NULL) : NULL;
    const bool is_written =
        zip && add_json(zip, "metadata.json", self->archive->metadata) &&
        add_json(zip, "config.json", self->archive->model) &&
        add_entry(zip, "model.weights.h5", zip_source_function(zip, give_weights, self)) &&
        zip_close(zip) == 0;
    if (!zip) zip_source_free(file);
    if (zip && !is_written) zip_discard(zip);
    weir_fork_allow();
    zip_error_fini(&self->cause);
    return is_written || self->status != WEIR_OK ? self->status : weir_fail_memory(self->err);
}

weir_status weir_keras_archive_write(const weir_keras_archive *archive, FILE *stream,
                                     const weir_context *context, int64_t *size_bytes,
                                     weir_error *err) {
    if (ftello(stream) < 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a .keras file cannot be written to a pipe; name a plain file");
    writing self = {archive,
                    stream,
                    context,
                    err,
                    .layout_fd = -1,
                    .holes = calloc(json_array_size(archive->variables) + 1, sizeof *self.holes),
                    .progress = {"export", "bytes"},
                    .reported_seconds = weir_host_seconds()};
    weir_status status = self.holes ? make_layout(&self) : weir_fail_memory(err);
    if (status == WEIR_OK) status = write_entries(&self);
    *size_bytes = ftello(stream);
    if (self.layout_fd >= 0) close(self.layout_fd);
    free(self.holes);
    return status;
}
