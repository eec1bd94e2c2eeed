#include "pipeline/predict/predictor.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/fit/session.h"
#include "pipeline/prepare/scaling.h"
#include "pipeline/run/stages.h"

typedef struct predictor {
    const weir_run *run;
    weir_rows *rows;
    const char *name;
    weir_prediction_sink *sink;
    weir_session *session; /* It has a model for each of the run's folds. */
    weir_stages stages;
    weir_session *backbone; /* NULL, unless those models are only heads, and this comes first. */
    int folds;
    float **outputs; /* (folds): each one's outputs for the rows in hand. */
    weir_binding binding;
    weir_imaging imaging;
    double *values, *sums; /* (outputs): a fold's probabilities or targets, and those of all. */
    float *targets;        /* (target values) */
    /* Counted by the last fold's scaling, which has seen the most rows if folds move in time. */
    weir_far_cells far;
    weir_plan plan;
    int64_t done;
} predictor;

static void lay_out(predictor *self) {
    weir_plan *plan = &self->plan;
    weir_arena *host = weir_plan_host(plan);
    const weir_model *model = &self->run->model;
    weir_session_layout(self->session, plan, plan);
    if (self->backbone) weir_session_layout(self->backbone, plan, plan);
    weir_imaging_layout(&self->imaging, self->run->imaging, &self->run->schema, 1, host);
    weir_far_cells_layout(&self->far, &self->run->scaling, host);
    self->targets = weir_arena_take(host, model->targets, sizeof *self->targets);
    self->values = weir_arena_take(host, model->outputs, sizeof *self->values);
    self->sums = weir_arena_take(host, model->outputs, sizeof *self->sums);
    weir_plan_name(plan, "results", "outputs");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, self->rows->growth_bytes, "reader", "of the input");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, self->sink->bytes, "results", "outputs");
}

static weir_status start(predictor *self, const weir_context *context, weir_error *err) {
    if (weir_binding_init(&self->binding, &self->run->schema, self->rows->schema,
                          self->sink->wants_targets, err) != WEIR_OK) {
        weir_error_prefix(err, "%s ", self->name);
        return err->status;
    }
    bool convolves = weir_graph_convolves(&self->run->model.graph);
    WEIR_TRY(weir_plan_begin(&self->plan, context, (weir_device_use){convolves}, err));
    WEIR_TRY(weir_stages_open(&self->stages, self->run, err));
    const weir_stages stages = self->stages;
    if (stages.backbone)
        WEIR_TRY(
            weir_session_create_for_run(&self->backbone, stages.backbone, self->plan.backend, err));
    WEIR_TRY(weir_session_create_for_run(&self->session, stages.heads ? stages.heads : self->run,
                                         self->plan.backend, err));
    self->outputs = calloc((size_t)self->folds, sizeof *self->outputs);
    if (!self->outputs) return weir_fail_memory(err);
    lay_out(self);
    if (weir_plan_excess_bytes(&self->plan) > 0) return weir_plan_refuse(&self->plan, "", err);
    WEIR_TRY(weir_plan_open(&self->plan, err));
    lay_out(self);
    weir_far_cells_clear(&self->far);
    if (self->backbone) WEIR_TRY(weir_session_open(self->backbone, &self->plan, context, err));
    return weir_session_open(self->session, &self->plan, context, err);
}

static weir_status infer_rows(predictor *self, weir_session *session, const weir_run *run,
                              int model, const weir_row_block *block, float **outputs,
                              weir_error *err) {
    const size_t row_values = (size_t)weir_schema_row_values(self->rows->schema);
    float *inputs = NULL;
    WEIR_TRY(weir_session_inputs(session, &inputs, err));
    for (size_t row = 0; row < (size_t)block->rows; row++, inputs += run->model.inputs) {
        const float *x = block->x + row * row_values;
        weir_imaging_prepare(&self->imaging, (weir_imaging_job){&run->scaling, &self->binding}, x,
                             inputs);
        if (!run->next) weir_far_cells_add(&self->far, &run->scaling, &self->binding, x);
    }
    return weir_session_predict(session, model, block->rows, outputs, err);
}

static weir_status infer_in_stages(predictor *self, const weir_row_block *block, weir_error *err) {
    const weir_run *backbone = self->stages.backbone;
    float *features = NULL, *inputs = NULL;
    WEIR_TRY(infer_rows(self, self->backbone, backbone, 0, block, &features, err));
    for (int fold = 0; fold < self->folds; fold++) {
        WEIR_TRY(weir_session_inputs(self->session, &inputs, err));
        memcpy(inputs, features, (size_t)block->rows * backbone->model.outputs * sizeof *inputs);
        WEIR_TRY(weir_session_predict(self->session, fold, block->rows, &self->outputs[fold], err));
    }
    return WEIR_OK;
}

/* The folds differ in their scaling, so each prepares the rows anew. */
static weir_status infer(predictor *self, const weir_row_block *block, weir_error *err) {
    if (self->backbone) return infer_in_stages(self, block, err);
    int fold = 0;
    for (const weir_run *run = self->run; run; run = run->next, fold++)
        WEIR_TRY(infer_rows(self, self->session, run, fold, block, &self->outputs[fold], err));
    return WEIR_OK;
}

/* Replaces the first fold's outputs for one row, or one step, by those that give the folds' mean
 * probabilities or targets. */
static void average(predictor *self, size_t set) {
    const weir_link *link = &self->run->link;
    int count = weir_model_step_outputs(&self->run->model), fold = 0;
    memset(self->sums, 0, count * sizeof *self->sums);
    for (const weir_run *run = self->run; run; run = run->next, fold++) {
        weir_link_values(&run->link, self->outputs[fold] + set * count, self->values);
        for (int i = 0; i < count; i++) self->sums[i] += self->values[i];
    }
    for (int i = 0; i < count; i++) {
        double mean = self->sums[i] / self->folds;
        self->outputs[0][set * count + i] =
            link->scaling->classes ? (float)log(mean + DBL_MIN) : weir_link_output(link, i, mean);
    }
}

static weir_status hand_over(predictor *self, const weir_prediction *prediction, float *outputs,
                             weir_error *err) {
    const weir_model *model = &self->run->model;
    for (int i = 0; i < model->outputs; i++)
        if (!isfinite(prediction->outputs[i]))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "the model's output for row %lld of %s is not finite; look there for "
                             "a value far beyond those that it was trained on",
                             (long long)prediction->row + 1, self->name);
    for (int step = 0, count = weir_model_step_outputs(model); step < model->target_steps; step++)
        if (weir_binding_is_padded(&self->binding, &self->run->scaling.padding, prediction->x,
                                   step))
            for (int i = 0; i < count; i++) outputs[step * count + i] = NAN;
    return self->sink->take(self->sink, prediction, err);
}

/* `block` has no more rows than the session predicts at once. */
static weir_status predict_slot(predictor *self, const weir_row_block *block, weir_error *err) {
    WEIR_TRY(infer(self, block, err));
    for (size_t row = 0; row < (size_t)block->rows; row++) {
        const size_t sets = (size_t)weir_schema_target_sets(&self->run->schema);
        for (size_t set = 0; self->folds > 1 && set < sets; set++) average(self, row * sets + set);
        const weir_schema *schema = self->rows->schema;
        const float *y = self->sink->wants_targets && block->y
                             ? block->y + row * weir_schema_target_values(schema)
                             : NULL;
        const float *x = block->x + row * weir_schema_row_values(schema);
        if (y) WEIR_TRY(weir_schema_check_row(schema, x, y, self->done, err));
        if (self->sink->wants_targets)
            weir_prepare_targets(&self->run->scaling, &self->binding, x, y, false, self->targets);
        float *outputs = self->outputs[0] + row * self->run->model.outputs;
        weir_prediction prediction = {
            .row = self->done++,
            .outputs = outputs,
            .targets = self->targets,
            .kept = block->kept ? block->kept + row * self->rows->kept_count : NULL,
            .x = x,
            .y = y,
            .weight = weir_schema_weight(schema, x),
            .placement = block->placements ? block->placements + row : NULL};
        WEIR_TRY(hand_over(self, &prediction, outputs, err));
    }
    return WEIR_OK;
}

/* Cuts as many rows as the session predicts at once off the front of `block`. */
static weir_row_block cut_slot(const predictor *self, weir_row_block *block) {
    const weir_rows *rows = self->rows;
    weir_row_block first = *block;
    first.rows = WEIR_MIN(block->rows, weir_session_slot_rows(self->session));
    if (self->backbone) first.rows = WEIR_MIN(first.rows, weir_session_slot_rows(self->backbone));
    block->rows -= first.rows;
    block->x += (size_t)first.rows * weir_schema_row_values(rows->schema);
    if (block->placements) block->placements += first.rows;
    if (block->y) block->y += (size_t)first.rows * weir_schema_target_values(rows->schema);
    if (block->kept) block->kept += (size_t)first.rows * rows->kept_count;
    return first;
}

static weir_status predict_all(predictor *self, const weir_context *context, weir_error *err) {
    weir_rows *rows = self->rows;
    weir_progress progress = {.stage = "predict",
                              .planned_bytes =
                                  (int64_t)weir_plan_bytes(&self->plan, WEIR_MEMORY_HOST)};
    double reported_seconds = weir_host_seconds();
    for (weir_row_block block = {0};;) {
        if (block.rows == 0) WEIR_TRY(rows->read(rows, &block, err));
        if (block.rows == 0) return WEIR_OK;
        weir_row_block first = cut_slot(self, &block);
        WEIR_TRY(predict_slot(self, &first, err));
        if (!weir_progress_due(&reported_seconds)) continue;
        progress.unit = rows->unit;
        progress.done = rows->done;
        progress.total = rows->total;
        WEIR_TRY(weir_progress_report(context, progress, err));
    }
}

weir_status weir_predictor_run(const weir_run *run, weir_rows *rows, const char *name,
                               weir_prediction_sink *sink, const weir_context *context,
                               int64_t *count, weir_error *err) {
    predictor self = {run, rows, name, sink, .folds = weir_run_folds(run)};
    const weir_run *last = run;
    while (last->next) last = last->next;
    weir_status status = start(&self, context, err);
    if (status == WEIR_OK) status = predict_all(&self, context, err);
    if (status == WEIR_OK)
        weir_far_cells_tell(&self.far, &last->scaling, &run->schema, name, context);
    *count = self.done;
    sink->far_cells = self.far.total;
    weir_session_close(self.session);
    weir_session_close(self.backbone);
    weir_plan_close(&self.plan);
    weir_stages_close(&self.stages);
    free(self.outputs);
    weir_binding_free(&self.binding);
    return status;
}
