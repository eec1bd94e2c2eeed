#include "ingest/options.h"

#include <string.h>

#define READING(field) .at = offsetof(weir_source_options, field)
#define INGEST(field) .at = offsetof(weir_ingest_options, field)

static const weir_option source_rows[] = {
    {{"delimiter", "C", NULL, "tables",
      "what separates cells: a character, tab or space (default: told from the file)"},
     WEIR_OPTION_TEXT,
     READING(delimiter)},
    {{"decimal", "C", NULL, "tables", "the decimal mark, . or , (default: told from the numbers)"},
     WEIR_OPTION_TEXT,
     READING(decimal)},
    {{"encoding", "NAME", NULL, "tables", "of text that is not UTF-8, such as cp932 or cp1252"},
     WEIR_OPTION_TEXT,
     READING(encoding)},
    {{"na", "TOKEN", NULL, "tables", "one more mark of a missing cell; may be repeated"},
     WEIR_OPTION_LIST,
     READING(na)},
    {{"not-na", "TOKEN", NULL, "tables",
      "a real value that looks like such a mark; may be repeated"},
     WEIR_OPTION_LIST,
     READING(not_na)},
    {{"date-order", "dmy|mdy|ymd", NULL, "tables",
      "of dates such as 01/02/2024 (default: told from the other dates)"},
     WEIR_OPTION_CHOICE,
     READING(date_order),
     .min = WEIR_DATES_DMY},
    {{"no-header", NULL, NULL, "tables", "the first row is data, not column names"},
     WEIR_OPTION_SWITCH,
     READING(no_header)},
    {{"header-line", "N", NULL, "tables",
      "the line that names the columns (default: told from the file)"},
     WEIR_OPTION_INT,
     READING(header_line),
     .min = 1,
     .max = 1e9},
    {{"data-line", "N", NULL, "tables", "the line of the first row (default: told from the file)"},
     WEIR_OPTION_INT,
     READING(data_line),
     .min = 1,
     .max = 1e9},
    {{"weight", "COL", NULL, "tables", "each row's weight in the loss and the scores"},
     WEIR_OPTION_TEXT,
     READING(weight)},
    {{"skip-bad", NULL, NULL, "reading", "carry on past rows that cannot be read, and count them"},
     WEIR_OPTION_SWITCH,
     READING(skip_bad)},
    {{"labels", "FILE[:KEY]", NULL, "reading",
      "a table of images' names and labels, or an array's labels (:KEY if in the same .npz)"},
     WEIR_OPTION_TEXT,
     READING(labels)},
    {{"masks", "FOLDER", NULL, "reading",
      "a folder or an archive with a mask for each image, under the same name"},
     WEIR_OPTION_TEXT,
     READING(masks)},
};

static const weir_option ingest_rows[] = {
    {{"target", "COL[,COL]", NULL, "columns", "what to predict, by name or by number from 1"},
     WEIR_OPTION_LIST,
     INGEST(target)},
    {{"drop", "COLS", NULL, "columns", "columns to leave out"}, WEIR_OPTION_LIST, INGEST(drop)},
    {{"categorical", "COLS", NULL, "columns", "columns to keep as categories, whatever they hold"},
     WEIR_OPTION_LIST,
     INGEST(categorical)},
    {{"group", "COL", NULL, "columns",
      "rows with one value there stay on one side of every split (default: told from the rows)"},
     WEIR_OPTION_TEXT,
     INGEST(group)},
    {{"time", "COL[,COL]|row", NULL, "columns",
      "what orders the rows, for validating on the latest and for forecasts (default: a date that "
      "they are sorted by)"},
     WEIR_OPTION_LIST,
     INGEST(time)},
    {{"size", "WxH|N", NULL, "images", "resize each to this (default: the size that they share)"},
     WEIR_OPTION_TEXT,
     INGEST(size)},
    {{"fit", "stretch|crop|pad", NULL, "images", "how other proportions fit (default: stretch)"},
     WEIR_OPTION_CHOICE,
     INGEST(fit),
     .min = WEIR_FIT_STRETCH},
    {{"channels", "N", NULL, "images",
      "1 for grey, 3 for colour, 2 or 4 to keep alpha (default: what the files have)"},
     WEIR_OPTION_INT,
     INGEST(channels),
     .min = 1,
     .max = 4096},
    {{"class-depth", "N", NULL, "images",
      "levels of folders that name a class, as Fruit/Apple has two (default: 1, or as in "
      "--like)"},
     WEIR_OPTION_INT,
     INGEST(class_depth),
     .min = 1,
     .max = 64},
    {{"kind", "signal|tokens", NULL, "arrays",
      "what each row is a sequence of (default: told from the values and the model)"},
     WEIR_OPTION_CHOICE,
     INGEST(kind),
     .min = WEIR_ARRAY_KIND_SIGNAL},
    {{"per-step", NULL, NULL, "arrays", "labels of (rows, steps) are one target for each step"},
     WEIR_OPTION_SWITCH,
     INGEST(per_step)},
    {{"task", "regression|classification|multilabel", NULL, "dataset",
      "whether the targets are amounts, classes, or labels that are each 0 or 1 (default: told "
      "from the target)"},
     WEIR_OPTION_CHOICE,
     INGEST(task),
     .min = WEIR_TASK_REGRESSION},
    {{"like", "DATASET|RUN", NULL, "dataset", "take its columns, categories, classes and shape"},
     WEIR_OPTION_TEXT,
     INGEST(like)},
    {{"dtype", "float32|uint8", "float32", "dataset", "uint8 stores whole numbers 0..255 as bytes"},
     WEIR_OPTION_CHOICE,
     INGEST(dtype)},
    {{"scale", "X", NULL, "dataset",
      "what training multiplies an array by (default: for images, what makes white 1)"},
     WEIR_OPTION_REAL,
     INGEST(scale),
     .min = 1e-30,
     .max = 1e30},
    {{"shard-size", "SIZE", "256M", "dataset", "the most that a shard holds, as float32"},
     WEIR_OPTION_SIZE,
     INGEST(shard_bytes),
     .min = 1024},
    {{"overwrite", NULL, NULL, "dataset", "replace a dataset made from other sources or settings"},
     WEIR_OPTION_SWITCH,
     INGEST(overwrite)},
    {{"append", NULL, NULL, "dataset", "add the rows to the dataset, with any new categories"},
     WEIR_OPTION_SWITCH,
     INGEST(append)},
};

const weir_option_table weir_source_table = {source_rows, WEIR_COUNT(source_rows),
                                             sizeof(weir_source_options)};
const weir_option_table weir_ingest_table = {ingest_rows, WEIR_COUNT(ingest_rows),
                                             sizeof(weir_ingest_options)};

bool weir_time_is_row(const weir_list *time) {
    return time->count == 1 && strcmp(time->items[0], "row") == 0;
}

weir_status weir_refuse_weights(const char *name, const char *noun, weir_error *err) {
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--weight names a column of a table, and %s is %s; leave it out", name, noun);
}

weir_status weir_refuse_table_flags(const weir_source_options *reading, const char *name,
                                    const char *noun, weir_error *err) {
    const char *flag = weir_option_first_given(&weir_source_table, &reading->header, "tables");
    if (!flag) return WEIR_OK;
    if (reading->weight) return weir_refuse_weights(name, noun, err);
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--%s is for the text of a table, and %s is %s; leave it out", flag, name,
                     noun);
}
