/* Each slot of the ring is a batch. Taking it swaps its memory for a spare buffer, so the
 * feed goes on at once, and runs ahead from one epoch into the next. */
#include "pipeline/loader/loader.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arena.h"
#include "kernels/backend.h"
#include "pipeline/feed/split_rule.h"
#include "pipeline/fit/settings.h"
#include "pipeline/run/run.h"

/* The memory of a loader's batches. A batch leaves with its memory, so nothing is copied and
 * nothing that the caller keeps is overwritten; what comes back is used again. The pool lasts
 * until its loader has closed it and the last batch is back. It takes no lock, which a fork could
 * leave held. */

/* A loop holds its last batch while it asks for the next. */
enum { SPARE_BUFFERS = 2 };

typedef struct buffer_pool buffer_pool;

/* A batch with its memory. weir_batch_release, in weir.h, gives one back. */
typedef struct batch_buffer {
    weir_batch batch;
    buffer_pool *pool;
    void *memory;
} batch_buffer;

enum { HUGE_PAGE_BYTES = 2 << 20 };

struct buffer_pool {
    weir_backend *backend; /* Gone once the pool is closed. */
    void (*free_memory)(void *memory);
    size_t buffer_bytes;
    atomic_int holders; /* The loader, and each buffer that is out. */
    atomic_bool closed;
    _Atomic(batch_buffer *) spares[SPARE_BUFFERS];
};

static weir_status pool_open(buffer_pool **pool, weir_backend *backend, size_t buffer_bytes,
                             weir_error *err) {
    *pool = malloc(sizeof **pool);
    if (!*pool) return weir_fail_memory(err);
    **pool = (buffer_pool){backend,
                           weir_backend_uses_host_memory(backend) ? free : backend->ops->free_lent,
                           buffer_bytes, 1};
    return WEIR_OK;
}

static void discard(batch_buffer *buffer) {
    if (buffer) buffer->pool->free_memory(buffer->memory);
    free(buffer);
}

static void discard_spares(buffer_pool *pool) {
    for (int i = 0; i < SPARE_BUFFERS; i++) discard(atomic_exchange(&pool->spares[i], NULL));
}

static void release_pool(buffer_pool *pool) {
    if (--pool->holders > 0) return;
    discard_spares(pool); /* One may have come back just as the pool closed. */
    free(pool);
}

static void pool_close(buffer_pool *pool) {
    if (!pool) return;
    pool->closed = true;
    discard_spares(pool);
    release_pool(pool);
}

static weir_status allocate(const buffer_pool *pool, void **memory, weir_error *err) {
    weir_backend *backend = pool->backend;
    if (!weir_backend_uses_host_memory(backend))
        return backend->ops->lend(backend, pool->buffer_bytes, memory, err);
    size_t bytes = pool->buffer_bytes, page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    if (posix_memalign(memory, bytes < HUGE_PAGE_BYTES ? WEIR_ARENA_ALIGNMENT : page_bytes,
                       bytes) != 0)
        return weir_fail_memory(err);
    if (bytes >= HUGE_PAGE_BYTES)
        madvise(*memory, bytes - bytes % page_bytes, MADV_HUGEPAGE); /* Spares the TLB. */
    return WEIR_OK;
}

static weir_status make_buffer(buffer_pool *pool, batch_buffer **buffer, weir_error *err) {
    batch_buffer *made = calloc(1, sizeof *made);
    if (!made) return weir_fail_memory(err);
    made->pool = pool;
    weir_status status = allocate(pool, &made->memory, err);
    if (status == WEIR_OK)
        *buffer = made;
    else
        free(made);
    return status;
}

static weir_status pool_take(buffer_pool *pool, batch_buffer **buffer, weir_error *err) {
    *buffer = NULL;
    for (int i = 0; i < SPARE_BUFFERS && !*buffer; i++)
        *buffer = atomic_exchange(&pool->spares[i], NULL);
    if (!*buffer) WEIR_TRY(make_buffer(pool, buffer, err));
    pool->holders++;
    return WEIR_OK;
}

void weir_batch_release(weir_batch *batch) {
    if (!batch) return;
    batch_buffer *buffer = (batch_buffer *)batch;
    buffer_pool *pool = buffer->pool;
    for (int i = 0; i < SPARE_BUFFERS && buffer && !pool->closed; i++)
        buffer = atomic_exchange(&pool->spares[i], buffer);
    discard(buffer);
    release_pool(pool);
}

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
    buffer_pool *pool;
    batch_buffer *buffers[WEIR_RING_MOST_SLOTS]; /* By slot. */
    size_t x_bytes, buffer_bytes;                /* A buffer holds x, and then y. */
    int64_t rows, batches;
    weir_feed_position next; /* What the ring gives next; the epoch is -1 after a failure. */
};

/* With no model to go by, only rows that are known as sequences have their padding seen to. It
 * comes as 0, and among tokens as it is stored. */
static void feed_sequences(const weir_data *data, weir_feed_rule *rule) {
    const weir_schema *schema = data->schema;
    const bool has_tokens = weir_schema_holds_tokens(schema);
    if (schema->kind != WEIR_ROWS_SIGNAL && !weir_schema_is_sequence(schema)) return;
    rule->padding = data->sequence.padding;
    rule->shares_scale = schema->rank == 1;
    rule->plain_inputs |= has_tokens;
}

static weir_status choose_rule(const weir_loader *self, weir_train_options training,
                               const weir_loader_options *options, weir_feed_rule *rule,
                               weir_error *err) {
    *rule = (weir_feed_rule){
        .passes = options->validation ? WEIR_FEED_VALIDATION : WEIR_FEED_TRAINING,
        .share = {options->rank, options->world_size},
        .in_order = options->in_order,
        .plain_inputs = options->scale != 0 && weir_model_standardises(self->data.schema),
        .plain_targets = true};
    if (options->rank >= options->world_size)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--rank counts from 0, so %d needs a --world-size above it, not %d",
                         options->rank, options->world_size);
    if (rule->plain_inputs && (training.augment || training.resize))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--scale leaves these rows as they are stored, so it does not go with "
                         "--augment or --resize");
    if (weir_data_forecasts(&self->data) && (options->scale != 0 || training.quantiles))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--%s does not go with a loader's windows; leave it out",
                         training.quantiles ? "quantiles" : "scale");
    if (options->validation) rule->share = (weir_part){0, 1};
    if (options->in_order && training.augment)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "only shuffled rows are augmented; shuffle them, or leave out --augment");
    WEIR_TRY(weir_settings_resolve_feed(&training, &self->data, rule, err));
    feed_sequences(&self->data, rule);
    rule->split.has_stopping_rows = false; /* The other program decides when to stop. */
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
        return scale == 1
                   ? WEIR_OK
                   : weir_fail(
                         err, WEIR_ERR_USAGE,
                         "--scale is for images and other rows that are only multiplied, and those "
                         "of %s are standardised; leave it out, or give 1 for their own values",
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
    ring->borrows = true;
    ring->slot_count = WEIR_RING_MOST_SLOTS;
    ring->slot_rows = (int)WEIR_MIN(batch_rows, self->rows);
    weir_arena buffer = {0};
    weir_arena_take(&buffer, ring->slot_rows, ring->inputs * sizeof(float));
    self->x_bytes = buffer.used_bytes;
    weir_arena_take(&buffer, ring->slot_rows, ring->targets * sizeof(float));
    self->buffer_bytes = buffer.used_bytes;
    return WEIR_OK;
}

static void lay_out(weir_loader *self) {
    weir_plan *plan = &self->plan;
    weir_data_layout(&self->data, plan);
    weir_feed_layout(&self->feed, plan);
    bool on_host = weir_backend_uses_host_memory(plan->backend);
    weir_plan_allow(plan, on_host ? WEIR_MEMORY_HOST : WEIR_MEMORY_DEVICE,
                    weir_size_multiply(self->buffer_bytes, WEIR_RING_MOST_SLOTS + SPARE_BUFFERS),
                    "ring", "%d batches ahead, and %d in use", WEIR_RING_MOST_SLOTS, SPARE_BUFFERS);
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

static float *y_of(const weir_loader *self, const batch_buffer *buffer) {
    return (float *)((char *)buffer->memory + self->x_bytes);
}

static weir_status give_buffer(weir_loader *self, int slot, weir_error *err) {
    batch_buffer *buffer = NULL;
    WEIR_TRY(pool_take(self->pool, &buffer, err));
    self->buffers[slot] = buffer;
    weir_ring_set_memory(&self->feed.ring, slot, buffer->memory, y_of(self, buffer));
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
    WEIR_TRY(weir_data_init_any(&self->data, dataset, &training, WEIR_RUN_FORMAT, NULL,
                                options->scale == 0 ? WEIR_INPUTS_DERIVED : WEIR_INPUTS_PLAIN,
                                context, err));
    if (options->scale != 0 && weir_schema_is_measured(self->data.schema))
        WEIR_TRY(forgo_standardising(self, err));
    WEIR_TRY(override_scale(&self->data, options->scale, err));
    WEIR_TRY(choose_rule(self, training, options, &rule, err));
    WEIR_TRY(weir_feed_init(&self->feed, &self->data, rule, err));
    WEIR_TRY(size_batches(self, weir_batch_rows(&training, &self->data), err));
    WEIR_TRY(make_plan(self, context, err));
    WEIR_TRY(weir_data_open(&self->data, err));
    WEIR_TRY(weir_feed_open(&self->feed, context, err));
    WEIR_TRY(pool_open(&self->pool, self->plan.backend, self->buffer_bytes, err));
    for (int slot = 0; slot < WEIR_RING_MOST_SLOTS; slot++) WEIR_TRY(give_buffer(self, slot, err));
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
        if (loader->buffers[slot]) weir_batch_release(&loader->buffers[slot]->batch);
    pool_close(loader->pool);
    free(loader);
}

static weir_batch batch_in(const weir_loader *self, const batch_buffer *buffer, int rows) {
    const weir_schema *schema = self->data.schema;
    weir_batch batch = {rows, buffer->memory};
    void *y = y_of(self, buffer);
    if (self->feed.weight_column > 0)
        batch.weights = y_of(self, buffer) + (size_t)rows * self->feed.weight_column;
    if (schema->task == WEIR_TASK_CLASSIFICATION) batch.classes = y;
    if (weir_model_predicts_float64(schema)) {
        batch.targets_f64 = y;
        y = batch.targets_f64 + (size_t)rows * weir_schema_target_values(schema) *
                                    WEIR_MAX(self->feed.rule.forecast.horizon, 1);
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
    batch_buffer *buffer = self->buffers[index];
    buffer->batch = batch_in(self, buffer, slot->rows);
    WEIR_TRY(give_buffer(self, index, err));
    weir_status status = weir_ring_release(ring, slot, err);
    if (status == WEIR_OK)
        *batch = &buffer->batch;
    else
        weir_batch_release(&buffer->batch);
    return status;
}

/* Whether to reach `wanted` by dropping batches. Where a chunk is a row, seeking is cheaper. */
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
    if (weir_data_forecasts(&self->data))
        return weir_shape_to_json(self->feed.stretches.cutter.task.input);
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

static json_t *describe_windows(const weir_loader *self) {
    const weir_forecast *forecast = &self->feed.rule.forecast;
    const weir_forecast_shape shape = self->feed.stretches.cutter.task.forecast;
    return json_pack("{si si si so so}", "lookback", forecast->lookback, "horizon",
                     forecast->horizon, "future_channels",
                     shape.known_channels ? shape.future_channels : 0, "channels",
                     weir_forecast_channels_to_json(forecast), "target_scaling",
                     weir_standards_to_json(&self->feed.scaling.targets));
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
    if (loader->feed.scaling.padding.steps > 0)
        weir_json_put(&json, "padding", weir_padding_to_json(&loader->feed.scaling.padding));
    weir_json_put(&json, "derived", describe_derived(loader));
    if (weir_data_forecasts(&loader->data))
        weir_json_put(&json, "forecast", describe_windows(loader));
    weir_json_put(&json, "far_cells", json_integer(loader->feed.survey.far_cells));
    weir_json_put(&json, "plan", weir_plan_to_json(&loader->plan));
    return json;
}
