#include "pipeline/keras/losses.h"

#include <string.h>

static int times(weir_call *call, int x, double factor) {
    return weir_call_binary(call, x, weir_call_filled(call, (weir_shape){0}, factor), "multiply");
}

static void add_loss(weir_call *model, int y, const json_t *entry) {
    const json_t *object = json_object_get(entry, "loss");
    weir_call call = weir_call_for(model->importer, "loss", object);
    weir_shape shape;
    if (strcmp(weir_keras_class_of(object), "MeanSquaredError") != 0 ||
        !weir_keras_read_shape(json_object_get(entry, "target"), 0, &shape)) {
        weir_call_refuse(&call, "this loss is not supported");
        return;
    }
    weir_call_check_arguments(&call, "reduction=sum_over_batch_size");
    const int target = weir_call_reshape(&call, weir_call_input(&call, ".target", shape),
                                         weir_call_shape(&call, y));
    const int error = weir_call_binary(&call, y, times(&call, target, -1), "add");
    const int squares = weir_call_reshape(&call, weir_call_binary(&call, error, error, "multiply"),
                                          (weir_shape){2, {(int)weir_shape_count(shape), 1}});
    weir_call_output(&call, "",
                     times(&call, weir_call_unary(&call, squares, "globalavgpool"),
                           weir_json_number_at(entry, "weight")),
                     WEIR_MEAN_LOSS);
}

void weir_import_losses(weir_call *model, const json_t *losses) {
    for (int i = 0; i < model->outputs.count; i++)
        if (json_is_object(json_array_get(losses, i)))
            add_loss(model, model->outputs.items[i], json_array_get(losses, i));
}

void weir_call_regularise_outputs(weir_call *call) {
    if (weir_call_argument(call, "activity_regularizer"))
        weir_call_refuse_argument(call, "activity_regularizer");
}
