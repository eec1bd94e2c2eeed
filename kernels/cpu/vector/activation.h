/* The activations of a vector and their slopes, for each kernel that applies them. The kinds from
 * WEIR_ACTIVATION_AFFINE on are applied only by activation.c. */
#ifndef WEIR_KERNELS_CPU_VECTOR_ACTIVATION_H
#define WEIR_KERNELS_CPU_VECTOR_ACTIVATION_H

#include <assert.h>

#include "kernels/cpu/vector/functions.h"
#include "kernels/op.h"

/* Runs a statement with `kind` a constant, so that each activation gets loops of its own. */
#define KIND_CASE(NAME, ...)                                                                       \
    case WEIR_ACTIVATION_##NAME: {                                                                 \
        const weir_activation kind = WEIR_ACTIVATION_##NAME;                                       \
        __VA_ARGS__;                                                                               \
    } break;

/* For the activations that merge into other operations, since their slopes follow from y. */
#define WITH_MERGED_KIND(activation, ...)                                                          \
    switch (activation) {                                                                          \
        KIND_CASE(NONE, __VA_ARGS__)                                                               \
        KIND_CASE(RELU, __VA_ARGS__)                                                               \
        KIND_CASE(LEAKYRELU, __VA_ARGS__)                                                          \
        KIND_CASE(TANH, __VA_ARGS__)                                                               \
        KIND_CASE(SIGMOID, __VA_ARGS__)                                                            \
        KIND_CASE(ELU, __VA_ARGS__)                                                                \
        KIND_CASE(SELU, __VA_ARGS__)                                                               \
        KIND_CASE(RELU6, __VA_ARGS__)                                                              \
    default: assert(false);                                                                        \
    }

INLINE vec elu(vec x, float alpha) {
    return vec_select(x > 0, x, alpha * vec_expm1(vec_at_most(x, (vec){0})));
}

/* With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2). Beyond 20 that is 1. */
INLINE vec mish_input(vec x) { return vec_at_most(x, vec_all(20)); }
INLINE vec mish_gate(vec e) { return e * (e + 2) / (e * (e + 2) + 2); }

INLINE vec relu6(vec x) { return vec_clip(x, 0, 6); }
INLINE vec hard_sigmoid(vec x) { return relu6(x + 3) * (1.0F / 6); }
INLINE vec gelu_logit(vec x) { return x * (WEIR_GELU_LINEAR + WEIR_GELU_CUBIC * x * x); }

INLINE vec activate(weir_activation kind, vec x) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return vec_at_least(x, (vec){0});
    case WEIR_ACTIVATION_LEAKYRELU: return vec_at_least(x, x * WEIR_LEAKY_SLOPE);
    case WEIR_ACTIVATION_TANH: return vec_tanh(x);
    case WEIR_ACTIVATION_SIGMOID: return vec_sigmoid(x);
    case WEIR_ACTIVATION_ELU: return elu(x, 1);
    case WEIR_ACTIVATION_SELU: return WEIR_SELU_SCALE * elu(x, WEIR_SELU_ALPHA);
    case WEIR_ACTIVATION_GELU: return x * normal_at(x).below;
    case WEIR_ACTIVATION_SILU: return x * vec_sigmoid(x);
    case WEIR_ACTIVATION_MISH: return x * mish_gate(vec_exp(mish_input(x)));
    case WEIR_ACTIVATION_RELU6: return relu6(x);
    case WEIR_ACTIVATION_HARD_SIGMOID: return hard_sigmoid(x);
    case WEIR_ACTIVATION_HARD_SILU: return x * hard_sigmoid(x);
    case WEIR_ACTIVATION_GELU_TANH: return x * vec_sigmoid(gelu_logit(x));
    case WEIR_ACTIVATION_SOFTPLUS:
        return vec_at_least(x, (vec){0}) + vec_log1p(vec_exp(-vec_abs(x)));
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID: return vec_clip(x + 2.5F, 0, 5) * 0.2F;
    default: return x;
    }
}

INLINE vec gelu_slope(vec x) {
    normal at = normal_at(x);
    return at.below + x * at.density;
}

INLINE vec silu_slope(vec x) {
    const vec gate = vec_sigmoid(x);
    return gate * (1 + x * (1 - gate));
}

INLINE vec mish_slope(vec x) {
    x = mish_input(x);
    const vec e = vec_exp(x), share = 2 / (e * (e + 2) + 2);
    return mish_gate(e) + x * (e * share) * ((e + 1) * share);
}

/* Within 10 of 0, the odds stay finite. */
INLINE vec gelu_tanh_slope(vec x) {
    x = vec_clip(x, -10, 10);
    const vec odds = vec_exp(-gelu_logit(x)), gate = 1 / (1 + odds);
    return gate * (1 + odds * gate * x * (WEIR_GELU_LINEAR + 3 * WEIR_GELU_CUBIC * x * x));
}

/* `known` is x or y, as weir_slope_needs_x says. */
INLINE vec slope(weir_activation kind, vec known) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return vec_select(known > 0, vec_all(1), known);
    case WEIR_ACTIVATION_LEAKYRELU:
        return vec_select(known > 0, vec_all(1),
                          vec_select(known <= 0, vec_all(WEIR_LEAKY_SLOPE), known));
    case WEIR_ACTIVATION_TANH: return (1 - known) * (1 + known);
    case WEIR_ACTIVATION_SIGMOID: return known * (1 - known);
    case WEIR_ACTIVATION_ELU: return vec_select(known > 0, vec_all(1), known + 1);
    case WEIR_ACTIVATION_SELU:
        return vec_select(known > 0, vec_all(WEIR_SELU_SCALE),
                          known + WEIR_SELU_SCALE * WEIR_SELU_ALPHA);
    case WEIR_ACTIVATION_GELU: return gelu_slope(known);
    case WEIR_ACTIVATION_SILU: return silu_slope(known);
    case WEIR_ACTIVATION_MISH: return mish_slope(known);
    case WEIR_ACTIVATION_RELU6:
        return vec_select(vec_is_within(known, 0, 6), vec_all(1), known * 0);
    case WEIR_ACTIVATION_HARD_SIGMOID:
        return vec_select(vec_is_within(known, -3, 3), vec_all(1.0F / 6), (vec){0});
    case WEIR_ACTIVATION_HARD_SILU:
        return vec_select(vec_is_within(known, -3, 3), known * (1.0F / 3) + 0.5F,
                          vec_clip(known, 0, 1));
    case WEIR_ACTIVATION_GELU_TANH: return gelu_tanh_slope(known);
    case WEIR_ACTIVATION_SOFTPLUS: return vec_sigmoid(known);
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID:
        return vec_select(vec_is_within(known, -2.5F, 2.5F), vec_all(0.2F), (vec){0});
    default: return vec_all(1);
    }
}

#endif
