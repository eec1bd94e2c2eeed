/* The Random* layers. They add no operation: the host changes each training image before the model
 * gets it. So they must come first, apart from a Rescaling or a Resizing. */
#include <float.h>
#include <string.h>

#include "pipeline/graph/operation.h"
#include "pipeline/keras/call.h"

/* What the layer sees is `scale` times the input, plus `shift`. */
typedef struct rescaling {
    double scale, shift;
} rescaling;

static bool keeps_aspect(const weir_node *node) {
    return fabs((double)node->in.sizes[0] * node->out.sizes[1] /
                    ((double)node->in.sizes[1] * node->out.sizes[0]) -
                1) < 0.02;
}

/* The graph's input that the layer's is made from, or WEIR_NO_TENSOR. */
static int trace_back(const weir_call *call, rescaling *seen) {
    const weir_graph *graph = call->graph;
    int x = call->inputs.items[0];
    *seen = (rescaling){1, 0};
    while (graph->tensors[x].producer >= 0) {
        const weir_node *node = &graph->nodes[graph->tensors[x].producer];
        const weir_op_def *def = node->layer.def;
        if (def == &weir_op_affine) {
            seen->shift += seen->scale * weir_layer_value(&node->layer, "shift");
            seen->scale *= weir_layer_value(&node->layer, "scale");
        } else if (def != &weir_op_identity && !(def == &weir_op_resize && keeps_aspect(node))) {
            return WEIR_NO_TENSOR;
        }
        x = node->inputs[0];
    }
    const weir_tensor *input = &graph->tensors[x];
    return input->role == WEIR_TENSOR_INPUT && input->shape.rank == 3 && seen->scale > 0
               ? x
               : WEIR_NO_TENSOR;
}

static int add_change(weir_call *call, weir_change change) {
    weir_import *import = call->importer->result;
    const int x = call->inputs.items[0];
    if (x == WEIR_NO_TENSOR || call->mode == WEIR_CALL_NEVER_TRAINING) return x;
    if (call->mode == WEIR_CALL_ALWAYS_TRAINING)
        return weir_call_refuse(
            call, "it is called with training=True, but weir changes no image outside training");
    if (call->importer->request->never_trains) return x;
    rescaling seen;
    const int input = trace_back(call, &seen);
    if (input == WEIR_NO_TENSOR ||
        (import->augmentation.count > 0 && input != import->augmented_input))
        return weir_call_refuse(call,
                                "only a Rescaling, a Resizing that keeps the aspect, and other "
                                "Random layers may come before it, all on one input of images");
    if (import->augmentation.count == WEIR_MOST_LAYER_CHANGES)
        return weir_call_refuse(call, "a model may make at most %d random changes to its images",
                                WEIR_MOST_LAYER_CHANGES);
    float *const values[] = {&change.fill_value, &change.values.least, &change.values.most};
    for (int i = 0; i < WEIR_COUNT(values); i++)
        *values[i] = (float)((*values[i] - seen.shift) / seen.scale);
    import->augmentation.changes[import->augmentation.count++] = change;
    import->augmented_input = input;
    return import->augmented = weir_call_unary(call, x, "identity");
}

void weir_import_check_augmentation(weir_call *model) {
    const weir_import *import = model->importer->result;
    const weir_graph *graph = model->graph;
    if (import->augmentation.count == 0 || import->augmented == WEIR_NO_TENSOR) return;
    for (int x = import->augmented; graph->tensors[x].producer >= 0;) {
        x = graph->nodes[graph->tensors[x].producer].inputs[0];
        if (graph->tensors[x].readers == 1) continue;
        weir_call_refuse(model, "a branch reads its images before the last Random layer has "
                                "changed them; put those layers before the branches part");
        return;
    }
}

/* A pair, or one number that reaches from `least` times itself up to itself. */
static weir_bounds range_of(weir_call *call, const char *name, float least, float bound) {
    const json_t *given = weir_keras_items(weir_call_argument(call, name));
    const double a = json_is_array(given) ? weir_json_number_value(json_array_get(given, 0))
                                          : least * weir_json_number_value(given);
    const double b =
        weir_json_number_value(json_is_array(given) ? json_array_get(given, 1) : given);
    if (fabs(a) <= bound && fabs(b) <= bound)
        return (weir_bounds){(float)fmin(a, b), (float)fmax(a, b)};
    weir_call_refuse_argument(call, name);
    return (weir_bounds){0};
}

static weir_bounds values_of(weir_call *call) {
    return weir_call_argument(call, "value_range") ? range_of(call, "value_range", 0, FLT_MAX)
                                                   : (weir_bounds){0, 255};
}

static int flip(weir_call *call) {
    const char *mode = weir_call_text(call, "mode", "horizontal_and_vertical");
    const float over = strstr(mode, "vertical") ? 0.5F : 0,
                mirror = strstr(mode, "horizontal") ? 0.5F : 0;
    return add_change(call, (weir_change){WEIR_CHANGE_FLIP, {over, over}, {mirror, mirror}});
}

static int move(weir_call *call, weir_change_kind kind, const char *by, const char *across) {
    static const char *const fills[] = {"reflect", "constant", "nearest", "wrap"};
    const char *fill = weir_call_text(call, "fill_mode", "reflect");
    weir_change change = {kind, range_of(call, by, -1, 1),
                          .keeps_aspect = !across || !weir_call_argument(call, across),
                          .takes_nearest = *weir_call_text(call, "interpolation", "") == 'n',
                          .fill_value = weir_call_float(call, "fill_value", 0)};
    if (!change.keeps_aspect) change.across = range_of(call, across, -1, 1);
    for (int i = 0; i < WEIR_COUNT(fills); i++)
        if (strcmp(fill, fills[i]) == 0) change.fill = (weir_fill)i;
    return add_change(call, change);
}

static int rotate(weir_call *call) { return move(call, WEIR_CHANGE_ROTATE, "factor", NULL); }

static int zoom(weir_call *call) {
    return move(call, WEIR_CHANGE_ZOOM, "height_factor", "width_factor");
}

static int translate(weir_call *call) {
    return move(call, WEIR_CHANGE_TRANSLATE, "height_factor", "width_factor");
}

static int recolour_by(weir_call *call, weir_change_kind kind, const char *name) {
    weir_bounds by = range_of(call, name, kind == WEIR_CHANGE_BRIGHTEN ? -1 : 0, 1);
    if (kind == WEIR_CHANGE_CONTRAST) by = (weir_bounds){1 - by.least, 1 + by.most};
    return add_change(call, (weir_change){kind, by, .values = values_of(call)});
}

static const struct {
    const char *factor;
    weir_change_kind kind;
} colourings[] = {{"brightness_factor", WEIR_CHANGE_BRIGHTEN},
                  {"contrast_factor", WEIR_CHANGE_CONTRAST},
                  {"saturation_factor", WEIR_CHANGE_SATURATE},
                  {"hue_factor", WEIR_CHANGE_HUE}};

static int recolour(weir_call *call) {
    int i = 0;
    while (strcmp(colourings[i].factor, call->row->variant) != 0) i++;
    return recolour_by(call, colourings[i].kind, "factor");
}

static int jitter(weir_call *call) {
    int *x = &call->inputs.items[0];
    for (int i = 0; i < WEIR_COUNT(colourings); i++)
        if (weir_call_argument(call, colourings[i].factor))
            *x = recolour_by(call, colourings[i].kind, colourings[i].factor);
    return *x;
}

static int erase(weir_call *call) {
    return add_change(
        call, (weir_change){WEIR_CHANGE_ERASE, range_of(call, "factor", 0, 1),
                            range_of(call, "scale", 0, 1),
                            .fill = weir_call_argument(call, "fill_value") ? WEIR_FILL_CONSTANT
                                                                           : WEIR_FILL_NOISE,
                            .fill_value = weir_call_float(call, "fill_value", 0), values_of(call)});
}

#define LAYOUT " data_format=channels_last"
#define MOVING                                                                                     \
    LAYOUT " fill_mode=reflect fill_mode=constant fill_mode=nearest fill_mode=wrap fill_value "    \
           "interpolation=bilinear interpolation=nearest"
#define COLOURING "factor value_range" LAYOUT

const weir_keras_group weir_keras_augmentation = {
    "Random changes to images",
    (const weir_keras_class[]){
        {"RandomFlip", "mode=horizontal mode=vertical mode=horizontal_and_vertical" LAYOUT, flip,
         .limits = "All of these must come first, apart from a Rescaling or a Resizing. The two "
                   "directions of a flip are drawn apart."},
        {"RandomRotation", "factor" MOVING, rotate},
        {"RandomZoom", "height_factor width_factor" MOVING, zoom},
        {"RandomTranslation", "height_factor width_factor" MOVING, translate},
        {"RandomBrightness", COLOURING, recolour, "brightness_factor"},
        {"RandomContrast", COLOURING, recolour, "contrast_factor"},
        {"RandomSaturation", COLOURING, recolour, "saturation_factor",
         "A saturation ends at 1, whatever the `value_range`."},
        {"RandomHue", COLOURING, recolour, "hue_factor"},
        {"RandomColorJitter",
         "brightness_factor contrast_factor saturation_factor hue_factor value_range" LAYOUT,
         jitter},
        {"RandomErasing", "scale fill_value " COLOURING, erase,
         .limits = "`fill_value` is one number, or None."},
        {0},
    }};
