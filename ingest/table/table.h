/* Delimited text as a kind of source.
 *
 * Each column is read under a rule, while the forms of its cells are counted. Rules are a function
 * of those counts: they are first drawn from the head of the file, and drawn again from all rows
 * once those are written. Only if that changes what would be stored is the file read again. */
#ifndef WEIR_INGEST_TABLE_TABLE_H
#define WEIR_INGEST_TABLE_TABLE_H

#include <limits.h>
#include <math.h>

#include "base/sketch.h"
#include "ingest/category.h"
#include "ingest/offset.h"
#include "ingest/sink.h"
#include "ingest/table/form.h"
#include "ingest/table/layout.h"
#include "ingest/task.h"

/* Each category is an input of the model, so more than these need --categorical. */
enum { WEIR_MOST_UNASKED_CATEGORIES = 10000 };

typedef struct weir_tally {
    int64_t counts[WEIR_FORM_COUNT];
    double low, high;   /* Of the numbers. */
    double last;        /* In a block: the latest number, boolean or date, as it was written. */
    uint64_t word_hash; /* Of the first word; 0 before it. */
    unsigned currencies;
    int fewest_digits, most_padded_digits; /* Of plain whole numbers, and of those like 01234. */
    bool fractional, words_differ;
} weir_tally;

#define WEIR_EMPTY_TALLY                                                                           \
    ((weir_tally){.low = INFINITY, .high = -INFINITY, .last = NAN, .fewest_digits = INT_MAX})

/* The first cell of some form, for messages. */
typedef struct weir_sighting {
    const char *file;
    int64_t line;
    int column; /* From 1; 0 for a whole row. */
    char text[64];
} weir_sighting;

typedef struct weir_rule {
    weir_column_kind kind;
    unsigned accepts; /* A cell of any other form spoils its row. */
    weir_notation notation;
    double offset;
    unsigned unsettled;   /* Forms whose value nothing has yet settled. */
    const char *left_out; /* Why the column is not stored, or NULL. */
    bool nominal; /* It holds text or ids, as opposed to numbers that were asked for as categories.
                   */
    bool guessed_classes; /* Whole numbers, which later rows may yet show to be amounts. */
} weir_rule;

typedef enum weir_role { WEIR_ROLE_FEATURE, WEIR_ROLE_TARGET, WEIR_ROLE_DROPPED } weir_role;

/* A column of the table, wherever each file puts it. */
typedef struct weir_field {
    const char *name;
    weir_role role;
    int target_index;
    bool categorical; /* By request. */
    bool names_groups;
    bool watched;  /* It is dropped, but is read for now in case it names groups. */
    int time_part; /* Its place in --time, from 1; or 0. */
    bool crowded;  /* This reading met too many categories or too long a one, and keeps none now. */
    int known_distinct; /* Earlier readings have shown that it has at least so many values. */
    weir_sketch sketch; /* Counts its values instead of `spare`, while it is hashed. */
    weir_rule rule;
    weir_column *column; /* Holds its categories: in the schema, or else `spare`. */
    weir_column spare;
    int at, stride; /* Its values in a block: row r's is at `at + r * stride`. */
    weir_tally tally;
    weir_value_sample sample;
    uint64_t equal_targets; /* A bit for each target that it has equalled in every row so far. */
    weir_sighting *sightings[WEIR_FORM_COUNT];
} weir_field;

/* Whether it holds text or ids, and never a plain number, whether it is kept or left out. */
static inline bool weir_field_is_nominal(const weir_field *field) { return field->rule.nominal; }

/* Text or ids that are left out. A block holds for each cell 24 bits of its hash, or NaN. */
static inline bool weir_field_is_hashed(const weir_field *field) {
    return field->rule.nominal && field->rule.left_out;
}

typedef struct weir_table {
    const weir_source_options *reading;
    const weir_context *context;
    weir_budget *budget;
    const weir_schema *like; /* NULL, or what fixes the fields, their kinds and categories. */
    bool appending;          /* The categories of `like` may grow. */
    bool predicting;         /* Every row of data is kept, with NaN for what cannot be read. */
    bool labels_samples;     /* Its rows only label images. */
    bool keeps_offsets;      /* Those of the rules are given. */
    bool repeats_names;      /* The first file's header does. */
    weir_task asked_task;
    const char *group; /* The name of the column of groups, or NULL. */
    bool has_time;     /* --time was given. */
    weir_list missing;
    bool has_header, indexed;
    bool mixed_delimiters;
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
} weir_table;

static inline bool weir_table_guesses_task(const weir_table *table) {
    return !table->like && table->target_count == 1 && table->asked_task == WEIR_TASK_NONE;
}

/* table.c: the fields, and the schema that their rules make. */
weir_status weir_table_init(weir_table *table, const weir_source_options *reading,
                            const weir_schema *like, const weir_context *context,
                            weir_budget *budget, weir_error *err);
/* Takes the fields from the first file. */
weir_status weir_table_adopt(weir_table *table, const weir_layout *layout,
                             const weir_ingest_options *options, const char *file, weir_error *err);
/* Takes them from `like`. */
weir_status weir_table_follow(weir_table *table, bool with_targets, weir_error *err);
/* Readies a reading under the present rules, with nothing counted and no category learnt. */
weir_status weir_table_arrange(weir_table *table, weir_error *err);
void weir_table_free(weir_table *table);

int64_t weir_tally_count(const weir_tally *tally, unsigned forms);

/* identifiers.c: what a column of whole numbers holds, told by its name and its tally. */
bool weir_field_is_padded(const weir_field *field); /* Codes such as 01234. */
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

/* structure.c: --group and --time, once the fields have their other roles. */
weir_status weir_table_adopt_structure(weir_table *table, const weir_ingest_options *options,
                                       const weir_column_names *among, weir_error *err);
weir_status weir_table_check_time(const weir_table *table, weir_error *err);
void weir_table_put_structure(const weir_table *table, json_t **reading);

/* report.c: fails for the first cell that was not read, or was read on a guess. */
weir_status weir_table_check(const weir_table *table, weir_error *err);
void weir_table_give_notices(const weir_table *table);
json_t *weir_table_left_out(const weir_table *table);

/* store.c and rows.c: the two ways in. */
weir_status weir_table_store(weir_sink *sink, weir_error *err);
weir_status weir_table_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err);

#endif
