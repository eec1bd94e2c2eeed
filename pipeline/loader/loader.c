/* Each slot of the ring is a batch. Taking it swaps its memory for a spare from the depot, so the
 * feed goes on at once, and runs ahead from one epoch into the next. */
#include "pipeline/loader/loader.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/feed/split_rule.h"
#include "pipeline/fit/settings.h"
#include "pipeline/loader/depot.h"
#include "pipeline/run/run.h"

/* Keras has each of its processes read every nth batch. To prepare those between and drop them
 * costs less than to decode a span again. */
enum { MOST_DROPPED_BATCHES = 64 };

struct weir_loader {
    pid_t process;
    weir_plan plan;
    weir_data data;
    json_t *reading; /* NULL, or one that stands in for that of the model's schema. */
    weir_feed feed;
    weir_pool *feeder;
    weir_depot *depot;
    weir_parcel *parcels[WEIR_RING_MOST_SLOTS]; /* By slot. */
    size_t x_bytes, parcel_bytes;               /* A parcel holds x, and then y. */
    int64_t rows, batches;
    weir_feed_position next; /* What the ring gives next; the epoch is -1 after a failure. */
};

static weir_status choose_rule(const weir_loader *self, weir_train_options training,
                               const weir_loader_options *options, weir_feed_rule *rule,
                               weir_error *err) {
    *rule =
        (weir_feed_rule){.passes = options->validation ? WEIR_FEED_VALIDATION : WEIR_FEED_TRAINING,
                         .share = {options->rank, options->world_size},
                         .in_order = options->in_order,
                         .plain_targets = true};
    if (options->rank >= options->world_size)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--rank counts from 0, so %d needs a --world-size above it, not %d",
                         options->rank, options->world_size);
    if (options->validation) rule->share = (weir_part){0, 1};
    if (options->in_order && training.augment)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "only shuffled rows are augmented; shuffle them, or leave out --augment");
    WEIR_TRY(weir_settings_resolve_feed(&training, &self->data, rule, err));
    rule->split.has_stopping_rows = false; /* When to stop is the other program's affair. */
    return WEIR_OK;
}

/* Measured images are then only multiplied, as pixels are, and keep their NaN. */
static weir_status forgo_standardising(weir_loader *self, weir_error *err) {
    weir_schema *schema = &self->data.model_schema;
    self->reading = json_copy(schema->reading);
    if (!self->reading) return weir_fail_memory(err);
    json_object_del(self->reading, "measured");
    schema->reading = self->reading;
    return WEIR_OK;
}

/* --val-data may be stored on another scale, and comes out in the units of the training rows. */
static weir_status override_scale(weir_data *data, double scale, weir_error *err) {
    if (scale == 0) return WEIR_OK;
    if (weir_model_standardises(data->schema))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--scale is for images and other rows that are only multiplied, and those "
                         "of %s are standardised; leave it out",
                         data->path);
    data->main.binding.scale = (float)scale;
    if (weir_data_has_val(data))
        data->val.binding.scale = (float)(scale * data->val.window.info->schema.scale /
                                          data->main.window.info->schema.scale);
    return WEIR_OK;
}

static weir_status size_batches(weir_loader *self, int batch_rows, weir_error *err) {
    weir_ring *ring = &self->feed.ring;
    bool validates = self->feed.rule.passes == WEIR_FEED_VALIDATION;
    self->rows = validates ? self->feed.val_rows : self->feed.train_rows;
    if (self->rows == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "there are no %s rows; see --val, --val-data and --fold",
                         validates ? "validation" : "training");
    if (!validates) self->rows = weir_feed_share_rows(&self->feed);
    if (self->rows == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "%lld training rows are too few for a --world-size of %d",
                         (long long)self->feed.train_rows, self->feed.rule.share.count);
    self->batches = weir_divide_up(self->rows, batch_rows);
    self->feed.batch_rows = batch_rows;
    ring->lends = true;
    ring->slot_count = WEIR_RING_MOST_SLOTS;
    ring->slot_rows = (int)WEIR_MIN(batch_rows, self->rows);
    weir_arena parcel = {0};
    weir_arena_take(&parcel, ring->slot_rows, ring->inputs * sizeof(float));
    self->x_bytes = parcel.used_bytes;
    weir_arena_take(&parcel, ring->slot_rows, ring->targets * sizeof(float));
    self->parcel_bytes = parcel.used_bytes;
    return WEIR_OK;
}

static void lay_out(weir_loader *self) {
    weir_plan *plan = &self->plan;
    weir_data_layout(&self->data, plan);
    weir_feed_layout(&self->feed, plan);
    bool on_host = weir_backend_uses_host_memory(plan->backend);
    weir_plan_allow(
        plan, on_host ? WEIR_MEMORY_HOST : WEIR_MEMORY_DEVICE,
        weir_size_multiply(self->parcel_bytes, WEIR_RING_MOST_SLOTS + WEIR_DEPOT_SPARES), "ring",
        "%d batches ahead, and %d in use", WEIR_RING_MOST_SLOTS, WEIR_DEPOT_SPARES);
    if (on_host) return;
    weir_backend_needs needs =
        plan->backend->ops->needs(plan->backend, &(weir_op_list){.models = 1});
    weir_plan_estimate(plan, WEIR_MEMORY_HOST, needs.host_overhead_bytes, "compute libraries",
                       "with the driver");
    weir_plan_estimate(plan, WEIR_MEMORY_DEVICE, needs.device_overhead_bytes, "compute libraries",
                       "with the driver");
}

static weir_status make_plan(weir_loader *self, const weir_context *given, weir_error *err) {
    weir_context context = *given;
    if (context.precision == WEIR_PRECISION_TF32)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--precision is for a model's products, and a loader computes none; leave it out");
    if (!context.device || strcmp(context.device, "auto") == 0) context.device = "cpu";
    WEIR_TRY(weir_plan_begin(&self->plan, &context, (weir_device_use){0}, err));
    lay_out(self);
    if (weir_plan_excess_bytes(&self->plan) > 0)
        return weir_plan_refuse(&self->plan, ", and needs less with a smaller --window or --batch",
                                err);
    WEIR_TRY(weir_plan_open(&self->plan, err));
    lay_out(self);
    return WEIR_OK;
}

static float *y_of(const weir_loader *self, const weir_parcel *parcel) {
    return (float *)((char *)parcel->memory + self->x_bytes);
}

static weir_status equip(weir_loader *self, int slot, weir_error *err) {
    weir_parcel *parcel = NULL;
    WEIR_TRY(weir_depot_take(self->depot, &parcel, err));
    self->parcels[slot] = parcel;
    weir_ring_equip(&self->feed.ring, slot, parcel->memory, y_of(self, parcel));
    return WEIR_OK;
}

static void seek(weir_loader *self, weir_feed_position position) {
    weir_feed_stop(&self->feed);
    weir_feed_start(&self->feed, self->feeder, position, INT_MAX);
    self->next = position;
}

weir_status weir_loader_start(weir_loader **loader, weir_dataset *dataset,
                              const weir_train_options *given, const weir_loader_options *options,
                              const weir_context *context, weir_error *err) {
    weir_loader *self = *loader = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->process = getpid();
    weir_train_options training = *given;
    if (training.val < 0 && !weir_split_is_given(&training, dataset)) training.val = 0;
    weir_feed_rule rule;
    weir_precedent none = {WEIR_RUN_FORMAT};
    WEIR_TRY(weir_data_init_any(&self->data, dataset, &training, none, context, err));
    if (options->scale != 0 && weir_schema_is_measured(self->data.schema))
        WEIR_TRY(forgo_standardising(self, err));
    WEIR_TRY(override_scale(&self->data, options->scale, err));
    WEIR_TRY(choose_rule(self, training, options, &rule, err));
    WEIR_TRY(weir_feed_init(&self->feed, &self->data, rule, err));
    WEIR_TRY(size_batches(self, training.batch, err));
    WEIR_TRY(make_plan(self, context, err));
    WEIR_TRY(weir_data_open(&self->data, err));
    WEIR_TRY(weir_feed_open(&self->feed, context, err));
    WEIR_TRY(weir_depot_open(&self->depot, self->plan.backend, self->parcel_bytes, err));
    for (int slot = 0; slot < WEIR_RING_MOST_SLOTS; slot++) WEIR_TRY(equip(self, slot, err));
    WEIR_TRY(weir_feed_pool_open(&self->feeder, err));
    seek(self, (weir_feed_position){0});
    return WEIR_OK;
}

/* A forked child has none of the threads, so it can only leave the loader as it is. */
void weir_loader_close(weir_loader *loader) {
    if (!loader || loader->process != getpid()) return;
    weir_feed_close(&loader->feed);
    weir_pool_close(loader->feeder);
    weir_data_close(&loader->data);
    json_decref(loader->reading);
    weir_plan_close(&loader->plan);
    for (int slot = 0; slot < WEIR_RING_MOST_SLOTS; slot++)
        if (loader->parcels[slot]) weir_batch_release(&loader->parcels[slot]->batch);
    weir_depot_close(loader->depot);
    free(loader);
}

static weir_batch batch_in(const weir_loader *self, const weir_parcel *parcel, int rows) {
    const weir_schema *schema = self->data.schema;
    weir_batch batch = {rows, parcel->memory};
    void *y = y_of(self, parcel);
    if (schema->task == WEIR_TASK_CLASSIFICATION) batch.classes = y;
    if (weir_model_predicts_float64(schema)) {
        batch.targets_f64 = y;
        y = batch.targets_f64 + (size_t)rows * schema->target_count;
    }
    if (schema->task == WEIR_TASK_REGRESSION) batch.targets = y;
    return batch;
}

static weir_status take(weir_loader *self, weir_batch **batch, weir_error *err) {
    weir_ring *ring = &self->feed.ring;
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(ring, &slot, err));
    WEIR_TRY(ring->backend->ops->host_wait(ring->backend, slot->copied, err));
    int index = (int)(slot - ring->slots);
    weir_parcel *parcel = self->parcels[index];
    parcel->batch = batch_in(self, parcel, slot->rows);
    WEIR_TRY(equip(self, index, err));
    weir_status status = weir_ring_release(ring, slot, err);
    if (status == WEIR_OK)
        *batch = &parcel->batch;
    else
        weir_batch_release(&parcel->batch);
    return status;
}

/* Where a chunk is a row, a seek decodes nothing in vain. */
static bool is_near(const weir_loader *self, weir_feed_position wanted) {
    int64_t ahead = (wanted.rows - self->next.rows) / self->feed.ring.slot_rows;
    int most = self->data.main.window.info->chunk_rows > 1 ? MOST_DROPPED_BATCHES : 0;
    return wanted.epoch == self->next.epoch && ahead >= 0 && ahead <= most;
}

weir_status weir_loader_read(weir_loader *loader, int epoch, int64_t index, weir_batch **batch,
                             weir_error *err) {
    *batch = NULL;
    if (loader->process != getpid())
        return weir_fail(err, WEIR_ERR_USAGE,
                         "this loader was opened before a fork, which left its threads behind; "
                         "open one in each process. "
                         "It decodes ahead by itself, and needs no worker processes");
    if (epoch < 0 || epoch == INT_MAX || index < 0 || index >= loader->batches)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "there is no batch %lld of epoch %d: an epoch has %lld, and both count from 0",
            (long long)index, epoch, (long long)loader->batches);
    int batch_rows = loader->feed.ring.slot_rows;
    weir_feed_position wanted = {epoch, index * batch_rows};
    if (!is_near(loader, wanted)) seek(loader, wanted);
    loader->next.epoch = -1;
    for (; loader->next.rows < wanted.rows; loader->next.rows += batch_rows) {
        weir_batch *dropped = NULL;
        WEIR_TRY(take(loader, &dropped, err));
        weir_batch_release(dropped);
    }
    WEIR_TRY(take(loader, batch, err));
    loader->next = index + 1 < loader->batches
                       ? (weir_feed_position){epoch, wanted.rows + batch_rows}
                       : (weir_feed_position){epoch + 1};
    return WEIR_OK;
}

static json_t *describe_shape(const weir_loader *self) {
    weir_schema view = weir_imaging_view(self->feed.rule.imaging, self->data.schema);
    if (view.rank == 1) return json_pack("[i]", self->feed.ring.inputs);
    json_t *shape = json_array();
    for (int i = 0; i < view.rank; i++) weir_json_push(&shape, json_integer(view.shape[i]));
    return shape;
}

/* For each group of derived inputs: its column, what it is, and where it lies. */
static json_t *describe_derived(const weir_loader *self) {
    const weir_binding *binding = &self->data.main.binding;
    const weir_column *columns = self->data.schema->features;
    json_t *list = json_array();
    for (const weir_derived_source *from = binding->derived;
         from < binding->derived + binding->derived_count; from++)
        for (int i = 0, input = from->input; i < WEIR_DERIVATION_COUNT; i++) {
            const weir_derivation *each = &weir_derivations[i];
            if (!(from->derived & each->bit)) continue;
            json_t *column =
                columns ? weir_json_text(columns[from->source].name) : json_integer(from->source);
            weir_json_push(&list, json_pack("{so ss si si}", "column", column, "kind", each->name,
                                            "first", input, "count", each->inputs));
            input += each->inputs;
        }
    return list;
}

json_t *weir_loader_describe(const weir_loader *loader) {
    json_t *json = json_pack("{sI si sI ss}", "rows", (json_int_t)loader->rows, "batch",
                             loader->feed.batch_rows, "batches", (json_int_t)loader->batches,
                             "device", loader->plan.backend->name);
    weir_json_put(&json, "rank", json_integer(loader->feed.rule.share.index));
    weir_json_put(&json, "world_size", json_integer(loader->feed.rule.share.count));
    weir_json_put(&json, "digest", weir_json_checksum(loader->data.main.window.info->digest));
    weir_json_put(&json, "shape", describe_shape(loader));
    weir_schema_put_names(loader->data.schema, &json);
    weir_json_put(&json, "target_type", json_string(weir_model_output_type(loader->data.schema)));
    weir_json_put(&json, "scaling", weir_standards_to_json(&loader->feed.scaling.inputs));
    weir_json_put(&json, "derived", describe_derived(loader));
    weir_json_put(&json, "far_cells", json_integer(loader->feed.survey.far_cells));
    weir_json_put(&json, "plan", weir_plan_to_json(&loader->plan));
    return json;
}
