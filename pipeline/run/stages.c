#include "pipeline/run/stages.h"

#include <stdlib.h>

#include "pipeline/model/parts.h"

static weir_status borrow(weir_run **stage, const weir_run *run, weir_error *err) {
    if (!(*stage = malloc(sizeof **stage))) return weir_fail_memory(err);
    **stage = *run;
    (*stage)->model = (weir_model){0};
    (*stage)->next = NULL;
    return WEIR_OK;
}

static weir_status open_backbone(weir_stages *stages, const weir_run *run, int tensor,
                                 weir_error *err) {
    static const weir_scaling none;
    WEIR_TRY(borrow(&stages->backbone, run, err));
    stages->backbone->link = (weir_link){&none};
    return weir_model_backbone(&run->model, tensor, &stages->backbone->model, err);
}

static bool shares_backbone(const weir_run *first) {
    if (!first->next) return false;
    for (const weir_run *run = first; run; run = run->next)
        if (run->cut == 0 || run->weights.rest->checksum != first->weights.rest->checksum ||
            !weir_shapes_equal(run->model.graph.tensors[run->cut].shape,
                               first->model.graph.tensors[first->cut].shape))
            return false;
    return true;
}

weir_status weir_stages_open(weir_stages *stages, const weir_run *run, weir_error *err) {
    *stages = (weir_stages){0};
    if (!shares_backbone(run)) return WEIR_OK;
    WEIR_TRY(open_backbone(stages, run, run->cut, err));
    for (weir_run **head = &stages->heads; run; run = run->next, head = &(*head)->next) {
        WEIR_TRY(borrow(head, run, err));
        WEIR_TRY(weir_model_head_part(&run->model, run->cut, &(*head)->model, err));
    }
    return WEIR_OK;
}

weir_status weir_stages_open_features(weir_stages *stages, const weir_run *run, weir_error *err) {
    *stages = (weir_stages){0};
    const int features = weir_model_features(&run->model);
    if (weir_run_forecasts(run) || run->model.graph.tensors[features].producer < 0 ||
        weir_schema_has_masks(&run->schema))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--features are those of a row's last hidden layer, and %s; leave it out",
                         weir_run_forecasts(run) ? "this is a forecast"
                         : weir_schema_has_masks(&run->schema)
                             ? "a model of masks has one for each pixel"
                             : "this model has none");
    return open_backbone(stages, run, features, err);
}

static void close_all(weir_run *run) {
    for (weir_run *next = NULL; run; run = next) {
        next = run->next;
        weir_model_free_part(&run->model);
        free(run);
    }
}

void weir_stages_close(weir_stages *stages) {
    close_all(stages->backbone);
    close_all(stages->heads);
    *stages = (weir_stages){0};
}
