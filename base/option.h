/* An option is one row, which drives its default, its parsing, its range check and its help.
 * The rows live in the library, so that every front end knows the same options by the same names.
 */
#ifndef WEIR_BASE_OPTION_H
#define WEIR_BASE_OPTION_H

#include "base/error.h"
#include "base/text.h"

typedef enum weir_option_type {
    WEIR_OPTION_SWITCH, /* bool */
    WEIR_OPTION_TEXT,   /* const char * */
    WEIR_OPTION_LIST,   /* weir_list */
    WEIR_OPTION_CHOICE, /* An enum whose values from `min` up are named by value_name, "a|b|c". */
    WEIR_OPTION_INT,    /* int */
    WEIR_OPTION_INT64,  /* int64_t */
    WEIR_OPTION_SIZE,   /* int64_t, written as 512M or 2G */
    WEIR_OPTION_REAL,   /* double */
} weir_option_type;

typedef struct weir_option {
    weir_option_info info;
    weir_option_type type;
    size_t at;
    double min, max; /* Inclusive; a max of 0 is the type's own. */
    double unset;    /* What a number without a preset holds until it is given. */
} weir_option;

typedef struct weir_option_table {
    const weir_option *rows;
    int count;
    size_t struct_bytes;
} weir_option_table;

/* NULL if there is none of that name. */
const weir_option *weir_option_find(const weir_option_table *table, const char *name);
/* Gives a zeroed struct its defaults. */
void weir_option_table_preset(const weir_option_table *table, weir_options *options);
weir_status weir_option_table_set(const weir_option_table *table, weir_options *options,
                                  const char *name, const char *value, weir_error *err);
/* For values that a program assigned directly. */
weir_status weir_option_table_check(const weir_option_table *table, const weir_options *options,
                                    weir_error *err);

/* The name of the first option of `group` that is not at its default, or NULL. None of the group
 * may have a preset. */
const char *weir_option_first_given(const weir_option_table *table, const weir_options *options,
                                    const char *group);

/* The name of `value` in the choice called `name`. */
weir_phrase weir_option_choice_name(const weir_option_table *table, const char *name, int value);

#endif
