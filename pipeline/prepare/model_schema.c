#include "pipeline/prepare/model_schema.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/context.h"
#include "base/fork.h"
#include "base/host.h"
#include "pipeline/model/embed.h"
#include "pipeline/prepare/binding.h"
#include "store/cursor.h"

enum {
    SAMPLED_CHUNKS = 32,
    MONTHLY_DAYS = 4, /* Month ends, or first working days, fall on so many days of the month. */
};

/* Of the one target that a model's schema owns, and does not borrow. */
static char step_target_name[] = "label";

weir_status weir_model_schema_init(weir_schema *model, const weir_dataset *dataset,
                                   weir_error *err) {
    const weir_schema *stored = &weir_dataset_info_of(dataset)->schema;
    *model = weir_schema_unweighted(stored);
    model->derived = NULL;
    if (!stored->features) return WEIR_OK;
    model->features = calloc((size_t)stored->shape[0], sizeof *model->features);
    if (!model->features) return weir_fail_memory(err);
    for (int i = 0; i < model->shape[0]; i++) {
        model->features[i] = stored->features[i];
        model->features[i].derived = 0;
        model->features[i].is_coded = false;
    }
    return WEIR_OK;
}

void weir_model_schema_free(weir_schema *model) {
    free(model->features);
    free(model->derived);
    if (!model->targets || model->targets->name != step_target_name) return;
    weir_dictionary_free(&model->targets->categories);
    free(model->targets);
}

void weir_model_schema_reconstruct(weir_schema *model) {
    static char name[] = "reconstruction_error";
    static weir_column error = {name, WEIR_COLUMN_NUMBER};
    model->reconstructs = true;
    model->task = WEIR_TASK_REGRESSION;
    model->has_labels = false;
    model->targets = &error;
    model->target_count = 1;
    model->target_steps = model->mask_height = model->mask_width = 0;
}

weir_status weir_model_schema_take_by_steps(weir_schema *model, const weir_dataset *dataset,
                                            bool as_classes, weir_error *err) {
    const weir_spread all = weir_spread_of_targets(&dataset->manifest.statistics, model);
    weir_column *target = calloc(1, sizeof *target);
    if (!target) return weir_fail_memory(err);
    *target =
        (weir_column){step_target_name, as_classes ? WEIR_COLUMN_CATEGORY : WEIR_COLUMN_NUMBER};
    model->targets = target;
    model->target_steps = model->target_count;
    model->target_count = 1;
    if (!as_classes) return WEIR_OK;
    model->task = WEIR_TASK_CLASSIFICATION;
    const int end = (int)fmin(all.max + 1, WEIR_MOST_STEP_CLASSES);
    for (int value = (int)fmin(fmax(all.min, 0), end), code = 0; value < end; value++) {
        const weir_phrase text = weir_phrase_of("%d", value);
        WEIR_TRY(
            weir_dictionary_add(&target->categories, text.text, strlen(text.text), &code, err));
    }
    return WEIR_OK;
}

static weir_status add_derived(weir_schema *model, int column, unsigned bits, weir_error *err) {
    if (bits == 0) return WEIR_OK;
    if (!model->features && !model->derived &&
        !(model->derived = calloc((size_t)model->shape[0], sizeof *model->derived)))
        return weir_fail_memory(err);
    *(model->features ? &model->features[column].derived : &model->derived[column]) |= bits;
    return WEIR_OK;
}

weir_status weir_model_schema_follow(weir_schema *model, const weir_schema *earlier,
                                     weir_error *err) {
    if (earlier->rank != 1 || model->rank != 1 || earlier->shape[0] != model->shape[0])
        return WEIR_OK;
    for (int i = 0; i < model->shape[0]; i++) {
        WEIR_TRY(add_derived(model, i, weir_model_derived(earlier, i), err));
        if (model->features && earlier->features && model->features[i].kind == WEIR_COLUMN_CATEGORY)
            model->features[i].is_coded = earlier->features[i].is_coded;
    }
    return WEIR_OK;
}

void weir_model_schema_code(weir_schema *model) {
    for (int i = 0; model->features && i < model->shape[0]; i++)
        model->features[i].is_coded = model->features[i].categories.count > WEIR_MOST_ONE_HOT;
}

/* ---- Arrays, whose statistics say whether a value is missing, but not in which column -------- */

static weir_status find_gaps(weir_schema *model, weir_dataset_cursor *cursor,
                             const weir_context *context, weir_error *err) {
    weir_progress progress = {
        .stage = "survey", .unit = "rows", .total = cursor->dataset->info.rows};
    for (double reported_seconds = weir_host_seconds(); progress.done < progress.total;
         progress.done += cursor->rows) {
        WEIR_TRY(weir_dataset_cursor_next(cursor, err));
        const float *value = cursor->chunk.x;
        for (int row = 0; row < cursor->rows; row++)
            for (int column = 0; column < model->shape[0]; column++)
                if (isnan(*value++))
                    WEIR_TRY(add_derived(model, column, WEIR_DERIVED_MISSING, err));
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(context, progress, err));
    }
    return WEIR_OK;
}

/* ---- Dates ---------------------------------------------------------------------------------- */

/* A bit for each value that was seen. They tell the dates' resolution in any order of the rows. */
typedef struct calendar_marks {
    uint32_t hours, weekdays, days, months;
} calendar_marks;

static void mark(calendar_marks *marks, double days) {
    if (!(fabs(days) < 1e7)) return;
    time_t seconds = (time_t)llround(days * WEIR_DAY_SECONDS / 60) * 60;
    struct tm parts;
    weir_fork_defer();
    gmtime_r(&seconds, &parts);
    weir_fork_allow();
    marks->hours |= 1U << parts.tm_hour;
    marks->weekdays |= 1U << parts.tm_wday;
    marks->days |= 1U << parts.tm_mday;
    marks->months |= 1U << parts.tm_mon;
}

static unsigned supported_cycles(weir_column_kind kind, calendar_marks marks, double span_days) {
    unsigned cycles = 0;
    if (__builtin_popcount(marks.hours) > 1) cycles |= WEIR_DERIVED_DAY;
    if (kind == WEIR_COLUMN_TIME) return cycles;
    if (__builtin_popcount(marks.weekdays) > 1 && __builtin_popcount(marks.days) > MONTHLY_DAYS)
        cycles |= WEIR_DERIVED_WEEK;
    if (__builtin_popcount(marks.months) > 2) cycles |= WEIR_DERIVED_YEAR;
    if (__builtin_popcount(marks.days) > MONTHLY_DAYS) cycles |= WEIR_DERIVED_MONTH;
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++)
        if (span_days < weir_derivations[i].least_span_days) cycles &= ~weir_derivations[i].bit;
    return cycles;
}

static bool has_cycles(const weir_column *column) {
    return column->kind == WEIR_COLUMN_DATE || column->kind == WEIR_COLUMN_TIME;
}

/* `marks` is (columns). */
static weir_status mark_dates(const weir_schema *model, weir_dataset_cursor *cursor,
                              calendar_marks *marks, weir_error *err) {
    int64_t chunks = cursor->dataset->info.chunks, sampled = WEIR_MIN(chunks, SAMPLED_CHUNKS);
    for (int64_t i = 0; i < sampled; i++) {
        cursor->next_chunk = i * chunks / sampled;
        WEIR_TRY(weir_dataset_cursor_next(cursor, err));
        for (int column = 0; column < model->shape[0]; column++)
            for (int row = 0; has_cycles(&model->features[column]) && row < cursor->rows; row++)
                mark(&marks[column], weir_dataset_cursor_value(cursor, row, column) +
                                         model->features[column].offset);
    }
    return WEIR_OK;
}

static weir_status find_cycles(weir_schema *model, weir_dataset_cursor *cursor, weir_error *err) {
    const weir_spread *spreads = cursor->dataset->manifest.statistics.spreads;
    calendar_marks *marks = calloc((size_t)model->shape[0], sizeof *marks);
    weir_status status = marks ? mark_dates(model, cursor, marks, err) : weir_fail_memory(err);
    for (int i = 0; status == WEIR_OK && i < model->shape[0]; i++)
        model->features[i].derived |=
            supported_cycles(model->features[i].kind, marks[i], spreads[i].max - spreads[i].min);
    free(marks);
    return status;
}

weir_status weir_model_schema_derive(weir_schema *model, weir_dataset *dataset,
                                     const weir_context *context, weir_error *err) {
    if (model->rank != 1 || !weir_model_standardises(model)) return WEIR_OK;
    const weir_spread *spreads = dataset->manifest.statistics.spreads;
    int64_t rows = dataset->info.rows;
    bool needs_rows = !model->features && spreads->count < rows * model->shape[0];
    for (int i = 0; model->features && i < model->shape[0]; i++) {
        weir_column *column = &model->features[i];
        /* A missing category shows already, as the only case in which none of its inputs is 1. */
        if (column->kind != WEIR_COLUMN_CATEGORY && spreads[i].count < rows)
            column->derived = WEIR_DERIVED_MISSING;
        needs_rows |= has_cycles(column);
    }
    if (!needs_rows) return WEIR_OK;
    weir_dataset_cursor cursor;
    weir_status status = weir_dataset_cursor_open(&cursor, dataset, err);
    if (status == WEIR_OK)
        status = model->features ? find_cycles(model, &cursor, err)
                                 : find_gaps(model, &cursor, context, err);
    weir_dataset_cursor_close(&cursor);
    return status;
}
