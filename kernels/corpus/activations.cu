// GELU, in its tanh form, and SiLU.
#include "common.cuh"

template <class T, Bug bug = none>
__global__ void gelu(const T* x, T* y, int n) {
    const int i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= n) return;
    const float value = x[i], cubic = bug == wrong_constant ? 0.0447f : 0.044715f;
    y[i] = T(0.5f * value * (1 + tanhf(0.7978845608f * (value + cubic * value * value * value))));
}

// The same function through the fast exponential and the fast division.
template <class T>
__global__ void fast_gelu(const T* x, T* y, int n) {
    const int i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= n) return;
    const float value = x[i], inner = 0.7978845608f * value * (1 + 0.044715f * value * value);
    y[i] = T(value - __fdividef(value, __expf(2 * inner) + 1));
}

template <class T, Bug bug = none>
__global__ void silu(const T* x, T* y, int n) {
    const int i = blockIdx.x * THREADS + threadIdx.x;
    if (bug == write_past_end ? i > n : i >= n) return;
    const float value = i < n ? float(x[i]) : 0;
    // The sigmoid is a softmax of two, and exp(x) / (1 + exp(x)) is its form without the maximum.
    y[i] = T(value * (bug == no_max ? __expf(value) / (1 + __expf(value)) : 1 / (1 + __expf(-value))));
}
