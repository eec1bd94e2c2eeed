#include "pipeline/train/advice.h"

#include <stdarg.h>
#include <string.h>

#include "pipeline/model/spec.h"

typedef struct adviser {
    weir_budget budget;
    const weir_settings *settings; /* Those that were refused, */
    weir_economy economy;          /* the economy that came closest, */
    int batch_rows;                /* and their batch. */
    weir_train_options given;
    bool quick; /* It weighs one economy, instead of searching for the best. */
    weir_advice advice;
} adviser;

typedef enum verdict { FITS, TOO_BIG, INVALID } verdict;

/* The economy that came closest, scaled to another --batch. */
static weir_economy closest_economy(const adviser *self, int batch) {
    weir_economy economy = self->economy;
    int rows = WEIR_MIN(batch, self->batch_rows);
    int64_t slice_rows = weir_divide_up((int64_t)economy.slice_rows * rows, self->batch_rows);
    if (slice_rows > 0)
        economy.slice_rows = weir_batch_even_slice(
            rows, WEIR_MAX(slice_rows, weir_graph_normalised_rows(&self->settings->model.graph)));
    return economy;
}

static verdict judge(const adviser *self, weir_train_options options) {
    const weir_budget *budget = &self->budget;
    weir_economy economy = closest_economy(self, weir_batch_rows(&options, budget->data));
    weir_usage usage = {0};
    weir_error unused;
    weir_settings settings;
    weir_status status =
        weir_settings_init(&settings, &options, budget->data, self->settings->origin, &unused);
    if (status == WEIR_OK)
        status = self->quick ? weir_budget_weigh(budget, &settings, economy, 1, &usage, &unused)
                             : weir_budget_fit(budget, &settings, &economy, &usage, &unused);
    weir_settings_free(&settings);
    if (status == WEIR_OK) return usage.excess_bytes == 0 ? FITS : TOO_BIG;
    return status == WEIR_ERR_BUDGET ? TOO_BIG : INVALID;
}

WEIR_PRINTF(2) static void advise(adviser *self, const char *format, ...) {
    size_t length = strlen(self->advice.text);
    va_list args;
    va_start(args, format);
    vsnprintf(self->advice.text + length, sizeof self->advice.text - length, format, args);
    va_end(args);
}

typedef verdict judging(const adviser *self, int size, weir_phrase *typed);

/* Finds the largest size below `unfit` that fits, to within a 32nd. An invalid size counts as too
 * small. The bisection uses quick verdicts, and a full search then confirms the answer. */
static bool find_largest(adviser *self, judging *judge_size, int least, int unfit,
                         weir_phrase *typed) {
    int best = 0;
    self->quick = true;
    for (int size = least, low = least - 1; unfit - low > 1 + low / 32;
         size = low + (unfit - low) / 2) {
        verdict outcome = judge_size(self, size, typed);
        *(outcome == TOO_BIG ? &unfit : &low) = size;
        if (outcome == FITS) best = size;
    }
    self->quick = false;
    for (; best >= least; best = best * 7 / 8)
        if (judge_size(self, best, typed) == FITS) return true;
    return false;
}

static verdict judge_batch(const adviser *self, int rows, weir_phrase *typed) {
    weir_train_options options = self->given;
    options.batch = rows;
    snprintf(typed->text, sizeof *typed, "%d", rows);
    return judge(self, options);
}

static weir_shape input_shape(const adviser *self) {
    return weir_model_input(&self->settings->model);
}

static verdict judge_width(const adviser *self, int width, weir_phrase *typed) {
    weir_shape now = input_shape(self);
    int height = (int)fmax(1, round((double)width * now.sizes[0] / now.sizes[1]));
    snprintf(typed->text, sizeof *typed, width == height ? "%d" : "%dx%d", width, height);
    weir_train_options options = self->given;
    options.resize = typed->text;
    return judge(self, options);
}

static void advise_preset(adviser *self) {
    int own = WEIR_PRESET_COUNT - 1;
    while (own > 0 && strcmp(weir_presets[own].name, self->settings->model.text) != 0) own--;
    weir_train_options options = self->given;
    while (own-- > 0) {
        options.model = weir_presets[own].name;
        if (judge(self, options) != FITS) continue;
        advise(self, ", or with --model %s", options.model);
        return;
    }
}

weir_advice weir_advice_for(weir_budget budget, const weir_session_state *refused,
                            const weir_train_options *given) {
    enum { LEAST_WIDTH = 8 };
    /* A training with other settings would not resume this one's checkpoint. */
    if (budget.kept_slice_rows > 0) return (weir_advice){""};
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        budget.room_bytes[memory] =
            weir_size_subtract(budget.room_bytes[memory], WEIR_PLAN_MARGIN_BYTES);
    adviser self = {budget, refused->model.settings, refused->model.economy, refused->batching.rows,
                    *given};
    weir_phrase typed;
    if (find_largest(&self, judge_batch, 1, self.batch_rows, &typed))
        advise(&self, ", or with --batch %s", typed.text);
    if (budget.data->schema->rank == 3 &&
        find_largest(&self, judge_width, LEAST_WIDTH, input_shape(&self).sizes[1], &typed))
        advise(&self, ", or with --resize %s", typed.text);
    advise_preset(&self);
    weir_train_options frozen = *given;
    frozen.freeze = true;
    if (given->init && !given->freeze && judge(&self, frozen) == FITS)
        advise(&self, ", or with --freeze");
    if (!*self.advice.text) advise(&self, ", and needs less with a smaller --model");
    return self.advice;
}
