#include "pipeline/predict/predictor.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/feed/far.h"

enum { MOST_BATCH_ROWS = 256, BATCH_FLOATS = 1 << 19 };

/* One of the runs whose predictions are averaged. They differ in their weights and scaling. */
typedef struct voter {
    const weir_run *run;
    weir_net net;
} voter;

typedef struct predictor {
    const weir_run *run;
    weir_rows *rows;
    const char *name;
    weir_prediction_sink *sink;
    voter *voters;
    int voter_count;
    weir_binding binding;
    weir_imaging imaging;
    weir_ring ring; /* One slot, which this thread both fills and uses. */
    double *sums;   /* (outputs): a row's probabilities or targets, over the runs. */
    float *targets; /* (target_count) */
    weir_far_cells
        far; /* By the last fold's scaling, which has seen the most if folds move in time. */
    weir_plan plan;
    int64_t done;
} predictor;

static void lay_out(predictor *self) {
    weir_plan *plan = &self->plan;
    weir_arena *host = weir_plan_host(plan);
    const weir_model *model = &self->run->model;
    int slot_rows = self->voters->net.slot_rows;
    self->ring = (weir_ring){.slot_count = 1, .slot_rows = slot_rows, .inputs = model->inputs};
    weir_ring_layout(&self->ring, plan);
    for (int i = 0; i < self->voter_count; i++) weir_net_layout(&self->voters[i].net, plan);
    weir_imaging_layout(&self->imaging, self->run->imaging, &self->run->schema, host);
    weir_far_cells_layout(&self->far, &self->run->scaling, host);
    self->targets = weir_arena_take(host, model->targets, sizeof *self->targets);
    self->sums = weir_arena_take(host, model->outputs, sizeof *self->sums);
    weir_plan_name(plan, "results", "outputs");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, self->rows->growth_bytes, "reader", "of the input");
}

static weir_status list_voters(predictor *self, weir_error *err) {
    self->voters = calloc((size_t)weir_run_folds(self->run), sizeof *self->voters);
    if (!self->voters) return weir_fail_memory(err);
    int fitting_rows = BATCH_FLOATS / weir_model_widest(&self->run->model);
    int rows = WEIR_MAX(1, WEIR_MIN(MOST_BATCH_ROWS, fitting_rows));
    for (const weir_run *run = self->run; run; run = run->next) {
        voter *added = &self->voters[self->voter_count++];
        added->run = run;
        weir_net_config config = {&run->model, self->plan.backend, 1, rows, rows};
        WEIR_TRY(weir_net_init(&added->net, config, err));
    }
    return WEIR_OK;
}

static weir_status start(predictor *self, const weir_context *context, weir_error *err) {
    if (weir_binding_init(&self->binding, &self->run->schema, self->rows->schema,
                          self->sink->wants_targets, err) != WEIR_OK) {
        weir_error_prefix(err, "%s ", self->name);
        return err->status;
    }
    bool convolves = weir_model_has(&self->run->model, WEIR_LAYER_CONV);
    WEIR_TRY(weir_plan_begin(&self->plan, context, (weir_device_use){convolves}, err));
    WEIR_TRY(list_voters(self, err));
    lay_out(self);
    if (weir_plan_excess_bytes(&self->plan) > 0) return weir_plan_refuse(&self->plan, "", err);
    WEIR_TRY(weir_plan_open(&self->plan, err));
    lay_out(self);
    weir_far_cells_clear(&self->far);
    WEIR_TRY(weir_ring_open(&self->ring, err));
    for (voter *at = self->voters; at < self->voters + self->voter_count; at++) {
        WEIR_TRY(weir_net_open(&at->net, &self->ring, err));
        weir_tensor_group weights = {"", at->net.regions[WEIR_REGION_WEIGHTS], .net = &at->net};
        WEIR_TRY(weir_safetensors_load(&at->run->weights, &at->run->model, &weights, err));
    }
    return WEIR_OK;
}

static weir_status stage(predictor *self, const weir_run *run, const weir_row_block *block,
                         weir_error *err) {
    size_t row_values = (size_t)weir_schema_row_values(self->rows->schema);
    weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_claim(&self->ring, &slot, err));
    slot->rows = block->rows;
    for (size_t row = 0; row < (size_t)block->rows; row++) {
        const float *x = block->x + row * row_values;
        float *inputs = slot->x + row * run->model.inputs;
        weir_imaging_prepare(&self->imaging, &run->scaling, &self->binding, x, NULL, inputs);
        if (!run->next) weir_far_cells_add(&self->far, &run->scaling, &self->binding, x);
    }
    return weir_ring_publish(&self->ring, slot, err);
}

static weir_status infer(predictor *self, voter *by, const weir_row_block *block, weir_error *err) {
    const weir_slot *slot = NULL;
    WEIR_TRY(stage(self, by->run, block, err));
    WEIR_TRY(weir_ring_take(&self->ring, &slot, err));
    WEIR_TRY(weir_net_infer(&by->net, slot, err));
    WEIR_TRY(weir_ring_release(&self->ring, slot, err));
    return weir_net_read_outputs(&by->net, 0, block->rows, err);
}

static void add_vote(const voter *from, size_t row, double *sums) {
    const weir_scaling *scaling = &from->run->scaling;
    int outputs = from->run->model.outputs;
    const float *values = from->net.outputs + row * outputs;
    double log_total = scaling->classes ? weir_log_sum_exp(values, outputs, -1) : 0;
    for (int i = 0; i < outputs; i++)
        sums[i] += scaling->classes ? exp(values[i] - log_total)
                                    : weir_standards_undo(&scaling->targets, i, values[i]);
}

/* Replaces the first run's outputs by those that stand for the mean probabilities or targets. */
static void average(predictor *self, size_t row) {
    const weir_scaling *scaling = &self->run->scaling;
    int outputs = self->run->model.outputs;
    memset(self->sums, 0, outputs * sizeof *self->sums);
    for (int i = 0; i < self->voter_count; i++) add_vote(&self->voters[i], row, self->sums);
    for (int i = 0; i < outputs; i++) {
        double mean = self->sums[i] / self->voter_count;
        self->voters->net.outputs[row * outputs + i] =
            (float)(scaling->classes ? log(mean + DBL_MIN)
                                     : (mean - scaling->targets.mean[i]) / scaling->targets.std[i]);
    }
}

static weir_status hand_over(predictor *self, const weir_prediction *prediction, weir_error *err) {
    for (int i = 0; i < self->run->model.outputs; i++)
        if (!isfinite(prediction->outputs[i]))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "the model's output for row %lld of %s is not finite; look there for "
                             "a value far beyond those that it was trained on",
                             (long long)prediction->row + 1, self->name);
    return self->sink->take(self->sink, prediction, err);
}

/* `block` fits the slot. */
static weir_status predict_slot(predictor *self, const weir_row_block *block, weir_error *err) {
    for (int i = 0; i < self->voter_count; i++) WEIR_TRY(infer(self, &self->voters[i], block, err));
    for (size_t row = 0; row < (size_t)block->rows; row++) {
        if (self->voter_count > 1) average(self, row);
        const weir_schema *schema = self->rows->schema;
        const float *y = self->sink->wants_targets ? block->y + row * schema->target_count : NULL;
        if (y) weir_prepare_targets(&self->run->scaling, &self->binding, y, false, self->targets);
        weir_prediction prediction = {
            .row = self->done++,
            .outputs = self->voters->net.outputs + row * self->run->model.outputs,
            .targets = self->targets,
            .kept = block->kept ? block->kept + row * self->rows->kept_count : NULL,
            .x = block->x + row * weir_schema_row_values(schema),
            .y = y};
        WEIR_TRY(hand_over(self, &prediction, err));
    }
    return WEIR_OK;
}

/* Cuts the first rows, as many as fit the slot, off `block`. */
static weir_row_block cut_slot(const predictor *self, weir_row_block *block) {
    const weir_rows *rows = self->rows;
    weir_row_block first = *block;
    first.rows = WEIR_MIN(block->rows, self->ring.slot_rows);
    block->rows -= first.rows;
    block->x += (size_t)first.rows * weir_schema_row_values(rows->schema);
    if (block->y) block->y += (size_t)first.rows * rows->schema->target_count;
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
    predictor self = {run, rows, name, sink};
    weir_status status = start(&self, context, err);
    if (status == WEIR_OK) status = predict_all(&self, context, err);
    if (status == WEIR_OK)
        weir_far_cells_tell(&self.far, &self.voters[self.voter_count - 1].run->scaling,
                            &run->schema, name, context);
    *count = self.done;
    sink->far_cells = self.far.total;
    weir_plan_close(&self.plan);
    for (int i = 0; i < self.voter_count; i++) weir_net_free(&self.voters[i].net);
    free(self.voters);
    weir_binding_free(&self.binding);
    return status;
}
