#include "pipeline/origin/keras.h"

#include <limits.h>

#include "pipeline/keras/classes.h"
#include "pipeline/keras/files/places.h"

static weir_path place_of(const json_t *variable) {
    return weir_keras_place(variable, weir_json_int_at(variable, "index"));
}

/* Each has a "shape". A run's are its own variables, which also name their "tensor". */
static json_t *arrays_by_place(weir_keras_origin origin, const weir_model *model) {
    if (origin.file)
        return weir_keras_arrays_by_place(origin.file, json_object_get(model->keras, "model"),
                                          model->variables);
    const json_t *variables = json_object_get(origin.run->model.keras, "variables");
    json_t *arrays = json_object();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        json_t *variable = json_array_get(variables, i);
        weir_json_put(&arrays, place_of(variable).text, json_incref(variable));
    }
    return arrays;
}

/* NULL if the graph has no use for it. */
static const weir_tensor *tensor_of(const weir_model *model, const json_t *variable) {
    const json_t *tensor = json_object_get(variable, "tensor");
    return tensor ? &model->graph.tensors[json_integer_value(tensor)] : NULL;
}

static bool is_in_head(const weir_model *model, const weir_tensor *tensor) {
    return tensor - model->graph.tensors >= model->head_tensor;
}

static weir_shape shape_of(const json_t *array) {
    const json_t *sizes = json_object_get(array, "shape");
    weir_shape shape = {(int)WEIR_MIN(json_array_size(sizes), WEIR_MOST_RANK)};
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] =
            (int)WEIR_MAX(0, WEIR_MIN(json_integer_value(json_array_get(sizes, i)), INT_MAX));
    return shape;
}

static weir_layer_phrase name_of(const json_t *variable) {
    weir_layer_phrase name;
    snprintf(name.text, sizeof name, "the %s of '%.100s'", weir_json_text_at(variable, "name"),
             weir_keras_owner(variable).text);
    return name;
}

static weir_status check_variable(weir_keras_origin origin, const weir_model *model,
                                  const json_t *arrays, size_t number, weir_error *err) {
    const json_t *variable = json_array_get(model->variables, number),
                 *next = json_array_get(model->variables, number + 1),
                 *array = json_object_get(arrays, place_of(variable).text);
    const weir_shape wanted = tensor_of(model, variable)->shape;
    if (!array)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s has no weights for %s; use those that this model saved",
                         origin.given, name_of(variable).text);
    if (!weir_shapes_equal(shape_of(array), wanted))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s has %s as %s, where these rows and layers need %s; use weights "
                         "that were trained for them",
                         origin.given, name_of(variable).text,
                         weir_shape_text(shape_of(array)).text, weir_shape_text(wanted).text);
    if (weir_json_int_at(next, "index") > 0 ||
        !json_object_get(arrays,
                         weir_keras_place(variable, weir_json_int_at(variable, "index") + 1).text))
        return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "--init %s has further weights after %s, which the model has no place for; use "
        "those that this model saved",
        origin.given, name_of(variable).text);
}

weir_status weir_keras_origin_check(weir_keras_origin origin, const weir_model *model,
                                    bool *has_head, weir_error *err) {
    json_t *arrays = arrays_by_place(origin, model);
    weir_status status = arrays ? WEIR_OK : weir_fail_memory(err);
    int found = 0;
    *has_head = !model->has_new_head;
    for (size_t i = 0; status == WEIR_OK && i < json_array_size(model->variables); i++) {
        const weir_tensor *tensor = tensor_of(model, json_array_get(model->variables, i));
        if (!tensor) continue;
        status = check_variable(origin, model, arrays, i, err);
        found += status == WEIR_OK;
        /* A model that is all head would take nothing from the file. */
        if (status == WEIR_OK || !is_in_head(model, tensor) || found == 0) continue;
        *has_head = false;
        status = WEIR_OK;
    }
    json_decref(arrays);
    return status;
}

static weir_status read_from_run(const weir_run *run, const json_t *array, int64_t count,
                                 float *values, weir_error *err) {
    enum { PIECE_FLOATS = 1 << 20 };
    const char *name = weir_json_text_at(array, "tensor");
    const weir_shape shape = shape_of(array);
    if (!name || !weir_safetensors_has(&run->weights, name, shape.sizes, shape.rank))
        return weir_fail(err, WEIR_ERR_DAMAGED, "it is not in " WEIR_MODEL_FILE);
    for (int64_t done = 0; done < count; done += PIECE_FLOATS)
        WEIR_TRY(weir_safetensors_read(&run->weights, name, done,
                                       (int)WEIR_MIN(PIECE_FLOATS, count - done), values + done,
                                       err));
    return WEIR_OK;
}

static weir_status load_array(weir_keras_origin origin, const json_t *array, int64_t count,
                              float *values, weir_error *err) {
    WEIR_TRY(origin.file ? weir_keras_weights_read(origin.file, array, count, values, err)
                         : read_from_run(origin.run, array, count, values, err));
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return weir_fail(err, WEIR_ERR_INPUT, "it is not finite; use other weights");
    return WEIR_OK;
}

weir_status weir_keras_origin_load(weir_keras_origin origin, const weir_model *model,
                                   bool with_head, const weir_graph *part, float *weights,
                                   weir_error *err) {
    json_t *arrays = arrays_by_place(origin, model);
    weir_status status = arrays ? WEIR_OK : weir_fail_memory(err);
    for (size_t i = 0; status == WEIR_OK && i < json_array_size(model->variables); i++) {
        const json_t *variable = json_array_get(model->variables, i);
        const weir_tensor *tensor = tensor_of(model, variable);
        if (!tensor || (!with_head && is_in_head(model, tensor))) continue;
        const int number = (int)(tensor - model->graph.tensors);
        if (!weir_graph_has_weight(part, number)) continue;
        status = load_array(origin, json_object_get(arrays, place_of(variable).text), tensor->count,
                            weights + part->tensors[number].offset, err);
        if (status != WEIR_OK)
            weir_error_prefix(err, "--init %s, %s: ", origin.given, name_of(variable).text);
    }
    json_decref(arrays);
    return status;
}
