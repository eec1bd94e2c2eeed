#include "pipeline/model/model.h"

#include <stdlib.h>

#include "pipeline/feed/binding.h"
#include "pipeline/model/build.h"
#include "pipeline/model/output.h"
#include "pipeline/model/tensors.h"

/* With fewer, the statistics of vectors are mostly noise. An image brings many values. */
enum { LEAST_NORMALISED_IMAGES = 2, LEAST_NORMALISED_VECTORS = 8 };

enum { NEWEST_FORMAT = 2 };

static weir_status check_sizes(const weir_layer_spec *specs, int count, weir_error *err) {
    for (int i = 0, number = 0, unsized = 0; i < count; i++) {
        number += !weir_layer_spec_is_bracket(&specs[i]);
        if (specs[i].kind != WEIR_LAYER_DENSE) continue;
        if (unsized > 0)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--model, layer %d: only the last dense may leave out its size; write "
                             "one, as in dense:64",
                             unsized);
        if (specs[i].units == 0) unsized = number;
    }
    return WEIR_OK;
}

static weir_status check_outputs(const weir_model *model, const weir_schema *schema,
                                 weir_error *err) {
    if (model->tensor_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--model has nothing to train; end it with dense");
    int outputs = weir_shape_values(model->layers[model->layer_count - 1].out);
    if (outputs == model->outputs) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--model gives %d output%s, but the dataset needs %d, one for each %s; end it "
                     "with a dense that has no size",
                     outputs, outputs == 1 ? "" : "s", model->outputs,
                     schema->task == WEIR_TASK_CLASSIFICATION ? "class" : "target");
}

weir_status weir_model_init(weir_model *model, const char *spec, const weir_schema *schema,
                            weir_error *err) {
    return weir_model_init_as(model, spec, schema, NEWEST_FORMAT, err);
}

weir_status weir_model_init_as(weir_model *model, const char *spec, const weir_schema *schema,
                               int format, weir_error *err) {
    *model = (weir_model){.inputs = (int)weir_model_inputs(schema),
                          .outputs = weir_model_outputs(schema),
                          .targets = schema->target_count,
                          .format = format};
    weir_layer_spec *specs = NULL;
    int count = 0;
    weir_status status = weir_spec_parse(spec, &specs, &count, err);
    if (status == WEIR_OK) status = check_sizes(specs, count, err);
    if (status == WEIR_OK) status = weir_model_build(model, specs, count, schema, err);
    if (status == WEIR_OK) status = check_outputs(model, schema, err);
    if (status == WEIR_OK && format > 1) status = weir_output_find_activation(model, schema, err);
    if (status == WEIR_OK && !(model->text = weir_spec_text(specs, count)))
        status = weir_fail_memory(err);
    free(specs);
    return status;
}

void weir_model_free(weir_model *model) {
    free(model->text);
    free(model->layers);
    free(model->tensors);
    *model = (weir_model){0};
}

const weir_layer *weir_model_head(const weir_model *model) {
    const weir_layer *head = model->layers + model->layer_count - 1;
    while (head > model->layers && (!weir_layer_has_kernel(head) || head->projects)) head--;
    return head;
}

void weir_model_freeze(weir_model *model) {
    const weir_layer *head = weir_model_head(model);
    for (weir_layer *at = model->layers; at < head; at++) {
        at->running = WEIR_RUNNING_FIXED;
        for (int i = 0; i < at->tensor_count; i++) at->tensors[i].trained = false;
    }
    weir_tensors_place(model);
}

/* A random start would be noise to unlearn, and would send the trained layers wrong meanwhile.
 * Zeros will not do before a further layer, which may have no slope or no spread there. */
void weir_model_renew_head(weir_model *model, double rate_ratio) {
    const weir_layer *head = weir_model_head(model), *last = model->layers + model->layer_count - 1;
    if (head->tensor_count == 0) return;
    if (head == last - (last->spec.kind == WEIR_LAYER_LOG_ODDS)) head->tensors->spread = 0;
    model->new_head_offset = head->tensors->offset;
    model->head_rate_ratio = (float)rate_ratio;
}

void weir_model_keep_statistics(weir_model *model, const weir_layer *end) {
    for (weir_layer *at = model->layers; at < end; at++)
        if (at->running != WEIR_RUNNING_KERAS) at->running = WEIR_RUNNING_FIXED;
}

static int64_t layer_parameters(const weir_layer *layer) {
    int64_t count = 0;
    for (int i = 0; i < layer->tensor_count; i++)
        if (!layer->tensors[i].statistic) count += layer->tensors[i].count;
    return count;
}

bool weir_model_has(const weir_model *model, weir_layer_kind kind) {
    for (int i = 0; i < model->layer_count; i++)
        if (model->layers[i].spec.kind == kind) return true;
    return false;
}

int weir_model_normalised_rows(const weir_model *model) {
    int rows = 0;
    for (const weir_layer *at = model->layers; at < model->layers + model->layer_count; at++) {
        if (!weir_layer_moves_statistics(at)) continue;
        int cells = at->in.height * at->in.width;
        rows = WEIR_MAX(rows, WEIR_MAX(LEAST_NORMALISED_IMAGES, LEAST_NORMALISED_VECTORS / cells));
    }
    return rows;
}

int64_t weir_model_moving_offset(const weir_model *model) {
    for (const weir_layer *at = model->layers; at < model->layers + model->layer_count; at++)
        if (weir_layer_moves_statistics(at)) return at->tensors[2].offset;
    return model->weight_floats;
}

int weir_model_widest(const weir_model *model) {
    int widest = model->inputs;
    for (int i = 0; i < model->layer_count; i++)
        widest = WEIR_MAX(widest, weir_shape_values(model->layers[i].out));
    return widest;
}

double weir_layer_work(const weir_layer *layer) {
    return (double)layer_parameters(layer) * layer->out.height * layer->out.width;
}

double weir_model_work(const weir_model *model) {
    double work = 0;
    for (const weir_layer *at = model->layers; at < model->layers + model->layer_count; at++)
        work += weir_layer_work(at);
    return work;
}

static json_t *shape_to_json(weir_shape shape) {
    if (shape.height * shape.width == 1) return json_pack("[i]", shape.channels);
    return json_pack("[iii]", shape.height, shape.width, shape.channels);
}

static json_t *name_to_json(const weir_layer *layer) {
    bool joins = layer->spec.kind == WEIR_LAYER_JOIN;
    return json_sprintf("%*s%s%s", 2 * layer->depth, "", layer->projects ? "shortcut " : "",
                        joins ? "add the shortcut" : weir_layer_spec_text(&layer->spec).text);
}

void weir_model_describe(const weir_model *model, json_t **summary) {
    json_t *layers = json_array();
    json_int_t total = 0, trained = 0;
    for (const weir_layer *at = model->layers; at < model->layers + model->layer_count; at++) {
        json_int_t parameters = layer_parameters(at);
        total += parameters;
        trained += weir_layer_is_trained(at) ? parameters : 0;
        weir_json_push(&layers, json_pack("{so so sI}", "layer", name_to_json(at), "shape",
                                          shape_to_json(at->out), "parameters", parameters));
    }
    weir_json_put(summary, "parameters", json_integer(total));
    weir_json_put(summary, "trained_parameters", json_integer(trained));
    weir_json_put(summary, "layers", layers);
}
