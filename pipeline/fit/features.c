#include "pipeline/fit/features.h"

#include "base/context.h"
#include "pipeline/feed/pass.h"
#include "pipeline/fit/net.h"

enum { WINDOW_BYTES = 4 << 20 };

typedef struct extraction {
    const weir_settings *settings;
    weir_net net;
    weir_ring ring;
    weir_imaging imaging;
    weir_window windows[2]; /* Of the images: the main dataset's, and any of --val-data. */
    int window_count;
    float *weights; /* On the host. A CPU computes with these very ones. */
    weir_pool *pool;
    weir_progress progress;
    double reported_seconds;
} extraction;

/* The settings that train on features: these, those of the head that comes first, or none. */
static const weir_settings *reader_of(const weir_settings *settings) {
    if (settings->first) settings = settings->first;
    return settings->features_key ? settings : NULL;
}

/* A CPU's activations should stay in its cache, and a card wants to be full. */
static int batch_rows(const weir_model *backbone, const weir_backend *backend) {
    const bool on_cpu = weir_backend_uses_host_memory(backend);
    const int rows = (on_cpu ? 1 << 22 : 1 << 24) / weir_graph_widest(&backbone->graph);
    return rows < 4 ? WEIR_MAX(rows, 1) : WEIR_MIN(rows - rows % 4, 256);
}

static weir_status init(extraction *self, const weir_data *data, weir_backend *backend,
                        weir_error *err) {
    const weir_model *backbone = &self->settings->backbone;
    const int rows = batch_rows(backbone, backend);
    weir_window_init(&self->windows[self->window_count++], data->main.window.dataset, WINDOW_BYTES,
                     data->threads);
    if (weir_data_has_val(data))
        weir_window_init(&self->windows[self->window_count++], data->val.window.dataset,
                         WINDOW_BYTES, data->threads);
    self->ring = (weir_ring){1, rows, backbone->inputs};
    return weir_net_init(&self->net, (weir_net_config){backbone, backend, 1, rows, rows}, err);
}

static void lay_out(extraction *self, const weir_data *data, weir_plan *plan) {
    weir_ring_layout(&self->ring, plan);
    weir_net_layout(&self->net, plan);
    for (int i = 0; i < self->window_count; i++) weir_window_layout(&self->windows[i], plan);
    weir_imaging_layout(&self->imaging, self->settings->feed.imaging, data->schema, data->threads,
                        weir_plan_host(plan));
    self->weights =
        weir_backend_uses_host_memory(plan->backend)
            ? self->net.regions[WEIR_REGION_WEIGHTS]
            : weir_arena_take(weir_plan_host(plan), self->settings->backbone.graph.weight_floats,
                              sizeof(float));
    weir_plan_name(plan, "features", "the backbone's weights, and room for an image");
    weir_plan_allow(plan, WEIR_MEMORY_HOST, (size_t)self->imaging.workers * WEIR_THREAD_BYTES,
                    "features", "its threads");
}

/* A training of the whole model holds its weights on the back end and its best ones on the host,
 * and has not yet taken that memory. */
static void deduct_weights(weir_footprint *needs, const weir_settings *settings,
                           const weir_backend *backend) {
    const size_t bytes = settings->model.graph.weight_floats * sizeof(float);
    const weir_memory places[] = {WEIR_MEMORY_HOST, weir_backend_uses_host_memory(backend)
                                                        ? WEIR_MEMORY_HOST
                                                        : WEIR_MEMORY_DEVICE};
    for (int i = 0; i < WEIR_COUNT(places); i++)
        needs->arena_bytes[places[i]] = weir_size_subtract(needs->arena_bytes[places[i]], bytes);
}

weir_status weir_features_want(weir_data *data, const weir_settings *settings,
                               weir_backend *backend, weir_footprint *most, weir_error *err) {
    extraction self = {reader_of(settings)};
    data->is_unread &= self.settings == settings;
    if (!self.settings) return WEIR_OK;
    if (!weir_data_features(data, self.settings->features_key))
        WEIR_TRY(weir_data_add_features(data, self.settings->features_key,
                                        self.settings->backbone.outputs, err));
    weir_plan counter = {.backend = backend};
    const weir_status status = init(&self, data, backend, err);
    if (status == WEIR_OK) lay_out(&self, data, &counter);
    weir_net_free(&self.net);
    weir_footprint needs = weir_plan_footprint(&counter);
    if (settings->first) deduct_weights(&needs, settings, backend);
    /* The driver and its libraries are loaded once, and the training counts them. */
    if (!weir_backend_uses_host_memory(backend)) needs.other_bytes[WEIR_MEMORY_DEVICE] = 0;
    *most = weir_footprint_max(*most, needs);
    return status;
}

void weir_features_allow(weir_plan *plan, weir_footprint most) {
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        weir_plan_allow(plan, memory, weir_footprint_bytes(most, memory), "features",
                        "to run the backbone once over the rows");
}

/* Rows that the workers share, on their way into the slot. */
typedef struct delivery {
    const extraction *self;
    const weir_binding *binding;
    float *inputs;
    weir_stored_row rows[WEIR_MOST_SHARING_WORKERS];
} delivery;

static void prepare_row(void *user, int row, int worker) {
    static const weir_scaling none; /* Features are only of rows that nothing is fitted to. */
    const delivery *to = user;
    weir_imaging_prepare(&to->self->imaging, (weir_imaging_job){&none, to->binding, NULL, worker},
                         to->rows[row].x, to->inputs + (size_t)row * to->self->ring.inputs);
}

/* The targets go straight to the file. */
static weir_status fill_slot(extraction *self, weir_pass *pass, weir_data_source *into,
                             weir_slot *slot, weir_error *err) {
    const size_t target_bytes =
        weir_schema_target_values(&pass->window->info->schema) * sizeof(float);
    delivery to = {self, &into->binding};
    for (int filled = 0, count = 0; filled < slot->rows; filled += count) {
        WEIR_TRY(weir_pass_next(pass, to.rows, WEIR_MIN(WEIR_COUNT(to.rows), slot->rows - filled),
                                &count, err));
        if (count == 0) return weir_pass_fail_for_rows(pass, err);
        to.inputs = slot->x + (size_t)filled * self->ring.inputs;
        weir_pool_share(self->pool, count, prepare_row, &to);
        for (int i = 0; i < count; i++)
            WEIR_TRY(weir_spill_write_at(&into->features,
                                         weir_window_targets_at(&into->window, to.rows[i].number),
                                         to.rows[i].y, target_bytes, err));
    }
    return WEIR_OK;
}

static weir_status infer_slot(extraction *self, weir_data_source *into, int64_t first_row,
                              weir_error *err) {
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(&self->ring, &slot, err));
    WEIR_TRY(weir_net_infer(&self->net, slot, err));
    WEIR_TRY(weir_net_read_outputs(&self->net, 0, slot->rows, err));
    WEIR_TRY(weir_spill_write_at(&into->features, weir_window_features_at(&into->window, first_row),
                                 self->net.outputs,
                                 (size_t)weir_window_features_at(&into->window, slot->rows), err));
    self->progress.done += slot->rows;
    return weir_ring_release(&self->ring, slot, err);
}

static weir_status extract(extraction *self, weir_window *images, weir_data_source *into,
                           const weir_context *context, weir_error *err) {
    weir_pass pass;
    WEIR_TRY(weir_window_open(images, err));
    weir_pass_begin(&pass, images, (weir_pass_config){0});
    for (int64_t row = 0; row < images->info->rows; row += self->ring.slot_rows) {
        weir_slot *slot = NULL;
        WEIR_TRY(weir_ring_claim(&self->ring, &slot, err));
        slot->rows = (int)WEIR_MIN(self->ring.slot_rows, images->info->rows - row);
        WEIR_TRY(fill_slot(self, &pass, into, slot, err));
        WEIR_TRY(weir_ring_publish(&self->ring, slot, err));
        WEIR_TRY(infer_slot(self, into, row, err));
        if (weir_progress_due(&self->reported_seconds))
            WEIR_TRY(weir_progress_report(context, self->progress, err));
    }
    return WEIR_OK;
}

static weir_status load_weights(extraction *self, weir_error *err) {
    const weir_settings *settings = self->settings;
    float *own = self->net.regions[WEIR_REGION_WEIGHTS];
    WEIR_TRY(weir_settings_start_weights(settings, &settings->backbone, NULL, self->weights, err));
    if (own == self->weights) return WEIR_OK;
    return weir_net_write(&self->net, 0, own, self->weights,
                          settings->backbone.graph.weight_floats * sizeof(float), err);
}

static weir_status compute(extraction *self, weir_data *features, weir_plan *plan,
                           const weir_context *context, weir_error *err) {
    const bool convolves = weir_graph_convolves(&self->settings->backbone.graph);
    WEIR_TRY(weir_plan_begin(plan, context, (weir_device_use){convolves}, err));
    WEIR_TRY(init(self, features, plan->backend, err));
    lay_out(self, features, plan);
    WEIR_TRY(weir_plan_open(plan, err));
    lay_out(self, features, plan);
    WEIR_TRY(weir_ring_open(&self->ring, err));
    WEIR_TRY(weir_net_open(&self->net, &self->ring, err));
    WEIR_TRY(weir_pool_open(&self->pool, self->imaging.workers, err));
    WEIR_TRY(load_weights(self, err));
    for (int i = 0; i < self->window_count; i++)
        self->progress.total += self->windows[i].info->rows;
    for (int i = 0; i < self->window_count; i++)
        WEIR_TRY(extract(self, &self->windows[i], i == 0 ? &features->main : &features->val,
                         context, err));
    return WEIR_OK;
}

weir_status weir_features_compute(weir_data *data, const weir_settings *settings,
                                  const weir_context *context, weir_error *err) {
    extraction self = {reader_of(settings), .progress = {"features", "rows"},
                       .reported_seconds = weir_host_seconds()};
    weir_data *features =
        self.settings ? weir_data_features(data, self.settings->features_key) : NULL;
    if (!features || features->main.features.size_bytes > 0) return WEIR_OK;
    weir_context quiet = *context; /* The training has said what there is to say of the device. */
    quiet.notice = NULL;
    weir_plan plan = {0};
    const weir_status status = compute(&self, features, &plan, &quiet, err);
    weir_pool_close(self.pool);
    for (int i = 0; i < self.window_count; i++) weir_window_close(&self.windows[i]);
    weir_net_free(&self.net);
    weir_plan_close(&plan);
    return status;
}
