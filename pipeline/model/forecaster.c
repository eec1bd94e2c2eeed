/* The default model of a forecast. docs/forecasting.md gives the reasons for its parts:
 *
 *     last value + linear path (lags) + network (lags, patches, other columns) + decoder (future)
 *
 * The last three start at zero, so training begins at the naive forecast. The targets share all
 * weights but one vector each, and are the first axis of a tensor until the end.
 *
 * A group of many inputs is scaled down by about the root of their number. Adam moves all weights
 * alike, so the group would otherwise be learnt, and overfitted, before the few that matter most.
 */
#include "pipeline/model/forecast.h"

#include "base/arena.h"

enum {
    HIDDEN_UNITS = 128,
    DECODER_UNITS = 16,
    PATCHES = 6,             /* Of each length, */
    PATCH_GROWTH = 3,        /* which is this many times the one before. */
    MOST_PATCH_LENGTHS = 20, /* Enough for any int. */
    /* The most values that the network takes from the columns' past and from their future. */
    RECENT_VALUES = 64,
    KNOWN_VALUES = 192,
};

typedef weir_forecast_builder builder;

#define unary weir_forecast_unary
#define binary weir_forecast_binary

static int lookback_of(const builder *b) { return b->task.input.sizes[0]; }

static int calendar_channels(const builder *b) {
    return b->task.forecast.future_channels - b->task.forecast.known_channels;
}

/* The past's channels before the calendar. The known columns are the last of them. */
static int column_channels(const builder *b) {
    return b->task.input.sizes[1] - calendar_channels(b);
}

/* ---- Nodes ---------------------------------------------------------------------------------- */

static int slice(builder *b, int x, int axis, int first, int count) {
    return unary(b, x, "slice:%d:%d:%d:1", axis, first, count);
}

static int last_steps(builder *b, int x, int axis, int count) {
    return slice(b, x, axis, lookback_of(b) - count, count);
}

static int shrink(builder *b, int x, double factor) {
    return factor >= 1 ? x : unary(b, x, "affine:scale=%.3g", factor);
}

static int join(builder *b, const int *parts, int count) {
    return count == 1 ? *parts : weir_forecast_node(b, parts, count, "concat");
}

static int dropout(builder *b, int x) { return unary(b, x, "dropout:0.2"); }

/* Its kernel starts at `share` of the usual spread. */
static int dense_from(builder *b, int x, int units, float share) {
    x = unary(b, x, "dense:%d:pointwise", units);
    if (x < 0) return x;
    const weir_graph *graph = &b->model->graph;
    weir_node_input(graph, &graph->nodes[graph->tensors[x].producer], 1)->start.spread *= share;
    return x;
}

static int dense(builder *b, int x, int units) { return dense_from(b, x, units, 0.7F); }

static int add_weight(builder *b, const char *name, weir_shape shape, float fill) {
    int tensor = -1;
    if (b->status == WEIR_OK)
        b->status = weir_graph_add_weight(&b->model->graph, name, WEIR_TENSOR_PARAMETER, shape,
                                          (weir_initializer){fill}, &tensor, b->err);
    return tensor;
}

static int add_bias(builder *b, int x, const char *name, int rows, int units) {
    return binary(b, x, add_weight(b, name, (weir_shape){2, {rows, units}}, 0), "add");
}

/* ---- The network's inputs ------------------------------------------------------------------- */

/* (targets, values): the level, the lags, and the means of ever longer patches of them. */
static int describe_lags(builder *b, int lags) {
    const int lookback = lookback_of(b), targets = b->task.forecast.targets;
    int parts[3 + MOST_PATCH_LENGTHS], count = 0;
    parts[count++] = unary(b, b->level, "reshape:%d:%d", targets, WEIR_LEVEL_INPUTS);
    parts[count++] = last_steps(b, lags, 1, WEIR_MIN(PATCHES, lookback));
    if (lookback > PATCHES) parts[count++] = shrink(b, lags, 2.5 / sqrt(lookback));
    for (int length = PATCH_GROWTH; length <= lookback / 2; length *= PATCH_GROWTH) {
        const int patches = WEIR_MIN(PATCHES, lookback / length);
        int x = last_steps(b, lags, 1, patches * length);
        x = unary(b, x, "reshape:%d:%d:%d", targets, patches, length);
        parts[count++] = unary(b, x, "mean:2:3");
    }
    return join(b, parts, count);
}

/* The mean of a slow column, such as a year or a price index, tells which training window this is,
 * and a network would learn those by heart. So training adds noise to it, unless the column's
 * `departures` (steps, columns) from it are large, or the window is too short to have any. */
static int blur_slow_means(builder *b, int means, int departures) {
    if (lookback_of(b) == 1) return means;
    const int noisy = unary(b, means, "gaussiannoise:%.3g", 1 - 1 / sqrt(lookback_of(b)));
    /* It is 1 up to a mean departure of a quarter of the column's deviation, and 0 from a half. */
    int slowness = unary(b, unary(b, departures, "abs"), "mean:0:1");
    slowness = unary(b, unary(b, slowness, "affine:scale=-4:shift=2"), "clip:least=0:most=1");
    const int noise = binary(b, binary(b, noisy, means, "subtract"), slowness, "multiply");
    return shrink(b, binary(b, means, noise, "add"), fmax(0.3, 2 / sqrt(lookback_of(b))));
}

/* Each column's mean in the window, and how its latest values depart from that. Several targets are
 * among the columns, so that they can inform each other. */
static int describe_columns(builder *b, int all_means) {
    const int lookback = lookback_of(b), first = b->task.forecast.targets == 1;
    const int columns = column_channels(b) - first;
    const int steps = WEIR_MAX(1, WEIR_MIN(lookback, RECENT_VALUES / columns));
    const int means = slice(b, all_means, 0, first, columns);
    const int recent = slice(b, last_steps(b, b->past, 0, steps), 1, first, columns);
    const int departures = binary(b, recent, means, "subtract");
    static const int lengths[] = {1, 5, 25};
    int parts[2 + WEIR_COUNT(lengths)], count = 0;
    parts[count++] = blur_slow_means(b, means, departures);
    parts[count++] = shrink(b, unary(b, departures, "flatten"), 1 / sqrt(steps));
    for (int i = 0; i < WEIR_COUNT(lengths) && lengths[i] <= lookback / 2; i++) {
        const int x = unary(b, last_steps(b, b->past, 0, lengths[i]), "mean:0:1");
        parts[count++] = binary(b, slice(b, x, 0, first, columns), means, "subtract");
    }
    return join(b, parts, count);
}

/* (horizon, known): how the known columns will depart from their means in the window. */
static int describe_known(builder *b, int means) {
    const int known = b->task.forecast.known_channels;
    const int future = slice(b, b->future, 1, 0, known);
    return binary(b, future, slice(b, means, 0, column_channels(b) - known, known), "subtract");
}

/* A vector of all that the targets share, or -1 if there is nothing. */
static int describe_context(builder *b, int means, int known) {
    const weir_forecast_shape shape = b->task.forecast;
    int parts[3], count = 0;
    if (column_channels(b) > 1) parts[count++] = describe_columns(b, means);
    if (calendar_channels(b) > 0) { /* The first step's implies the others'. */
        const int next = unary(b, slice(b, b->future, 0, 0, 1), "flatten");
        parts[count++] = slice(b, next, 0, shape.known_channels, calendar_channels(b));
    }
    if (shape.known_channels > 0) {
        const int most_steps = WEIR_MAX(1, KNOWN_VALUES / shape.known_channels);
        const int stride = (int)weir_divide_up(shape.horizon, most_steps);
        const int steps = (int)weir_divide_up(shape.horizon, stride);
        const int x = unary(b, known, "slice:0:0:%d:%d", steps, stride);
        parts[count++] = shrink(b, unary(b, x, "flatten"), 2 / sqrt(steps));
    }
    return count > 0 ? join(b, parts, count) : -1;
}

/* ---- The paths to the forecast -------------------------------------------------------------- */

/* (targets, HIDDEN_UNITS) */
static int encode(builder *b, int lags, int context) {
    const int targets = b->task.forecast.targets;
    int x = dense(b, dropout(b, describe_lags(b, lags)), HIDDEN_UNITS);
    if (context >= 0) x = binary(b, x, dense(b, dropout(b, context), HIDDEN_UNITS), "add");
    if (targets > 1) x = add_bias(b, x, "targets.bias", targets, HIDDEN_UNITS);
    x = dropout(b, unary(b, x, "relu"));
    return unary(b, dense(b, x, HIDDEN_UNITS), "relu");
}

/* (targets, horizon, 1): the last value, and a linear correction of it. That gets the last value
 * magnified, so that it can soon take all of it back where it is mostly noise. */
static int extrapolate(builder *b, int lags) {
    const weir_forecast_shape shape = b->task.forecast;
    const int last = last_steps(b, lags, 1, 1), magnified = unary(b, last, "affine:scale=6");
    const int x = binary(b, shrink(b, lags, 4 / sqrt(lookback_of(b))), magnified, "concat");
    const int y = binary(b, dense_from(b, x, shape.horizon, 0), last, "add");
    return unary(b, y, "reshape:%d:%d:1", shape.targets, shape.horizon);
}

/* (targets, horizon, width). All steps share its layers, so what an offer does on one step ahead is
 * learnt from them all. */
static int decode(builder *b, int hidden, int known) {
    const weir_forecast_shape shape = b->task.forecast;
    int x = known < 0 ? b->future : binary(b, b->future, known, "concat");
    x = add_bias(b, dense(b, x, DECODER_UNITS), "steps.bias", shape.horizon, DECODER_UNITS);
    hidden = dense(b, hidden, DECODER_UNITS);
    hidden = unary(b, hidden, "reshape:%d:1:%d", shape.targets, DECODER_UNITS);
    x = unary(b, binary(b, x, hidden, "add"), "relu");
    return dense_from(b, unary(b, dense(b, x, DECODER_UNITS), "relu"), shape.width, 0);
}

/* The factors are set from the validation rows, by pipeline/score/calibration.h. */
static int calibrate(builder *b, int y) {
    const weir_forecast_shape shape = b->task.forecast;
    const int factors = add_weight(b, "quantiles.scale", weir_vector(shape.width), 1);
    if (factors < 0) return factors;
    b->model->graph.tensors[factors].frozen = true;
    b->model->calibration = factors;
    const int median = slice(b, y, 2, shape.median, 1);
    y = binary(b, binary(b, y, median, "subtract"), factors, "multiply");
    return binary(b, y, median, "add");
}

weir_status weir_forecaster_build(weir_model *model, weir_model_task task, weir_error *err) {
    builder own = weir_forecast_begin(model, task, err), *b = &own;
    const weir_forecast_shape shape = task.forecast;
    WEIR_TRY(b->status);
    int lags = slice(b, b->past, 1, 0, shape.targets);
    lags = shape.targets > 1 ? unary(b, lags, "transpose:0:1:2")
                             : unary(b, lags, "reshape:1:%d", lookback_of(b));
    const int means = column_channels(b) > 1 ? unary(b, b->past, "mean:0:1") : -1;
    const int known = shape.known_channels > 0 ? describe_known(b, means) : -1;
    const int hidden = encode(b, lags, describe_context(b, means, known));

    int y = dense_from(b, hidden, shape.horizon * shape.width, 0);
    y = unary(b, y, "reshape:%d:%d:%d", shape.targets, shape.horizon, shape.width);
    y = binary(b, y, extrapolate(b, lags), "add");
    if (shape.future_channels > 0) y = binary(b, y, decode(b, hidden, known), "add");
    if (shape.width > 1) y = calibrate(b, y);
    return weir_forecast_end(b, shape.targets > 1 ? unary(b, y, "transpose:0:1:2") : y);
}
