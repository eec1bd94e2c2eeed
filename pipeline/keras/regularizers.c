/* Keras' regularisers, and the constraints on its variables. */
#include <string.h>

#include "pipeline/keras/classes.h"

static const weir_keras_class regularizers[] = {{"L1", "l1"}, {"L2", "l2"}, {"L1L2", "l1 l2"}, {0}};

#define AXES "Of five axes, not the first, third and fifth alone"

enum { NON_NEG, MAX_NORM, UNIT_NORM, MIN_MAX_NORM };

static const weir_keras_class constraints[] = {
    [NON_NEG] = {"NonNeg", ""},
    [MAX_NORM] = {"MaxNorm", "max_value axis", .limits = AXES},
    [UNIT_NORM] = {"UnitNorm", "axis", .limits = AXES},
    [MIN_MAX_NORM] = {"MinMaxNorm", "min_value max_value rate axis", .limits = AXES},
    {0},
};

const weir_keras_group weir_keras_regularizers = {"Regularisers", regularizers},
                       weir_keras_constraints = {"Constraints", constraints};

/* Makes `own` the call for the layer's argument PREFIX_KIND. False if it has none, or is refused.
 */
static bool open_argument(weir_call *own, weir_call *layer, const char *prefix, const char *kind,
                          const weir_keras_group *group) {
    char name[WEIR_NAME_BYTES];
    snprintf(name, sizeof name, "%s_%s", prefix, kind);
    const json_t *object = weir_call_argument(layer, name);
    if (!object) return false;
    *own = weir_call_for(layer->importer, layer->name, object);
    if (weir_keras_row_in(group, object)) return weir_call_choose_row(own, group, object);
    weir_call_refuse_argument(layer, name);
    return false;
}

weir_regularizer weir_call_regularizer(weir_call *call, const char *prefix) {
    weir_call own;
    if (!open_argument(&own, call, prefix, "regularizer", &weir_keras_regularizers))
        return (weir_regularizer){0};
    const float preset = 0.01F;
    return (weir_regularizer){
        weir_call_float(&own, "l1", strcmp(own.row->name, "L1") == 0 ? preset : 0),
        weir_call_float(&own, "l2", strcmp(own.row->name, "L2") == 0 ? preset : 0)};
}

/* These are a variable's axes, so there are no rows among them. Null means all. */
static unsigned read_axes(weir_call *call, int rank) {
    if (json_is_null(json_object_get(call->config, "axis"))) return (1U << rank) - 1;
    const json_t *given = weir_keras_items(weir_call_argument(call, "axis"));
    const int count =
        json_is_array(given) ? (int)WEIR_MIN(json_array_size(given), WEIR_MOST_AXES) : 1;
    int axes[WEIR_MOST_AXES];
    weir_call_ints(call, "axis", 0, axes, count);
    unsigned bits = 0;
    for (int i = 0; i < count; i++)
        if (axes[i] >= -rank && axes[i] < rank)
            bits |= 1U << (axes[i] + rank) % rank;
        else
            weir_call_refuse(call, "the variable that it constrains has no axis %d", axes[i]);
    return bits;
}

void weir_call_constrain(weir_call *call, const char *prefix, weir_tensor *weight) {
    weir_call own;
    if (!open_argument(&own, call, prefix, "constraint", &weir_keras_constraints)) return;
    const ptrdiff_t class = own.row - constraints;
    if (class == NON_NEG) {
        weight->constraint.kind = WEIR_NON_NEGATIVE;
        return;
    }
    weight->constraint =
        (weir_constraint){WEIR_BOUNDED_NORM, read_axes(&own, weight->shape.rank),
                          weir_call_float(&own, "min_value", class == UNIT_NORM ? 1 : 0),
                          weir_call_float(&own, "max_value", class == MAX_NORM ? 2 : 1),
                          weir_call_float(&own, "rate", 1)};
    if (!weir_renorm_for(weight, &(weir_renorm_args){0}))
        weir_call_refuse(&own, "norms over these axes of a variable of %s are not supported",
                         weir_shape_text(weight->shape).text);
}
