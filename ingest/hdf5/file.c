#include "ingest/hdf5/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "ingest/foreign.h"
#include "ingest/hdf5/dataset.h"

enum {
    LEAST_USER_BLOCK_BYTES = 512, /* Any other is a larger power of two. */
    NPY_LEAD_BYTES = 10,
    MOST_HEADER_BYTES = 1024 + WEIR_HEAD_BYTES,
};

struct weir_hdf5_file {
    weir_path path;
    hid_t id;
    weir_hdf5_dataset dataset;
    weir_hdf5_window window;
    char header[MOST_HEADER_BYTES];
    const char *unread; /* In the header, or in the window. */
    size_t unread_bytes, left_bytes;
};

bool weir_hdf5_is_file(const char *path) {
    struct stat facts;
    char head[sizeof WEIR_HDF5_SIGNATURE - 1];
    int fd =
        stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    bool found = false;
    for (off_t at = 0; !found && pread(fd, head, sizeof head, at) == sizeof head;
         at = WEIR_MAX(2 * at, LEAST_USER_BLOCK_BYTES))
        found = memcmp(head, WEIR_HDF5_SIGNATURE, sizeof head) == 0;
    close(fd);
    return found;
}

weir_status weir_hdf5_open(weir_hdf5_file **file, const char *path, weir_error *err) {
    WEIR_TRY(weir_hdf5_check_room(err));
    weir_hdf5_file *self = *file = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->path = weir_path_of("%s", path);
    if (weir_hdf5_enter()) self->id = weir_hdf5_open_file(path);
    weir_status status = self->id > 0 ? WEIR_OK : weir_hdf5_fail(path, err);
    weir_hdf5_leave();
    return status;
}

void weir_hdf5_close(weir_hdf5_file *file) {
    if (!file) return;
    weir_hdf5_window_close(&file->window);
    weir_hdf5_enter();
    weir_hdf5_dataset_close(&file->dataset);
    weir_hdf5_release(&file->id);
    weir_hdf5_leave();
    free(file);
}

/* What cannot be opened may be one, and a single value is none. */
static bool may_be_array(hid_t file, const char *key) {
    hid_t object = H5Oopen(file, key, H5P_DEFAULT), space = H5Dget_space(object);
    bool may_be = object < 0 || H5Sget_simple_extent_ndims(space) > 0;
    weir_hdf5_release(&space);
    weir_hdf5_release(&object);
    return may_be;
}

typedef struct listing {
    weir_path group; /* With a slash at each end. */
    weir_dictionary *keys;
    weir_status status;
    weir_error *err;
} listing;

/* MATLAB keeps the insides of cells and objects under names such as #refs#. */
static herr_t list_link(hid_t group, const char *name, const H5L_info_t *link, void *argument) {
    (void)link;
    listing *self = argument;
    if (*name == '#' || !may_be_array(group, name)) return H5_ITER_CONT;
    weir_path key = weir_path_of("%s%s", self->group.text, name);
    self->status = weir_dictionary_add(self->keys, key.text, strlen(key.text), NULL, self->err);
    return self->status == WEIR_OK && self->keys->count < WEIR_HDF5_MOST_LISTED ? H5_ITER_CONT
                                                                                : H5_ITER_STOP;
}

weir_status weir_hdf5_list(weir_hdf5_file *file, const char *group, weir_dictionary *keys,
                           weir_error *err) {
    weir_path name = weir_path_of("%s", group + strspn(group, "/"));
    weir_path_trim(&name);
    listing self = {weir_path_of("/%s%s", name.text, *name.text ? "/" : ""), keys, WEIR_OK, err};
    weir_hdf5_enter();
    if (H5Lvisit_by_name(file->id, self.group.text, H5_INDEX_NAME, H5_ITER_NATIVE, list_link, &self,
                         H5P_DEFAULT) < 0)
        self.status = weir_hdf5_fail(file->path.text, err);
    weir_hdf5_leave();
    if (self.status != WEIR_OK || keys->count > 0) return self.status;
    return weir_fail(err, WEIR_ERR_INPUT, "%s is an HDF5 file without arrays in %s",
                     file->path.text, self.group.text);
}

bool weir_hdf5_has_group(weir_hdf5_file *file, const char *key) {
    weir_hdf5_enter();
    hid_t group = H5Gopen2(file->id, key, H5P_DEFAULT);
    bool has = group > 0;
    weir_hdf5_release(&group);
    weir_hdf5_leave();
    return has;
}

bool weir_hdf5_has(weir_hdf5_file *file, const char *key) {
    weir_hdf5_enter();
    bool has = H5Lexists(file->id, key, H5P_DEFAULT) > 0 && may_be_array(file->id, key);
    weir_hdf5_leave();
    return has;
}

/* netCDF's mark of a missing value, in an array of numbers. */
static bool read_fill_value(const weir_hdf5_dataset *dataset, double *fill) {
    if (dataset->type.form != WEIR_HDF5_PLAIN || H5Aexists(dataset->id, "_FillValue") <= 0)
        return false;
    hid_t attribute = H5Aopen(dataset->id, "_FillValue", H5P_DEFAULT);
    hid_t space = H5Aget_space(attribute);
    bool is_read = H5Sget_simple_extent_npoints(space) == 1 &&
                   H5Aread(attribute, H5T_NATIVE_DOUBLE, fill) >= 0;
    weir_hdf5_release(&space);
    weir_hdf5_release(&attribute);
    return is_read;
}

/* MATLAB saves its axes in reverse. A matrix is given as MATLAB shows it, with a sample in each
 * row, and a vector as a list. Its larger arrays have the samples last, so those are already first.
 */
static size_t write_header(char *header, const weir_hdf5_dataset *dataset) {
    const hsize_t *shape = dataset->shape;
    bool is_matrix = dataset->rank == 2 && H5Aexists(dataset->id, "MATLAB_class") > 0;
    int rank = dataset->rank;
    hsize_t reversed[] = {shape[1], shape[0]};
    if (is_matrix && (shape[0] == 1 || shape[1] == 1)) reversed[0] *= reversed[1], rank = 1;
    if (is_matrix) shape = reversed;
    char *text = header + NPY_LEAD_BYTES, *end = text;
    double fill = 0;
    *end++ = '{';
    if (read_fill_value(dataset, &fill))
        end += sprintf(end, "'fill': '%s', ", weir_double_text(fill).text);
    end += sprintf(end, "'descr': '%s', 'fortran_order': %s, 'shape': (", dataset->type.descr.text,
                   is_matrix ? "True" : "False");
    for (int axis = 0; axis < rank; axis++)
        end += sprintf(end, "%llu,", (unsigned long long)shape[axis]);
    /* Padded, so that a look at the input's head reads no values. */
    uint16_t length = (uint16_t)(end - text + sprintf(end, ")}%*s\n", WEIR_HEAD_BYTES, ""));
    memcpy(mempcpy(header, "\x93NUMPY\1\0", NPY_LEAD_BYTES - sizeof length), &length,
           sizeof length);
    return NPY_LEAD_BYTES + length;
}

weir_status weir_hdf5_start(weir_hdf5_file *file, const char *key, const char *scratch_folder,
                            int64_t *size_bytes, size_t *memory_bytes, weir_error *err) {
    weir_hdf5_dataset *dataset = &file->dataset;
    weir_hdf5_window_close(&file->window);
    weir_hdf5_enter();
    weir_hdf5_dataset_close(dataset);
    weir_status status = weir_hdf5_dataset_open(dataset, file->id, file->path.text, key, err);
    if (status == WEIR_OK) file->unread_bytes = write_header(file->header, dataset);
    weir_hdf5_leave();
    WEIR_TRY(status);
    size_t values_bytes = dataset->rank > 0 ? dataset->type.bytes : 0;
    for (int axis = 0; axis < dataset->rank; axis++)
        values_bytes = weir_size_multiply(values_bytes, dataset->shape[axis]);
    *memory_bytes =
        values_bytes > 0 ? weir_hdf5_window_plan(&file->window, dataset, scratch_folder) : 0;
    file->unread = file->header;
    file->left_bytes = file->unread_bytes + WEIR_MIN(values_bytes, (size_t)INT64_MAX >> 8);
    *size_bytes = (int64_t)file->left_bytes;
    return WEIR_OK;
}

weir_status weir_hdf5_read(weir_hdf5_file *file, void *bytes, size_t size_bytes, ssize_t *got,
                           weir_error *err) {
    if (file->unread_bytes == 0 && file->left_bytes > 0) {
        WEIR_TRY(weir_hdf5_window_next(&file->window, err));
        file->unread = file->window.bytes;
        file->unread_bytes = file->window.rows * file->window.row_bytes;
    }
    size_t given_bytes = WEIR_MIN(size_bytes, file->unread_bytes);
    memcpy(bytes, file->unread, given_bytes);
    file->unread += given_bytes;
    file->unread_bytes -= given_bytes;
    file->left_bytes -= given_bytes;
    *got = (ssize_t)given_bytes;
    return WEIR_OK;
}
