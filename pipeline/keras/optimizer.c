#include "pipeline/keras/optimizer.h"

#include <string.h>

void weir_import_optimizer(weir_importer *importer, const json_t *optimizer) {
    weir_call call = weir_call_for(importer, "optimizer", optimizer);
    const bool is_adam = strcmp(weir_keras_class_of(optimizer), "Adam") == 0;
    if (!is_adam && strcmp(weir_keras_class_of(optimizer), "SGD") != 0)
        weir_call_refuse(&call, "this optimiser is not supported");
    weir_call_check_arguments(
        &call, "learning_rate momentum weight_decay ema_momentum beta_1 beta_2 epsilon");
    importer->result->optimizer =
        (weir_imported_optimizer){is_adam ? WEIR_OPTIMIZER_ADAM : WEIR_OPTIMIZER_SGD,
                                  (float)weir_call_number(&call, "momentum", 0),
                                  (float)weir_call_number(&call, "weight_decay", 0)};
}
