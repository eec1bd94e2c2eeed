#include "pipeline/graph/passes.h"

#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/grow.h"
#include "pipeline/graph/operation.h"

enum { REGION_SHIFT = 59 };
_Static_assert(sizeof(void *) == sizeof(uint64_t), "an address holds a region and an offset");

static uint64_t bits_of(const void *address) { return (uintptr_t)address; }
static uint64_t offset_in(uint64_t bits) { return bits & ((1ULL << REGION_SHIFT) - 1); }

void *weir_address(weir_region region, uint64_t at) {
    const uint64_t bits = (uint64_t)region << REGION_SHIFT | offset_in(at);
    void *address = NULL;
    memcpy(&address, &bits, sizeof address);
    return address;
}

int weir_address_value(const void *address) {
    const uint64_t bits = bits_of(address);
    return bits >> REGION_SHIFT == WEIR_REGION_TEMPORARY ? (int)offset_in(bits) : 0;
}

void weir_step_resolve(weir_step *step, float *const regions[WEIR_REGION_COUNT]) {
    for (weir_op *op = step->ops; op < step->ops + step->op_count; op++)
        for (int i = 0; i < weir_op_buffer_count(op); i++) {
            const uint64_t bits = bits_of(weir_op_buffer(op, i));
            char *base = bits ? (char *)regions[bits >> REGION_SHIFT] : NULL;
            weir_op_set_buffer(op, i, base ? base + offset_in(bits) : NULL);
        }
}

void weir_sequence_free(weir_sequence *sequence) {
    free(sequence->ops);
    free(sequence->nodes);
    free(sequence->values);
    *sequence = (weir_sequence){0};
}

void weir_sequence_add(weir_sequence *s, const weir_op *op, int node) {
    s->failed = s->failed || !weir_grow(&s->ops, s->op_count, sizeof *op) ||
                !weir_grow(&s->nodes, s->op_count, sizeof node);
    if (s->failed) return;
    s->ops[s->op_count] = *op;
    s->nodes[s->op_count++] = node;
}

void *weir_sequence_add_value(weir_sequence *s, weir_value value) {
    do {
        if ((s->failed = s->failed || !weir_grow(&s->values, s->value_count, sizeof value)))
            return NULL;
        s->values[s->value_count++] = value;
    } while (s->value_count == 1); /* 0 stands for none. */
    return weir_address(WEIR_REGION_TEMPORARY, s->value_count - 1);
}

/* Runs its statement for each value `v` that the operation names, as its buffer number `slot`. */
#define EACH_VALUE(v, op)                                                                          \
    for (int slot = 0, v; slot < weir_op_buffer_count(op); slot++)                                 \
        if (((v) = weir_address_value(weir_op_buffer(op, slot))) != 0)

static bool names(const weir_op *op, int value) {
    EACH_VALUE (v, op)
        if (v == value) return true;
    return false;
}

/* Over the operations before `end`. A value that none of them names is left with -1. */
static void find_lifetimes(weir_sequence *s, int end) {
    for (int v = 0; v < s->value_count; v++) {
        s->values[v].first = s->values[v].last = -1;
        s->values[v].alias = v;
    }
    for (int i = 0; i < end; i++)
        EACH_VALUE (v, &s->ops[i]) {
            if (s->values[v].first < 0) s->values[v].first = i;
            s->values[v].last = i;
        }
}

/* The operation, on the values that now stand for its own. */
static weir_op with_aliases(const weir_sequence *s, const weir_op *op) {
    weir_op alias = *op;
    EACH_VALUE (v, op)
        weir_op_set_buffer(&alias, slot, weir_address(WEIR_REGION_TEMPORARY, s->values[v].alias));
    return alias;
}

static void find_forward_pass(const weir_sequence *s, int *first, int *end) {
    for (*first = 0; *first < s->op_count && s->nodes[*first] < 0;) ++*first;
    for (*end = *first; *end < s->op_count && s->nodes[*end] >= 0;) ++*end;
}

/* The sequence takes over the operations of `made`. */
static void replace_ops(weir_sequence *s, const weir_sequence *made) {
    free(s->ops);
    free(s->nodes);
    *s = (weir_sequence){made->ops,      made->nodes,    s->values,
                         made->op_count, s->value_count, s->failed || made->failed};
}

/* Fusing. The back end is asked of each operation in turn. */

static void mark_last_uses(const weir_sequence *s, weir_op *op, int position) {
    op->last_uses = 0;
    EACH_VALUE (v, op)
        if (s->values[v].last <= position) op->last_uses |= (uint16_t)(1U << slot);
}

/* A result that could overwrite the value between two merged operations may now overwrite whatever
 * that one could. */
static void inherit_overwrites(weir_sequence *s, const weir_op *merged, const weir_op *second) {
    EACH_VALUE (v, merged) {
        const int between = s->values[v].overwrites[0];
        if (between && names(second, between) && !names(merged, between))
            memcpy(s->values[v].overwrites, s->values[between].overwrites,
                   sizeof s->values->overwrites);
    }
}

void weir_pass_fuse(weir_sequence *s, weir_backend *backend) {
    if (s->failed) return;
    find_lifetimes(s, s->op_count);
    int kept = 0, group = 0;
    for (int i = 0; i < s->op_count; i++) {
        weir_op next = s->ops[i];
        mark_last_uses(s, &next, i);
        const weir_fusion fusion =
            kept > 0 ? backend->ops->fuse(backend, s->ops + group, kept - group, &next)
                     : WEIR_FUSION_NONE;
        if (fusion == WEIR_FUSION_MERGED) {
            mark_last_uses(s, &s->ops[kept - 1], i);
            inherit_overwrites(s, &s->ops[kept - 1], &next);
            continue;
        }
        if (fusion == WEIR_FUSION_NONE)
            group = kept;
        else
            s->ops[kept - 1].fused = (uint8_t)fusion;
        s->nodes[kept] = s->nodes[i];
        s->ops[kept++] = next;
    }
    s->op_count = kept;
}

/* Rematerialising. Going forward, an alias stands for the value, until that is written again just
 * before it is first read on the way back. */

/* False if the operation's definition has no cheap way to repeat it. */
static bool make_again(const weir_sequence *s, const weir_graph *graph, int i, weir_op *op) {
    const weir_op_def *def = graph->nodes[s->nodes[i]].layer.def;
    *op = s->ops[i];
    op->fused = WEIR_FUSION_NONE;
    return def->rematerialise && def->rematerialise(op);
}

/* The operation's result, if that is kept for going back but all else that it names outlives it. */
static int result_to_drop(const weir_sequence *s, int i, int forward_end) {
    int result = 0;
    EACH_VALUE (v, &s->ops[i])
        if (s->values[v].first == i && !s->values[v].saved) result = v;
    if (!result || s->values[result].last < forward_end) return 0;
    EACH_VALUE (v, &s->ops[i])
        if (s->values[v].last < s->values[result].last) return 0;
    return result;
}

/* One that the operation reads and that has not been written again yet, or 0. */
static int dropped_input(const weir_sequence *s, int i) {
    EACH_VALUE (v, &s->ops[i])
        if (s->values[v].alias != v && s->values[v].first != i) return v;
    return 0;
}

static void restore_inputs(weir_sequence *s, const weir_graph *graph, int i, weir_sequence *to) {
    for (int v; (v = dropped_input(s, i)) != 0;) {
        for (int earlier; (earlier = dropped_input(s, s->values[v].first)) != 0;) v = earlier;
        weir_op again;
        make_again(s, graph, s->values[v].first, &again);
        weir_sequence_add(to, &again, -1);
        s->values[v].alias = v;
    }
}

/* A new value like `v`, which may overwrite those that now stand for what `v` may. */
static void give_alias(weir_sequence *s, int v) {
    weir_value like = s->values[v];
    for (int j = 0; j < WEIR_COUNT(like.overwrites); j++)
        like.overwrites[j] = s->values[like.overwrites[j]].alias;
    const int alias = weir_address_value(weir_sequence_add_value(s, like));
    s->values[v].alias = alias;
}

void weir_pass_rematerialise(weir_sequence *s, const weir_graph *graph) {
    if (s->failed) return;
    weir_sequence to = {0};
    int first, end;
    find_forward_pass(s, &first, &end);
    find_lifetimes(s, s->op_count);
    for (int i = first; i < end && !s->failed; i++) {
        weir_op again;
        const int result = make_again(s, graph, i, &again) ? result_to_drop(s, i, end) : 0;
        if (result) give_alias(s, result);
    }
    for (int i = 0; i < s->op_count && !s->failed; i++) {
        if (i >= end && !s->ops[i - 1].fused)
            for (int j = i; j == i || s->ops[j - 1].fused; j++) restore_inputs(s, graph, j, &to);
        const weir_op op = with_aliases(s, &s->ops[i]);
        weir_sequence_add(&to, &op, s->nodes[i]);
    }
    replace_ops(s, &to);
}

/* Recomputing. A unit is the operations of one node, with any that are fused to them, and is
 * repeated whole or not at all. A block ends before a unit with a kernel and after one whose result
 * is read twice, but not inside a short branch, such as a residual's body: that would keep two
 * tensors for one. A long branch, as across a U-Net, is kept whatever is cut beneath it. */

enum { SHORT_BRANCH_KERNELS = 8 };

/* Of the place before an operation of the forward pass. */
typedef struct boundary {
    int unit;    /* The first operation of its unit. */
    int kernels; /* Nodes before it that have one. */
    bool follows_fork, is_in_branch;
    bool is_checkpoint; /* What crosses it is kept. */
    bool is_missed;     /* The unit that begins here must be repeated now. */
} boundary;

typedef struct recomputer {
    weir_sequence *from, to;
    const weir_graph *graph;
    int first, end;       /* Of the forward pass. */
    boundary *boundaries; /* (end + 1) */
    double work;
} recomputer;

static bool begins_node(const weir_sequence *s, int i) {
    return s->nodes[i] >= 0 && (i == 0 || s->nodes[i] != s->nodes[i - 1]);
}

static bool has_kernel(const recomputer *r, int i) {
    return begins_node(r->from, i) &&
           weir_node_has_kernel(r->graph, &r->graph->nodes[r->from->nodes[i]]);
}

static int after_unit(const recomputer *r, int i) {
    for (i++; i < r->end && r->boundaries[i].unit != i;) i++;
    return i;
}

static void find_boundaries(recomputer *r) {
    const weir_sequence *s = r->from;
    boundary *at = r->boundaries;
    for (int i = 0; i < r->end; i++) {
        const bool continues = i > r->first && (s->ops[i - 1].fused || !begins_node(s, i));
        at[i].unit = continues ? at[i - 1].unit : i;
        at[i + 1].kernels = at[i].kernels + has_kernel(r, i);
    }
    for (const weir_value *v = s->values + 1; v < s->values + s->value_count; v++) {
        if (v->first < 0 || v->saved) continue;
        const int ready = after_unit(r, v->first);
        const bool is_short = at[v->last].kernels - at[ready].kernels < SHORT_BRANCH_KERNELS;
        at[ready].follows_fork |= ready < r->end && v->last >= after_unit(r, ready);
        for (int i = ready + 1; is_short && i <= v->last; i++) at[i].is_in_branch = true;
    }
}

static bool ends_block(const recomputer *r, int i) {
    const boundary *at = &r->boundaries[i];
    return i == r->end ||
           (at->unit == i && !at->is_in_branch && (at->follows_fork || has_kernel(r, i)));
}

/* A value that is not kept is left with no alias. */
static void choose_kept(recomputer *r, weir_recomputation how) {
    int blocks = 0, stop = r->first;
    for (int i = r->first + 1; i <= r->end; i++) blocks += ends_block(r, i);
    const int64_t recomputed =
        weir_divide_up((int64_t)blocks * how.sixteenths, WEIR_ALL_SIXTEENTHS);
    for (int done = 0; done < recomputed;)
        if (ends_block(r, ++stop))
            r->boundaries[stop].is_checkpoint = ++done == recomputed || done % how.span == 0;
    for (weir_value *v = r->from->values + 1; v < r->from->values + r->from->value_count; v++) {
        bool kept = v->saved || v->first < r->first || v->first >= stop;
        for (int i = v->first + 1; !kept && i <= v->last; i++)
            kept = r->boundaries[i].is_checkpoint;
        if (!kept) v->alias = 0;
    }
}

static void repeat(recomputer *r, int i) {
    weir_sequence *s = r->from;
    const weir_node *node = &r->graph->nodes[s->nodes[i]];
    EACH_VALUE (v, &s->ops[i])
        if (s->values[v].first == i) give_alias(s, v);
    weir_op op = with_aliases(s, &s->ops[i]);
    if (node->layer.def->repeat) node->layer.def->repeat(&op);
    if (begins_node(s, i)) r->work += weir_node_work(node);
    weir_sequence_add(&r->to, &op, s->nodes[i]);
}

static bool miss_what_it_reads(recomputer *r, int i) {
    bool missed = false;
    EACH_VALUE (v, &r->from->ops[i]) {
        const weir_value *value = &r->from->values[v];
        if (value->alias == 0)
            missed = r->boundaries[r->boundaries[value->first].unit].is_missed = true;
    }
    return missed;
}

/* Computes again what the fused operations from `group` on read, and whatever that takes. */
static void recall(recomputer *r, int group) {
    boundary *at = r->boundaries;
    bool missed = miss_what_it_reads(r, group);
    while (r->from->ops[group++].fused) missed |= miss_what_it_reads(r, group);
    for (int i = r->end - 1; missed && i >= r->first; i--)
        if (at[at[i].unit].is_missed) miss_what_it_reads(r, i);
    for (int i = r->first; missed && i < r->end; i++)
        if (at[at[i].unit].is_missed) repeat(r, i);
    for (int i = r->first; missed && i < r->end; i++) at[i].is_missed = false;
}

double weir_pass_recompute(weir_sequence *s, const weir_graph *graph, weir_recomputation how) {
    recomputer r = {s, .graph = graph};
    if (s->failed || how.sixteenths == 0) return 0;
    find_forward_pass(s, &r.first, &r.end);
    if ((s->failed = !(r.boundaries = calloc((size_t)r.end + 1, sizeof *r.boundaries)))) return 0;
    find_lifetimes(s, r.end);
    for (const weir_op *op = s->ops + r.end; op < s->ops + s->op_count; op++)
        if (op->kind == WEIR_OP_LOSS) s->values[weir_address_value(op->loss.y)].last = r.end;
    find_boundaries(&r);
    choose_kept(&r, how);
    for (int i = 0; i < s->op_count && !s->failed; i++) {
        if (i >= r.end && !s->ops[i - 1].fused) recall(&r, i);
        const weir_op op = i < r.end ? s->ops[i] : with_aliases(s, &s->ops[i]);
        weir_sequence_add(&r.to, &op, s->nodes[i]);
    }
    free(r.boundaries);
    replace_ops(s, &r.to);
    return r.work;
}

/* Placing. A value's alias is the one whose memory it has. */

static int group_start(const weir_sequence *s, int i) {
    while (i > 0 && s->ops[i - 1].fused == WEIR_FUSION_AT_ONCE) i--;
    return i;
}

/* Of operations that run at once, none of the others may need what is overwritten, unless they
 * made it. */
static bool may_overwrite(const weir_sequence *s, int result, int source) {
    const int i = s->values[result].first;
    if (!source || s->values[source].last != i || s->values[source].bytes < s->values[result].bytes)
        return false;
    for (int j = group_start(s, i); j < i && s->values[source].first < group_start(s, i); j++)
        if (names(&s->ops[j], source)) return false;
    return true;
}

/* Of two, it takes the newer, which a fused operation may never have had to write. */
static void overwrite(weir_sequence *s, int result) {
    weir_value *values = s->values;
    int chosen = 0;
    for (int j = 0; j < WEIR_COUNT(values->overwrites); j++) {
        const int source = values[result].overwrites[j];
        if (may_overwrite(s, result, source) && values[source].first > values[chosen].first)
            chosen = source;
    }
    if (!chosen) return;
    values[result].alias = values[chosen].alias;
    values[chosen].last = -1; /* No other result may take it. */
}

void weir_pass_place(weir_sequence *s, weir_placement *placement) {
    weir_buffer *buffers = s->failed ? NULL : calloc((size_t)s->value_count + 1, sizeof *buffers);
    if ((s->failed = !buffers)) return;
    find_lifetimes(s, s->op_count);
    for (int i = 0; i < s->op_count; i++) {
        int end = i;
        while (s->ops[end].fused == WEIR_FUSION_AT_ONCE) end++;
        EACH_VALUE (v, &s->ops[i]) {
            if (s->values[v].first == i && s->values[v].alias == v) overwrite(s, v);
            weir_buffer *buffer = &buffers[s->values[v].alias];
            if (buffer->bytes == 0) *buffer = (weir_buffer){s->values[v].bytes, group_start(s, i)};
            buffer->last_op = end;
        }
    }
    if ((s->failed = !weir_buffers_place(placement, buffers, s->value_count))) return;
    for (weir_op *op = s->ops; op < s->ops + s->op_count; op++)
        EACH_VALUE (v, op)
            weir_op_set_buffer(op, slot,
                               weir_address(WEIR_REGION_TEMPORARY,
                                            placement->buffers[s->values[v].alias].offset_bytes));
}
