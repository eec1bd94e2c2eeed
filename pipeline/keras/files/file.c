#include "pipeline/keras/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/fork.h"
#include "pipeline/keras/files/upgrade.h"
#include "store/zip.h"

#define CONFIG_ENTRY "config.json"
#define METADATA_ENTRY "metadata.json"
#define WEIGHTS_ENTRY "model.weights.h5"
#define HDF5_SIGNATURE "\x89HDF\r\n\x1A\n"
#define LARGEST_WEIGHTS_BYTES (1LL << 36)

enum {
    SIGNATURE_BYTES = sizeof HDF5_SIGNATURE - 1,
    PIECE_BYTES = 1 << 16,
    BYTES_PER_JSON_BYTE = 24,
    MOST_COMPRESSION = 1032, /* Deflate's own limit. */
};

typedef struct reading {
    weir_keras_file *file;
    const char *path;
    bool wants_weights;
    size_t budget_bytes;
    weir_error *err;
    FILE *stream; /* Of the archive. */
    zip_t *zip;
} reading;

static bool starts_with(const char *path, const char *signature) {
    char head[SIGNATURE_BYTES + 1] = "";
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISREG(facts.st_mode)) weir_file_peek(path, head, sizeof head);
    return strncmp(head, signature, strlen(signature)) == 0;
}

bool weir_names_keras_file(const char *text) {
    const bool has_ending =
        fnmatch("[!@]*.@(keras|h5|hdf5|json)?(/)", text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
    return has_ending || starts_with(text, HDF5_SIGNATURE) ||
           weir_path_exists(weir_path_of("%s/" WEIGHTS_ENTRY, text).text) ||
           weir_path_exists(weir_path_of("%s/saved_model.pb", text).text);
}

size_t weir_keras_architecture_bytes(const json_t *architecture) {
    return (size_t)WEIR_MAX(weir_json_int_at(architecture, "bytes"), 0) * BYTES_PER_JSON_BYTE;
}

/* ---- The JSON ------------------------------------------------------------------------------- */

static weir_status check_json_size(const reading *self, uint64_t bytes) {
    if (bytes > WEIR_LARGEST_KERAS_JSON_BYTES)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s describes its model in %s of JSON, and the limit is %s; keep large "
                         "constants in weights",
                         self->path, weir_size_text(bytes).text,
                         weir_size_text(WEIR_LARGEST_KERAS_JSON_BYTES).text);
    if (bytes * BYTES_PER_JSON_BYTE <= self->budget_bytes) return WEIR_OK;
    return weir_fail(self->err, WEIR_ERR_BUDGET,
                     "reading the JSON of %s takes %s, and the budget is %s; raise it with --mem",
                     self->path, weir_size_text(bytes * BYTES_PER_JSON_BYTE).text,
                     weir_size_text(self->budget_bytes).text);
}

/* Python writes two words that JSON lacks. Infinity becomes the largest float32, and NaN a string,
 * which no row takes for a number. Returns the length, and only counts if `to` is NULL. */
static size_t make_strict(const char *text, char *to) {
    static const char *const words[][2] = {{"Infinity", "3.4028234e38"}, {"NaN", "\"NaN\""}};
    size_t length = 0;
    for (bool quoted = false; *text;) {
        const char *piece = text;
        size_t read = quoted && text[0] == '\\' && text[1] ? 2 : 1, written = read;
        quoted ^= *text == '"';
        for (int i = 0; !quoted && i < WEIR_COUNT(words); i++) {
            if (strncmp(text, words[i][0], strlen(words[i][0])) != 0) continue;
            read = strlen(words[i][0]);
            written = strlen(piece = words[i][1]);
        }
        if (to) memcpy(to + length, piece, written);
        length += written;
        text += read;
    }
    return length;
}

/* Malformed text gives a NULL `*json`. */
static weir_status parse(const reading *self, const char *text, json_t **json) {
    *json = NULL;
    WEIR_TRY(check_json_size(self, strlen(text)));
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3;
    char *strict = malloc(make_strict(text, NULL) + 1);
    if (!strict) return weir_fail_memory(self->err);
    weir_status status = weir_json_parse(strict, make_strict(text, strict), json, self->err);
    free(strict);
    return status;
}

static weir_status refuse_json(const reading *self, const json_t *json) {
    if (json_object_get(json, "weight_map"))
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s lists weights in several files; save them without max_shard_size",
                         self->path);
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "%s %s; name a file from Keras' model.save() or model.to_json()", self->path,
                     json ? "is JSON, but describes no Keras model"
                          : "is damaged, or is no .keras, HDF5 or JSON file");
}

/* Takes `model` over. */
static weir_status describe(const reading *self, json_t *model, const char *version,
                            bool compiled) {
    json_t **architecture = &self->file->architecture;
    *architecture = json_pack("{so so}", "version", weir_json_text(version), "model", model);
    weir_phrase dtype;
    if (!*architecture || !weir_keras_upgrade(model, version, &dtype))
        return weir_fail_memory(self->err);
    char *text = weir_json_dump(*architecture, JSON_COMPACT);
    if (!text) return weir_fail_memory(self->err);
    weir_json_put(architecture, "digest", weir_json_checksum(XXH3_64bits(text, strlen(text))));
    weir_json_put(architecture, "bytes", json_integer((json_int_t)strlen(text)));
    weir_json_put(architecture, "compiled", json_boolean(compiled));
    if (*dtype.text) weir_json_put(architecture, "dtype", weir_json_text(dtype.text));
    free(text);
    return *architecture ? WEIR_OK : weir_fail_memory(self->err);
}

/* `stated_version` may be NULL. Keras 2's to_json() has it among the model's own keys. */
static weir_status read_model(const reading *self, const char *text, const char *stated_version,
                              bool compiled) {
    json_t *model = NULL;
    WEIR_TRY(parse(self, text, &model));
    if (!stated_version) stated_version = weir_json_text_at(model, "keras_version");
    weir_phrase version;
    snprintf(version.text, sizeof version.text, "%s", stated_version ? stated_version : "");
    compiled |= json_object_size(json_object_get(model, "compile_config")) > 0;
    weir_status status = weir_json_text_at(model, "class_name") && json_object_get(model, "config")
                             ? describe(self, json_incref(model), version.text, compiled)
                             : refuse_json(self, model);
    json_decref(model);
    return status;
}

/* A file that weir exported says what it takes. */
static weir_status read_offsets(const reading *self, const json_t *about) {
    const json_t *inputs = json_object_get(json_object_get(about, "weir"), "inputs");
    json_t *all = json_object(), *offset = NULL;
    const char *column = NULL;
    for (size_t i = 0; i < json_array_size(inputs); i++)
        json_object_foreach (json_object_get(json_array_get(inputs, i), "offsets"), column, offset)
            if (json_is_number(offset)) weir_json_put(&all, column, json_incref(offset));
    if (!all || json_object_size(all) > 0)
        weir_json_put(&self->file->architecture, "offsets", json_incref(all));
    json_decref(all);
    return self->file->architecture ? WEIR_OK : weir_fail_memory(self->err);
}

/* `metadata` may be NULL. */
static weir_status read_saved_model(const reading *self, const char *config, const char *metadata) {
    json_t *about = NULL;
    if (metadata) WEIR_TRY(parse(self, metadata, &about));
    weir_status status = read_model(self, config, weir_json_text_at(about, "keras_version"), false);
    if (status == WEIR_OK) status = read_offsets(self, about);
    json_decref(about);
    return status;
}

static weir_status read_text(const reading *self, const char *path, char **text) {
    struct stat facts;
    if (stat(path, &facts) == 0) WEIR_TRY(check_json_size(self, (uint64_t)facts.st_size));
    return weir_file_read(path, WEIR_LARGEST_KERAS_JSON_BYTES, text, NULL, self->err);
}

/* ---- HDF5 files and folders ----------------------------------------------------------------- */

/* A legacy file has the model too, as an attribute. */
static weir_status read_hdf5(const reading *self, const char *path) {
    weir_keras_file *file = self->file;
    FILE *stream = weir_stream_open(path, "rbe");
    if (!stream) return weir_fail_errno(self->err, "cannot read %s", path);
    WEIR_TRY(weir_keras_weights_open(&file->weights, self->path, stream, 0, -1, self->err));
    json_t *legacy = NULL;
    weir_status status =
        weir_keras_weights_survey(file->weights, self->wants_weights, &legacy, self->err);
    const char *text = weir_json_text_at(legacy, "model_config");
    if (status == WEIR_OK && text && !file->architecture)
        status = read_model(self, text, weir_json_text_at(legacy, "keras_version"),
                            json_object_get(legacy, "training_config") != NULL);
    json_decref(legacy);
    return status;
}

/* As model.save(path, zipped=False) writes it. */
static weir_status read_folder(const reading *self) {
    const weir_path config = weir_path_of("%s/" CONFIG_ENTRY, self->path),
                    metadata = weir_path_of("%s/" METADATA_ENTRY, self->path),
                    weights = weir_path_of("%s/" WEIGHTS_ENTRY, self->path);
    if (!weir_path_exists(config.text))
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s is a folder without " CONFIG_ENTRY "; if it is a TensorFlow "
                         "SavedModel, load it there and save it as a .keras file",
                         self->path);
    char *texts[2] = {0};
    weir_status status = read_text(self, config.text, &texts[0]);
    if (status == WEIR_OK && weir_path_exists(metadata.text))
        status = read_text(self, metadata.text, &texts[1]);
    if (status == WEIR_OK) status = read_saved_model(self, texts[0], texts[1]);
    free(texts[0]);
    free(texts[1]);
    WEIR_TRY(status);
    return self->wants_weights && weir_path_exists(weights.text) ? read_hdf5(self, weights.text)
                                                                 : WEIR_OK;
}

/* ---- Archives ------------------------------------------------------------------------------- */

static weir_status refuse_damaged(const reading *self, const char *cause) {
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "%s is damaged or cut short (%s); fetch or save it again", self->path, cause);
}

static weir_status refuse_zip(const reading *self, zip_error_t *cause) {
    WEIR_TRY(weir_errno_check_reading(self->path, self->err));
    const int code = zip_error_code_zip(cause);
    if (code == ZIP_ER_MEMORY) return weir_fail_memory(self->err);
    if (code != ZIP_ER_COMPNOTSUPP && code != ZIP_ER_NOPASSWD)
        return refuse_damaged(self, zip_error_strerror(cause));
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "cannot read %s (%s); unpack it, and name the folder", self->path,
                     zip_error_strerror(cause));
}

/* Reads a whole entry, which checks its CRC, and writes it to `copy` unless that is NULL. */
static weir_status read_entry(const reading *self, const zip_stat_t *facts, FILE *copy) {
    errno = 0;
    zip_file_t *entry = zip_fopen_index(self->zip, facts->index, 0);
    if (!entry) return refuse_zip(self, zip_get_error(self->zip));
    char piece[PIECE_BYTES];
    zip_uint64_t total = 0;
    zip_int64_t got = 0;
    while ((got = zip_fread(entry, piece, sizeof piece)) > 0 && (total += got) <= facts->size)
        if (copy && fwrite(piece, 1, (size_t)got, copy) < (size_t)got) break;
    weir_status status = WEIR_OK;
    if (got < 0)
        status = refuse_zip(self, zip_file_get_error(entry));
    else if (copy && (fflush(copy) != 0 || ferror(copy)))
        status = errno == ENOMEM
                     ? weir_fail_memory(self->err)
                     : weir_fail_errno(self->err, "cannot unpack %s into TMPDIR", self->path);
    else if (total != facts->size)
        status = refuse_damaged(self, "an entry has another size than is listed");
    zip_fclose(entry);
    return status;
}

/* `*text` stays NULL if there is no such entry. Free it even after a failure. */
static weir_status read_text_entry(const reading *self, const char *name, char **text) {
    zip_stat_t facts;
    if (zip_stat(self->zip, name, 0, &facts) != 0) return WEIR_OK;
    WEIR_TRY(check_json_size(self, facts.size));
    *text = calloc(facts.size + 1, 1);
    FILE *copy = *text ? fmemopen(*text, facts.size + 1, "w") : NULL;
    if (!copy) return weir_fail_memory(self->err);
    weir_status status = read_entry(self, &facts, copy);
    fclose(copy);
    return status;
}

/* Keras stores its entries as they are, so the weights are read where they lie. libzip does not say
 * where that is, but it has just read to their end. `*stream` stays NULL if they are not there. */
static weir_status find_in_place(const reading *self, const zip_stat_t *facts, FILE **stream,
                                 int64_t *first_byte) {
    WEIR_TRY(read_entry(self, facts, NULL));
    char head[SIGNATURE_BYTES];
    *first_byte = ftello(self->stream) - (int64_t)facts->size;
    if (pread(fileno(self->stream), head, sizeof head, *first_byte) != sizeof head ||
        memcmp(head, HDF5_SIGNATURE, sizeof head) != 0)
        return WEIR_OK;
    const int fd = fcntl(fileno(self->stream), F_DUPFD_CLOEXEC, 0);
    if (fd >= 0 && (*stream = weir_stream_adopt(fd, "r"))) return WEIR_OK;
    weir_status status = weir_fail_errno(self->err, "cannot read %s", self->path);
    if (fd >= 0) close(fd);
    return status;
}

static weir_status unpack(const reading *self, const zip_stat_t *facts, FILE **stream) {
    const char *folder = getenv("TMPDIR");
    WEIR_TRY(weir_scratch_open(folder && *folder ? folder : "/tmp", stream, self->err));
    weir_status status = read_entry(self, facts, *stream);
    if (status != WEIR_OK) weir_stream_close(*stream);
    return status;
}

static weir_status read_weights_entry(const reading *self) {
    zip_stat_t facts;
    if (zip_stat(self->zip, WEIGHTS_ENTRY, 0, &facts) != 0) return WEIR_OK;
    if (facts.size > LARGEST_WEIGHTS_BYTES || facts.size / MOST_COMPRESSION > facts.comp_size)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s says that its weights take %s, and the limit is %s or %d times what "
                         "they take in it",
                         self->path, weir_size_text(facts.size).text,
                         weir_size_text(LARGEST_WEIGHTS_BYTES).text, MOST_COMPRESSION);
    FILE *stream = NULL;
    int64_t first_byte = 0;
    if (facts.comp_method == ZIP_CM_STORE)
        WEIR_TRY(find_in_place(self, &facts, &stream, &first_byte));
    if (!stream) {
        first_byte = 0;
        WEIR_TRY(unpack(self, &facts, &stream));
    }
    WEIR_TRY(weir_keras_weights_open(&self->file->weights, self->path, stream, first_byte,
                                     (int64_t)facts.size, self->err));
    return weir_keras_weights_survey(self->file->weights, true, NULL, self->err);
}

static weir_status read_entries(const reading *self) {
    char *config = NULL, *metadata = NULL;
    weir_status status = read_text_entry(self, CONFIG_ENTRY, &config);
    if (status == WEIR_OK && !config)
        status = weir_fail(self->err, WEIR_ERR_INPUT,
                           "%s is a zip archive without " CONFIG_ENTRY
                           "; name a file from Keras' model.save()",
                           self->path);
    if (status == WEIR_OK) status = read_text_entry(self, METADATA_ENTRY, &metadata);
    if (status == WEIR_OK) status = read_saved_model(self, config, metadata);
    free(config);
    free(metadata);
    return status == WEIR_OK && self->wants_weights ? read_weights_entry(self) : status;
}

static weir_status read_archive(reading *self) {
    self->stream = weir_stream_open(self->path, "rbe");
    if (!self->stream) return weir_fail_errno(self->err, "cannot read %s", self->path);
    zip_error_t cause;
    zip_error_init(&cause);
    errno = 0;
    self->zip = weir_zip_open(self->stream, &cause);
    weir_status status = self->zip ? read_entries(self) : refuse_zip(self, &cause);
    zip_error_fini(&cause);
    weir_zip_close(self->zip, self->stream);
    return status;
}

static weir_status read_any(reading *self) {
    if (weir_path_is_folder(self->path)) return read_folder(self);
    if (starts_with(self->path, "PK")) return read_archive(self);
    if (starts_with(self->path, HDF5_SIGNATURE)) return read_hdf5(self, self->path);
    char *text = NULL;
    weir_status status = read_text(self, self->path, &text);
    if (status == WEIR_OK) status = read_model(self, text, NULL, false);
    free(text);
    return status;
}

weir_status weir_keras_file_open(weir_keras_file *file, const char *path, bool wants_weights,
                                 size_t budget_bytes, weir_error *err) {
    *file = (weir_keras_file){0};
    WEIR_TRY(read_any(&(reading){file, path, wants_weights, budget_bytes, err}));
    if (wants_weights) return WEIR_OK;
    weir_keras_weights_close(file->weights);
    file->weights = NULL;
    return WEIR_OK;
}

void weir_keras_file_close(weir_keras_file *file) {
    json_decref(file->architecture);
    weir_keras_weights_close(file->weights);
    *file = (weir_keras_file){0};
}
