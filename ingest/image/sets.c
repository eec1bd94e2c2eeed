/* Folders such as train, val and test. They may lie above the classes' folders or within each. */
#include <stdlib.h>

#include "ingest/image/folder.h"
#include "ingest/image/labels.h"

/* A list of classes may well have both a train and a test tube, but then it is long. */
enum { MOST_OTHER_FOLDERS = 4 };

static const char *const set_words[WEIR_SETS] = {
    " train training trainset trainingset traindata trainval ",
    " val valid validation validate valset validset validationset valdata dev ",
    " test testing testset testdata eval evaluation holdout ",
};

/* WEIR_SETS for a name that is no set's. One such as train_val is for training. */
static weir_set set_named(weir_folder folder) {
    weir_set set = WEIR_SET_TRAIN;
    while (set < WEIR_SETS && !weir_folder_has_word(folder, set_words[set])) set++;
    return set;
}

/* The folders at one level of a source. */
typedef struct level {
    int named[WEIR_SETS + 1]; /* By set_named. */
    long files_in_sets;
    bool has_one_parent;
    bool has_subfolders; /* In a set's folder. */
} level;

static bool shares_path(const weir_image_file *file, const char *end,
                        const weir_image_file *other) {
    return strncmp(file->key, other->key, end - file->key) == 0;
}

static level level_at(weir_image_files files, int depth) {
    level self = {.has_one_parent = true};
    const weir_image_file *last = NULL;
    weir_set set = WEIR_SETS;
    for (const weir_image_file *file = files.first; file < files.end; file++) {
        weir_folder at = weir_folder_at(file->key, depth);
        if (at.length == 0) continue;
        if (!last || !shares_path(file, at.name + at.length + 1, last)) {
            self.named[set = set_named(at)]++;
            self.has_one_parent &= !last || shares_path(file, at.name, last);
        }
        self.has_subfolders |= set < WEIR_SETS && weir_folder_next(at).length > 0;
        self.files_in_sets += set < WEIR_SETS;
        last = file;
    }
    return self;
}

static int sets_at(const level *self) {
    int sets = 0;
    for (weir_set set = WEIR_SET_TRAIN; set < WEIR_SETS; set++) sets += self->named[set] > 0;
    return sets;
}

/* Below the top, a few folders so named are more likely a class's own business. */
static bool is_divided(const level *self, int depth, long files) {
    const int *named = self->named;
    int of_sets = named[WEIR_SET_TRAIN] + named[WEIR_SET_VAL] + named[WEIR_SET_TEST];
    int most_others = self->has_one_parent ? WEIR_MAX(MOST_OTHER_FOLDERS, of_sets) : of_sets / 2;
    return sets_at(self) > 1 && named[WEIR_SETS] <= most_others &&
           (depth == 0 || 2 * self->files_in_sets > files);
}

/* The level of the sets' folders, or -1. */
static int find_level(weir_image_files files, level *found) {
    for (int depth = 0;; depth++) {
        *found = level_at(files, depth);
        if (is_divided(found, depth, files.end - files.first)) return depth;
        if (sets_at(found) == 0 && found->named[WEIR_SETS] == 0) return -1;
    }
}

static int by_set(const void *a, const void *b) {
    const weir_image_file *left = a, *right = b;
    return left->set != right->set ? (int)left->set - (int)right->set : weir_image_file_order(a, b);
}

static weir_status divide(weir_image_labels *labels, weir_image_files files, bool by_folders,
                          weir_error *err) {
    level found;
    int depth = find_level(files, &found);
    if (depth < 0) return WEIR_OK;
    if (by_folders && found.has_one_parent && !found.has_subfolders) {
        weir_folder first = weir_folder_at(files.first->key, depth);
        if (labels->class_depth || weir_image_labels_know(labels, first.name, first.length))
            return WEIR_OK;
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is divided into sets, but they have no folder for each class; give "
                         "--labels or one set on its own, or --class-depth 1 if these are classes",
                         labels->album->sources[files.first->source].name);
    }
    for (weir_image_file *file = files.first; file < files.end; file++) {
        file->set_level = depth + 1;
        file->set = set_named(weir_folder_at(file->key, depth));
    }
    qsort(files.first, files.end - files.first, sizeof *files.first, by_set);
    return WEIR_OK;
}

weir_status weir_image_labels_find_sets(weir_image_labels *labels, bool by_folders,
                                        weir_error *err) {
    for (weir_image_files files = {0}; weir_album_next_source(labels->album, &files);)
        WEIR_TRY(divide(labels, files, by_folders, err));
    return WEIR_OK;
}

weir_status weir_album_check_sets(weir_album *album, weir_error *err) {
    for (weir_image_file *file = album->files; file < album->files + album->count; file++)
        if (file->set == WEIR_SETS)
            WEIR_TRY(weir_image_file_blame(file, err,
                                           "it is in none of the train, val and test folders"));
    return WEIR_OK;
}

const char *weir_album_keep_scored_set(weir_album *album) {
    weir_set scored = WEIR_SET_TRAIN;
    bool has_sets = false;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        has_sets |= file->set_level > 0;
        if (!file->is_passed_over && file->set < WEIR_SETS) scored = WEIR_MAX(scored, file->set);
    }
    for (weir_image_file *file = album->files; file < album->files + album->count; file++)
        if (file->set != scored) weir_image_file_pass_over(file);
    return has_sets ? weir_set_name(scored) : NULL;
}
