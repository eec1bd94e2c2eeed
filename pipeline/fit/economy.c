#include "pipeline/fit/economy.h"

enum { LEAST_RING_SLOTS = 2, LEAST_WINDOW_BYTES = 1 << 20, WIDEST_SPAN = 16 };

/* The search pushes each means for as long as it helps, from the cheapest up, until the training
 * fits. It then takes back whatever a later means has made needless. */
typedef struct search {
    const weir_economy_problem *problem;
    weir_economy best;
    weir_usage usage; /* Of the best. */
    weir_status status;
    weir_error *err;
} search;

static bool goes_on(const search *self) {
    return self->status == WEIR_OK && self->usage.excess_bytes > 0;
}

/* Adopts the economy if it fits or comes closer. */
static bool attempt(search *self, weir_economy economy) {
    weir_usage usage = {0};
    if (self->status == WEIR_OK)
        self->status = self->problem->weigh(self->problem->user, economy, &usage, self->err);
    if (self->status != WEIR_OK ||
        (usage.excess_bytes > 0 && usage.excess_bytes >= self->usage.excess_bytes))
        return false;
    self->best = economy;
    self->usage = usage;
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

/* A library may release its buffers only after several halvings. So a halving that does not help
 * ends the search only if slices change the result. */
static void thin_slices(search *self, int least_rows) {
    weir_economy next = self->best;
    for (int now = self->usage.batching.slice_rows; goes_on(self); now = next.slice_rows) {
        next.slice_rows = weir_batch_even_slice(weir_batch_rank_rows(self->usage.batching),
                                                WEIR_MAX((now + 1) / 2, least_rows));
        if (next.slice_rows >= now || next.slice_rows < least_rows) return;
        if (!attempt(self, next) && least_rows > 1) return;
    }
}

/* Tries ever longer spans until they stop helping. Short ones may not help at all, as in a stack of
 * dense layers. */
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
    if (goes_on(self) && next.window_bytes < self->best.window_bytes) attempt(self, next);
}

/* The next four start from an economy that fits, and look for a milder one that still does. */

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

/* The span that saves the most is not always the one that saves enough for the least work. */
static void try_other_spans(search *self) {
    for (int span = 1; span <= WIDEST_SPAN && self->best.recomputation.sixteenths > 1;
         span += (span + 1) / 2) {
        weir_economy next = self->best;
        next.recomputation = (weir_recomputation){next.recomputation.sixteenths - 1, span};
        if (attempt(self, next)) recompute_less(self);
    }
}

static void relax(search *self, weir_economy start) {
    widen_window(self, start.window_bytes);
    recompute_less(self);
    try_other_spans(self);
    weir_economy next = self->best;
    next.frugal = start.frugal;
    if (self->best.frugal) attempt(self, next);
    next = self->best;
    next.ring_slots = start.ring_slots;
    if (self->best.ring_slots < start.ring_slots) attempt(self, next);
}

weir_status weir_economy_search(const weir_economy_problem *problem, weir_economy *economy,
                                weir_usage *usage, weir_error *err) {
    const int normalised_rows = problem->normalised_rows;
    search self = {problem, problem->start, .err = err};
    WEIR_TRY(problem->weigh(problem->user, problem->start, &self.usage, err));
    shorten_ring(&self);
    shrink_workspace(&self);
    if (problem->may_narrow && !problem->window_reorders) narrow_window(&self);
    /* A recurrence needs many rows to be fast, so it loses less by recomputing than by slices. */
    if (problem->recurs) recompute(&self);
    if (problem->may_slice && normalised_rows == 0) thin_slices(&self, 1);
    recompute(&self);
    /* These two change the result. */
    if (problem->may_narrow) narrow_window(&self);
    if (problem->may_slice_statistics && normalised_rows > 0) thin_slices(&self, normalised_rows);
    if (self.usage.excess_bytes == 0) relax(&self, problem->start);
    *economy = self.best;
    *usage = self.usage;
    return self.status;
}
