#include "pipeline/model/sequence.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/graph/ops/window.h"

typedef bool layer_test(const weir_layer *layer);

static bool has_layer(const weir_spec *spec, layer_test *test) {
    for (const weir_spec_item *at = spec->items; at < spec->items + spec->count; at++)
        if (at->kind == WEIR_SPEC_LAYER && test(&at->layer)) return true;
    return false;
}

static bool embeds(const weir_layer *layer) { return layer->def == &weir_op_embedding; }
static bool makes_sequence(const weir_layer *layer) { return layer->def == &weir_op_sequence; }

static bool takes_only_sequences(const weir_layer *layer) {
    return layer->def->needs_sequence || weir_layer_value(layer, "causal") != 0;
}

static bool pools_globally(const weir_layer *layer) {
    return layer->def == &weir_op_globalavgpool || layer->def == &weir_op_globalmaxpool;
}

static bool mixes_steps(const weir_layer *layer) {
    return takes_only_sequences(layer) || weir_layer_slides(layer) || pools_globally(layer);
}

/* These would make little sense over a signal's (steps, channels, 1). */
static bool suggests_steps(const weir_layer *layer) {
    return weir_layer_value(layer, "pointwise") != 0 || weir_layer_value(layer, "dilation") > 1 ||
           layer->def == &weir_op_globalmaxpool;
}

static bool has_two_axes(const weir_layer *layer) {
    for (int i = 1; i < WEIR_MOST_ATTRIBUTES; i++)
        if (layer->def->attributes[i].is_second && layer->attributes[i] != layer->attributes[i - 1])
            return true;
    return false;
}

/* Whether its windows, taken in order, are wider than a signal of so many channels. */
static bool outgrows(const weir_spec *spec, weir_shape image) {
    weir_error ignored;
    for (const weir_spec_item *at = spec->items; at < spec->items + spec->count; at++) {
        weir_layer layer = at->layer;
        if (at->kind == WEIR_SPEC_BRANCHES || layer.def == &weir_op_convtranspose) return false;
        if (at->kind == WEIR_SPEC_LAYER && weir_layer_slides(&layer) &&
            weir_window_infer(weir_layer_attribute(&layer, "size"), image, 1, &image, &ignored) !=
                WEIR_OK)
            return true;
    }
    return false;
}

/* The first layer after any `masking`, or NULL. */
static const weir_op_def *first_layer(const weir_spec *spec) {
    const int first = spec->count > 0 && spec->items->layer.def == &weir_op_masking;
    return first < spec->count ? spec->items[first].layer.def : NULL;
}

weir_reading weir_spec_reading(const weir_spec *spec, weir_model_task task) {
    if (task.sequence.steps == 0 || task.format == 1 || spec->preset) return WEIR_READS_ROWS;
    if (has_layer(spec, embeds)) return WEIR_READS_TOKENS;
    if (has_layer(spec, makes_sequence))
        return first_layer(spec) == &weir_op_sequence ? WEIR_READS_STEPS : WEIR_READS_ROWS;
    if (has_layer(spec, has_two_axes)) return WEIR_READS_ROWS;
    bool reads_steps = task.sequence.is_sequence || has_layer(spec, takes_only_sequences) ||
                       spec->items->layer.def == &weir_op_masking;
    if (task.input.rank == 1) reads_steps |= has_layer(spec, mixes_steps);
    if (task.sequence.is_signal)
        reads_steps |= has_layer(spec, suggests_steps) || outgrows(spec, task.input);
    return reads_steps ? WEIR_READS_STEPS : WEIR_READS_ROWS;
}

static bool ends_by_steps(const weir_spec *spec) {
    for (const weir_spec_item *at = spec->items + spec->count; at-- > spec->items;) {
        const weir_layer *layer = &at->layer;
        if (at->kind != WEIR_SPEC_LAYER) continue;
        if (pools_globally(layer) || layer->def == &weir_op_flatten) return false;
        if (weir_layer_value(layer, "pointwise") != 0 || weir_layer_value(layer, "sequences") != 0)
            return true;
        if (mixes_steps(layer) || weir_layer_value(layer, "units") > 1) return false;
    }
    return false;
}

weir_model_wants weir_text_wants(const char *text, weir_model_task task) {
    weir_model_wants wants = {0};
    struct stat file;
    if (!text || task.sequence.steps == 0) return wants;
    /* A pipe can be read only once. */
    if (*text == '@' && (stat(text + 1, &file) != 0 || !S_ISREG(file.st_mode))) return wants;
    weir_spec *spec = NULL;
    weir_error ignored;
    if (weir_spec_parse(text, &spec, &ignored) == WEIR_OK &&
        weir_spec_reading(spec, task) != WEIR_READS_ROWS)
        wants = (weir_model_wants){true, ends_by_steps(spec)};
    free(spec);
    return wants;
}

static bool opens(const weir_spec_item *item) {
    return item->kind == WEIR_SPEC_RESIDUAL || item->kind == WEIR_SPEC_BRANCHES;
}

/* The item that closes the bracket that `index` lies within. */
static int closing_of(const weir_spec *spec, int index) {
    for (int depth = 0;; index++) {
        if (spec->items[index].kind == WEIR_SPEC_CLOSE && depth-- == 0) return index;
        depth += opens(&spec->items[index]);
    }
}

static bool ends_residual(const weir_spec *spec, int index) {
    for (int depth = 0;; index--) {
        if (opens(&spec->items[index]) && --depth == 0)
            return spec->items[index].kind == WEIR_SPEC_RESIDUAL;
        depth += spec->items[index].kind == WEIR_SPEC_CLOSE;
    }
}

bool weir_spec_keeps_steps(const weir_spec *spec, int index, weir_model_task task) {
    if (task.sequence.target_steps == 0 && !has_layer(spec, takes_only_sequences)) return false;
    for (int at = index + 1, depth = 0; at < spec->count; at++) {
        if (depth == 0 && spec->items[at].kind == WEIR_SPEC_BAR) at = closing_of(spec, at);
        const weir_spec_item *item = &spec->items[at];
        if (item->kind == WEIR_SPEC_CLOSE && depth == 0 && ends_residual(spec, at)) return true;
        depth += opens(item) - (item->kind == WEIR_SPEC_CLOSE && depth > 0);
        if (item->kind != WEIR_SPEC_LAYER) continue;
        if (mixes_steps(&item->layer) || weir_layer_value(&item->layer, "pointwise") != 0)
            return true;
        if (item->layer.def == &weir_op_flatten) return false;
    }
    return task.sequence.target_steps > 0;
}

/* ---- What the data decides ------------------------------------------------------------------ */

static weir_status size_embeddings(weir_spec *spec, weir_model_task task, weir_error *err) {
    for (weir_spec_item *at = spec->items; at < spec->items + spec->count; at++) {
        if (!at->layer.def || !embeds(&at->layer) || weir_layer_value(&at->layer, "width") != 0)
            continue;
        double *vocabulary = weir_layer_attribute(&at->layer, "vocabulary");
        const weir_attribute *limits = at->layer.def->attributes;
        if (*vocabulary > limits[1].most)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--model: an embedding's one number is its width, which is at most "
                             "%.0f; write the number of tokens before it, as in embedding:5000:32",
                             limits[1].most);
        if (task.sequence.most_value >= limits[0].most)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "an embedding takes tokens below %.0f, but the rows reach %.17g; "
                             "number the tokens from 0",
                             limits[0].most, task.sequence.most_value);
        *weir_layer_attribute(&at->layer, "width") = *vocabulary;
        *vocabulary = floor(fmax(task.sequence.most_value, 0)) + 1;
    }
    return WEIR_OK;
}

static weir_status add_note(weir_model *model, json_t *note, weir_error *err) {
    if (!model->notes) model->notes = json_array();
    weir_json_push(&model->notes, note);
    return model->notes ? WEIR_OK : weir_fail_memory(err);
}

static weir_phrase value_text(float value) {
    return isnan(value) ? (weir_phrase){"NaN"} : weir_float_text(value);
}

static weir_status add_masking(weir_spec *spec, weir_padding found, weir_model *model,
                               weir_error *err) {
    if (spec->count == WEIR_MOST_LAYERS)
        return weir_fail(err, WEIR_ERR_USAGE, "a model may have at most %d layers",
                         WEIR_MOST_LAYERS);
    memmove(spec->items + 1, spec->items, spec->count++ * sizeof *spec->items);
    *spec->items = (weir_spec_item){WEIR_SPEC_LAYER, weir_layer_of(&weir_op_masking)};
    *weir_layer_attribute(&spec->items->layer, isnan(found.value) ? "nan" : "value") =
        isnan(found.value) ? 1 : found.value;
    return add_note(model,
                    json_sprintf("steps of %s are taken as padding, and masked; if they are real, "
                                 "begin --model with masking:none",
                                 value_text(found.value).text),
                    err);
}

static weir_status settle_masking(weir_spec *spec, weir_model_task task, weir_model *model,
                                  weir_error *err) {
    const weir_layer *first = &spec->items->layer;
    if (first->def != &weir_op_masking && task.sequence.may_be_padded)
        WEIR_TRY(add_note(model,
                          json_string("many rows begin or end with a run of 0, but 0 occurs "
                                      "elsewhere too, so it is not masked; if every step of 0 is "
                                      "padding, begin --model with masking"),
                          err));
    if (first->def != &weir_op_masking && task.sequence.padding.steps > 0)
        WEIR_TRY(add_masking(spec, task.sequence.padding, model, err));
    if (first->def != &weir_op_masking || weir_layer_value(first, "none") != 0) return WEIR_OK;
    const int channels = task.input.rank == 1 ? 1 : task.input.sizes[1];
    const float value =
        weir_layer_value(first, "nan") != 0 ? NAN : (float)weir_layer_value(first, "value");
    model->padding = (weir_padding){task.sequence.steps, channels, value, .fed = NAN};
    return WEIR_OK;
}

weir_status weir_spec_settle(weir_spec *spec, weir_model_task task, weir_model *model,
                             weir_error *err) {
    WEIR_TRY(size_embeddings(spec, task, err));
    const weir_reading reading = weir_spec_reading(spec, task);
    model->shares_scale = reading == WEIR_READS_STEPS && task.input.rank == 1;
    if (reading != WEIR_READS_ROWS) return settle_masking(spec, task, model, err);
    if (!task.sequence.is_signal || task.format == 1 || spec->preset ||
        has_layer(spec, has_two_axes) || has_layer(spec, makes_sequence) ||
        !has_layer(spec, mixes_steps))
        return WEIR_OK;
    return add_note(model,
                    json_string("the signal is read as an image of steps by channels; to slide "
                                "along its steps alone, begin --model with sequence"),
                    err);
}
