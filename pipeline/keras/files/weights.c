#include "pipeline/keras/files/weights.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/fork.h"
#include "base/half.h"
#include "store/hdf5.h"

enum {
    MOST_LINKS = 50000,
    MOST_ATTRIBUTE_BYTES = 16 << 20,
    MOST_NAME_BYTES = 1024,
    PIECE_BYTES = 1 << 16,
    METADATA_CACHE_BYTES = 128 << 10,
};

typedef enum number_type { OTHER, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 } number_type;

static int bytes_of(number_type type) { return type == FLOAT64 ? 8 : type == FLOAT32 ? 4 : 2; }

weir_status weir_keras_weights_open(weir_keras_weights **weights, const char *path, FILE *stream,
                                    int64_t first_byte, int64_t size_bytes, weir_error *err) {
    weir_keras_weights *self = *weights = calloc(1, sizeof *self);
    weir_stream_share(stream);
    if (!self) {
        fclose(stream);
        return weir_fail_memory(err);
    }
    *self = (weir_keras_weights){path, stream, first_byte, size_bytes};
    if (fstat(fileno(stream), &self->facts) != 0)
        return weir_fail_errno(err, "cannot read %s", path);
    if (size_bytes < 0) self->size_bytes = self->facts.st_size;
    return WEIR_OK;
}

void weir_keras_weights_close(weir_keras_weights *weights) {
    if (!weights) return;
    fclose(weights->stream);
    json_decref(weights->arrays);
    json_decref(weights->layers);
    free(weights);
}

/* ---- Reading values ------------------------------------------------------------------------- */

/* Keras writes a new checkpoint over the old one, and a sweep reads the file for every trial. */
static weir_status check_unchanged(const weir_keras_weights *self, weir_error *err) {
    struct stat now;
    if (fstat(fileno(self->stream), &now) != 0)
        return weir_fail_errno(err, "cannot read %s", self->path);
    if (now.st_size == self->facts.st_size && now.st_mtim.tv_sec == self->facts.st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == self->facts.st_mtim.tv_nsec)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s was changed while it was in use; use a copy of it",
                     self->path);
}

static weir_status read_bytes(const weir_keras_weights *self, int64_t offset, size_t bytes,
                              void *to, weir_error *err) {
    errno = EIO; /* For a short read. */
    if (pread(fileno(self->stream), to, bytes, self->first_byte + offset) == (ssize_t)bytes)
        return WEIR_OK;
    WEIR_TRY(check_unchanged(self, err));
    return weir_fail_errno(err, "cannot read %s", self->path);
}

weir_status weir_keras_weights_read(const weir_keras_weights *weights, const json_t *array,
                                    int64_t count, float *values, weir_error *err) {
    const number_type type = (number_type)weir_json_int_at(array, "type");
    const int64_t offset = json_integer_value(json_object_get(array, "offset"));
    const int bytes = bytes_of(type);
    if (type == OTHER)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "it is compressed, or is not little-endian floats; save the model again "
                         "with Keras");
    if (offset < 0 || offset > weights->size_bytes ||
        count > (weights->size_bytes - offset) / bytes)
        return weir_fail(err, WEIR_ERR_INPUT, "its values are not in the file; save it again");
    union {
        uint16_t halves[PIECE_BYTES / 2];
        float floats[PIECE_BYTES / 4];
        double doubles[PIECE_BYTES / 8];
    } piece;
    for (int64_t done = 0; done < count; done += PIECE_BYTES / bytes) {
        const size_t taken = (size_t)WEIR_MIN(PIECE_BYTES / bytes, count - done);
        WEIR_TRY(read_bytes(weights, offset + done * bytes, taken * bytes, &piece, err));
        for (size_t i = 0; i < taken; i++)
            values[done + i] = type == FLOAT32   ? piece.floats[i]
                               : type == FLOAT64 ? (float)piece.doubles[i]
                               : type == FLOAT16 ? weir_half_value(piece.halves[i])
                                                 : weir_bfloat_value(piece.halves[i]);
    }
    return check_unchanged(weights, err);
}

static weir_status take_digest(weir_keras_weights *self, weir_error *err) {
    char piece[PIECE_BYTES];
    for (int64_t done = 0; done < self->size_bytes; done += PIECE_BYTES) {
        const size_t bytes = (size_t)WEIR_MIN(PIECE_BYTES, self->size_bytes - done);
        WEIR_TRY(read_bytes(self, done, bytes, piece, err));
        self->digest = XXH3_64bits_withSeed(piece, bytes, self->digest);
    }
    return WEIR_OK;
}

/* ---- The survey ----------------------------------------------------------------------------- */

typedef struct survey {
    weir_keras_weights *weights;
    char *mapping; /* From the start of the outer file. */
    size_t mapped_bytes;
    hid_t file;
    int links;
    weir_status status;
    weir_error *err;
} survey;

static weir_status refuse_damaged(const survey *self) {
    if (weir_errno_shows_no_memory()) return weir_fail_memory(self->err);
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "%s is damaged or cut short, since libhdf5 cannot read it; fetch or save it "
                     "again",
                     self->weights->path);
}

static weir_status refuse_reference(const survey *self, const char *name, const char *what) {
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "in %s, %.200s is %s, which Keras never writes and weir does not follow; "
                     "save the model again with Keras",
                     self->weights->path, name, what);
}

/* libhdf5 can open a part of another file only as an image in memory. These make it use the mapping
 * itself, where it would make a copy. */
static void *lend(size_t bytes, H5FD_file_image_op_t reason, void *image) {
    (void)bytes, (void)reason;
    return image;
}

static void *copy_nothing(void *to, const void *from, size_t bytes, H5FD_file_image_op_t reason,
                          void *image) {
    (void)from, (void)bytes, (void)reason, (void)image;
    return to;
}

static herr_t free_nothing(void *memory, H5FD_file_image_op_t reason, void *image) {
    (void)memory, (void)reason, (void)image;
    return 0;
}

static void *share(void *image) { return image; }
static herr_t unshare_nothing(void *image) { return image ? 0 : -1; }

static hid_t open_image(void *image, size_t bytes) {
    H5FD_file_image_callbacks_t callbacks = {lend,  copy_nothing,    NULL, free_nothing,
                                             share, unshare_nothing, image};
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), file = H5I_INVALID_HID;
    const bool has_cache = H5Pget_mdc_config(access, &cache) >= 0;
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = METADATA_CACHE_BYTES;
    if (has_cache && H5Pset_mdc_config(access, &cache) >= 0 &&
        H5Pset_fapl_core(access, PIECE_BYTES, false) >= 0 &&
        H5Pset_file_image_callbacks(access, &callbacks) >= 0 &&
        H5Pset_file_image(access, image, bytes) >= 0)
        file = H5Fopen("/dev/null/image", H5F_ACC_RDONLY, access); /* No file may have its name. */
    weir_hdf5_release(&access);
    return file;
}

/* Appends an attribute's strings, which have a fixed size or else each their own. */
static bool read_strings(hid_t attribute, hid_t type, size_t count, json_t **texts) {
    const bool varies = H5Tis_variable_str(type) > 0;
    const size_t bytes = varies ? sizeof(char *) : H5Tget_size(type);
    if (H5Tget_class(type) != H5T_STRING || bytes == 0 || count > MOST_ATTRIBUTE_BYTES / bytes)
        return false;
    char *all = calloc(count * bytes + 1, 1);
    const bool is_read = all && H5Aread(attribute, type, all) >= 0;
    for (size_t i = 0; is_read && i < count; i++) {
        char *text = varies ? ((char **)all)[i] : strndup(all + i * bytes, bytes);
        weir_json_push(texts, text || varies ? weir_json_text(text ? text : "") : NULL);
        if (varies)
            H5free_memory(text);
        else
            free(text);
    }
    free(all);
    return is_read;
}

static weir_status append_attribute(const survey *self, const char *group, const char *name,
                                    json_t **texts) {
    hid_t attribute = H5Aopen_by_name(self->file, group, name, H5P_DEFAULT, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    const bool is_read = count == 0 || (count > 0 && read_strings(attribute, type, count, texts));
    weir_status status = !*texts   ? weir_fail_memory(self->err)
                         : is_read ? WEIR_OK
                                   : refuse_damaged(self);
    weir_hdf5_release(&space);
    weir_hdf5_release(&type);
    weir_hdf5_release(&attribute);
    return status;
}

static bool has_attribute(const survey *self, const char *group, const char *name) {
    return H5Aexists_by_name(self->file, group, name, H5P_DEFAULT) > 0;
}

/* Keras cuts a long list into NAME0, NAME1 and so on. Release `*texts` even after a failure. */
static weir_status read_list(const survey *self, const char *group, const char *name,
                             json_t **texts) {
    if (!(*texts = json_array())) return weir_fail_memory(self->err);
    if (has_attribute(self, group, name)) return append_attribute(self, group, name, texts);
    for (int number = 0; json_array_size(*texts) <= MOST_LINKS; number++) {
        weir_phrase part;
        snprintf(part.text, sizeof part.text, "%s%d", name, number);
        if (!has_attribute(self, group, part.text)) break;
        WEIR_TRY(append_attribute(self, group, part.text, texts));
    }
    return WEIR_OK;
}

static weir_status read_legacy_attributes(const survey *self, json_t **legacy) {
    static const char *const names[] = {"model_config", "keras_version", "training_config"};
    *legacy = json_object();
    for (int i = 0; i < WEIR_COUNT(names); i++) {
        json_t *texts = NULL;
        weir_status status = read_list(self, "/", names[i], &texts);
        if (json_array_size(texts) > 0)
            weir_json_put(legacy, names[i], json_incref(json_array_get(texts, 0)));
        json_decref(texts);
        WEIR_TRY(status);
    }
    return *legacy ? WEIR_OK : weir_fail_memory(self->err);
}

/* Keras saves bfloat16 as two opaque bytes. */
static number_type type_of(hid_t dataset) {
    hid_t type = H5Dget_type(dataset);
    const bool is_short = H5Tget_size(type) == 2;
    const H5T_class_t class = H5Tget_class(type);
    number_type found = OTHER;
    if (H5Tequal(type, H5T_IEEE_F32LE) > 0) found = FLOAT32;
    if (H5Tequal(type, H5T_IEEE_F64LE) > 0) found = FLOAT64;
    if (is_short && class == H5T_OPAQUE) found = BFLOAT16;
    if (is_short && class == H5T_FLOAT && H5Tget_order(type) == H5T_ORDER_LE)
        found = H5Tget_ebias(type) == 15 ? FLOAT16 : H5Tget_ebias(type) == 127 ? BFLOAT16 : OTHER;
    weir_hdf5_release(&type);
    return found;
}

/* Keras 2.12 and 2.13 had another name for "layers", and on Windows joined names by backslashes. */
static void mend_path(char *path) {
    static const char old[] = "_layer_checkpoint_dependencies", now[] = "layers";
    for (char *at = path; (at = strchr(at, '\\'));) *at = '/';
    for (char *at = path; (at = strstr(at, old));)
        memmove(mempcpy(at, now, sizeof now - 1), at + sizeof old - 1,
                strlen(at + sizeof old - 1) + 1);
}

static weir_status add_array(const survey *self, hid_t dataset, const char *name, bool is_plain) {
    hsize_t sizes[H5S_MAX_RANK];
    hid_t space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    weir_hdf5_release(&space);
    if (rank < 0) return refuse_damaged(self);
    json_t *shape = json_array(), **arrays = &self->weights->arrays;
    for (int i = 0; i < rank; i++) weir_json_push(&shape, json_integer((json_int_t)sizes[i]));
    weir_path path = weir_path_of("%s", name);
    mend_path(path.text);
    weir_utf8_repair(path.text);
    weir_json_put(arrays, path.text,
                  json_pack("{so si sI}", "shape", shape, "type",
                            (int)(is_plain ? type_of(dataset) : OTHER), "offset",
                            (json_int_t)H5Dget_offset(dataset)));
    return *arrays ? WEIR_OK : weir_fail_memory(self->err);
}

static weir_status examine_dataset(const survey *self, hid_t dataset, const char *name) {
    hid_t creation = H5Dget_create_plist(dataset);
    const H5D_layout_t layout = H5Pget_layout(creation);
    const bool is_elsewhere = layout == H5D_VIRTUAL || H5Pget_external_count(creation) > 0;
    weir_hdf5_release(&creation);
    if (layout < 0) return refuse_damaged(self);
    if (is_elsewhere) return refuse_reference(self, name, "an array whose values lie elsewhere");
    return add_array(self, dataset, name, layout == H5D_CONTIGUOUS);
}

static weir_status examine_link(survey *self, const char *name, H5L_type_t type) {
    if (type != H5L_TYPE_HARD) return refuse_reference(self, name, "a link");
    if (++self->links > MOST_LINKS || strlen(name) > MOST_NAME_BYTES)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s has more than %d groups and arrays, or a path of more than %d bytes, "
                         "so it is no model that weir can read",
                         self->weights->path, MOST_LINKS, MOST_NAME_BYTES);
    hid_t object = H5Oopen(self->file, name, H5P_DEFAULT);
    weir_status status = object < 0                           ? refuse_damaged(self)
                         : H5Iget_type(object) == H5I_DATASET ? examine_dataset(self, object, name)
                                                              : WEIR_OK;
    weir_hdf5_release(&object);
    madvise(self->mapping, self->mapped_bytes, MADV_DONTNEED); /* No plan counts these pages. */
    return status;
}

static herr_t visit_link(hid_t group, const char *name, const H5L_info_t *link, void *argument) {
    (void)group;
    survey *self = argument;
    self->status = examine_link(self, name, link->type);
    return self->status == WEIR_OK ? H5_ITER_CONT : H5_ITER_STOP;
}

static weir_status list_legacy_layer(const survey *self, const char *root, const char *name) {
    const weir_path group = weir_path_of("%s%s", root, name);
    json_t *names = NULL, *paths = json_array();
    weir_status status = read_list(self, group.text, "weight_names", &names);
    for (size_t i = 0; i < json_array_size(names); i++)
        weir_json_push(&paths, json_sprintf("%s%s/%s", root, name,
                                            json_string_value(json_array_get(names, i))));
    if (json_array_size(names) > 0)
        weir_json_push(&self->weights->layers, json_pack("{ss sO}", "name", name, "arrays", paths));
    json_decref(paths);
    json_decref(names);
    return status != WEIR_OK || self->weights->layers ? status : weir_fail_memory(self->err);
}

/* A whole legacy model has under "model_weights" what a file of its weights has at the top. */
static weir_status list_legacy_layers(const survey *self) {
    const bool is_whole = H5Lexists(self->file, "model_weights", H5P_DEFAULT) > 0;
    json_t *names = NULL;
    weir_status status = read_list(self, is_whole ? "model_weights" : "/", "layer_names", &names);
    if (json_array_size(names) > 0 && !(self->weights->layers = json_array()))
        status = weir_fail_memory(self->err);
    for (size_t i = 0; status == WEIR_OK && i < json_array_size(names); i++) {
        status = list_legacy_layer(self, is_whole ? "model_weights/" : "",
                                   json_string_value(json_array_get(names, i)));
        madvise(self->mapping, self->mapped_bytes, MADV_DONTNEED);
    }
    json_decref(names);
    return status;
}

/* Every link is seen before any path is followed, so none leads out of the file. */
static weir_status survey_file(survey *self, bool lists, json_t **legacy) {
    if (self->file < 0) return refuse_damaged(self);
    if (legacy) WEIR_TRY(read_legacy_attributes(self, legacy));
    if (!lists) return WEIR_OK;
    if (!(self->weights->arrays = json_object())) return weir_fail_memory(self->err);
    if (H5Lvisit(self->file, H5_INDEX_NAME, H5_ITER_NATIVE, visit_link, self) < 0)
        return refuse_damaged(self);
    return self->status == WEIR_OK ? list_legacy_layers(self) : self->status;
}

weir_status weir_keras_weights_survey(weir_keras_weights *weights, bool lists, json_t **legacy,
                                      weir_error *err) {
    survey self = {weights, .mapped_bytes = (size_t)(weights->first_byte + weights->size_bytes),
                   .err = err};
    if (weights->size_bytes == 0) return refuse_damaged(&self);
    self.mapping = mmap(NULL, self.mapped_bytes, PROT_READ, MAP_SHARED, fileno(weights->stream), 0);
    if (self.mapping == MAP_FAILED)
        return errno == ENOMEM ? weir_fail_memory(err)
                               : weir_fail_errno(err, "cannot map %s", weights->path);
    weir_status status = weir_hdf5_check_room(err);
    if (status == WEIR_OK) {
        self.file = weir_hdf5_enter() ? open_image(self.mapping + weights->first_byte,
                                                   (size_t)weights->size_bytes)
                                      : H5I_INVALID_HID;
        status = survey_file(&self, lists, legacy);
        weir_hdf5_release(&self.file);
        weir_hdf5_leave();
    }
    munmap(self.mapping, self.mapped_bytes);
    return status == WEIR_OK && lists ? take_digest(weights, err) : status;
}
