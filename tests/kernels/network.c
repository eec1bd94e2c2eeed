#include "tests/kernels/network.h"

#include "pipeline/graph/operation.h"
#include "pipeline/model/model.h"

enum { TOKENS = 7 };

/* As good as 0. The rig would take a result of just 0 for one that must be left alone. */
#define NOT_YET_WRITTEN 1e-20

weir_graph network_graph(const network_spec *spec) {
    weir_error err;
    weir_model model;
    const weir_model_task task = {spec->input, spec->outputs, spec->loss == WEIR_LOSS_CROSS_ENTROPY,
                                  .format = 2};
    assert_ok(weir_model_init(&model, spec->layers, task, &err));
    const weir_graph graph = model.graph;
    model.graph = (weir_graph){0};
    weir_model_free(&model);
    return graph;
}

typedef struct drawer {
    weir_graph graph;
    uint64_t seed, draws;
    int made[256], count; /* The float tensors that have rows. */
} drawer;

static int below(drawer *d, int count) {
    return (int)(weir_random_at(d->seed, d->draws++) % count);
}

/* Most often the newest, so that chains are long enough to be fused and recomputed. */
static int draw_tensor(drawer *d) {
    return d->made[below(d, 3) ? d->count - 1 : below(d, d->count)];
}

static weir_shape shape_of(const drawer *d, int tensor) { return d->graph.tensors[tensor].shape; }

/* It may take the weights of an earlier node that is like it. */
static int add(drawer *d, const char *text, const int *data, int count) {
    weir_error err;
    weir_layer layer;
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", text);
    const weir_op_def *def = weir_op_def_named(weir_next_field(&rest, ":"));
    assert_ok(weir_layer_parse(&layer, def, rest, &err));
    int inputs[8], tensor = 0;
    memcpy(inputs, data, count * sizeof *data);
    for (int i = 0; count == 1 && i < d->graph.node_count; i++) {
        const weir_node *like = &d->graph.nodes[i];
        if (strcmp(weir_layer_text(&like->layer).text, text) != 0 ||
            !weir_shapes_equal(like->in, shape_of(d, *data)) || below(d, 2))
            continue;
        for (const int shared = below(d, 3) ? like->input_count : WEIR_MIN(like->input_count, 2);
             count < shared; count++)
            inputs[count] = like->inputs[count];
    }
    assert_ok(weir_graph_add_node(&d->graph, NULL, layer, inputs, count, &tensor, &err));
    for (int i = tensor; i < d->graph.tensor_count; i++) d->made[d->count++] = i;
    return tensor;
}

static void add_merge(drawer *d, int x) {
    const bool joins = below(d, 3) == 0 && weir_shape_channels(shape_of(d, x)) < 12;
    const weir_shape shape = shape_of(d, x);
    int inputs[3] = {x, x, x};
    const int count = 2 + (below(d, 4) == 0);
    for (int i = 1; i < count; i++)
        for (int tries = 0; tries < 8 && inputs[i] == x; tries++) {
            const int other = d->made[below(d, d->count)];
            if (weir_shapes_equal(shape_of(d, other), shape) ||
                (!joins &&
                 weir_shapes_equal(shape_of(d, other), weir_vector(weir_shape_channels(shape)))))
                inputs[i] = other;
        }
    if (!joins && below(d, 4) == 0) {
        weir_error err;
        char name[32];
        snprintf(name, sizeof name, "free_%d", d->graph.tensor_count);
        assert_ok(weir_graph_add_weight(&d->graph, name, WEIR_TENSOR_PARAMETER, shape,
                                        (weir_initializer){1}, &inputs[below(d, 2)], &err));
    }
    const bool multiplies = !joins && below(d, 2);
    const int merged = add(d, joins ? "concat" : multiplies ? "multiply" : "add", inputs, count);
    /* Products of products would soon outgrow what float32 can be compared on. */
    if (multiplies) d->count--, add(d, "tanh", &merged, 1);
}

static void add_any(drawer *d) {
    static const char *const any[] = {"relu",
                                      "tanh",
                                      "elu",
                                      "silu",
                                      "softmax",
                                      "batchnorm",
                                      "layernorm",
                                      "dropout:0.25",
                                      "identity",
                                      "dense:4:pointwise",
                                      "dense:4:pointwise",
                                      "dense:4:pointwise:nobias"};
    static const char *const sliding[] = {"conv:4:3:same",        "conv:4:1",
                                          "conv:4:2:same:nobias", "avgpool:2:stride=1:same",
                                          "maxpool:2:same",       "globalavgpool"};
    const int x = draw_tensor(d), choice = below(d, 12);
    if (choice < 3)
        add_merge(d, x);
    else if (choice < 6 && shape_of(d, x).rank == 3)
        add(d, sliding[below(d, WEIR_COUNT(sliding))], &x, 1);
    else if (choice == 6 && weir_shape_channels(shape_of(d, x)) % 2 == 0)
        add(d, "split:2", &x, 1);
    else
        add(d, any[below(d, WEIR_COUNT(any))], &x, 1);
}

#define ONE_OF(d, list) (list)[below(d, WEIR_COUNT(list))]

static void write_layers(drawer *d, FILE *text, bool flat) {
    static const char *const sliding[] = {
        "conv:5:3:same",  "conv:3:1:nobias",          "conv:5:3:stride=2:same", "conv:5:2:same",
        "maxpool:2:same", "maxpool:3:stride=1:pad=1", "avgpool:2:stride=1:same"};
    static const char *const dense[] = {"dense:7", "dense:7", "dense:20", "flatten"};
    static const char *const any[] = {"relu", "relu", "tanh", "gelu", "batchnorm", "dropout:0.2"};
    for (int left = 1 + below(d, 12), depth = 0; left > 0 || depth > 0; left--) {
        for (; left > 0 && depth < 3 && below(d, 4) == 0; depth++) fputs("residual(", text);
        fputs(below(d, 2) ? ONE_OF(d, any) : flat ? ONE_OF(d, dense) : ONE_OF(d, sliding), text);
        for (; depth > 0 && (left <= 1 || below(d, 3) == 0); depth--) fputc(')', text);
        fputc(',', text);
    }
}

static weir_graph random_list(drawer *d) {
    char layers[2048];
    FILE *text = fmemopen(layers, sizeof layers, "w");
    assert_non_null(text);
    write_layers(d, text, false);
    fputs(below(d, 2) ? "flatten," : "globalavgpool,", text);
    write_layers(d, text, true);
    fputs("dense", text);
    assert_int_equal(fclose(text), 0);
    return network_graph(
        &(network_spec){layers, 1, {3, {5 + below(d, 8), 5 + below(d, 8), 5}}, WEIR_LOSS_MSE, 1});
}

weir_graph network_random_graph(uint64_t seed) {
    weir_error err;
    drawer d = {.seed = seed, .count = 2};
    if (seed % 2 == 0) return random_list(&d);
    int tokens = 0;
    assert_ok(weir_graph_add_input(&d.graph, "numbers", WEIR_TENSOR_FLOAT32, weir_vector(4),
                                   &d.made[0], &err));
    assert_ok(
        weir_graph_add_input(&d.graph, "tokens", WEIR_TENSOR_INT32, weir_vector(3), &tokens, &err));
    assert_ok(weir_graph_add_input(&d.graph, "image", WEIR_TENSOR_FLOAT32,
                                   (weir_shape){3, {4, 5, 4}}, &d.made[1], &err));
    add(&d, "embedding:7:4", &tokens, 1);
    add(&d, "conv:4:3:same", &d.made[1], 1);
    for (int left = 5 + below(&d, 30); left > 0; left--) add_any(&d);
    for (int i = 0; i < d.graph.tensor_count; i++) {
        weir_tensor *tensor = &d.graph.tensors[i];
        const bool follows_statistic = i > 0 && tensor[-1].role == WEIR_TENSOR_STATISTIC;
        tensor->frozen = weir_tensor_is_weight(tensor) &&
                         (follows_statistic ? tensor[-1].frozen : below(&d, 4) == 0);
    }
    const int last = d.made[d.count - 1], other = d.made[below(&d, d.count)];
    assert_ok(weir_graph_add_output(&d.graph, "kind", add(&d, "dense:3", &last, 1),
                                    WEIR_LOSS_CROSS_ENTROPY, &err));
    assert_ok(weir_graph_add_output(&d.graph, "size", other, WEIR_LOSS_AUTO, &err));
    weir_graph_place_weights(&d.graph);
    return d.graph;
}

static int unary(drawer *d, const char *text, int x) { return add(d, text, &x, 1); }
static int binary(drawer *d, const char *text, int a, int b) {
    return add(d, text, (int[]){a, b}, 2);
}

weir_graph network_arithmetic_graph(void) {
    static const char *const functions[] = {"leaky:0.1", "leaky:-0.5", "clip:least=0.5:most=1",
                                            "power:-2",  "power:1.7",  "square",
                                            "sqrt",      "abs",        "exp",
                                            "expm1",     "log",        "log1p",
                                            "sin",       "cos",        "logsoftmax"};
    static const char *const pairs[] = {"subtract", "divide", "maximum", "minimum"};
    static const char *const fixed[] = {"floor", "round", "stopgradient"};
    weir_error err;
    drawer d = {0};
    int x = 0, weight = 0;
    const weir_shape shape = {2, {5, 3}};
    assert_ok(weir_graph_add_input(&d.graph, "x", WEIR_TENSOR_FLOAT32, shape, &x, &err));
    assert_ok(weir_graph_add_weight(&d.graph, "free", WEIR_TENSOR_PARAMETER, weir_vector(3),
                                    (weir_initializer){1}, &weight, &err));
    const int any = unary(&d, "dense:3:pointwise", x);
    const int positive = unary(&d, "affine:scale=0.5:shift=1", unary(&d, "tanh", any));
    const int others[] = {
        weight, unary(&d, "exp", unary(&d, "tanh", unary(&d, "dense:1:pointwise", x))),
        unary(&d, "exp", unary(&d, "tanh", unary(&d, "dense:3:pointwise:nobias", x)))};
    int sum = binary(&d, "mask", any, binary(&d, "greater", any, weight));
    sum = binary(&d, "subtract", sum, binary(&d, "equal", any, any));
    for (int i = 0; i < WEIR_COUNT(functions); i++)
        sum = binary(&d, "subtract", unary(&d, functions[i], i < 3 ? any : positive), sum);
    for (int i = 0; i < WEIR_COUNT(fixed); i++)
        sum = binary(&d, "add", sum, unary(&d, fixed[i], x));
    for (int i = 0; i < WEIR_COUNT(pairs); i++)
        for (int j = 0; j < WEIR_COUNT(others); j++) {
            sum = binary(&d, "subtract", binary(&d, pairs[i], positive, others[j]), sum);
            sum =
                binary(&d, "add", sum, unary(&d, "sin", binary(&d, pairs[i], others[j], positive)));
        }
    assert_ok(weir_graph_add_output(&d.graph, "y", unary(&d, "affine:scale=0.2", sum),
                                    WEIR_LOSS_AUTO, &err));
    weir_graph_place_weights(&d.graph);
    return d.graph;
}

weir_graph network_axes_graph(void) {
    static const char *const chain[] = {"dense:24",
                                        "tanh",
                                        "reshape:2:3:4",
                                        "resize:5:4:bilinear",
                                        "pad:1:1:-1:top=-1:bottom=2:value=0.5",
                                        "transpose:0:2:3",
                                        "slice:1:5:3:-2",
                                        "resize:8:3",
                                        "repeat:2:2",
                                        "transpose:1:2:3",
                                        "slice:0:1:3:2",
                                        "mean:1:2",
                                        "pad:2:2:1"};
    static const char *const products[] = {"matmul", "matmul:ta", "matmul:tb", "matmul:ta:tb"};
    static const char *const reductions[] = {"max:0:2", "min:1:3", "sum:0:3", "mean:0:2"};
    weir_error err;
    drawer d = {0};
    int input = 0, ends[1 + WEIR_COUNT(products)];
    assert_ok(
        weir_graph_add_input(&d.graph, "x", WEIR_TENSOR_FLOAT32, weir_vector(4), &input, &err));
    int x = input;
    for (int i = 0; i < WEIR_COUNT(chain); i++) x = unary(&d, chain[i], x);
    const int left = unary(&d, "slice:2:2:3:1", x), right = unary(&d, "slice:2:5:3:-1", x);
    ends[0] = unary(&d, "flatten", unary(&d, "onehot:2", unary(&d, "tokens:2:lenient", input)));
    for (int i = 0; i < WEIR_COUNT(products); i++)
        ends[1 + i] = unary(&d, reductions[i], binary(&d, products[i], left, right));
    x = unary(&d, "dense:2", add(&d, "concat", ends, WEIR_COUNT(ends)));
    assert_ok(weir_graph_add_output(&d.graph, "y", x, WEIR_LOSS_AUTO, &err));
    weir_graph_place_weights(&d.graph);
    return d.graph;
}

weir_graph network_masked_graph(void) {
    weir_error err;
    drawer d = {0};
    int input = 0;
    assert_ok(
        weir_graph_add_input(&d.graph, "x", WEIR_TENSOR_FLOAT32, weir_vector(10), &input, &err));
    const int first = unary(&d, "slice:0:0:5:1", input), second = unary(&d, "slice:0:5:5:1", input);
    const int mask = binary(&d, "greater", first, second);
    int x = unary(&d, "reshape:5:3", unary(&d, "dense:15", input));
    x = unary(&d, "silu", binary(&d, "batchnorm:keras:masked", x, mask));
    x = unary(&d, "dense:4:pointwise", unary(&d, "tanh", unary(&d, "dense:6:pointwise", x)));
    x = unary(&d, "tanh", binary(&d, "batchnorm:masked", x, mask));
    x = unary(&d, "flatten", binary(&d, "batchnorm:keras:momentum=0.5:masked", x, mask));
    assert_ok(weir_graph_add_output(&d.graph, "y", unary(&d, "dense:2", x), WEIR_LOSS_AUTO, &err));
    weir_graph_place_weights(&d.graph);
    return d.graph;
}

/* The masks follow from the signs of the inputs. */
weir_graph network_attention_graph(void) {
    weir_error err;
    drawer d = {0};
    int input = 0;
    assert_ok(weir_graph_add_input(&d.graph, "x", WEIR_TENSOR_FLOAT32, (weir_shape){2, {5, 5}},
                                   &input, &err));
    const int pairs = binary(&d, "greater", input, unary(&d, "affine:scale=-1", input));
    const int mask = unary(&d, "reshape:5", unary(&d, "slice:1:0:1:1", pairs));
    const int x = unary(&d, "positions", unary(&d, "dense:4:pointwise", input));
    const int y = binary(&d, "positions:masked", unary(&d, "dense:4:pointwise", input), mask);
    const int first = add(&d, "sdpa:2:causal:dropout=0.2:keymask", (int[]){x, y, x, mask}, 4);
    const int second = add(&d, "sdpa:1:window=3:averages:querymask:pairmask",
                           (int[]){first, x, unary(&d, "dense:3:pointwise", y), mask, pairs}, 5);
    assert_ok(
        weir_graph_add_output(&d.graph, "y", unary(&d, "dense:2", second), WEIR_LOSS_AUTO, &err));
    weir_graph_place_weights(&d.graph);
    return d.graph;
}

weir_graph network_recurrent_graph(void) {
    weir_error err;
    drawer d = {0};
    int input = 0;
    assert_ok(weir_graph_add_input(&d.graph, "x", WEIR_TENSOR_FLOAT32, (weir_shape){2, {47, 2}},
                                   &input, &err));
    const int mask = unary(&d, "flatten",
                           binary(&d, "greater", unary(&d, "slice:1:0:1:1", input),
                                  unary(&d, "slice:1:1:1:1", input)));
    const int x = unary(&d, "dense:3:pointwise", input);
    const int y = binary(&d, "lstm:3:sequences:states:masked:recurrentdropout=0.2", x, mask);
    const int first[] = {y, mask, y + 1, y + 2};
    const int decoded = add(&d, "lstm:3:sequences:states:backwards:masked:initial", first, 4);
    const int *weights = d.graph.nodes[d.graph.node_count - 1].inputs + 4;
    int ends[] = {add(&d, "lstm:3", (int[]){x, weights[0], weights[1], weights[2]}, 4),
                  add(&d, "gru:3:masked:zeromasked:initial:resetbefore:dropout=0.2:pergate",
                      (int[]){decoded, mask, decoded + 2}, 3),
                  binary(&d, "gru:3:states:initial:nobias", decoded, y + 1) + 1,
                  binary(&d, "rnn:2:masked:dropout=0.2", y, mask)};
    const int out = unary(&d, "dense:2", add(&d, "concat", ends, WEIR_COUNT(ends)));
    assert_ok(weir_graph_add_output(&d.graph, "y", out, WEIR_LOSS_AUTO, &err));
    weir_graph_place_weights(&d.graph);
    return d.graph;
}

/* Biases, scales and statistics start away from their usual 0 and 1, which would hide mistakes. */
static float *draw_weights(rig *r, const weir_graph *graph) {
    float *weights = rig_input(r, "weights", graph->weight_floats, 0, 0);
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        const double spread =
            WEIR_MAX(at->start.spread, at->shape.rank > 1 && at->count > 100 ? 0 : 0.3);
        if (weir_tensor_is_weight(at))
            rig_fill(r, weights + at->offset, at->count, at->start.fill - spread,
                     at->start.fill + spread);
    }
    return weights;
}

static void set_whole_numbers(rig *r, float *ring, int64_t rows, int ring_width, int width,
                              int count) {
    for (int64_t i = 0; i < rows * width; i++) {
        const float value = (float)(weir_random_at(5, r->draws++) % count);
        rig_set(r, 0, ring + i / width * ring_width + i % width, value);
    }
}

static void draw_rows(rig *r, const weir_graph *graph, weir_loss loss, int64_t rows,
                      float **regions) {
    const int targets = weir_step_targets(graph, loss);
    float *x = regions[WEIR_REGION_RING_X] =
        rig_input(r, "ring", rows * graph->input_values, -1.5, 1.5);
    float *y = regions[WEIR_REGION_RING_Y] = rig_input(r, "targets", rows * targets, -1, 1);
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        if (at->type == WEIR_TENSOR_INT32)
            set_whole_numbers(r, x, rows, graph->input_values, (int)at->count, TOKENS);
        if (at->role == WEIR_TENSOR_INPUT) x += at->count;
    }
    if ((graph->outputs->loss ? graph->outputs->loss : loss) == WEIR_LOSS_CROSS_ENTROPY)
        set_whole_numbers(r, y, rows, targets, 1,
                          (int)graph->tensors[graph->outputs->tensor].count);
}

static int copy_ops(weir_op *to, weir_step *step, float *const *regions) {
    const int count = step->op_count;
    assert_in_range(count, 1, RIG_OPS - 1);
    weir_step_resolve(step, regions);
    memcpy(to, step->ops, weir_step_bytes(step));
    weir_step_free(step);
    return count;
}

network network_add_graph(rig *r, const weir_graph *graph, weir_step_form form, int batches) {
    weir_error err;
    weir_step fused, unfused;
    form.part = (weir_part){.count = 1}; /* That leaves the update out. */
    assert_ok(weir_step_lower(&fused, graph, r->backend, form, &err));
    form.recomputation = (weir_recomputation){0};
    assert_ok(weir_step_lower(&unfused, graph, NULL, form, &err));
    network net = {
        graph->trained_floats, draw_weights(r, graph),
        rig_input(r, "gradients", graph->trained_floats, NOT_YET_WRITTEN, NOT_YET_WRITTEN),
        .weight_floats = graph->weight_floats, .temporary_bytes = fused.temporary_bytes};
    float *regions[WEIR_REGION_COUNT] = {
        [WEIR_REGION_WEIGHTS] = net.weights, [WEIR_REGION_GRADIENTS] = net.gradients};
    float *rates = regions[WEIR_REGION_SETTINGS] =
        rig_output(r, "dropout rates", weir_graph_setting_count(graph));
    rig_fill(r, rates, graph->node_count, 0.1, 0.4);
    for (int model = 0; model < r->models; model++)
        for (int i = graph->node_count; i < weir_graph_setting_count(graph); i++)
            rig_set(r, model, rates + i, 0.2F + 0.1F * (float)model);
    regions[WEIR_REGION_LOSS_CONSTANTS] =
        rig_input(r, "class weights", graph->output_values, 0.5, 2);
    if (!form.training)
        regions[WEIR_REGION_OUTPUTS] =
            rig_output(r, "outputs", (int64_t)batches * form.rows * graph->output_values);
    draw_rows(r, graph, form.loss, (int64_t)batches * form.rows, regions);
    regions[WEIR_REGION_TEMPORARY] =
        rig_output(r, "temporary",
                   WEIR_MAX(fused.temporary_bytes, unfused.temporary_bytes) / (int)sizeof(float));
    rig_leave_unchecked(r, regions[WEIR_REGION_TEMPORARY]);
    net.ring = regions[WEIR_REGION_RING_X];
    r->op_count = copy_ops(r->ops, &fused, regions);
    r->unfused_count = copy_ops(r->unfused_ops, &unfused, regions);
    for (int i = 0; i < r->unfused_count; i++)
        if (r->unfused_ops[i].kind == WEIR_OP_LOSS) net.forward_ops = i + 1;
    return net;
}

network network_add(rig *r, const network_spec *spec, int batches) {
    weir_graph graph = network_graph(spec);
    const network net = network_add_graph(
        r, &graph, (weir_step_form){spec->rows, spec->rows, true, spec->loss}, batches);
    weir_graph_free(&graph);
    return net;
}

void network_add_optimizer(rig *r, const network *net, weir_optimizer_config config, float rate) {
    weir_update_args u = {net->count, .weights = net->weights, .gradients = net->gradients};
    const double first = fmax(config.first_moment_start, NOT_YET_WRITTEN);
    if (weir_optimizer_keeps(&config, 0)) u.first = rig_input(r, "first", u.count, first, first);
    if (weir_optimizer_keeps(&config, 1)) u.second = rig_input(r, "second", u.count, 0, 0);
    if (weir_optimizer_keeps(&config, 2)) u.third = rig_input(r, "third", u.count, 0, 0);
    rig_add(r, (weir_op){WEIR_OP_UPDATE, .update = u});
    for (int model = 0; model < r->models; model++) {
        weir_step_state *state = &r->references[model].state;
        state->base_rate = rate / (float)(1 + model);
        state->momentum_product = 1;
        state->rule = config.rule;
        if (config.rule.momentum > 0) state->rule.momentum -= 0.2F * (float)model;
        state->rule.weight_decay = 0.25F * (float)model;
    }
}

void network_add_update(rig *r, const network *net, weir_optimizer optimizer, bool momentum,
                        float rate) {
    weir_optimizer_config config = weir_optimizer_defaults(optimizer);
    config.rule.momentum = momentum ? 0.9F : 0;
    /* With Keras' epsilon, the rounding in a gradient that happens to be near 0 is a whole step. */
    config.rule.epsilon = 1e-4F;
    network_add_optimizer(r, net, config, rate);
}
