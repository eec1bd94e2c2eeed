/* The functions of one value and their slopes, for each kernel that applies them. */
#ifndef WEIR_KERNELS_CUDA_ACTIVATION_CUH
#define WEIR_KERNELS_CUDA_ACTIVATION_CUH

#include "kernels/cuda/launch.cuh"

__device__ inline float normal_cdf(float x) { return 0.5F * erfcf(-x * float(M_SQRT1_2)); }
__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }
__device__ inline float mish_gate(float x) { return tanhf(log1pf(expf(x))); }
__device__ inline float power(float x, float p) { return p == 2 ? x * x : p == 1 ? x : powf(x, p); }

__device__ inline float clip(float x, float least, float most) {
    x = x < least ? least : x;
    return x > most ? most : x;
}

__device__ inline float hard_sigmoid(float x) { return clip(x + 3, 0, 6) * (1.0F / 6); }

__device__ inline float gelu_logit(float x) {
    return x * (WEIR_GELU_LINEAR + WEIR_GELU_CUBIC * x * x);
}

/* Within 10 of 0, the odds stay finite. */
__device__ inline float gelu_tanh_slope(float x) {
    x = clip(x, -10, 10);
    const float odds = expf(-gelu_logit(x)), gate = 1 / (1 + odds);
    return gate * (1 + odds * gate * x * (WEIR_GELU_LINEAR + 3 * WEIR_GELU_CUBIC * x * x));
}

__device__ inline float activate(weir_activation activation, float x) {
    switch (activation) {
    case WEIR_ACTIVATION_RELU: return x < 0 ? 0 : x; /* Not fmaxf, which would drop a NaN. */
    case WEIR_ACTIVATION_LEAKYRELU: return x < 0 ? WEIR_LEAKY_SLOPE * x : x;
    case WEIR_ACTIVATION_TANH: return tanhf(x);
    case WEIR_ACTIVATION_SIGMOID: return sigmoid(x);
    case WEIR_ACTIVATION_ELU: return x > 0 ? x : expm1f(x);
    case WEIR_ACTIVATION_SELU: return WEIR_SELU_SCALE * (x > 0 ? x : WEIR_SELU_ALPHA * expm1f(x));
    case WEIR_ACTIVATION_GELU: return x * normal_cdf(x);
    case WEIR_ACTIVATION_SILU: return x * sigmoid(x);
    case WEIR_ACTIVATION_MISH: return x * mish_gate(x);
    case WEIR_ACTIVATION_RELU6: return clip(x, 0, 6);
    case WEIR_ACTIVATION_HARD_SIGMOID: return hard_sigmoid(x);
    case WEIR_ACTIVATION_HARD_SILU: return x * hard_sigmoid(x);
    case WEIR_ACTIVATION_GELU_TANH: return x * sigmoid(gelu_logit(x));
    case WEIR_ACTIVATION_SOFTPLUS: return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID: return clip(x + 2.5F, 0, 5) * 0.2F;
    default: return x;
    }
}

/* `at` is x or y, as weir_slope_needs_x says. */
__device__ inline float slope(weir_activation activation, float at) {
    switch (activation) {
    case WEIR_ACTIVATION_RELU: return at > 0 ? 1.0F : 0.0F;
    case WEIR_ACTIVATION_LEAKYRELU: return at > 0 ? 1.0F : WEIR_LEAKY_SLOPE;
    case WEIR_ACTIVATION_TANH: return 1 - at * at;
    case WEIR_ACTIVATION_SIGMOID: return at * (1 - at);
    case WEIR_ACTIVATION_ELU: return at > 0 ? 1 : at + 1;
    case WEIR_ACTIVATION_SELU:
        return at > 0 ? WEIR_SELU_SCALE : at + WEIR_SELU_SCALE * WEIR_SELU_ALPHA;
    case WEIR_ACTIVATION_GELU:
        return normal_cdf(at) + at * expf(-0.5F * at * at) * float(M_2_SQRTPI * M_SQRT1_2 / 2);
    case WEIR_ACTIVATION_SILU: return sigmoid(at) * (1 + at * (1 - sigmoid(at)));
    case WEIR_ACTIVATION_MISH:
        return mish_gate(at) + at * sigmoid(at) * (1 - mish_gate(at) * mish_gate(at));
    case WEIR_ACTIVATION_RELU6: return at > 0 && at < 6 ? 1.0F : 0.0F;
    case WEIR_ACTIVATION_HARD_SIGMOID: return fabsf(at) < 3 ? 1.0F / 6 : 0.0F;
    case WEIR_ACTIVATION_HARD_SILU: return fabsf(at) < 3 ? at * (1.0F / 3) + 0.5F : clip(at, 0, 1);
    case WEIR_ACTIVATION_GELU_TANH: return gelu_tanh_slope(at);
    case WEIR_ACTIVATION_SOFTPLUS: return sigmoid(at);
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID: return fabsf(at) < 2.5F ? 0.2F : 0.0F;
    default: return 1;
    }
}

/* These two also know the kinds from WEIR_ACTIVATION_AFFINE on. */

__device__ inline float apply(const weir_activation_args &args, float x) {
    const float p = args.parameters[0], q = args.parameters[1];
    switch (args.activation) {
    case WEIR_ACTIVATION_AFFINE: return p * x + q;
    case WEIR_ACTIVATION_CLIP: return clip(x, p, q);
    case WEIR_ACTIVATION_LEAKY: return x < 0 ? p * x : x;
    case WEIR_ACTIVATION_POWER: return power(x, p);
    case WEIR_ACTIVATION_SQRT: return sqrtf(x);
    case WEIR_ACTIVATION_ABS: return fabsf(x);
    case WEIR_ACTIVATION_EXP: return expf(x);
    case WEIR_ACTIVATION_EXPM1: return expm1f(x);
    case WEIR_ACTIVATION_LOG: return logf(x);
    case WEIR_ACTIVATION_LOG1P: return log1pf(x);
    case WEIR_ACTIVATION_SIN: return sinf(x);
    case WEIR_ACTIVATION_COS: return cosf(x);
    case WEIR_ACTIVATION_FLOOR: return floorf(x);
    case WEIR_ACTIVATION_ROUND: return rintf(x);
    default: return activate(args.activation, x);
    }
}

__device__ inline float take_back(const weir_activation_args &args, float at, float dy) {
    const float p = args.parameters[0], q = args.parameters[1];
    switch (args.activation) {
    case WEIR_ACTIVATION_AFFINE: return dy * p;
    case WEIR_ACTIVATION_CLIP: return at < p || at > q ? 0 : dy;
    case WEIR_ACTIVATION_LEAKY: return at > 0 ? dy : dy * p;
    case WEIR_ACTIVATION_POWER: return p == 0 ? 0 : dy * (p * power(at, p - 1));
    case WEIR_ACTIVATION_SQRT: return dy / (2 * sqrtf(at));
    case WEIR_ACTIVATION_ABS: return dy * (at == 0 ? 0 : copysignf(1, at));
    case WEIR_ACTIVATION_EXP:
    case WEIR_ACTIVATION_EXPM1: return dy * expf(at);
    case WEIR_ACTIVATION_LOG: return dy / at;
    case WEIR_ACTIVATION_LOG1P: return dy / (1 + at);
    case WEIR_ACTIVATION_SIN: return dy * cosf(at);
    case WEIR_ACTIVATION_COS: return -dy * sinf(at);
    case WEIR_ACTIVATION_FLOOR:
    case WEIR_ACTIVATION_ROUND: return 0;
    default: return dy * slope(args.activation, at);
    }
}

#endif
