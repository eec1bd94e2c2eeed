/* Opening a dataset, and making sure that all of its values can be had: where a virtual dataset's
 * source cannot, or nothing was written, HDF5 gives fill values and no error. */
#include "ingest/hdf5/dataset.h"

#include <errno.h>
#include <string.h>

#include "base/arena.h"

enum {
    METADATA_CACHE_BYTES = 128 << 10, /* As stored. In memory it is many times that. */
    OPEN_FILE_BYTES = 2 << 20,
    MOST_SOURCES = 256, /* HDF5 keeps them all open. */
};

#define COPY_IT "save a plain copy, as with h5py's create_dataset(name, data=dataset)"

static herr_t keep_innermost(unsigned depth, const H5E_error2_t *entry, void *cause) {
    if (depth == 0 && entry->desc) *(weir_path *)cause = weir_path_of("%.200s", entry->desc);
    return 0;
}

weir_status weir_hdf5_fail(const char *name, weir_error *err) {
    if (errno == EWOULDBLOCK)
        return weir_fail(err, WEIR_ERR_IO, "%s is open for writing; close it there first", name);
    WEIR_TRY(weir_errno_check_reading(name, err));
    weir_path cause = {"no reason is given"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
    if (strstr(cause.text, "truncated file"))
        return weir_fail(err, WEIR_ERR_INPUT, "%s is cut short; fetch it again", name);
    if (strstr(cause.text, "unable to lock"))
        return weir_fail(
            err, WEIR_ERR_IO,
            "%s is on a file system that refuses locks; set HDF5_USE_FILE_LOCKING=FALSE", name);
    if (strstr(cause.text, "version number"))
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s is in a newer form than libhdf5 %d.%d reads, or is damaged (%s); give weir.ingest "
            "the h5py dataset itself, or save it again without libver='latest'",
            name, H5_VERS_MAJOR, H5_VERS_MINOR, cause.text);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is damaged or unfinished (%s); fetch or save it again", name, cause.text);
}

/* The cache of metadata would otherwise grow with the number of chunks. */
hid_t weir_hdf5_open_file(const char *path) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), file = H5I_INVALID_HID;
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    if (H5Pset_file_locking(access, true, true) >= 0 && H5Pget_mdc_config(access, &cache) >= 0) {
        cache.set_initial_size = true;
        cache.initial_size = cache.min_size = cache.max_size = METADATA_CACHE_BYTES;
        if (H5Pset_mdc_config(access, &cache) >= 0) file = H5Fopen(path, H5F_ACC_RDONLY, access);
    }
    hid_t failure = H5Eget_current_stack();
    weir_hdf5_release(&access);
    H5Eset_current_stack(failure);
    return file;
}

/* Of the dataset itself, or of one of its sources. The first with chunks gives their shape. */
static weir_status examine_chunks(weir_hdf5_dataset *dataset, hid_t creation, size_t *chunk_bytes,
                                  weir_error *err) {
    hsize_t chunk[H5S_MAX_RANK];
    int rank =
        H5Pget_layout(creation) == H5D_CHUNKED ? H5Pget_chunk(creation, H5S_MAX_RANK, chunk) : 0;
    if (rank == dataset->rank && !dataset->chunk[0])
        memcpy(dataset->chunk, chunk, rank * sizeof *chunk);
    /* A string of variable length is stored as a reference of this size. */
    size_t value_bytes =
        dataset->type.form == WEIR_HDF5_STRINGS ? 16 : H5Tget_size(dataset->type.stored);
    *chunk_bytes = H5Pget_nfilters(creation) > 0 ? value_bytes : 0;
    for (int axis = 0; axis < rank; axis++)
        *chunk_bytes = weir_size_multiply(*chunk_bytes, chunk[axis]);
    dataset->filtered_chunk_bytes = WEIR_MAX(dataset->filtered_chunk_bytes, *chunk_bytes);
    if (H5Pget_external_count(creation) > 0)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s keeps its values in raw files of their own, which weir does not read; " COPY_IT,
            dataset->name.text);
    return weir_hdf5_find_filters(dataset, creation, err);
}

/* Where HDF5 looks: at an absolute name, then beside the file that names it, then here. */
static weir_path find_source(hid_t id, const char *name) {
    weir_path own = {""};
    H5Fget_name(id, own.text, sizeof own.text);
    if (strcmp(name, ".") == 0) return own;
    if (*name == '/' && weir_path_exists(name)) return weir_path_of("%s", name);
    if (*name == '/') name = strrchr(name, '/') + 1;
    weir_path beside = weir_path_of("%s/%s", weir_path_parent(own.text).text, name);
    return weir_path_exists(beside.text) ? beside : weir_path_of("%s", name);
}

static hssize_t count_selected(hid_t space) {
    hssize_t points = H5Sget_select_npoints(space);
    weir_hdf5_release(&space);
    return points;
}

/* Adds the values that it gives to `mapped`. */
static weir_status examine_source(weir_hdf5_dataset *dataset, hid_t creation, size_t index,
                                  size_t *mapped, weir_error *err) {
    weir_path name = {""}, key = {""};
    H5Pget_virtual_filename(creation, index, name.text, sizeof name.text);
    H5Pget_virtual_dsetname(creation, index, key.text, sizeof key.text);
    hssize_t points = count_selected(H5Pget_virtual_vspace(creation, index));
    *mapped += WEIR_MAX(points, 0);
    hid_t file = weir_hdf5_open_file(find_source(dataset->id, name.text).text);
    hid_t id = H5Dopen2(file, key.text, H5P_DEFAULT), own_creation = H5Dget_create_plist(id);
    size_t chunk_bytes = 0;
    weir_status status = WEIR_OK;
    if (id < 0 || count_selected(H5Dget_space(id)) < points)
        status = weir_fail(err, WEIR_ERR_INPUT,
                           "%s is a virtual dataset, whose source %s:%s is missing, unreadable or "
                           "too short; put that file beside it",
                           dataset->name.text, name.text, key.text);
    else if (H5Pget_layout(own_creation) == H5D_VIRTUAL)
        status =
            weir_fail(err, WEIR_ERR_INPUT, "%s is a virtual dataset of virtual datasets; " COPY_IT,
                      dataset->name.text);
    else
        status = examine_chunks(dataset, own_creation, &chunk_bytes, err);
    dataset->sources_bytes += OPEN_FILE_BYTES + chunk_bytes;
    weir_hdf5_release(&own_creation);
    weir_hdf5_release(&id);
    weir_hdf5_release(&file);
    return status;
}

static weir_status check_written(const weir_hdf5_dataset *dataset, weir_error *err) {
    if (H5Sget_simple_extent_npoints(dataset->space) == 0 || H5Dget_storage_size(dataset->id) > 0)
        return WEIR_OK;
    if (H5Eget_num(H5E_DEFAULT) > 0) return weir_hdf5_fail(dataset->name.text, err);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s was created, but no values were ever written to it; save it again",
                     dataset->name.text);
}

static weir_status examine_storage(weir_hdf5_dataset *dataset, hid_t creation, weir_error *err) {
    size_t chunk_bytes = 0, sources = 0, mapped = 0;
    if (creation < 0) return weir_hdf5_fail(dataset->name.text, err);
    if (H5Pget_layout(creation) != H5D_VIRTUAL) {
        WEIR_TRY(examine_chunks(dataset, creation, &chunk_bytes, err));
        return check_written(dataset, err);
    }
    H5Pget_virtual_count(creation, &sources);
    if (sources > MOST_SOURCES)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is a virtual dataset of %zu parts, and may have %d; give its files as "
                         "separate sources",
                         dataset->name.text, sources, MOST_SOURCES);
    for (size_t i = 0; i < sources; i++)
        WEIR_TRY(examine_source(dataset, creation, i, &mapped, err));
    if (mapped >= (size_t)H5Sget_simple_extent_npoints(dataset->space)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is a virtual dataset with parts that no source fills; give its files as "
                     "separate sources",
                     dataset->name.text);
}

/* With one slot, the cache holds the last chunk and no other. */
static weir_status open_with_cache(weir_hdf5_dataset *dataset, hid_t file, const char *key,
                                   size_t cache_bytes, weir_error *err) {
    weir_hdf5_release(&dataset->id);
    hid_t access = H5Pcreate(H5P_DATASET_ACCESS);
    if (H5Pset_chunk_cache(access, 1, cache_bytes, 1) >= 0)
        dataset->id = H5Dopen2(file, key, access);
    weir_status status = dataset->id > 0 ? WEIR_OK : weir_hdf5_fail(dataset->name.text, err);
    weir_hdf5_release(&access);
    return status;
}

static weir_status check_link(const weir_hdf5_dataset *dataset, hid_t file, const char *key,
                              weir_error *err) {
    H5L_info_t link;
    weir_path value = {""};
    if (H5Lget_info(file, key, &link, H5P_DEFAULT) < 0 || link.type == H5L_TYPE_HARD ||
        H5Oexists_by_name(file, key, H5P_DEFAULT) > 0 ||
        H5Lget_val(file, key, value.text, PATH_MAX, H5P_DEFAULT) < 0)
        return WEIR_OK;
    const char *other_file = "", *target = value.text;
    if (link.type == H5L_TYPE_EXTERNAL)
        H5Lunpack_elink_val(value.text, WEIR_MIN(link.u.val_size, PATH_MAX), NULL, &other_file,
                            &target);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is a link to %s:%s, which is missing or unreadable; %s",
                     dataset->name.text, other_file, target,
                     *other_file ? "put that file beside it" : "name another array");
}

weir_status weir_hdf5_dataset_open(weir_hdf5_dataset *dataset, hid_t file, const char *path,
                                   const char *key, weir_error *err) {
    dataset->name = weir_path_of("%s:%s", path, key);
    WEIR_TRY(check_link(dataset, file, key, err));
    WEIR_TRY(open_with_cache(dataset, file, key, 0, err));
    dataset->space = H5Dget_space(dataset->id);
    dataset->rank = H5Sget_simple_extent_dims(dataset->space, dataset->shape, NULL);
    if (dataset->rank < 0) return weir_hdf5_fail(dataset->name.text, err);
    WEIR_TRY(weir_hdf5_type_open(dataset, err));
    hid_t creation = H5Dget_create_plist(dataset->id);
    weir_status status = examine_storage(dataset, creation, err);
    weir_hdf5_release(&creation);
    size_t chunk_bytes = dataset->filtered_chunk_bytes;
    return status == WEIR_OK && chunk_bytes > 0
               ? open_with_cache(dataset, file, key, chunk_bytes, err)
               : status;
}

void weir_hdf5_dataset_close(weir_hdf5_dataset *dataset) {
    weir_hdf5_type_close(&dataset->type);
    weir_hdf5_release(&dataset->space);
    weir_hdf5_release(&dataset->id);
    *dataset = (weir_hdf5_dataset){0};
}
