#include "pipeline/keras/optimizer.h"

#include <stdlib.h>

#include "pipeline/keras/classes.h"

#define ANY "learning_rate weight_decay clipnorm clipvalue global_clipnorm "
#define ADAM ANY "beta_1 beta_2 epsilon"
#define ADAM_MOMENTS "_momentums _velocities _velocity_hats"

/* A variant lists the attributes in which Keras keeps the first, second and third moments. */
static const weir_keras_class classes[] = {
    [WEIR_OPTIMIZER_SGD] = {"SGD", ANY "momentum nesterov", .variant = "momentums"},
    [WEIR_OPTIMIZER_ADAM] = {"Adam", ADAM " amsgrad", .variant = ADAM_MOMENTS},
    [WEIR_OPTIMIZER_ADAMW] = {"AdamW", ADAM " amsgrad", .variant = ADAM_MOMENTS},
    [WEIR_OPTIMIZER_RMSPROP] = {"RMSprop", ANY "rho momentum epsilon centered",
                                .variant = "_velocities _momentums _average_gradients"},
    [WEIR_OPTIMIZER_ADADELTA] = {"Adadelta", ANY "rho epsilon",
                                 .variant = "_accumulated_grads _accumulated_delta_vars"},
    [WEIR_OPTIMIZER_NADAM] = {"Nadam", ADAM, .variant = "_momentums _velocities"},
    [WEIR_OPTIMIZER_ADAMAX] = {"Adamax", ADAM, .variant = "_m _u"},
    [WEIR_OPTIMIZER_ADAGRAD] = {"Adagrad", ANY "initial_accumulator_value epsilon",
                                .variant = "_accumulators"},
    {0},
};

const weir_keras_group weir_keras_optimizers = {"Optimisers", classes};

/* As in Keras, the first limit that is above 0 counts. */
static weir_clipping read_clipping(weir_call *call) {
    const weir_clipping limits[] = {
        {WEIR_CLIP_EACH_NORM, weir_call_float(call, "clipnorm", 0)},
        {WEIR_CLIP_GLOBAL_NORM, weir_call_float(call, "global_clipnorm", 0)},
        {WEIR_CLIP_VALUES, weir_call_float(call, "clipvalue", 0)}};
    for (int i = 0; i < WEIR_COUNT(limits); i++)
        if (limits[i].limit > 0) return limits[i];
    return (weir_clipping){0};
}

static double read_fraction(weir_call *call, const char *name, double preset) {
    const double value = weir_call_number(call, name, preset);
    if (value >= 0 && value <= 1) return value;
    weir_call_refuse(call, "%s must be from 0 to 1, not %g", name, value);
    return preset;
}

/* The class's row has refused the arguments that it lacks, so all are read alike. */
static weir_optimizer_config read_config(weir_call *call, weir_optimizer kind) {
    weir_optimizer_config config = weir_optimizer_defaults(kind);
    weir_update_rule *rule = &config.rule;
    rule->nesterov = weir_call_flag(call, "nesterov", false);
    rule->beta1 = read_fraction(call, "beta_1", rule->beta1);
    rule->beta2 = read_fraction(call, "beta_2", read_fraction(call, "rho", rule->beta2));
    rule->momentum = (float)read_fraction(call, "momentum", 0);
    rule->epsilon = weir_call_float(call, "epsilon", rule->epsilon);
    rule->weight_decay = weir_call_float(call, "weight_decay", rule->weight_decay);
    config.keeps_third_moment =
        weir_call_flag(call, "amsgrad", false) || weir_call_flag(call, "centered", false);
    config.first_moment_start =
        weir_call_float(call, "initial_accumulator_value", config.first_moment_start);
    config.clipping = read_clipping(call);
    return config;
}

/* The caller frees it. */
static char *key_of(weir_importer *importer, const json_t *variable) {
    json_t *pair =
        json_pack("[O?O?]", json_object_get(variable, "layer"), json_object_get(variable, "index"));
    char *key = pair ? weir_json_dump(pair, JSON_ENSURE_ASCII) : NULL;
    importer->out_of_memory |= !key;
    json_decref(pair);
    return key;
}

static void mark_undecayed(weir_importer *importer, const json_t *undecayed) {
    weir_import *import = importer->result;
    json_t *keys = json_object();
    for (size_t i = 0; i < json_array_size(undecayed); i++) {
        char *key = key_of(importer, json_array_get(undecayed, i));
        if (key) weir_json_put(&keys, key, json_true());
        free(key);
    }
    for (size_t i = 0; json_object_size(keys) > 0 && i < json_array_size(import->variables); i++) {
        const json_t *variable = json_array_get(import->variables, i);
        char *key = key_of(importer, variable);
        if (key && json_object_get(keys, key) && json_object_get(variable, "tensor"))
            import->graph.tensors[weir_json_int_at(variable, "tensor")].undecayed = true;
        free(key);
    }
    importer->out_of_memory |= !keys;
    json_decref(keys);
}

void weir_import_optimizer(weir_importer *importer, const json_t *optimizer) {
    weir_call call = weir_call_for(importer, "optimizer", optimizer);
    /* Every optimiser stores these two, which mean nothing without use_ema. */
    json_t *config = json_copy((json_t *)call.config);
    importer->out_of_memory |= call.config && !config;
    json_object_del(config, "ema_momentum");
    json_object_del(config, "ema_overwrite_frequency");
    call.config = config;
    if (weir_call_choose_row(&call, &weir_keras_optimizers, optimizer)) {
        importer->result->optimizer = read_config(&call, (weir_optimizer)(call.row - classes));
        weir_call_schedule(&call, "learning_rate", &importer->result->schedule);
        mark_undecayed(importer, importer->request->undecayed);
    }
    json_decref(config);
}

json_t *weir_import_describe_optimizer(const weir_import *import) {
    const weir_optimizer kind = import->optimizer.rule.optimizer;
    json_t *moments = json_object(), *scalars = json_object();
    char attributes[WEIR_NAME_BYTES], *rest = attributes;
    snprintf(attributes, sizeof attributes, "%s", classes[kind].variant);
    for (int moment = 0; rest; moment++) {
        const char *attribute = weir_next_field(&rest, " ");
        if (weir_optimizer_keeps(&import->optimizer, moment))
            weir_json_put(&moments, attribute, json_integer(1 + moment));
    }
    if (kind == WEIR_OPTIMIZER_NADAM) weir_json_put(&scalars, "_u_product", json_integer(1));
    return json_pack("{so so sb}", "moments", moments, "scalars", scalars, "follows_schedule",
                     import->schedule.rate_at != NULL);
}
