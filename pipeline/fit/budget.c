/* Each means is pushed for as long as it helps, from the cheapest up, until the training fits. What
 * a later means has made needless is then taken back. */
#include "pipeline/fit/budget.h"

enum { LEAST_RING_SLOTS = 2, LEAST_WINDOW_BYTES = 1 << 20, WIDEST_SPAN = 16 };

typedef struct search {
    weir_scales *scales;
    weir_economy best;
    weir_weighing weighing; /* Of the best. */
    weir_status status;
    weir_error *err;
} search;

static bool goes_on(const search *self) {
    return self->status == WEIR_OK && self->weighing.excess_bytes > 0;
}

/* Adopts the economy if it fits or comes closer. */
static bool attempt(search *self, weir_economy economy) {
    weir_weighing weighing = {0};
    if (self->status == WEIR_OK)
        self->status = self->scales->weigh(self->scales, economy, &weighing, self->err);
    if (self->status != WEIR_OK ||
        (weighing.excess_bytes > 0 && weighing.excess_bytes >= self->weighing.excess_bytes))
        return false;
    self->best = economy;
    self->weighing = weighing;
    return true;
}

static void shorten_ring(search *self) {
    weir_economy next = self->best;
    while (goes_on(self) && --next.ring_slots >= LEAST_RING_SLOTS) attempt(self, next);
}

static void shrink_workspace(search *self) {
    weir_economy next = self->best;
    next.frugal = true;
    if (goes_on(self)) attempt(self, next);
}

/* A library's buffers may be given up only some halvings on, so where slices are harmless all are
 * tried. */
static void thin_slices(search *self, int least_rows) {
    weir_economy next = self->best;
    for (int now = self->weighing.slice_rows; goes_on(self); now = next.slice_rows) {
        next.slice_rows =
            weir_net_even_slice(self->weighing.batch_rows, WEIR_MAX((now + 1) / 2, least_rows));
        if (next.slice_rows >= now || next.slice_rows < least_rows) return;
        if (!attempt(self, next) && least_rows > 1) return;
    }
}

/* A span may be too short to help and a longer one still do so, as in a stack of dense layers. */
static void recompute(search *self) {
    weir_economy next = self->best;
    next.recomputation = (weir_recomputation){WEIR_ALL_SIXTEENTHS, 1};
    for (bool helped = false; goes_on(self) && next.recomputation.span <= WIDEST_SPAN;) {
        bool helps = attempt(self, next);
        if (helped && !helps) return;
        helped = helps;
        next.recomputation.span += (next.recomputation.span + 1) / 2;
    }
}

static void narrow_window(search *self) {
    weir_economy next = self->best;
    next.window_bytes = LEAST_WINDOW_BYTES;
    if (goes_on(self) && self->scales->may_narrow_window &&
        next.window_bytes < self->best.window_bytes)
        attempt(self, next);
}

/* Each of these holds an economy that fits, and looks for a milder one that still does. */

static void widen_window(search *self, int64_t whole_bytes) {
    weir_economy next = self->best;
    for (next.window_bytes = whole_bytes; next.window_bytes > self->best.window_bytes;
         next.window_bytes /= 2)
        attempt(self, next);
}

static void recompute_less(search *self) {
    weir_economy next = self->best;
    for (int unfit = -1; self->best.recomputation.sixteenths - unfit > 1;) {
        next.recomputation.sixteenths = (unfit + self->best.recomputation.sixteenths) / 2;
        if (!attempt(self, next)) unfit = next.recomputation.sixteenths;
    }
}

static void take_back(search *self, weir_economy start) {
    widen_window(self, start.window_bytes);
    recompute_less(self);
    weir_economy next = self->best;
    next.frugal = start.frugal;
    if (self->best.frugal) attempt(self, next);
    next = self->best;
    next.ring_slots = start.ring_slots;
    if (self->best.ring_slots < start.ring_slots) attempt(self, next);
}

weir_status weir_economy_choose(weir_scales *scales, weir_economy *economy, size_t *excess_bytes,
                                weir_error *err) {
    search self = {scales, *economy, {.excess_bytes = SIZE_MAX}, WEIR_OK, err};
    WEIR_TRY(scales->weigh(scales, *economy, &self.weighing, err));
    int normalised_rows = weir_model_normalised_rows(scales->model);
    shorten_ring(&self);
    shrink_workspace(&self);
    if (scales->window_is_harmless) narrow_window(&self);
    if (scales->may_slice && normalised_rows == 0) thin_slices(&self, 1);
    recompute(&self);
    narrow_window(&self);
    if (scales->may_slice_statistics && normalised_rows > 0) thin_slices(&self, normalised_rows);
    if (self.weighing.excess_bytes == 0) take_back(&self, *economy);
    *economy = self.best;
    *excess_bytes = self.weighing.excess_bytes;
    return self.status;
}

static void add(json_t **list, const char *name, bool changes_result, json_t *detail) {
    weir_json_push(list, json_pack("{ss so sb}", "name", name, "detail", detail, "changes_result",
                                   changes_result));
}

static void describe_slices(const weir_net_config *net, json_t **list) {
    if (net->slice_rows == weir_net_share_rows(net)) return;
    bool normalises = weir_model_normalised_rows(net->model) > 0;
    add(list, "micro-batches", normalises,
        json_sprintf(
            "%d of the batch's %d rows at a time; %s", net->slice_rows, weir_net_share_rows(net),
            normalises
                ? "batch norm takes its statistics over those alone, which changes the result"
                : "the mathematics is the same, and the time about so"));
}

json_t *weir_economy_describe(const weir_trainer *trainer) {
    enum { PASSES = 3 }; /* Going back takes twice the work of going forward. */
    const weir_net *net = trainer->learners->net;
    const weir_data *data = trainer->feed.data;
    json_t *list = json_array();
    if (trainer->feed.ring.slot_count < WEIR_RING_MOST_SLOTS)
        add(&list, "ring", false,
            json_sprintf("%d slots instead of %d; a step may wait for data more often",
                         trainer->feed.ring.slot_count, WEIR_RING_MOST_SLOTS));
    if (net->config.frugal)
        add(&list, "workspace", false,
            json_string("the least that will do; convolutions may be slower"));
    describe_slices(&net->config, &list);
    double share =
        net->graphs[WEIR_NET_TRAIN].repeated_work /
        (PASSES * weir_model_work(net->config.model) * weir_net_share_rows(&net->config));
    if (net->config.recomputation.sixteenths > 0)
        add(&list, "recomputation", false,
            json_sprintf("activations are computed again on the way back; the same result in about "
                         "%.0f%% more time",
                         fmax(1, 100 * share)));
    bool reorders = data->main.window.info->chunk_rows > 1;
    if (data->window_bytes < trainer->learners->settings->options.window_bytes)
        add(&list, "shuffle window", reorders,
            json_sprintf("%s instead of %s; %s", weir_size_text(data->window_bytes).text,
                         weir_size_text(trainer->learners->settings->options.window_bytes).text,
                         reorders ? "rows are mixed less, which changes the result"
                                  : "images are decoded in every epoch"));
    return list;
}
