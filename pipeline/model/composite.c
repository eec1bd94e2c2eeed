#include "pipeline/model/composite.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pipeline/graph/ops/recurrent.h"
#include "pipeline/model/embed.h"

typedef weir_expansion expansion;

#define add_node weir_expansion_add

static weir_layer_phrase name_for(const expansion *e, const char *suffix) {
    weir_layer_phrase name;
    snprintf(name.text, sizeof name.text, "%s%s", e->name.text, suffix);
    return name;
}

int weir_expansion_add(expansion *e, const char *suffix, const int *inputs, int count,
                       const char *format, ...) {
    weir_layer_phrase text;
    va_list args;
    va_start(args, format);
    weir_text_format(text.text, sizeof text.text, format, args);
    va_end(args);
    char *rest = text.text;
    const weir_op_def *def = weir_op_def_named(weir_next_field(&rest, ":"));
    weir_layer layer;
    int y = *inputs;
    if (e->status == WEIR_OK) e->status = weir_layer_parse(&layer, def, rest, e->err);
    if (e->status == WEIR_OK)
        e->status = weir_graph_add_node(e->graph, name_for(e, suffix).text, layer, inputs, count,
                                        &y, e->err);
    return y;
}

static weir_shape shape_of(const expansion *e, int x) { return e->graph->tensors[x].shape; }

static double value_of(const expansion *e, const char *attribute) {
    return weir_layer_value(e->layer, attribute);
}

/* ---- Attention ------------------------------------------------------------------------------ */

enum { MOST_UNITS = 1 << 24 };

static int project(expansion *e, const char *suffix, int x, double units) {
    if (e->status == WEIR_OK && units > MOST_UNITS)
        e->status =
            weir_fail(e->err, WEIR_ERR_USAGE,
                      "it would have a layer of %.0f units, and %d is the most", units, MOST_UNITS);
    return add_node(e, suffix, &x, 1, "dense:%.0f:pointwise", units);
}

/* Padded steps are neither queries nor keys, so they cost nothing, and give zeros. */
static int attend(expansion *e, int x, double dropout) {
    const int heads = (int)value_of(e, "heads"), channels = weir_shape_channels(shape_of(e, x));
    const double width = value_of(e, "width") > 0 ? heads * value_of(e, "width") : channels;
    if (e->status == WEIR_OK && fmod(width, heads) != 0)
        e->status = weir_fail(e->err, WEIR_ERR_USAGE,
                              "%d heads cannot share %d channel%s; put dense:%d:pointwise before "
                              "it, or give each head a width, as in %s:%d:16",
                              heads, channels, weir_plural(channels),
                              heads * WEIR_MAX(8, (channels + heads - 1) / heads),
                              e->layer->def->name, heads);
    int inputs[] = {0, 0, 0, e->mask, e->mask};
    const char *const names[] = {"_query", "_key", "_value"};
    for (int i = 0; i < WEIR_COUNT(names); i++) inputs[i] = project(e, names[i], x, width);
    const int y =
        add_node(e, "_heads", inputs, e->mask < 0 ? 3 : 5, "sdpa:%d:window=%.0f:dropout=%.9g%s%s",
                 heads, value_of(e, "window"), dropout, value_of(e, "causal") != 0 ? ":causal" : "",
                 e->mask < 0 ? "" : ":querymask:keymask");
    return project(e, "_output", y, channels);
}

static int attention(expansion *e, int x) { return attend(e, x, value_of(e, "dropout")); }

static int add_branch(expansion *e, int x, int branch, const char *dropout, const char *sum) {
    if (value_of(e, "dropout") > 0)
        branch = add_node(e, dropout, &branch, 1, "dropout:%.9g", value_of(e, "dropout"));
    return add_node(e, sum, (int[]){branch, x}, 2, "add");
}

/* Each branch begins with its norm, which trains well without a warm-up of the rate. */
static int transformer(expansion *e, int x) {
    enum { WIDENING = 4, LEAST_CHANNELS = 3 };
    const int channels = weir_shape_channels(shape_of(e, x));
    if (channels < LEAST_CHANNELS)
        e->status = weir_fail(e->err, WEIR_ERR_USAGE,
                              "its layer norms would leave next to nothing of %d channel%s; put "
                              "dense:%.0f:pointwise or an embedding before it",
                              channels, weir_plural(channels), 8 * value_of(e, "heads"));
    int y = attend(e, add_node(e, "_norm_1", &x, 1, "layernorm"), 0);
    x = add_branch(e, x, y, "_dropout_1", "_add_1");
    y = project(e, "_hidden", add_node(e, "_norm_2", &x, 1, "layernorm"),
                value_of(e, "hidden") > 0 ? value_of(e, "hidden") : (double)WIDENING * channels);
    y = project(e, "_back", add_node(e, "_gelu", &y, 1, "gelu"), channels);
    return add_branch(e, x, y, "_dropout_2", "_add_2");
}

enum { HEADS, WIDTH, CAUSAL, WINDOW, DROPOUT, HIDDEN };

static bool keeps_some(double *attributes) { return attributes[DROPOUT] < 1; }

#define ATTRIBUTES_OF_ATTENTION(dropout)                                                           \
    [HEADS] = {"heads", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 16},                                      \
    [WIDTH] = {"width", WEIR_ATTRIBUTE_OPTIONAL, 1, 1 << 16},                                      \
    [CAUSAL] = {"causal", WEIR_ATTRIBUTE_FLAG},                                                    \
    [WINDOW] = {"window", WEIR_ATTRIBUTE_NAMED, 1, 1 << 30}, [DROPOUT] = {"dropout",               \
                                                                          WEIR_ATTRIBUTE_NAMED,    \
                                                                          0,                       \
                                                                          1,                       \
                                                                          dropout,                 \
                                                                          .real = true,            \
                                                                          .varies = true}

const weir_op_def weir_layer_attention = {
    .name = "attention",
    .inputs = 1,
    .attributes = {ATTRIBUTES_OF_ATTENTION(0)},
    .usage = "a number of heads and perhaps the width of each, as in attention:4 or "
             "attention:4:16, and then any of :causal, :window=N and :dropout=RATE",
    .check = keeps_some,
    .needs_sequence = true,
};

const weir_op_def weir_layer_transformer = {
    .name = "transformer",
    .inputs = 1,
    .attributes = {ATTRIBUTES_OF_ATTENTION(0.1), [HIDDEN] = {"hidden", WEIR_ATTRIBUTE_NAMED, 1,
                                                             MOST_UNITS}},
    .usage = "a number of heads and perhaps the width of each, as in transformer:4 or "
             "transformer:4:16, and then any of :causal, :window=N, :dropout=RATE and :hidden=N",
    .check = keeps_some,
    .needs_sequence = true,
};

/* ---- Positions ------------------------------------------------------------------------------ */

/* As in "Attention Is All You Need": pairs of a sine and a cosine, of ever longer periods. */
static int add_sinusoids(expansion *e, weir_shape shape) {
    int table = 0;
    e->status =
        weir_graph_add_weight(e->graph, name_for(e, ".embeddings").text, WEIR_TENSOR_PARAMETER,
                              shape, (weir_initializer){0}, &table, e->err);
    if (e->status != WEIR_OK) return table;
    weir_tensor *made = &e->graph->tensors[table];
    const int width = shape.sizes[1];
    made->frozen = true;
    made->values = malloc(made->count * sizeof(float));
    if (!made->values) e->status = weir_fail_memory(e->err);
    for (int i = 0; made->values && i < made->count; i++) {
        const int step = i / width, channel = i % width;
        const double angle = step / pow(10000, (double)(channel - channel % 2) / width);
        made->values[i] = (float)(channel % 2 ? cos(angle) : sin(angle));
    }
    return table;
}

static int positions(expansion *e, int x) {
    const bool is_fixed = value_of(e, "sinusoidal") != 0;
    int inputs[] = {x, e->mask, 0}, count = e->mask < 0 ? 1 : 2;
    if (is_fixed) inputs[count++] = add_sinusoids(e, shape_of(e, x));
    return add_node(e, "", inputs, count, "positions%s%s", is_fixed ? ":sinusoidal" : "",
                    e->mask < 0 ? "" : ":masked");
}

/* ---- Recurrences ---------------------------------------------------------------------------- */

/* Gives the node's output, or an LSTM's two states; the other cells' one state is their output.
 * Returns how many tensors that is. */
static int add_direction(expansion *e, const char *suffix, weir_layer layer, int x, int *results) {
    const bool gives_states = value_of(e, "states") != 0 && layer.def == &weir_op_lstm;
    const int count = gives_states ? 2 : 1;
    int y = x;
    layer.attributes[WEIR_RECURRENT_STATES] = gives_states;
    layer.attributes[WEIR_RECURRENT_BIDIRECTIONAL] = false;
    layer.attributes[WEIR_RECURRENT_MASKED] = e->mask >= 0;
    /* So that each output stays at its step, where the mask and any targets expect it. */
    layer.attributes[WEIR_RECURRENT_ALIGNED] =
        layer.attributes[WEIR_RECURRENT_BACKWARDS] != 0 && value_of(e, "sequences") != 0;
    if (e->status == WEIR_OK)
        e->status = weir_graph_add_node(e->graph, name_for(e, suffix).text, layer,
                                        (int[]){x, e->mask}, e->mask < 0 ? 1 : 2, &y, e->err);
    for (int i = 0; i < count; i++) results[i] = y + gives_states + i;
    return count;
}

static int recurrence(expansion *e, int x) {
    const bool goes_both_ways = value_of(e, "bidirectional") != 0;
    weir_layer layer = *e->layer;
    if (value_of(e, "initial") != 0)
        e->status = weir_fail(e->err, WEIR_ERR_USAGE,
                              "initial states come only from a Keras model; leave :initial out");
    else if (value_of(e, "states") != 0 && value_of(e, "sequences") != 0)
        e->status = weir_fail(e->err, WEIR_ERR_USAGE,
                              "with :states it gives one vector, but a result for each step is "
                              "wanted of it; leave :states out");
    int parts[4], count = add_direction(e, goes_both_ways ? "_forward" : "", layer, x, parts);
    layer.attributes[WEIR_RECURRENT_BACKWARDS] = true;
    if (goes_both_ways) count += add_direction(e, "_backward", layer, x, parts + count);
    return count == 1 ? *parts : add_node(e, "_concat", parts, count, "concat");
}

/* ---- The table ------------------------------------------------------------------------------ */

static const struct composite {
    const weir_op_def *def;
    int (*expand)(expansion *e, int x);
} composites[] = {
    {&weir_layer_attention, attention},
    {&weir_layer_transformer, transformer},
    {&weir_op_positions, positions},
    {&weir_op_lstm, recurrence},
    {&weir_op_gru, recurrence},
    {&weir_op_rnn, recurrence},
    {&weir_layer_embed}, /* It needs the table's columns, so weir_embed_expand adds it. */
};

static const struct composite *composite_of(const weir_layer *layer) {
    for (int i = 0; i < WEIR_COUNT(composites); i++)
        if (composites[i].def == layer->def) return &composites[i];
    return NULL;
}

const weir_op_def *weir_model_def_at(int index) {
    for (const weir_op_def *const *def = weir_op_defs; *def; def++)
        if (index-- == 0) return *def;
    for (int i = 0; i < WEIR_COUNT(composites); i++)
        if (!composites[i].def->infer && index-- == 0) return composites[i].def;
    return NULL;
}

const weir_op_def *weir_model_def_named(const char *name) {
    for (int i = 0; i < WEIR_COUNT(composites); i++)
        if (strcasecmp(composites[i].def->name, name) == 0) return composites[i].def;
    return weir_op_def_named(name);
}

bool weir_is_composite(const weir_layer *layer) { return composite_of(layer) != NULL; }

/* The number in the name of the last layer of this kind, or 0. */
static long last_number(const weir_graph *graph, const char *kind) {
    const size_t length = strlen(kind);
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const char *name = graph->tensors[graph->nodes[i].output].name;
        if (strncmp(name, kind, length) == 0 && name[length] == '_')
            return strtol(name + length + 1, NULL, 10);
    }
    return 0;
}

weir_status weir_composite_expand(weir_graph *graph, const weir_layer *layer, int x, int mask,
                                  int *y, weir_error *err) {
    expansion e = {graph, layer, .mask = mask, .err = err};
    const weir_shape shape = shape_of(&e, x);
    if (shape.rank != 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it needs a sequence of vectors, but gets %s; put an embedding or a "
                         "reshape:STEPS:CHANNELS before it, or forecast from a table's earlier "
                         "rows with --lookback",
                         weir_shape_text(shape).text);
    snprintf(e.name.text, sizeof e.name.text, "%s_%ld", layer->def->name,
             last_number(graph, layer->def->name) + 1);
    *y = composite_of(layer)->expand(&e, x);
    return e.status;
}
