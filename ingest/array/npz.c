/* Which arrays of an .npz or an HDF5 file are meant: those that were named, or else the obvious
 * ones. Inputs that are anything else are left as they are.
 *
 * A key is known by a word in it: x_train holds rows, and its labels are under the key that differs
 * only in that word, y_train. A choice is obvious if there is only one to make. */
#include "ingest/array/array.h"

#include <ctype.h>
#include <string.h>

#include "base/context.h"
#include "ingest/archive.h"
#include "ingest/foreign.h"
#include "ingest/hdf5/file.h"
#include "store/manifest.h"

enum { MOST_LISTED = 12, MOST_PAIRED = 256, NONE = -1, SEVERAL = -2 };

static const char *const row_words[] = {"x",      "images", "image",   "imgs",     "data",
                                        "inputs", "input",  "samples", "features", NULL};
static const char *const label_words[] = {"y", "labels", "label", "targets", "target", NULL};

/* A key, divided round its word. `after` is NULL if it has none of those sought. */
typedef struct affixes {
    size_t before_length;
    const char *after;
} affixes;

static affixes affixes_from(const char *key, const char *from, const char *const *words) {
    for (const char *at = from; *at; at += *at != '\0') {
        const char *start = at;
        while (isalpha((unsigned char)*at)) at++;
        for (const char *const *word = words; *word; word++)
            if (strlen(*word) == (size_t)(at - start) && strncasecmp(start, *word, at - start) == 0)
                return (affixes){start - key, at};
    }
    return (affixes){0};
}

/* A dataset's own name says more than its group's: /data/labels holds no rows. */
static affixes affixes_of(const char *key, const char *const *words) {
    const char *own = strrchr(key, '/') ? strrchr(key, '/') : key;
    bool is_telling =
        affixes_from(key, own, row_words).after || affixes_from(key, own, label_words).after;
    return affixes_from(key, is_telling ? own : key, words);
}

static bool are_pair(const weir_dictionary *keys, const char *rows, const char *labels) {
    if (strcmp(rows, "arr_0") == 0) return keys->count == 2 && strcmp(labels, "arr_1") == 0;
    affixes a = affixes_of(rows, row_words), b = affixes_of(labels, label_words);
    return a.after && b.after && strcmp(rows, labels) != 0 && a.before_length == b.before_length &&
           strncasecmp(rows, labels, a.before_length) == 0 && strcasecmp(a.after, b.after) == 0;
}

static int sole(int found, int another) { return found == NONE ? another : SEVERAL; }

static int labels_for(const weir_dictionary *keys, const char *rows) {
    int found = NONE;
    for (int i = 0; i < keys->count && keys->count <= MOST_PAIRED; i++)
        if (are_pair(keys, rows, keys->names[i])) found = sole(found, i);
    return found;
}

static int paired_rows(const weir_dictionary *keys) {
    int found = NONE;
    for (int i = 0; i < keys->count; i++)
        if (labels_for(keys, keys->names[i]) >= 0) found = sole(found, i);
    return found;
}

static int named_by(const weir_dictionary *keys, const char *const *words) {
    int found = NONE;
    for (int i = 0; i < keys->count; i++)
        if (keys->count == 1 || affixes_of(keys->names[i], words).after) found = sole(found, i);
    return found;
}

static void list_array(const weir_archive *archive, const char *key, weir_error *err) {
    weir_path path = weir_path_of("%s:%s", archive->file.text, key);
    weir_input input = weir_input_of(path.text, NULL);
    weir_array_file array = {.input = &input};
    weir_error unread;
    weir_path line = weir_path_of("  %.60s", key);
    if (weir_input_start(&input, &unread) == WEIR_OK && weir_npy_recognise(&input) &&
        weir_npy_read_header(&array, &unread) == WEIR_OK) {
        line = weir_path_of("%s  %s (%lld", line.text, weir_element_name(array.element).text,
                            (long long)array.rows);
        for (int i = 0; i < array.rank; i++)
            line = weir_path_of("%s, %lld", line.text, (long long)array.shape[i]);
        line = weir_path_of("%s%s", line.text, array.rank ? ")" : ",)");
    }
    weir_error_add_line(err, "%s", line.text);
    weir_input_close(&input);
}

static void add_example(const weir_archive *archive, bool with_labels, weir_error *err) {
    const weir_dictionary *keys = &archive->keys;
    const char *rows = "KEY", *labels = "KEY";
    for (int i = keys->count - 1, preferred = false; i >= 0; i--) {
        int partner = labels_for(keys, keys->names[i]);
        if (partner < 0 || preferred) continue;
        rows = keys->names[i];
        labels = keys->names[partner];
        preferred = strcasestr(rows, "train") != NULL;
    }
    const char *file = archive->file.text;
    weir_error_add_line(err, "Name what to read, as in: %s:%s%s", file, rows,
                        with_labels ? weir_path_of(" --labels %s:%s", file, labels).text : "");
}

/* `unknown` is a key that was asked for in vain, or NULL. */
static weir_status list_arrays(const weir_archive *archive, const char *unknown, bool with_labels,
                               weir_error *err) {
    int count = archive->keys.count;
    weir_error_set(err, WEIR_ERR_INPUT, "%s%s holds %s%d array%s:", archive->file.text,
                   unknown ? weir_path_of(" has no array '%s'. It", unknown).text : "",
                   archive->hdf5 && count == WEIR_HDF5_MOST_LISTED ? "at least " : "", count,
                   weir_plural(count));
    for (int i = 0; i < WEIR_MIN(count, MOST_LISTED); i++)
        list_array(archive, archive->keys.names[i], err);
    if (count > MOST_LISTED) weir_error_add_line(err, "  ...");
    add_example(archive, with_labels, err);
    return WEIR_ERR_INPUT;
}

/* What an input has to do with an archive. */
typedef struct opened {
    weir_archive archive; /* Without keys, if the input is something else. */
    const char *key;      /* NULL if none was named. */
} opened;

static bool starts_as_hdf5(const weir_input *input) {
    size_t length = strlen(WEIR_HDF5_SIGNATURE);
    return input->head_bytes >= length && memcmp(input->head, WEIR_HDF5_SIGNATURE, length) == 0;
}

static bool starts_as_zip(const weir_input *input) {
    return input->head_bytes >= 4 &&
           (memcmp(input->head, "PK\3\4", 4) == 0 || memcmp(input->head, "PK\5\6", 4) == 0);
}

bool weir_npz_recognise(const weir_input *input) {
    return starts_as_zip(input) || starts_as_hdf5(input) ||
           (weir_input_is_plain_file(input) && weir_hdf5_is_file(input->path));
}

static bool has_own_name(const weir_dictionary *keys, const char *name) {
    for (int i = 0; i < keys->count; i++) {
        const char *slash = strrchr(keys->names[i], '/');
        if (strcmp(slash ? slash + 1 : keys->names[i], name) == 0) return true;
    }
    return false;
}

/* Some libraries save one object as several arrays, none of which is its rows. */
static weir_status check_parts(const weir_archive *archive, weir_error *err) {
    const weir_dictionary *keys = &archive->keys;
    if (has_own_name(keys, "block0_values") && has_own_name(keys, "axis0"))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds a table as pandas saves it; give weir.ingest the DataFrame from "
                         "pandas.read_hdf",
                         archive->file.text);
    if (has_own_name(keys, "data") && has_own_name(keys, "indices") && has_own_name(keys, "indptr"))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds a sparse matrix; save its .toarray() with numpy.save",
                         archive->file.text);
    return WEIR_OK;
}

/* Whether a file that is named without a key is an archive. */
static weir_status examine_whole(weir_input *input, bool *is_archive, weir_error *err) {
    WEIR_TRY(weir_input_start(input, err));
    WEIR_TRY(weir_foreign_check(input->name, input->head, input->head_bytes, err));
    *is_archive = weir_npz_recognise(input);
    bool is_plain_file = weir_input_is_plain_file(input);
    weir_input_rest(input);
    if (!*is_archive) return WEIR_OK;
    if (!is_plain_file)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is %s, which cannot be read from a pipe or through gzip; give the "
                         "file itself, unpacked",
                         input->name, starts_as_zip(input) ? "a zip archive" : "an HDF5 file");
    if (!weir_is_shard(input->path)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is a shard of a dataset, and needs no ingesting; give it or its folder to "
                     "train, predict or eval",
                     input->name);
}

/* A key that names a group of an HDF5 file stands for an archive of what is in that group. */
static weir_status open_archive(opened *self, weir_input *input, weir_error *err) {
    weir_path file;
    weir_archive *archive = &self->archive;
    bool is_archive = true;
    WEIR_TRY(weir_input_look(input, err));
    if (input->bundle.kind != WEIR_BUNDLE_NONE) return WEIR_OK;
    self->key = weir_archive_split(input->path, &file);
    if (!self->key) WEIR_TRY(examine_whole(input, &is_archive, err));
    if (!is_archive) return WEIR_OK;
    WEIR_TRY(weir_archive_open(archive, file.text, err));
    const char *group = self->key && weir_archive_has_group(archive, self->key) ? self->key : NULL;
    if (group) self->key = NULL;
    WEIR_TRY(weir_archive_list(archive, group, err));
    return self->key ? WEIR_OK : check_parts(archive, err);
}

static weir_status path_to(weir_npz_chooser *chooser, const weir_archive *archive, const char *key,
                           const char **path, weir_error *err) {
    if (!weir_archive_has(archive, key)) return list_arrays(archive, key, true, err);
    weir_path whole = weir_path_of("%s:%s", archive->file.text, key);
    int code = 0;
    WEIR_TRY(weir_dictionary_add(&chooser->paths, whole.text, strlen(whole.text), &code, err));
    *path = chooser->paths.names[code];
    return WEIR_OK;
}

static weir_status redirect(weir_npz_chooser *chooser, const weir_archive *archive, const char *key,
                            weir_input *input, weir_error *err) {
    const char *path = NULL;
    WEIR_TRY(path_to(chooser, archive, key, &path, err));
    weir_input_close(input);
    *input = weir_input_of(path, input->spool_folder);
    return WEIR_OK;
}

static weir_status choose_rows(weir_npz_chooser *chooser, const opened *self, weir_input *source,
                               const char **labels, weir_error *err) {
    const weir_archive *archive = &self->archive;
    const weir_dictionary *keys = &archive->keys;
    bool seeks_labels = labels && !*labels && keys->count > 1;
    int rows = paired_rows(keys);
    if (rows == NONE && !seeks_labels) rows = named_by(keys, row_words);
    if (!self->key && rows < 0) return list_arrays(archive, NULL, labels != NULL, err);
    const char *key = self->key ? self->key : keys->names[rows];
    WEIR_TRY(redirect(chooser, archive, key, source, err));
    if (labels && *labels && **labels == ':')
        return path_to(chooser, archive, *labels + 1, labels, err);
    weir_path listed = weir_path_of("%s%s", archive->hdf5 && *key != '/' ? "/" : "", key);
    int partner = seeks_labels ? labels_for(keys, listed.text) : NONE;
    if (partner < 0) return WEIR_OK;
    if (self->key) {
        weir_notice(chooser->context, "%s is read without labels; --labels :%s would add them",
                    source->name, keys->names[partner]);
        return WEIR_OK;
    }
    weir_notice(chooser->context, "reading %s, with the labels in '%s'", source->name,
                keys->names[partner]);
    return path_to(chooser, archive, keys->names[partner], labels, err);
}

weir_status weir_npz_choose_rows(weir_npz_chooser *chooser, weir_input *source, const char **labels,
                                 weir_error *err) {
    opened self = {0};
    weir_status status = open_archive(&self, source, err);
    if (status == WEIR_OK && self.archive.keys.count > 0)
        status = choose_rows(chooser, &self, source, labels, err);
    else if (status == WEIR_OK && labels && *labels && **labels == ':')
        status = weir_fail(
            err, WEIR_ERR_USAGE,
            "--labels %s is an array of the source's own, but %s is not an .npz or HDF5 file",
            *labels, source->name);
    weir_archive_close(&self.archive);
    return status;
}

static weir_status choose_labels(weir_npz_chooser *chooser, const opened *self, weir_input *labels,
                                 weir_error *err) {
    const weir_dictionary *keys = &self->archive.keys;
    int rows = paired_rows(keys);
    int found = rows >= 0 ? labels_for(keys, keys->names[rows]) : named_by(keys, label_words);
    if (!self->key && found < 0) return list_arrays(&self->archive, NULL, true, err);
    return redirect(chooser, &self->archive, self->key ? self->key : keys->names[found], labels,
                    err);
}

weir_status weir_npz_choose_labels(weir_npz_chooser *chooser, weir_input *labels, weir_error *err) {
    opened self = {0};
    weir_status status = open_archive(&self, labels, err);
    if (status == WEIR_OK && self.archive.keys.count > 0)
        status = choose_labels(chooser, &self, labels, err);
    weir_archive_close(&self.archive);
    return status;
}
