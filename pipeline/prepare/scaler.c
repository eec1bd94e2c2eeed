#include "pipeline/prepare/scaler.h"

#include <float.h>

#include "base/context.h"

enum {
    LEAST_SAMPLE = 64,
    MOST_SAMPLE = 2048,
    ALL_SAMPLES = 1 << 18, /* Shared among the columns of a wide table. */
    MOST_FOLLOWED_TARGETS = 4,
};

/* In standard deviations. The first bounds the rare values of a column that is nearly constant. The
 * second is how far beyond the training rows an input still rises in proportion. */
#define FARTHEST_INPUT 16
#define MARGIN 1

static int segment_count(const weir_scaler *self) {
    return self->scaling->inputs.count > 0 ? self->binding->segment_count : 0;
}

static weir_profile *lay_out_profiles(int count, int capacity, int targets, weir_arena *arena) {
    weir_profile *profiles = weir_arena_take(arena, count, sizeof *profiles);
    float *samples = weir_arena_take(arena, count, capacity * sizeof *samples);
    weir_covariance *covariances = weir_arena_take(arena, count, targets * sizeof *covariances);
    for (size_t i = 0; profiles && i < (size_t)count; i++)
        profiles[i] = (weir_profile){capacity ? samples + i * capacity : NULL, capacity,
                                     targets ? covariances + i * targets : NULL, targets};
    return profiles;
}

void weir_scaler_layout(weir_scaler *scaler, weir_arena *arena) {
    const weir_binding *binding = scaler->binding;
    int targets = scaler->scaling->targets.count;
    scaler->number_count = 0;
    for (int i = 0; i < segment_count(scaler); i++)
        if (!binding->segments[i].input_of_code)
            scaler->number_count += binding->segments[i].inputs;
    int64_t capacity = ALL_SAMPLES / WEIR_MAX(scaler->number_count + targets, 1);
    capacity = WEIR_MIN(
        WEIR_MAX(capacity, LEAST_SAMPLE),
        WEIR_MIN(MOST_SAMPLE, scaler->rows * WEIR_MAX(binding->steps, binding->target_sets) + 2));
    int even = scaler->plain ? 0 : (int)capacity / 2 * 2;
    scaler->numbers =
        lay_out_profiles(scaler->number_count, even,
                         scaler->plain ? 0 : WEIR_MIN(targets, MOST_FOLLOWED_TARGETS), arena);
    const size_t knot_count = scaler->bins > 0 ? (size_t)scaler->bins + 1 : 0;
    float *knots = weir_arena_take(arena, scaler->number_count, knot_count * sizeof *knots);
    for (int i = 0; knots && knot_count > 0 && i < scaler->number_count; i++)
        scaler->numbers[i].knots = (weir_knots){knots + i * knot_count, (int)knot_count};
    scaler->targets = lay_out_profiles(targets, even, 0, arena);
    scaler->hot_rows = weir_arena_take(arena, scaler->scaling->inputs.count, sizeof(int64_t));
    scaler->derived =
        weir_arena_take(arena, scaler->binding->derived_inputs, sizeof(weir_interval));
}

/* ---- The passes ----------------------------------------------------------------------------- */

void weir_scaler_begin(weir_scaler *scaler) {
    scaler->added_rows = scaler->stray_tokens = 0;
    for (int i = 0; i < scaler->number_count; i++) weir_profile_begin(&scaler->numbers[i]);
    for (int i = 0; i < scaler->scaling->targets.count; i++)
        weir_profile_begin(&scaler->targets[i]);
    for (int i = 0; i < scaler->scaling->inputs.count; i++) scaler->hot_rows[i] = 0;
    for (int i = 0; i < scaler->binding->derived_inputs; i++) scaler->derived[i] = WEIR_NO_VALUES;
}

static void add_derived(weir_scaler *self, const float *x) {
    weir_interval *range = self->derived;
    for (int i = 0; i < self->binding->derived_count; i++) {
        const weir_derived_source *from = &self->binding->derived[i];
        float inputs[WEIR_MOST_DERIVED_INPUTS];
        weir_derive(from->derived, x[from->source] + from->offset, inputs);
        for (int j = 0; j < from->inputs; j++) weir_interval_cover(range++, inputs[j]);
    }
}

static void add_to(weir_profile *profile, float value, const float *targets, bool again) {
    if (again)
        weir_profile_add_again(profile, value, targets);
    else
        weir_profile_add(profile, value);
}

static void add_targets(weir_scaler *self, const float *x, const float *y, bool again) {
    const int count = self->scaling->targets.count;
    for (int step = 0; count > 0 && step < self->binding->target_sets; step++, y += count)
        if (!weir_targets_are_padded(self->scaling, self->binding, x, step))
            for (int i = 0; i < count; i++) add_to(&self->targets[i], y[i], NULL, again);
}

static void check_token(weir_scaler *self, double token) {
    if (token >= 0 && token < self->vocabulary && token == floor(token)) return;
    self->stray_tokens++;
    self->stray_token = token;
}

/* Rows of numbers alone, whose steps may be padded, share a scale or have targets of their own. */
static bool goes_by_steps(const weir_scaler *self) {
    return self->shares || self->scaling->padding.steps > 0 || self->binding->target_sets > 1;
}

/* For the second pass. A missing target counts as the mean, which follows no input. */
static void fill_targets(const weir_scaler *self, const float *y, float *targets) {
    for (int i = 0; i < self->numbers->targets; i++)
        targets[i] = isnan(y[i]) ? (float)weir_moments_mean(&self->targets[i].all) : y[i];
}

static void add_steps(weir_scaler *self, const float *x, const float *y, bool again) {
    const weir_binding *binding = self->binding;
    const size_t target_stride = binding->target_sets > 1 ? (size_t)binding->targets : 0;
    for (int place = 0; place < binding->steps; place++)
        for (const weir_segment *segment = binding->segments;
             segment < binding->segments + segment_count(self); segment++)
            for (int j = 0, input = segment->input; j < segment->inputs; j++, input++) {
                if (weir_value_is_padded(binding, &self->scaling->padding, x, place, input))
                    continue;
                const float value = x[(size_t)place * binding->step_values + segment->source + j];
                const double shift = self->shares ? segment->offset - binding->segments->offset : 0;
                const int step = binding->steps > 1 ? place : input;
                float targets[MOST_FOLLOWED_TARGETS] = {0};
                if (again) fill_targets(self, y + step * target_stride, targets);
                add_to(&self->numbers[self->shares ? 0 : input], (float)(value + shift), targets,
                       again);
                if (self->vocabulary > 0 && !again) check_token(self, value + segment->offset);
            }
}

void weir_scaler_add(weir_scaler *scaler, const float *x, const float *y) {
    const weir_binding *binding = scaler->binding;
    scaler->added_rows++;
    add_targets(scaler, x, y, false);
    add_derived(scaler, x);
    if (goes_by_steps(scaler)) {
        add_steps(scaler, x, y, false);
        return;
    }
    weir_profile *profiles = scaler->numbers;
    for (int i = 0; i < segment_count(scaler); i++) {
        const weir_segment *segment = &binding->segments[i];
        const float *value = x + segment->source;
        if (segment->input_of_code) {
            int hot = weir_binding_look_up(segment->input_of_code, segment->codes, *value);
            if (hot >= 0 && !segment->is_coded) scaler->hot_rows[hot]++;
            continue;
        }
        for (int step = 0; step < binding->steps; step++)
            for (int j = 0; j < segment->inputs; j++)
                weir_profile_add(&profiles[j], value[step * binding->step_values + j]);
        profiles += segment->inputs;
        for (int j = 0; scaler->vocabulary > 0 && j < segment->inputs; j++)
            check_token(scaler, value[j] + segment->offset);
    }
}

static bool place_fences(weir_profile *profiles, int count, bool are_targets) {
    bool outliers = false;
    for (int i = 0; i < count; i++) {
        weir_profile_place_fence(&profiles[i], are_targets);
        outliers |= weir_profile_has_outliers(&profiles[i]);
    }
    return outliers;
}

bool weir_scaler_needs_more(weir_scaler *scaler) {
    bool in_targets = place_fences(scaler->targets, scaler->scaling->targets.count, true);
    return place_fences(scaler->numbers, scaler->number_count, false) || in_targets;
}

void weir_scaler_add_again(weir_scaler *scaler, const float *x, const float *y) {
    const weir_binding *binding = scaler->binding;
    add_targets(scaler, x, y, true);
    if (goes_by_steps(scaler)) {
        add_steps(scaler, x, y, true);
        return;
    }
    weir_profile *profile = scaler->numbers;
    for (int i = 0; i < segment_count(scaler); i++) {
        const weir_segment *segment = &binding->segments[i];
        for (int j = 0; !segment->input_of_code && j < segment->inputs; j++, profile++)
            for (int step = 0; step < binding->steps && weir_profile_has_outliers(profile); step++)
                weir_profile_add_again(profile,
                                       x[step * binding->step_values + segment->source + j], y);
    }
}

/* ---- The outcome ---------------------------------------------------------------------------- */

static void set_bounds(weir_standards *standards, int index, weir_interval range, double offset,
                       double margin) {
    standards->low[index] = range.low + offset - margin;
    standards->high[index] = range.high + offset + margin;
}

/* For an input that is not scaled: it is fed as it is, or as 0. */
static void set_switch(weir_standards *inputs, int index, bool is_fed) {
    inputs->mean[index] = inputs->fill[index] = 0;
    inputs->std[index] = is_fed ? 1 : INFINITY;
    inputs->low[index] = -INFINITY;
    inputs->high[index] = INFINITY;
}

static void standardise(weir_standards *standards, int index, const weir_moments *moments,
                        double offset) {
    set_switch(standards, index, moments->count > 0);
    if (moments->count == 0) return;
    float std = (float)sqrt(weir_moments_variance(moments));
    standards->mean[index] = (float)weir_moments_mean(moments) + offset;
    if (std >= FLT_MIN) standards->std[index] = std;
}

/* True if a target follows its outliers. */
static bool fit_number(weir_scaler *self, int input, const weir_profile *profile, double offset) {
    weir_standards *inputs = &self->scaling->inputs;
    bool followed = weir_profile_has_outliers(profile) && weir_profile_is_followed(profile);
    bool clips = weir_profile_has_outliers(profile) && !followed;
    weir_moments moments = clips ? weir_profile_winsorised(profile) : profile->all;
    weir_interval range = clips ? profile->inside_range : profile->range;
    standardise(inputs, input, &moments, offset);
    if (self->plain || moments.count == 0) return false;
    double mean = weir_moments_mean(&moments), reach = fmax(mean - range.low, range.high - mean);
    if (profile->is_flat) {
        /* Its bounds then only decide which later cells count as far. */
        inputs->std[input] = INFINITY;
        set_bounds(inputs, input, range, offset,
                   FARTHEST_INPUT * fmax(reach, fabs(mean) * FLT_EPSILON));
        return false;
    }
    inputs->std[input] = fmaxf(inputs->std[input], (float)(reach / FARTHEST_INPUT));
    /* If the target follows the tail, new rows may reach further, so the bounds are wider. */
    set_bounds(inputs, input, range, offset, followed ? reach : MARGIN * inputs->std[input]);
    return followed;
}

static void fit_derived(weir_scaler *self, const weir_derived_source *from,
                        const weir_profile *column) {
    weir_interval dates = weir_profile_has_outliers(column) ? column->inside_range : column->range;
    const weir_interval *range = &self->derived[from->input - self->binding->derived->input];
    for (int i = 0, input = from->input; i < WEIR_DERIVATION_COUNT; i++) {
        const weir_derivation *each = &weir_derivations[i];
        bool spanned = from->is_time || each->least_span_days == 0 ||
                       dates.high - dates.low >= each->least_span_days;
        for (int j = 0; from->derived & each->bit && j < each->inputs; j++, range++)
            set_switch(&self->scaling->inputs, input++,
                       spanned && range->high - range->low > 0.01F);
    }
}

/* True if a target follows the outliers of any input. */
static bool fit_inputs(weir_scaler *self) {
    const weir_binding *binding = self->binding;
    const weir_derived_source *from = binding->derived, *end = from + binding->derived_count;
    const weir_profile *profile = self->numbers;
    bool followed = false;
    for (int i = 0; i < segment_count(self); i++) {
        const weir_segment *segment = &binding->segments[i];
        for (int j = 0, input = segment->input; j < segment->inputs; j++, input++) {
            if (segment->input_of_code) {
                int64_t rows = self->hot_rows[input];
                set_switch(&self->scaling->inputs, input,
                           segment->is_coded ||
                               (rows > 0 && (self->plain || rows < self->added_rows)));
                continue;
            }
            followed |= fit_number(self, input, profile, segment->offset);
            if (from < end && from->source == segment->source + j)
                fit_derived(self, from++, profile);
            profile++;
        }
    }
    return followed;
}

void weir_scaler_finish(weir_scaler *scaler) {
    weir_standards *targets = &scaler->scaling->targets;
    bool explained = fit_inputs(scaler);
    weir_standards *inputs = &scaler->scaling->inputs;
    for (int i = 0; scaler->vocabulary > 0 && i < inputs->count; i++) {
        inputs->mean[i] = 0, inputs->std[i] = 1;
        inputs->low[i] = -INFINITY, inputs->high[i] = INFINITY;
    }
    for (int i = 0; i < targets->count; i++) {
        const weir_profile *profile = &scaler->targets[i];
        double offset = scaler->binding->target_offsets[i];
        bool clips = !explained && !scaler->has_labels && weir_profile_has_outliers(profile) &&
                     weir_profile_has_strays(profile);
        weir_moments moments = clips ? weir_profile_winsorised(profile) : profile->all;
        standardise(targets, i, &moments, offset);
        if (clips) set_bounds(targets, i, profile->inside_range, offset, 0);
    }
}

/* A number with fewer values than bins repeats its bins, so that all numbers are learnt as fast. */
void weir_scaler_bins(const weir_scaler *scaler, float *middles, float *slopes) {
    const weir_standards *inputs = &scaler->scaling->inputs;
    const weir_profile *profile = scaler->numbers;
    for (int i = 0; i < segment_count(scaler); i++) {
        const weir_segment *segment = &scaler->binding->segments[i];
        for (int j = 0; !segment->input_of_code && j < segment->inputs; j++, profile++)
            for (int bin = 0; bin < scaler->bins; bin++) {
                float ends[2] = {0};
                for (int end = 0; end < 2 && profile->knots.count > 1; end++)
                    ends[end] = weir_standards_apply(
                        inputs, segment->input + j,
                        profile->knots.at[bin % (profile->knots.count - 1) + end] +
                            segment->offset);
                const float half_width = (ends[1] - ends[0]) / 2;
                *middles++ = ends[0] + half_width;
                *slopes++ = half_width > FLT_EPSILON * FLT_EPSILON ? 1 / half_width : 0;
            }
    }
}

weir_status weir_scaler_check_tokens(const weir_scaler *scaler, weir_error *err) {
    if (scaler->stray_tokens == 0) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "the embedding knows the tokens 0 to %d, but the training rows have %lld other "
        "value%s, such as %.9g; %s",
        scaler->vocabulary - 1, (long long)scaler->stray_tokens, weir_plural(scaler->stray_tokens),
        scaler->stray_token,
        scaler->stray_token >= 0 && scaler->stray_token == floor(scaler->stray_token)
            ? "give it a size above the largest"
            : "number the tokens from 0, or leave it out");
}

void weir_scaler_tell_strays(const weir_scaler *scaler, const weir_schema *schema,
                             const weir_context *context) {
    const weir_standards *targets = &scaler->scaling->targets;
    for (int i = 0; i < targets->count; i++) {
        if (isinf(targets->low[i])) continue;
        const weir_profile *profile = &scaler->targets[i];
        double offset = scaler->binding->target_offsets[i];
        int64_t rows = profile->below + profile->above;
        weir_notice(context,
                    "the target '%s' runs from %g to %g, but for %lld training row%s as far out as "
                    "%g; training takes the nearer end of that range instead, and scores take the "
                    "values as they are",
                    schema->targets[i].name, targets->low[i], targets->high[i], (long long)rows,
                    weir_plural(rows),
                    (profile->above ? profile->range.high : profile->range.low) + offset);
    }
}
