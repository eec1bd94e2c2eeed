#include "pipeline/train/advice.h"

#include <stdarg.h>
#include <string.h>

#include "pipeline/model/preset.h"

typedef struct adviser {
    const weir_outfit *refused;
    weir_train_options given;
    bool hasty; /* It tries one economy, where the planner would search. */
    char text[512];
} adviser;

typedef enum verdict { FITS, TOO_BIG, INVALID } verdict;

/* The economy that came closest, for a batch of `rows`. */
static weir_economy closest_economy(const weir_outfit *refused, int rows) {
    const weir_net_config *net = &refused->trainer.learners->net->config;
    weir_economy economy = refused->economy;
    int64_t slice_rows = weir_divide_up((int64_t)economy.slice_rows * rows, net->batch_rows);
    if (slice_rows > 0)
        economy.slice_rows =
            weir_net_even_slice(rows, WEIR_MAX(slice_rows, weir_model_normalised_rows(net->model)));
    return economy;
}

static verdict judge(const adviser *self, weir_train_options options) {
    const weir_outfit *refused = self->refused;
    weir_error unused;
    weir_settings settings;
    weir_outfit outfit = {.data = refused->data,
                          .settings = &settings,
                          .ranks = refused->ranks,
                          .empty = refused->empty};
    for (weir_limit *budget = outfit.empty.budgets;
         budget < outfit.empty.budgets + WEIR_MEMORY_KINDS; budget++)
        budget->bytes = weir_size_subtract(budget->bytes, WEIR_PLAN_MARGIN_BYTES);
    weir_status status =
        weir_settings_init(&settings, &options, refused->data, refused->settings->origin, &unused);
    int rows = WEIR_MIN(options.batch, refused->trainer.learners->net->config.batch_rows);
    if (status == WEIR_OK)
        status = self->hasty ? weir_outfit_set(&outfit, closest_economy(refused, rows), &unused)
                             : weir_outfit_fit(&outfit, &unused);
    bool fits = status == WEIR_OK && weir_plan_excess_bytes(&outfit.plan) == 0;
    weir_trainer_close(&outfit.trainer);
    weir_settings_free(&settings);
    return fits ? FITS : status == WEIR_OK || status == WEIR_ERR_BUDGET ? TOO_BIG : INVALID;
}

WEIR_PRINTF(2) static void advise(adviser *self, const char *format, ...) {
    size_t length = strlen(self->text);
    va_list args;
    va_start(args, format);
    vsnprintf(self->text + length, sizeof self->text - length, format, args);
    va_end(args);
}

typedef verdict judging(const adviser *self, int size, weir_phrase *typed);

/* The largest size below `unfit` that fits, to within a 32nd; an invalid one is too small. The
 * search is hasty, and the planner itself has the last word. */
static bool find_largest(adviser *self, judging *judge_size, int least, int unfit,
                         weir_phrase *typed) {
    int best = 0;
    self->hasty = true;
    for (int size = least, low = least - 1; unfit - low > 1 + low / 32;
         size = low + (unfit - low) / 2) {
        verdict outcome = judge_size(self, size, typed);
        *(outcome == TOO_BIG ? &unfit : &low) = size;
        if (outcome == FITS) best = size;
    }
    self->hasty = false;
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

static verdict judge_width(const adviser *self, int width, weir_phrase *typed) {
    weir_shape now = self->refused->settings->model.layers->in;
    int height = (int)fmax(1, round((double)width * now.height / now.width));
    snprintf(typed->text, sizeof *typed, width == height ? "%d" : "%dx%d", width, height);
    weir_train_options options = self->given;
    options.resize = typed->text;
    return judge(self, options);
}

static void advise_preset(adviser *self) {
    int own = WEIR_PRESET_COUNT - 1;
    while (own > 0 && strcmp(weir_presets[own].name, self->refused->settings->model.text) != 0)
        own--;
    weir_train_options options = self->given;
    while (own-- > 0) {
        options.model = weir_presets[own].name;
        if (judge(self, options) != FITS) continue;
        advise(self, ", or with --model %s", options.model);
        return;
    }
}

static void advise_all(adviser *self, int batch_rows) {
    enum { LEAST_WIDTH = 8 };
    const weir_outfit *refused = self->refused;
    weir_phrase typed;
    if (find_largest(self, judge_batch, 1, batch_rows, &typed))
        advise(self, ", or with --batch %s", typed.text);
    if (refused->data->schema->rank == 3 &&
        find_largest(self, judge_width, LEAST_WIDTH, refused->settings->model.layers->in.width,
                     &typed))
        advise(self, ", or with --resize %s", typed.text);
    advise_preset(self);
    weir_train_options frozen = self->given;
    frozen.freeze = true;
    if (frozen.init && !self->given.freeze && judge(self, frozen) == FITS)
        advise(self, ", or with --freeze");
}

weir_status weir_remedy_refuse(weir_outfit *outfit, const weir_train_options *given,
                               weir_error *err) {
    adviser self = {outfit, *given};
    /* Other settings would not resume. */
    if (outfit->kept_slice_rows == 0)
        advise_all(&self, outfit->trainer.learners->net->config.batch_rows);
    if (outfit->kept_slice_rows == 0 && !*self.text)
        advise(&self, ", and needs less with a smaller --model");
    return weir_plan_refuse(&outfit->plan, self.text, err);
}
