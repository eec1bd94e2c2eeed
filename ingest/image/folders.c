/* A folder for each class. The classes are the first level at which the images part ways, and
 * deeper folders belong to the class above them, as in Keras and torchvision. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/context.h"
#include "ingest/image/labels.h"

/* A folder's name within a key; `length` is 0 for a file that lies loose at that level. */
typedef struct folder {
    const char *name;
    int length;
} folder;

static folder folder_at(const char *key) {
    const char *slash = strchr(key, '/');
    return (folder){key, slash ? (int)(slash - key) : 0};
}

static bool is_known_class(const weir_schema *like, folder at) {
    return like && weir_dictionary_find(&like->targets[0].categories, at.name, at.length) >= 0;
}

/* The length of the folders that only wrap the classes, as unpacking an archive leaves them. */
static size_t wrapping_of(const weir_image_labels *labels, const weir_image_file *first,
                          const weir_image_file *last) {
    for (size_t length = 0;;) {
        folder at = folder_at(first->key + length);
        size_t next = length + at.length + 1;
        if (at.length == 0 || strncmp(first->key, last->key, next) != 0 ||
            is_known_class(labels->like, at))
            return length;
        const weir_image_file *file = first;
        while (file <= last && !strchr(file->key + next, '/')) file++;
        if (file > last) return length;
        length = next;
    }
}

/* Whether one of the words in the name, as in seg_train or Test2, is among `words`. */
static bool has_word(folder at, const char *const *words) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for (const char *word = at.name; word < at.name + at.length; word++) {
        size_t length = strspn(word, letters);
        for (const char *const *known = words; *known; known++)
            if (strlen(*known) == length && strncasecmp(word, *known, length) == 0) return true;
        word += length;
    }
    return false;
}

/* What one source's folders are like, below `wrapping`. */
typedef struct tree {
    weir_image_file *first, *last;
    size_t wrapping;
    int folders;
    bool any_loose;
    const weir_image_file *nested, *train, *test; /* One of each sort, or NULL. */
} tree;

static tree tree_at(const weir_image_labels *labels, weir_image_file *first) {
    static const char *const training[] = {"train", "training", NULL};
    static const char *const testing[] = {"test", "testing", "val", "valid", "validation", NULL};
    const weir_image_file *end = labels->album->files + labels->album->count;
    tree self = {first, first};
    while (self.last + 1 < end && self.last[1].source == first->source) self.last++;
    self.wrapping = wrapping_of(labels, first, self.last);
    for (const weir_image_file *file = first; file <= self.last; file++) {
        folder at = folder_at(file->key + self.wrapping);
        self.any_loose |= at.length == 0;
        if (at.length == 0) continue;
        if (!self.nested && strchr(at.name + at.length + 1, '/')) self.nested = file;
        if (file > first && strncmp(file[-1].key + self.wrapping, at.name, at.length + 1) == 0)
            continue;
        self.folders++;
        if (has_word(at, training)) self.train = file;
        if (has_word(at, testing)) self.test = file;
    }
    return self;
}

static weir_path path_to(const weir_album *album, const tree *self, const weir_image_file *file) {
    weir_path source = weir_path_of("%s", album->sources[file->source].path);
    weir_path_trim(&source);
    int length = (int)self->wrapping + folder_at(file->key + self->wrapping).length;
    return weir_path_of("%s/%.*s", source.text, length, file->key);
}

/* A list of classes may well have both a train and a test tube, but then it is long. */
static weir_status refuse_splits(const weir_album *album, const tree *self, weir_error *err) {
    enum { MOST_SPLITS = 6 };
    if (!self->train || !self->test || self->train == self->test || self->folders > MOST_SPLITS)
        return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s is divided into sets, not classes; give %s on its own, and then %s with --like",
        album->sources[self->first->source].name, path_to(album, self, self->train).text,
        path_to(album, self, self->test).text);
}

static weir_status label_file(weir_image_labels *labels, weir_image_file *file, folder at,
                              weir_error *err) {
    int index = (int)(file - labels->album->files);
    if (at.length == 0) return weir_image_file_blame(file, err, "it is in no class's folder");
    if (labels->schema.task == WEIR_TASK_CLASSIFICATION)
        return weir_image_labels_set_class(labels, index, at.name, at.length, err);
    weir_path name = weir_path_of("%.*s", at.length, at.name);
    double number = 0;
    if (!weir_number_parse(name.text, &number) || !isfinite((float)number))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "a regression needs numbers, and the folder '%s' is not named by one; "
                         "list each image's number in a table, and give it with --labels",
                         name.text);
    labels->y[index] = (float)(number - labels->schema.targets[0].offset);
    return WEIR_OK;
}

static weir_status label_tree(weir_image_labels *labels, const tree *self, weir_error *err) {
    const weir_album *album = labels->album;
    WEIR_TRY(refuse_splits(album, self, err));
    if (self->wrapping > 0)
        weir_notice(album->context, "the classes are the folders in %.*s", (int)self->wrapping,
                    self->first->key);
    if (self->nested)
        weir_notice(album->context,
                    "deeper folders belong to the class above them: %s is labelled '%.*s'",
                    self->nested->name, folder_at(self->nested->key + self->wrapping).length,
                    self->nested->key + self->wrapping);
    for (weir_image_file *file = self->first; file <= self->last; file++)
        WEIR_TRY(label_file(labels, file, folder_at(file->key + self->wrapping), err));
    return WEIR_OK;
}

/* One folder on its own, such as images/, is a class only to a model that knows it. */
static bool has_classes(const weir_image_labels *labels) {
    const weir_album *album = labels->album;
    folder only = {0};
    for (weir_image_file *file = album->files; file < album->files + album->count;) {
        tree self = tree_at(labels, file);
        file = self.last + 1;
        if (self.folders == 0) continue;
        folder at = folder_at(self.first->key + self.wrapping);
        if (self.folders > 1 || self.any_loose || is_known_class(labels->like, at)) return true;
        if (only.name && strncmp(only.name, at.name, at.length + 1) != 0) return true;
        only = at;
    }
    return false;
}

weir_status weir_image_labels_from_folders(weir_image_labels *labels, weir_error *err) {
    const weir_album *album = labels->album;
    if (!has_classes(labels)) return WEIR_OK;
    if (labels->like && labels->like->target_count > 1)
        return weir_fail(err, WEIR_ERR_INPUT, "%d targets are needed; give them with --labels",
                         labels->like->target_count);
    const char *name = labels->like ? labels->like->targets[0].name : "label";
    WEIR_TRY(weir_image_labels_begin(
        labels, labels->asked ? labels->asked : WEIR_TASK_CLASSIFICATION, 1, err));
    WEIR_TRY(weir_image_labels_name(labels, 0, name, err));
    if (labels->like) labels->schema.targets[0].offset = labels->like->targets[0].offset;
    for (weir_image_file *file = album->files; file < album->files + album->count;) {
        tree self = tree_at(labels, file);
        WEIR_TRY(label_tree(labels, &self, err));
        file = self.last + 1;
    }
    return WEIR_OK;
}
