/* Attention, one query at a time. */
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/reference.h"

typedef struct query {
    int row, head, number;
} query;

/* A head's values at one step of a buffer that has `steps` of `width`. */
static double *vector(const reference_model *m, const weir_attention_args *a, const float *buffer,
                      query of, int steps, int step, int width) {
    return reference_values(m, buffer) +
           (((int64_t)of.row * steps + step) * a->heads + of.head) * width;
}

#define OF_QUERY(buffer, width) vector(m, a, a->buffer, of, a->queries, of.number, a->width)
#define OF_KEY(buffer, width) vector(m, a, a->buffer, of, a->keys, key, a->width)

static double dot(const double *x, const double *y, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += x[i] * y[i];
    return sum;
}

static void add(double *to, double factor, const double *x, int count) {
    for (int i = 0; i < count; i++) to[i] += factor * x[i];
}

static bool sees(const reference_model *m, const weir_attention_args *a, query of, int key) {
    const int pair =
        of.row * a->pair_row_step + of.head * a->pair_head_step + of.number * a->keys + key;
    return key >= of.number - a->behind && key <= of.number + a->ahead &&
           (!a->query_mask ||
            reference_values(m, a->query_mask)[of.row * a->queries + of.number] != 0) &&
           (!a->key_mask || reference_values(m, a->key_mask)[of.row * a->keys + key] != 0) &&
           (!a->pair_mask || reference_values(m, a->pair_mask)[pair] != 0);
}

/* Fills the softmax, and the same after dropout. False if the query sees no key. */
static bool weigh(const reference_model *m, const weir_attention_args *a, query of, double *softmax,
                  double *weights) {
    const float rate = a->rate ? (float)*reference_values(m, a->rate) : 0;
    const uint64_t draws =
        weir_attention_head_key(a, weir_dropout_layer_key(&m->state, a->layer), of.row, of.head);
    double most = -INFINITY, sum = 0;
    bool sees_any = false;
    for (int key = 0; key < a->keys; key++) {
        softmax[key] = -INFINITY;
        if (!sees(m, a, of, key)) continue;
        softmax[key] = a->scale * dot(OF_QUERY(q, key_width), OF_KEY(k, key_width), a->key_width);
        most = fmax(most, softmax[key]);
        sees_any = true;
    }
    for (int key = 0; key < a->keys; key++) sum += softmax[key] = exp(softmax[key] - most);
    for (int key = 0; key < a->keys; key++) {
        const bool is_kept = weir_random_narrow_at(draws, (uint32_t)(of.number * a->keys + key)) >=
                             weir_dropout_threshold(rate);
        softmax[key] /= sum;
        weights[key] = sees_any ? softmax[key] * is_kept / (1 - (double)rate)
                                : (a->averages != 0) / (double)a->keys;
    }
    return sees_any;
}

static void clear(const reference_model *m, const weir_attention_args *a, float *buffer, int steps,
                  int width) {
    if (buffer)
        memset(reference_values(m, buffer), 0, sizeof(double) * a->rows * steps * a->heads * width);
}

static void take_back(const reference_model *m, const weir_attention_args *a, query of,
                      const double *softmax, const double *weights, bool sees_any) {
    const double *dy = OF_QUERY(dy, value_width);
    double through_sum = 0;
    for (int key = 0; key < a->keys; key++) {
        through_sum += weights[key] * dot(dy, OF_KEY(v, value_width), a->value_width);
        if (a->dv) add(OF_KEY(dv, value_width), weights[key], dy, a->value_width);
    }
    for (int key = 0; sees_any && key < a->keys; key++) {
        const double direct = weights[key] * dot(dy, OF_KEY(v, value_width), a->value_width);
        const double slope = a->scale * (direct - softmax[key] * through_sum);
        if (a->dq) add(OF_QUERY(dq, key_width), slope, OF_KEY(k, key_width), a->key_width);
        if (a->dk) add(OF_KEY(dk, key_width), slope, OF_QUERY(q, key_width), a->key_width);
    }
}

static void each_query(const reference_model *m, const weir_attention_args *a, bool backward) {
    double *softmax = calloc(2 * (size_t)a->keys, sizeof *softmax);
    if (!softmax) abort();
    double *weights = softmax + a->keys;
    for (int i = 0; i < a->rows * a->heads * a->queries; i++) {
        const query of = {i / a->queries / a->heads, i / a->queries % a->heads, i % a->queries};
        const bool sees_any = weigh(m, a, of, softmax, weights);
        if (backward) take_back(m, a, of, softmax, weights, sees_any);
        for (int key = 0; !backward && key < a->keys; key++)
            add(OF_QUERY(y, value_width), weights[key], OF_KEY(v, value_width), a->value_width);
    }
    free(softmax);
}

void reference_attention(const reference_model *m, const weir_attention_args *a) {
    clear(m, a, a->y, a->queries, a->value_width);
    each_query(m, a, false);
}

void reference_attention_backward(const reference_model *m, const weir_attention_args *a) {
    clear(m, a, a->dq, a->queries, a->key_width);
    clear(m, a, a->dk, a->keys, a->key_width);
    clear(m, a, a->dv, a->keys, a->value_width);
    each_query(m, a, true);
}
