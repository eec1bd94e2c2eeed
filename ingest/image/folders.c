/* A folder for each class. The classes start at the first level at which the images part ways, and
 * folders below the classes' depth belong to the class above them, as in Keras and torchvision.
 * Each set is a tree of its own, and levels are counted as if the set's folder were not there. */
#include <math.h>

#include "base/context.h"
#include "ingest/image/labels.h"

/* The files of one set of one source. */
typedef struct tree {
    weir_image_files files;
    int top;   /* The level of the classes. Those above only wrap them. */
    int depth; /* The levels that name a class. */
} tree;

static weir_folder folder_at(const weir_image_file *file, int level) {
    return weir_folder_at(file->key, level + (file->set_level > 0 && level >= file->set_level - 1));
}

/* The folders from `top` down, `depth` of them at most, with slashes between. */
static weir_path class_of(const weir_image_file *file, int top, int depth) {
    weir_path class;
    size_t length = 0;
    for (int level = top; level < top + depth && length < sizeof class.text; level++) {
        weir_folder at = folder_at(file, level);
        if (at.length == 0) break;
        length += snprintf(class.text + length, sizeof class.text - length, "%s%.*s",
                           level > top ? "/" : "", at.length, at.name);
    }
    if (length == 0) class.text[0] = '\0';
    return class;
}

/* Whether the folder is a class, or the first part of one. */
static bool starts_class(const weir_schema *schema, weir_folder at) {
    if (!schema || schema->target_count == 0 || at.length == 0) return false;
    const weir_dictionary *classes = &schema->targets[0].categories;
    for (int code = 0; code < classes->count; code++) {
        const char *class = classes->names[code];
        if (strncmp(class, at.name, at.length) == 0 && strchr("/", class[at.length])) return true;
    }
    return false;
}

/* To the model or the dataset, or from a set that has been labelled already. */
static bool is_known(const weir_image_labels *labels, weir_folder at) {
    return starts_class(labels->like, at) || starts_class(&labels->schema, at);
}

static bool has_one_folder(weir_image_files files, int level) {
    weir_folder first = folder_at(files.first, level);
    for (const weir_image_file *file = files.first; file < files.end; file++)
        if (!weir_folder_equals(folder_at(file, level), first)) return false;
    return first.length > 0;
}

/* The first file that has a folder at this level, or NULL. */
static const weir_image_file *first_reaching(weir_image_files files, int level) {
    for (const weir_image_file *file = files.first; file < files.end; file++)
        if (folder_at(file, level).length > 0) return file;
    return NULL;
}

static int depth_of_classes(const weir_schema *like) {
    int most = 1;
    for (int code = 0; like && code < like->targets[0].categories.count; code++) {
        int depth = 1;
        for (const char *at = like->targets[0].categories.names[code]; *at; at++)
            depth += *at == '/';
        most = WEIR_MAX(most, depth);
    }
    return most;
}

static tree tree_of(const weir_image_labels *labels, weir_image_files files) {
    tree self = {files, 0,
                 labels->class_depth ? labels->class_depth : depth_of_classes(labels->like)};
    int least_depth = WEIR_MAX(labels->class_depth, 1);
    /* Beside a train set, another has its classes, however few of them and however wrapped. */
    if (files.first->set != WEIR_SET_TRAIN && labels->schema.target_count > 0) least_depth = 1;
    while (has_one_folder(files, self.top) && first_reaching(files, self.top + least_depth) &&
           !is_known(labels, folder_at(files.first, self.top)))
        self.top++;
    return self;
}

static bool next_set(const weir_album *album, weir_image_files *files) {
    weir_image_file *first = files->end ? files->end : album->files, *end = first;
    while (end < album->files + album->count && end->source == first->source &&
           end->set == first->set)
        end++;
    *files = (weir_image_files){first, end};
    return first < end;
}

static bool next_class(const tree *self, weir_image_files *files) {
    weir_image_file *first = files->end ? files->end : self->files.first, *end = first;
    while (end < self->files.end &&
           weir_folder_equals(folder_at(end, self->top), folder_at(first, self->top)))
        end++;
    *files = (weir_image_files){first, end};
    return first < end;
}

/* Among many folders, such a name is one more class. */
static weir_status refuse_masks(const weir_image_labels *labels, const tree *self,
                                weir_error *err) {
    enum { MOST_FOLDERS = 5 };
    weir_image_files each[MOST_FOLDERS];
    int count = 0;
    for (weir_image_files files = {0}; next_class(self, &files);) {
        if (count == MOST_FOLDERS) return WEIR_OK;
        if (folder_at(files.first, self->top).length > 0) each[count++] = files;
    }
    for (int pair = 0; pair < count * count; pair++) {
        weir_image_files masks = each[pair / count], images = each[pair % count];
        weir_folder one = folder_at(masks.first, self->top);
        weir_folder other = folder_at(images.first, self->top);
        if (masks.first == images.first || (is_known(labels, one) && is_known(labels, other)) ||
            !weir_folders_may_be_masks(masks, one, images, other))
            continue;
        return weir_fail(err, WEIR_ERR_INPUT,
                         "in %s, '%.*s' and '%.*s' look like images and their annotations, not "
                         "like classes; give the images' folder on its own, or --class-depth 1 if "
                         "they are classes",
                         labels->album->sources[images.first->source].name, other.length,
                         other.name, one.length, one.name);
    }
    return WEIR_OK;
}

static bool ends_path(const char *path, const char *end) {
    const ptrdiff_t start = (ptrdiff_t)strlen(path) - (ptrdiff_t)strlen(end);
    return start > 0 && path[start - 1] == '/' && strcmp(path + start, end) == 0;
}

/* A test set may keep Mushroom/Cap where the training set had Cap, or the other way round. Gives
 * the one known class that differs from `class` only so, or NULL. */
static const char *class_at_other_depth(const weir_image_labels *labels, const char *class) {
    if (!labels->like || weir_image_labels_know(labels, class, strlen(class))) return NULL;
    const weir_dictionary *known = &labels->like->targets[0].categories;
    const char *found = NULL;
    for (int code = 0; code < known->count; code++) {
        if (!ends_path(class, known->names[code]) && !ends_path(known->names[code], class))
            continue;
        if (found) return NULL;
        found = known->names[code];
    }
    return found;
}

static weir_status label_file(weir_image_labels *labels, const tree *self, weir_image_file *file,
                              weir_error *err) {
    int index = (int)(file - labels->album->files);
    weir_folder top = folder_at(file, self->top);
    if (top.length == 0) return weir_image_file_blame(file, err, "it is in no class's folder");
    bool stops_at_top =
        !labels->class_depth && weir_image_labels_know(labels, top.name, top.length);
    weir_path class = class_of(file, self->top, self->depth);
    size_t length = strlen(class.text);
    if (stops_at_top && !weir_image_labels_know(labels, class.text, length)) length = top.length;
    if (labels->schema.task == WEIR_TASK_CLASSIFICATION) {
        class.text[length] = '\0';
        const char *moved = class_at_other_depth(labels, class.text);
        const char *name = moved ? moved : class.text;
        if (moved && (file == self->files.first ||
                      strcmp(class_of(file - 1, self->top, self->depth).text, class.text) != 0))
            weir_notice(labels->album->context, "the folder %s is taken as the class '%s'",
                        class.text, moved);
        return weir_image_labels_set_class(labels, index, name, strlen(name), err);
    }
    double number = 0;
    if (!weir_number_parse(basename(class.text), &number) || !isfinite((float)number))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "a regression needs numbers, and the folder '%s' is not named by one; "
                         "list each image's number in a table, and give it with --labels",
                         class.text);
    labels->y[index] = (float)(number - labels->schema.targets[0].offset);
    return WEIR_OK;
}

static void describe_tree(const weir_image_labels *labels, const tree *self) {
    const weir_context *context = labels->album->context;
    const weir_image_file *first = self->files.first;
    const weir_image_file *deeper = first_reaching(self->files, self->top + self->depth);
    if (self->top > 0)
        weir_notice(context, "the classes are the folders in %.*s",
                    (int)(folder_at(first, self->top).name - first->key), first->key);
    if (deeper)
        weir_notice(
            context, "deeper folders belong to the class above them: %s is labelled '%s'%s",
            deeper->name, class_of(deeper, self->top, self->depth).text,
            labels->like
                ? ""
                : weir_path_of("; --class-depth %d makes them classes", self->depth + 1).text);
}

/* One folder on its own, such as images/, is a class only where that class is known. */
static bool has_classes(const weir_image_labels *labels, const tree *self) {
    if (!first_reaching(self->files, self->top)) return false;
    return !has_one_folder(self->files, self->top) || first_reaching(self->files, self->top + 1) ||
           is_known(labels, folder_at(self->files.first, self->top));
}

/* A competition's test images come without their labels. */
static bool is_for_predicting(const weir_image_labels *labels, const tree *self) {
    const weir_image_file *first = self->files.first;
    for (const weir_image_file *file = first; file < self->files.end; file++)
        if (file->set == WEIR_SET_TRAIN ||
            weir_folder_at(file->key, file->set_level - 1).length == 0)
            return false;
    double number = 0;
    return !has_classes(labels, self) &&
           !(labels->schema.task == WEIR_TASK_REGRESSION &&
             weir_number_parse(class_of(first, self->top, 1).text, &number));
}

static weir_status label_tree(weir_image_labels *labels, const tree *self, weir_error *err) {
    weir_image_files files = self->files;
    if (is_for_predicting(labels, self)) {
        long count = files.end - files.first;
        weir_notice(labels->album->context,
                    "passed over %ld image%s in no class's folder, such as %s; `weir predict` "
                    "takes such images",
                    count, weir_plural(count), files.first->name);
        for (weir_image_file *file = files.first; file < files.end; file++)
            weir_image_file_pass_over(file);
    }
    if (files.first->is_passed_over || files.first->set == WEIR_SETS) return WEIR_OK;
    if (!labels->class_depth) WEIR_TRY(refuse_masks(labels, self, err));
    if (files.first->set == WEIR_SET_TRAIN) describe_tree(labels, self);
    for (weir_image_file *file = files.first; file < files.end; file++)
        WEIR_TRY(label_file(labels, self, file, err));
    return WEIR_OK;
}

/* Several sources may bring one class each. */
static bool any_has_classes(const weir_image_labels *labels) {
    weir_folder only = {0};
    for (weir_image_files files = {0}; next_set(labels->album, &files);) {
        if (files.first->set == WEIR_SETS) continue;
        tree self = tree_of(labels, files);
        if (has_classes(labels, &self)) return true;
        weir_folder at = folder_at(files.first, self.top);
        if (at.length == 0 || files.first->set != WEIR_SET_TRAIN) continue;
        if (only.name && !weir_folder_equals(only, at)) return true;
        only = at;
    }
    return false;
}

weir_status weir_image_labels_from_folders(weir_image_labels *labels, weir_error *err) {
    WEIR_TRY(weir_image_labels_find_sets(labels, true, err));
    if (!any_has_classes(labels)) return WEIR_OK;
    if (labels->like && labels->like->target_count > 1)
        return weir_fail(err, WEIR_ERR_INPUT, "%d targets are needed; give them with --labels",
                         labels->like->target_count);
    const char *name = labels->like ? labels->like->targets[0].name : "label";
    WEIR_TRY(weir_image_labels_begin(
        labels, labels->asked ? labels->asked : WEIR_TASK_CLASSIFICATION, 1, err));
    WEIR_TRY(weir_image_labels_name(labels, 0, name, err));
    if (labels->like) labels->schema.targets[0].offset = labels->like->targets[0].offset;
    for (weir_image_files files = {0}; next_set(labels->album, &files);) {
        tree self = tree_of(labels, files);
        WEIR_TRY(label_tree(labels, &self, err));
    }
    return WEIR_OK;
}
