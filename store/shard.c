/* HDF5 is told to reserve no space ahead, and nothing is ever freed, so the file grows only at its
 * end. That is how a piece's offset is known without HDF5's lookup, which walks every chunk, and
 * why the trailer, written last, ends the file. No times are stored, so the same rows give the same
 * bytes; setting a file space strategy would store one. */
#include "store/shard.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "store/flusher.h"
#include "store/hdf5.h"

enum { ZSTD_FILTER = 32015 };

typedef struct chunked_array {
    hid_t id; /* 0 if the shard lacks it. */
    int rank;
    hsize_t shape[WEIR_MAX_RANK + 1]; /* Rows first. */
} chunked_array;

struct weir_shard {
    weir_path path;
    hid_t file;
    chunked_array arrays[WEIR_ARRAYS];
    int64_t rows;
    int chunk_rows, chunks;
    weir_flusher flusher;
    weir_index_entry *index;   /* (WEIR_MAX_SHARD_CHUNKS), touched only as it fills. */
    weir_key_entry *key_index; /* Likewise. */
};

static weir_status leave_hdf5(const weir_shard *shard, bool succeeded, weir_error *err) {
    if (errno == 0) errno = EIO;
    weir_status status = succeeded ? WEIR_OK
                         : errno == ENOMEM
                             ? weir_fail_memory(err)
                             : weir_fail_errno(err, "cannot write %s", shard->path.text);
    weir_hdf5_leave();
    return status;
}

/* With no sieve buffer, closing a dataset writes nothing and so cannot fail. A failed close would
 * leave a dangling handle, on which HDF5 later crashes. */
static bool create_file(weir_shard *shard) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE), access = H5Pcreate(H5P_FILE_ACCESS);
    if (H5Pset_obj_track_times(creation, false) >= 0 && H5Pset_meta_block_size(access, 0) >= 0 &&
        H5Pset_small_data_block_size(access, 0) >= 0 && H5Pset_sieve_buf_size(access, 0) >= 0 &&
        H5Pset_fapl_sec2(access) >= 0 && H5Pset_file_locking(access, false, true) >= 0 &&
        H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110) >= 0)
        shard->file = H5Fcreate(shard->path.text, H5F_ACC_TRUNC, creation, access);
    weir_hdf5_release(&creation);
    weir_hdf5_release(&access);
    return shard->file > 0;
}

static hid_t text_type(size_t size_bytes) {
    hid_t type = H5Tcopy(H5T_C_S1);
    if (H5Tset_size(type, size_bytes) < 0 || H5Tset_strpad(type, H5T_STR_NULLPAD) < 0 ||
        H5Tset_cset(type, H5T_CSET_UTF8) < 0)
        weir_hdf5_release(&type);
    return type;
}

static bool create_array(hid_t file, chunked_array *array, const char *name, hid_t type,
                         int chunk_rows) {
    hsize_t limit[WEIR_MAX_RANK + 1], chunk[WEIR_MAX_RANK + 1];
    memcpy(limit, array->shape, sizeof limit);
    memcpy(chunk, array->shape, sizeof chunk);
    limit[0] = H5S_UNLIMITED;
    chunk[0] = (hsize_t)chunk_rows;
    hid_t space = H5Screate_simple(array->rank, array->shape, limit);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    /* zstd is marked optional because HDF5 would otherwise want its plug-in here. */
    if (space >= 0 && H5Pset_obj_track_times(creation, false) >= 0 &&
        H5Pset_chunk(creation, array->rank, chunk) >= 0 && H5Pset_shuffle(creation) >= 0 &&
        H5Pset_filter(creation, ZSTD_FILTER, H5Z_FLAG_OPTIONAL, 0, NULL) >= 0 &&
        H5Pset_fletcher32(creation) >= 0)
        array->id = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    weir_hdf5_release(&space);
    weir_hdf5_release(&creation);
    return array->id > 0;
}

static bool create_arrays(weir_shard *shard, const weir_schema *schema, int chunk_rows,
                          int name_bytes) {
    chunked_array *x = &shard->arrays[WEIR_ARRAY_X], *y = &shard->arrays[WEIR_ARRAY_Y];
    chunked_array *names = &shard->arrays[WEIR_ARRAY_NAMES];
    bool classes = weir_schema_has_row_classes(schema);
    x->rank = schema->rank + 1;
    for (int axis = 0; axis < schema->rank; axis++) x->shape[axis + 1] = schema->shape[axis];
    *y = (chunked_array){.rank = classes ? 1 : 2, .shape = {0, schema->target_count}};
    if (schema->target_steps > 0)
        *y = (chunked_array){.rank = schema->task == WEIR_TASK_CLASSIFICATION ? 2 : 3,
                             .shape = {0, schema->target_steps, schema->target_count}};
    if (weir_schema_has_masks(schema))
        *y = (chunked_array){.rank = 3, .shape = {0, schema->mask_height, schema->mask_width}};
    names->rank = 1;
    size_t key_words = weir_row_bytes_of(schema, 0).of[WEIR_ARRAY_KEYS] / sizeof(uint32_t);
    shard->arrays[WEIR_ARRAY_KEYS] = (chunked_array){.rank = 2, .shape = {0, key_words}};

    hid_t x_type = schema->dtype == WEIR_DTYPE_UINT8 ? H5T_STD_U8LE : H5T_IEEE_F32LE;
    hid_t y_type = classes ? H5T_STD_I32LE : H5T_IEEE_F32LE;
    hid_t name_type = name_bytes ? text_type((size_t)name_bytes) : 0;
    bool made = create_array(shard->file, x, "x", x_type, chunk_rows) &&
                (!schema->target_count || create_array(shard->file, y, "y", y_type, chunk_rows)) &&
                (!name_bytes || create_array(shard->file, names, "names", name_type, chunk_rows));
    weir_hdf5_release(&name_type);
    return made;
}

weir_status weir_shard_create(weir_shard **shard, const char *path, const weir_schema *schema,
                              int chunk_rows, int name_bytes, weir_error *err) {
    weir_shard *made = *shard = calloc(1, sizeof *made);
    if (made) made->index = malloc(WEIR_MAX_SHARD_CHUNKS * sizeof *made->index);
    if (made) made->key_index = calloc(WEIR_MAX_SHARD_CHUNKS, sizeof *made->key_index);
    if (!made || !made->index || !made->key_index) return weir_fail_memory(err);
    made->chunk_rows = chunk_rows;
    made->path = weir_path_of("%s", path);
    WEIR_TRY(weir_hdf5_check_room(err));
    bool created = weir_hdf5_enter() && create_file(made) &&
                   create_arrays(made, schema, chunk_rows, name_bytes);
    return leave_hdf5(made, created, err);
}

static bool write_piece(const weir_shard *shard, chunked_array *array, int rows, weir_piece *piece,
                        const uint8_t *stored) {
    hsize_t corner[WEIR_MAX_RANK + 1] = {array->shape[0]}, before = 0, after = 0;
    array->shape[0] += (hsize_t)rows;
    if (H5Dset_extent(array->id, array->shape) < 0 || H5Fget_filesize(shard->file, &before) < 0 ||
        H5Dwrite_chunk(array->id, H5P_DEFAULT, piece->mask, corner, piece->bytes, stored) < 0 ||
        H5Fget_filesize(shard->file, &after) < 0)
        return false;
    piece->offset = before;
    if (after - before == piece->bytes) return true;

    /* HDF5's own chunk index grew too, which happens ever more rarely. */
    haddr_t address = HADDR_UNDEF;
    hsize_t size_bytes = 0;
    unsigned mask = 0;
    herr_t found = H5Dget_chunk_info_by_coord(array->id, corner, &mask, &address, &size_bytes);
    piece->offset = address;
    return found >= 0 && size_bytes == piece->bytes;
}

/* The array is made when a chunk first has keys. HDF5 reads the chunks that have none as 0. */
static bool write_keys(weir_shard *shard, int rows, weir_piece *piece, const uint8_t *stored) {
    chunked_array *keys = &shard->arrays[WEIR_ARRAY_KEYS];
    keys->shape[0] = (hsize_t)(shard->rows - (piece->bytes ? rows : 0));
    if (piece->bytes == 0) return !keys->id || H5Dset_extent(keys->id, keys->shape) >= 0;
    return (keys->id ||
            create_array(shard->file, keys, "keys", H5T_STD_U32LE, shard->chunk_rows)) &&
           write_piece(shard, keys, rows, piece, stored);
}

weir_status weir_shard_add_chunk(weir_shard *shard, int rows, const weir_piece pieces[WEIR_ARRAYS],
                                 uint8_t *const stored[WEIR_ARRAYS], weir_error *err) {
    assert(shard->chunks < WEIR_MAX_SHARD_CHUNKS);
    weir_piece *keys = &shard->key_index[shard->chunks].piece;
    weir_index_entry *added = &shard->index[shard->chunks++];
    *added = (weir_index_entry){0};
    memcpy(added->pieces, pieces, sizeof added->pieces);
    *keys = pieces[WEIR_ARRAY_KEYS];
    shard->rows += rows;
    weir_hdf5_enter();
    bool written = true;
    for (int i = 0; written && i < WEIR_ARRAY_KEYS; i++)
        if (shard->arrays[i].id)
            written = write_piece(shard, &shard->arrays[i], rows, &added->pieces[i], stored[i]);
    written = written && write_keys(shard, rows, keys, stored[WEIR_ARRAY_KEYS]);
    int *fd = NULL;
    written = written && H5Fget_vfd_handle(shard->file, H5P_DEFAULT, (void **)&fd) >= 0;
    WEIR_TRY(leave_hdf5(shard, written, err));
    return weir_flusher_advance(&shard->flusher, *fd, added->pieces[WEIR_ARRAY_X].offset, err);
}

/* A contiguous, unfiltered dataset. It takes `space` over. */
static bool write_whole(hid_t file, const char *name, hid_t type, hid_t space, const void *values,
                        uint64_t *offset) {
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE), id = 0;
    if (H5Pset_obj_track_times(creation, false) >= 0)
        id = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    bool written = id > 0 && H5Dwrite(id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    *offset = written ? H5Dget_offset(id) : HADDR_UNDEF;
    weir_hdf5_release(&space);
    weir_hdf5_release(&creation);
    return weir_hdf5_release(&id) && *offset != HADDR_UNDEF;
}

/* Seals the entries, each of which ends in a seal that is still 0, and writes them. */
static bool write_index(const weir_shard *shard, const char *name, void *entries,
                        size_t entry_bytes, weir_index_place *place) {
    size_t words = entry_bytes / sizeof(uint64_t);
    place->checksum = XXH3_64bits(entries, shard->chunks * entry_bytes);
    for (int i = 0; i < shard->chunks; i++) {
        uint64_t *entry = (uint64_t *)entries + i * words;
        entry[words - 1] = weir_index_seal(entry, entry_bytes, place->checksum, i);
    }
    hsize_t shape[] = {shard->chunks, words};
    uint64_t offset = 0;
    bool written = write_whole(shard->file, name, H5T_STD_U64LE, H5Screate_simple(2, shape, NULL),
                               entries, &offset);
    place->offset = (int64_t)offset;
    return written;
}

weir_status weir_shard_write_index(weir_shard *shard, weir_shard_record *record, weir_error *err) {
    WEIR_TRY(weir_hdf5_check_room(err));
    record->rows = shard->rows;
    weir_hdf5_enter();
    bool written = write_index(shard, "index", shard->index, sizeof *shard->index, &record->index);
    if (written && shard->arrays[WEIR_ARRAY_KEYS].id)
        written = write_index(shard, "key_index", shard->key_index, sizeof *shard->key_index,
                              &record->key_index);
    return leave_hdf5(shard, written, err);
}

static bool close_file(weir_shard *shard) {
    bool closed = true;
    for (int i = 0; i < WEIR_ARRAYS; i++) closed &= weir_hdf5_release(&shard->arrays[i].id);
    return weir_hdf5_release(&shard->file) && closed;
}

static bool write_ending(weir_shard *shard, const char *manifest, int64_t *file_bytes) {
    weir_trailer trailer = {.manifest_bytes = strlen(manifest)};
    trailer.manifest_checksum = XXH3_64bits(manifest, trailer.manifest_bytes);
    memcpy(trailer.magic, WEIR_TRAILER_MAGIC, sizeof trailer.magic);
    hsize_t words = sizeof trailer / sizeof(uint64_t);
    uint64_t offset = 0;
    hid_t type = text_type(trailer.manifest_bytes);
    bool written = write_whole(shard->file, "manifest", type, H5Screate(H5S_SCALAR), manifest,
                               &trailer.manifest_offset) &&
                   write_whole(shard->file, "trailer", H5T_STD_U64LE,
                               H5Screate_simple(1, &words, NULL), &trailer, &offset);
    weir_hdf5_release(&type);
    *file_bytes = (int64_t)(offset + sizeof trailer);
    return written && close_file(shard);
}

static weir_status write_checksum(int fd, const char *path, weir_shard_record *record,
                                  weir_error *err) {
    if (lseek(fd, 0, SEEK_END) != record->bytes)
        return weir_fail(err, WEIR_ERR_IO, "cannot write %s: it does not end with its trailer",
                         path);
    WEIR_TRY(weir_shard_checksum(fd, path, record->bytes, &record->checksum, err));
    const ssize_t size_bytes = sizeof record->checksum;
    WEIR_TRY(weir_file_write_at(fd, path, &record->checksum, size_bytes, record->bytes - size_bytes,
                                err));
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* The disk works while the next fills. */
    return WEIR_OK;
}

weir_status weir_shard_finish(weir_shard *shard, const char *own_manifest,
                              weir_shard_record *record, weir_error *err) {
    const char *path = shard->path.text;
    errno = weir_flusher_close(&shard->flusher);
    if (errno) return weir_fail_errno(err, "cannot write %s", path);
    weir_hdf5_enter();
    WEIR_TRY(leave_hdf5(shard, write_ending(shard, own_manifest, &record->bytes), err));
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) return weir_fail_errno(err, "cannot write %s", path);
    weir_status status = write_checksum(fd, path, record, err);
    if (close(fd) != 0 && status == WEIR_OK) return weir_fail_errno(err, "cannot write %s", path);
    return status;
}

void weir_shard_close(weir_shard *shard) {
    if (!shard) return;
    weir_flusher_close(&shard->flusher);
    weir_hdf5_enter();
    close_file(shard);
    leave_hdf5(shard, true, NULL);
    free(shard->index);
    free(shard->key_index);
    free(shard);
}
