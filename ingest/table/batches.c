#include "ingest/table/batches.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/module.h"
#include "ingest/modules/parquet.h"
#include "ingest/table/layout.h"

static weir_status refuse_stream(weir_batches *self, int code, weir_error *err) {
    if (code == ENOMEM) return weir_fail_memory(err);
    const char *cause = self->stream.get_last_error(&self->stream);
    return weir_fail(err, WEIR_ERR_INPUT, "%s cannot be read (%.1000s)%s", self->name,
                     cause ? cause : strerror(code),
                     self->files.count > 0 ? "; if it is damaged, fetch or write it again" : "");
}

static void release(weir_batches *self) {
    if (self->batch.release) self->batch.release(&self->batch);
    if (self->stream.release) self->stream.release(&self->stream);
    self->batch.release = NULL;
    self->stream.release = NULL;
}

/* ---- Columns -------------------------------------------------------------------------------- */

/* What a stream and its path offer. */
typedef struct offer {
    int count;
    const char **names;
    weir_arrow_column *columns;
} offer;

static bool has_name(const offer *own, const char *name) {
    for (int i = 0; i < own->count; i++)
        if (strcmp(own->names[i], name) == 0) return true;
    return false;
}

/* A DataFrame is read without its index, and so is its file, if that index has no name. Some
 * writers put a partition's column in its files as well. */
static weir_status list_columns(offer *own, const struct ArrowSchema *schema, char *partitions,
                                weir_error *err) {
    size_t most = (size_t)schema->n_children + strlen(partitions) + 1;
    own->names = calloc(most, sizeof *own->names);
    own->columns = calloc(most, sizeof *own->columns);
    if (!own->names || !own->columns) return weir_fail_memory(err);
    for (int child = 0; child < schema->n_children; child++) {
        const struct ArrowSchema *field = schema->children[child];
        const char *name = field->name ? field->name : "";
        if (fnmatch("__index_level_[0-9]*__", name, 0) == 0) continue;
        own->names[own->count] = name;
        own->columns[own->count++] = weir_arrow_column_of(field, child);
    }
    for (const char *key, *value; weir_partition_take(&partitions, &key, &value);) {
        if (has_name(own, key)) continue;
        own->names[own->count] = key;
        own->columns[own->count++] = (weir_arrow_column){.constant = value};
    }
    return WEIR_OK;
}

static weir_status adopt(weir_batches *self, const offer *own, const weir_dictionary *categorical,
                         weir_error *err) {
    if (own->count == 0) return weir_fail(err, WEIR_ERR_INPUT, "%s has no columns", self->name);
    self->names = calloc(own->count, sizeof *self->names);
    self->categorical = calloc(own->count, sizeof *self->categorical);
    self->columns = calloc(own->count, sizeof *self->columns);
    if (!self->names || !self->categorical || !self->columns) return weir_fail_memory(err);
    for (int i = 0; i < own->count; i++) {
        const char *name = self->names[self->column_count++] = strdup(own->names[i]);
        if (!name) return weir_fail_memory(err);
        weir_utf8_repair(self->names[i]);
        self->columns[i] = own->columns[i];
        self->categorical[i] = own->columns[i].index_type.width_bytes ||
                               weir_dictionary_find(categorical, name, strlen(name)) >= 0;
    }
    return WEIR_OK;
}

static weir_status refuse_column(const char *name, const char *with, const char *without,
                                 weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has a column '%s' that %s lacks, so they are not parts of one table; name "
                     "the files that you mean, and --drop a column that only the first has",
                     with, name, without);
}

/* Each search starts after the last column found, so files in one order are matched at once. */
static weir_status match(weir_batches *self, offer *own, weir_error *err) {
    const char *first = self->files.paths[0];
    for (int i = 0, at = 0; i < self->column_count; i++) {
        int tried = 0;
        for (; tried < own->count; tried++, at = (at + 1) % own->count)
            if (own->names[at] && strcmp(own->names[at], self->names[i]) == 0) break;
        if (tried == own->count) return refuse_column(self->names[i], first, self->name, err);
        self->columns[i] = own->columns[at];
        own->names[at] = NULL;
    }
    for (int at = 0; at < own->count; at++)
        if (own->names[at]) return refuse_column(own->names[at], self->name, first, err);
    return WEIR_OK;
}

static weir_status take_columns(weir_batches *self, const struct ArrowSchema *schema,
                                weir_error *err) {
    if (strcmp(schema->format, "+s") != 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is a stream of values, not of a table's columns",
                         self->name);
    if (schema->n_children > WEIR_MOST_COLUMNS)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has %lld columns, and a table may have %d",
                         self->name, (long long)schema->n_children, WEIR_MOST_COLUMNS);
    self->child_count = schema->n_children;
    offer own = {0};
    weir_dictionary categorical = {0};
    weir_status status = list_columns(&own, schema, self->partitions.text, err);
    if (status == WEIR_OK && !self->names)
        status = weir_arrow_list_categorical(schema->metadata, &categorical, err);
    if (status == WEIR_OK)
        status = self->names ? match(self, &own, err) : adopt(self, &own, &categorical, err);
    weir_dictionary_free(&categorical);
    free(own.names);
    free(own.columns);
    return status;
}

static weir_status read_schema(weir_batches *self, weir_error *err) {
    struct ArrowSchema schema = {0};
    int code = self->stream.get_schema(&self->stream, &schema);
    if (code != 0) return refuse_stream(self, code, err);
    weir_status status = take_columns(self, &schema, err);
    schema.release(&schema);
    return status;
}

/* ---- Streams -------------------------------------------------------------------------------- */

static weir_status open_next_file(weir_batches *self, weir_error *err) {
    self->name = self->files.paths[self->next_file++];
    self->partitions = weir_path_of("%s", self->name + self->root_length);
    WEIR_TRY(
        self->reader->open(self->reader->user, self->name, &self->stream, &self->held_bytes, err));
    return read_schema(self, err);
}

static weir_status load_reader(weir_batches *self, weir_error *err) {
    const weir_path need = weir_path_of(
        "%s is Parquet or Feather. `pip install 'weir-train[parquet]'` gives a weir "
        "that reads those; this one needs Apache Arrow (conda-forge's libparquet, or pyarrow)",
        self->name);
    const weir_parquet_module *module =
        weir_module_load("weir_parquet", RTLD_LOCAL, need.text, WEIR_ERR_INPUT, err);
    if (!module) return WEIR_ERR_INPUT;
    self->reader = &module->reader;
    return WEIR_OK;
}

weir_status weir_batches_open(weir_batches *batches, const weir_input *input, weir_error *err) {
    *batches = (weir_batches){
        .name = input->name, .reader = input->file_reader, .root_length = strlen(input->path)};
    const weir_virtual_table *table = input->virtual_table;
    if (table && !table->open(table->user, &batches->stream))
        return weir_fail(err, WEIR_ERR_IO, "cannot read %s", input->name);
    if (table) return read_schema(batches, err);
    WEIR_TRY(weir_file_list_of(&batches->files, input, err));
    if (!batches->reader) WEIR_TRY(load_reader(batches, err));
    return open_next_file(batches, err);
}

static bool fits_schema(const weir_batches *self) {
    const struct ArrowArray *batch = &self->batch;
    if (batch->n_children != self->child_count || batch->length < 0) return false;
    for (const weir_arrow_column *column = self->columns;
         column < self->columns + self->column_count; column++) {
        if (column->constant) continue;
        const struct ArrowArray *array = batch->children[column->child];
        if (array->length < batch->offset + batch->length ||
            (column->index_type.width_bytes && !array->dictionary))
            return false;
    }
    return true;
}

static weir_status read_batch(weir_batches *self, weir_error *err) {
    struct ArrowArray *batch = &self->batch;
    if (batch->release) batch->release(batch);
    *batch = (struct ArrowArray){0};
    int code = self->stream.get_next(&self->stream, batch);
    self->most_held_bytes = WEIR_MAX(self->most_held_bytes, (size_t)WEIR_MAX(self->held_bytes, 0));
    if (code != 0) return refuse_stream(self, code, err);
    if (!batch->release) {
        release(self);
        return WEIR_OK;
    }
    if (!fits_schema(self))
        return weir_fail(err, WEIR_ERR_INPUT, "%s has a batch that does not fit its schema",
                         self->name);
    for (int i = 0; i < self->column_count; i++)
        if (!self->columns[i].constant)
            self->columns[i].array = batch->children[self->columns[i].child];
    self->row = batch->offset;
    self->end_row = batch->offset + batch->length;
    return WEIR_OK;
}

weir_status weir_batches_advance(weir_batches *batches, weir_error *err) {
    while (batches->row == batches->end_row) {
        if (batches->stream.release)
            WEIR_TRY(read_batch(batches, err));
        else if (batches->next_file < batches->files.count)
            WEIR_TRY(open_next_file(batches, err));
        else
            break;
    }
    return WEIR_OK;
}

void weir_batches_close(weir_batches *batches) {
    release(batches);
    for (int i = 0; i < batches->column_count; i++) free(batches->names[i]);
    free(batches->names);
    free(batches->categorical);
    free(batches->columns);
    weir_file_list_free(&batches->files);
}
