/* Delimited text as a kind of source.
 *
 * Each column is read under a rule, while the forms of its cells are counted. Rules are a function
 * of those counts: they are first drawn from the head of the file, and drawn again from all rows
 * once those are written. Only if that changes what would be stored is the file read again. */
#ifndef WEIR_INGEST_TABLE_TABLE_H
#define WEIR_INGEST_TABLE_TABLE_H

#include "ingest/category.h"
#include "ingest/sink.h"
#include "ingest/table/field.h"
#include "ingest/table/layout.h"
#include "ingest/task.h"

/* Each category is an input of the model, so more than these need --categorical. */
enum { WEIR_MOST_UNASKED_CATEGORIES = 10000 };

typedef struct weir_table {
    const weir_source_options *reading;
    const weir_context *context;
    weir_budget *budget;
    const weir_schema *like; /* NULL, or what fixes the fields, their kinds and categories. */
    bool appending;          /* The categories of `like` may grow. */
    bool predicting;         /* Every row of data is kept, with NaN for what cannot be read. */
    bool labels_samples;     /* Its rows only label images. */
    bool checks_header;      /* Its owner tells for itself whether the first row is data. */
    bool keeps_offsets;      /* Those of the rules are given. */
    bool repeats_names;      /* The first file's header does. */
    weir_task asked_task;
    const weir_list *asked_targets; /* NULL, or --target, which helps to find the header. */
    const char *group;              /* The name of the column of groups, or NULL. */
    char *weight;                   /* Likewise, of weights. */
    weir_schema weighted_like;      /* What `like` points to, once the weights are settled. */
    bool has_time;                  /* --time was given, here or for `like`. */
    bool is_featureless;            /* As weir_schema_is_featureless has it. */
    weir_list missing, real;        /* --na and --not-na, with those of `like`. */
    bool has_header, indexed, row_names;
    bool mixed_delimiters;
    bool quotes_text; /* A file leaves some cells bare, so quotes round others say something. */
    weir_sentinels sentinels;        /* Those that any column shows by itself. */
    char asked_delimiter, delimiter; /* The second is the first file's. */
    weir_dictionary names;           /* Of the fields, in their order. */
    weir_dictionary new_names;       /* Of appended columns that the dataset lacks. */
    weir_field *fields;
    int target_count;
    weir_schema schema; /* Of what the rules store. With `like`, it borrows all from there. */
    int block_rows;     /* The most that a block can hold; y starts after as many rows of x. */
    size_t category_bytes;
    /* Of this reading. */
    weir_histogram histogram; /* Of the target, if the task is to be told from it. */
    int suspects, cleared;    /* Features, and those of them that have no `equal_targets` left. */
    int64_t rows, spoilt_rows, ragged_rows, total_rows, untargeted_rows, empty_rows, ruling_rows;
    weir_sighting first_skipped; /* Of the ragged rows and the rows of totals. */
    int64_t note_rows;           /* Comments and footnotes. */
    weir_sighting first_note;
} weir_table;

static inline bool weir_table_guesses_task(const weir_table *table) {
    return !table->like && table->target_count == 1 && table->asked_task == WEIR_TASK_NONE;
}

/* The form of a cell that weir_value_of calls missing, although it is not empty. */
weir_form weir_table_mark_form(const weir_table *table, weir_cell cell);

/* What a cell of text holds, under its field's rule and the table's marks. */
static inline weir_value weir_table_value(const weir_table *table, const weir_field *field,
                                          weir_cell cell) {
    weir_value value = weir_value_of(cell, field->rule.notation, &table->missing);
    if (value.form == WEIR_FORM_MISSING && cell.length > 0)
        value.form = weir_table_mark_form(table, cell);
    if (field->time_part && value.form == WEIR_FORM_WORD &&
        weir_period_named(cell.text, cell.length))
        value = (weir_value){WEIR_FORM_PLAIN, weir_period_named(cell.text, cell.length)};
    if (field->rule.notation.compact && weir_form_in(value.form, WEIR_NUMBERS) &&
        !isnan(weir_compact_date(value.number)))
        value = (weir_value){WEIR_FORM_DATE, weir_compact_date(value.number)};
    return value;
}

/* table.c: the fields, and the schema that their rules make. */
weir_status weir_table_init(weir_table *table, const weir_source_options *reading,
                            const weir_schema *like, const weir_context *context,
                            weir_budget *budget, weir_error *err);
/* Takes the fields from the first file. */
weir_status weir_table_adopt(weir_table *table, const weir_layout *layout,
                             const weir_ingest_options *options, const char *file, weir_error *err);
/* Takes them from `like`. `index` is NULL, or the file's column for its --time index:COL. */
weir_status weir_table_follow(weir_table *table, bool with_targets, const char *index,
                              weir_error *err);
/* Readies a reading under the present rules, with nothing counted and no category learnt. */
weir_status weir_table_arrange(weir_table *table, weir_error *err);
void weir_table_free(weir_table *table);

/* identifiers.c: what a column of whole numbers holds, told by its name and its tally. */
bool weir_field_is_padded(const weir_field *field);           /* Codes such as 01234. */
bool weir_field_holds_compact_dates(const weir_field *field); /* Such as 20240131. */
bool weir_field_holds_ids(const weir_field *field);
bool weir_field_is_row_index(const weir_table *table, const weir_field *field);
bool weir_field_numbers_rows(const weir_field *field);
/* Of a column of text or `ids`. The count is a lower bound. */
int64_t weir_field_distinct(const weir_field *field);
bool weir_field_seldom_repeats(const weir_table *table, const weir_field *field, bool ids);

/* leak.c: readies the search for a target among the features, and gives its verdict. */
enum { WEIR_COMPARED_TARGETS = 64 };
void weir_table_suspect_features(weir_table *table);
bool weir_field_copies_target(const weir_table *table, const weir_field *field);

/* typing.c: draws the rules from the tallies. True if rows read under the old ones are wrong. */
bool weir_table_retype(weir_table *table);
/* The schema's `reading`, which keeps them for later files. NULL if memory runs out. */
json_t *weir_table_reading_to_json(const weir_table *table);

/* structure.c: --group, --time and --weight, once the fields have their other roles. */
weir_status weir_table_adopt_structure(weir_table *table, const weir_ingest_options *options,
                                       const weir_column_names *among, weir_error *err);
weir_status weir_table_check_time(const weir_table *table, weir_error *err);
weir_key_kind weir_table_key_kind(const weir_table *table);
void weir_table_put_structure(const weir_table *table, json_t **reading);

/* report.c: fails for the first cell that was not read, or was read on a guess. */
weir_status weir_table_check(const weir_table *table, weir_error *err);
/* Fails for a sentinel in a target, once all rows are counted. */
weir_status weir_table_check_targets(const weir_table *table, weir_error *err);
void weir_table_give_notices(const weir_table *table);
json_t *weir_table_left_out(const weir_table *table);

/* store.c and rows.c: the two ways in. */
weir_status weir_table_store(weir_sink *sink, weir_error *err);
weir_status weir_table_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err);

#endif
