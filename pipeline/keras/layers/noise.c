/* The dropouts, and Gaussian noise. */
#include <string.h>

#include "pipeline/keras/call.h"

static int disturb(weir_call *call, const char *rate_name, const char *attributes) {
    const int x = call->inputs.items[0];
    const double rate = weir_call_number(call, rate_name, 0);
    if (rate == 0 || call->mode == WEIR_CALL_NEVER_TRAINING) return x;
    if (call->mode == WEIR_CALL_ALWAYS_TRAINING)
        return weir_call_refuse(
            call, "it is called with training=True, but weir draws no noise outside training");
    return weir_call_unary(call, x, "%s:%.9g%s", call->row->variant, rate, attributes);
}

/* The draws may differ along any one run of neighbouring axes. */
static int dropout(weir_call *call) {
    const json_t *given = weir_call_argument(call, "noise_shape");
    if (!given) return disturb(call, "rate", "");
    const weir_shape shape = weir_call_shape(call, call->inputs.items[0]);
    const json_t *rows = json_array_get(weir_keras_items(given), 0);
    weir_shape noise;
    if (!weir_keras_read_shape(given, 1, &noise) || noise.rank != shape.rank || shape.rank == 0 ||
        !(json_is_null(rows) || json_integer_value(rows) == 1))
        return weir_call_refuse_argument(call, "noise_shape");
    int first = 0, end = shape.rank;
    while (first < end && noise.sizes[first] == 1) first++;
    while (first < end && noise.sizes[end - 1] == 1) end--;
    for (int axis = first; axis < end; axis++)
        if (noise.sizes[axis] != 0 && noise.sizes[axis] != shape.sizes[axis])
            return weir_call_refuse_argument(call, "noise_shape");
    weir_phrase attributes;
    snprintf(attributes.text, sizeof attributes.text, ":first=%d:end=%d%s", first, end,
             json_is_null(rows) ? "" : ":batch");
    return disturb(call, "rate", attributes.text);
}

static int spatial_dropout(weir_call *call) {
    const bool channels_first =
        strcmp(weir_call_text(call, "data_format", ""), "channels_first") == 0;
    return disturb(call, "rate", channels_first ? ":end=1" : ":spatial");
}

static int gaussian_noise(weir_call *call) { return disturb(call, "stddev", ""); }

/* ConvNeXt's, which drops whole rows. */
static int stochastic_depth(weir_call *call) {
    if (weir_call_mask(call, call->inputs.items[0]) != WEIR_NO_TENSOR)
        return weir_call_refuse(call, "Keras would keep its input's mask only outside training");
    return disturb(call, "drop_path_rate", ":first=1:end=1");
}

#define NOISE_SHAPE "The axes of `noise_shape` that are not 1 must be neighbours."

const weir_keras_group weir_keras_noise = {
    "Dropout and noise",
    (const weir_keras_class[]){
        {"Dropout", "rate noise_shape", dropout, "dropout", NOISE_SHAPE, .keeps_mask = true},
        {"AlphaDropout", "rate noise_shape", dropout, "alphadropout", NOISE_SHAPE,
         .keeps_mask = true},
        {"SpatialDropout1D", "rate", spatial_dropout, "dropout", .keeps_mask = true},
        {"SpatialDropout2D", "rate data_format", spatial_dropout, "dropout", .keeps_mask = true},
        {"SpatialDropout3D", "rate data_format", spatial_dropout, "dropout", .keeps_mask = true},
        {"GaussianDropout", "rate", dropout, "gaussiandropout", .keeps_mask = true},
        {"GaussianNoise", "stddev", gaussian_noise, "gaussiannoise", .keeps_mask = true},
        {"StochasticDepth", "drop_path_rate", stochastic_depth, "dropout"},
        {0},
    }};
