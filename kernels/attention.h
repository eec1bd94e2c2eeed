/* Scaled dot-product attention, as op.h wants an operation's arguments.
 *
 * For each row and head, y = dropout(softmax(scale * q k')) v, where a query's softmax runs over
 * the keys that it sees. The heads lie side by side along the last axis, as a projection leaves
 * them. No back end keeps the matrix of scores: it makes a block at a time, and going back makes
 * them again from `log_sums`. */
#ifndef WEIR_KERNELS_ATTENTION_H
#define WEIR_KERNELS_ATTENTION_H

#include "kernels/step.h"

typedef struct weir_attention_args {
    int rows, heads, queries, keys;
    int key_width, value_width; /* Of one head. */
    int behind, ahead;          /* Query i sees at most the keys i - behind .. i + ahead. */
    float scale;
    /* A query that sees no key gives the mean of all the values, and not zeros. Nothing is dropped
     * from that mean, and its gradient reaches only the values. */
    int averages;
    int pair_row_step, pair_head_step; /* In pair_mask. A step is 0 where all share one matrix. */
    int layer, first_row;              /* As a dropout's. */
    const float *q;                    /* (rows, queries, heads, key_width) */
    const float *k;                    /* (rows, keys, heads, key_width) */
    const float *v;                    /* (rows, keys, heads, value_width) */
    /* Each may be NULL. A query sees a key unless one of them has a 0 there. */
    const float *query_mask; /* (rows, queries) */
    const float *key_mask;   /* (rows, keys) */
    const float *pair_mask;  /* Matrices of (queries, keys). */
    const float *rate;       /* Of the dropout, or NULL. */
    float *y;                /* (rows, queries, heads, value_width); going back it is read. */
    /* (rows, heads, queries): from forward to backward, or NULL. Each is the logarithm to base 2 of
     * the softmax's denominator, or infinity for a query that sees no key. */
    float *log_sums;
    const float *dy;
    float *dq, *dk, *dv;
    float *dots; /* As log_sums: a GPU's scratch for each query's dy . y, going back. */
} weir_attention_args;

/* Dropout keeps a weight if weir_random_narrow_at(this key, query * keys + key) reaches the
 * threshold. */
WEIR_EVERYWHERE uint64_t weir_attention_head_key(const weir_attention_args *args,
                                                 uint64_t layer_key, int row, int head) {
    return weir_random_at(weir_dropout_row_key(layer_key, args->first_row + row), (uint64_t)head);
}

#endif
