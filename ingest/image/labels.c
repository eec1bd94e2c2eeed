#include "ingest/image/labels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/category.h"

weir_status weir_image_labels_begin(weir_image_labels *labels, weir_task task, int count,
                                    weir_error *err) {
    weir_schema *schema = &labels->schema;
    size_t values = (size_t)labels->album->count * count;
    WEIR_TRY(
        weir_budget_take(labels->album->budget, values * sizeof(float), "holding the labels", err));
    labels->y = malloc(values * sizeof(float));
    schema->targets = calloc(count, sizeof *schema->targets);
    if (!labels->y || !schema->targets) return weir_fail_memory(err);
    for (size_t i = 0; i < values; i++) labels->y[i] = NAN;
    schema->task = task;
    schema->target_count = count;
    return WEIR_OK;
}

weir_status weir_image_labels_name(weir_image_labels *labels, int target, const char *name,
                                   weir_error *err) {
    bool classes = labels->schema.task == WEIR_TASK_CLASSIFICATION;
    weir_column *column = &labels->schema.targets[target];
    *column = (weir_column){strdup(name), classes ? WEIR_COLUMN_CATEGORY : WEIR_COLUMN_NUMBER};
    return column->name ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_image_labels_set_class(weir_image_labels *labels, int file, const char *name,
                                        size_t length, weir_error *err) {
    int code = 0;
    WEIR_TRY(weir_dictionary_add(&labels->schema.targets[0].categories, name, length, &code, err));
    labels->y[file] = (float)code;
    if (code < WEIR_MOST_CATEGORIES) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s has more than %d classes",
                     labels->album->sources[0].name, WEIR_MOST_CATEGORIES);
}

bool weir_image_labels_know(const weir_image_labels *labels, const char *name, size_t length) {
    return labels->like &&
           weir_dictionary_find(&labels->like->targets[0].categories, name, length) >= 0;
}

const float *weir_image_labels_of(const weir_image_labels *labels, const weir_image_file *file) {
    if (!labels->y) return NULL;
    return labels->y + (file - labels->album->files) * labels->schema.target_count;
}

const char *weir_image_labels_class(const weir_image_labels *labels, const weir_image_file *file) {
    return labels->schema.targets[0].categories.names[(int)*weir_image_labels_of(labels, file)];
}

void weir_image_labels_free(weir_image_labels *labels) {
    weir_schema_free(&labels->schema);
    free(labels->y);
    free(labels->groups);
    free(labels->found_group);
}
