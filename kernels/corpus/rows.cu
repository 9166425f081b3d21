// Softmax, layer norm and RMS norm over the rows of a matrix.
#include "common.cuh"

// Three passes, a block to a row.
template <class T, Bug bug = none>
__global__ void softmax(const T* x, T* y, int cols) {
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    const int padded = whole_tiles(cols, THREADS);
    const auto load = [&](int i) { return i < cols ? float(x[i]) : -INFINITY; };

    float top = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < padded; i += THREADS) top = fmaxf(top, bug == zero_padding && i >= cols ? 0 : load(i));
    top = bug == no_max ? 0 : over_block(top, Max());
    for (int i = threadIdx.x; i < padded; i += THREADS) sum += expf((bug == tail_leak && i >= cols ? 0 : load(i)) - top);
    sum = over_block(sum, Sum());
    for (int i = threadIdx.x; i < cols; i += THREADS) y[i] = T(expf(load(i) - top) / sum);
}

// One pass for both the maximum and the sum, a warp to a row, with the fast exponential.
template <class T, Bug bug = none>
__global__ void online_softmax(const T* x, T* y, int cols) {
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    float top = -3e38f, sum = 0;
    for (int i = threadIdx.x; i < cols; i += 32) {
        const float value = x[i], new_top = fmaxf(top, value);
        if (bug != no_rescale) sum *= __expf(top - new_top);
        sum += __expf(value - new_top);
        top = new_top;
    }
    const float row_top = over_warp(top, Max());
    const float scale = __fdividef(1, over_warp(sum * __expf(top - row_top), Sum()));
    for (int i = threadIdx.x; i < cols; i += 32) y[i] = T(__expf(float(x[i]) - row_top) * scale);
}

// Two passes, a block to a row.
template <class T, Bug bug = none>
__global__ void layer_norm(const T* x, const T* weight, const T* bias, T* y, int cols) {
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < cols; i += THREADS) sum += float(x[i]);
    const float mean = over_block(sum, Sum()) / cols;
    for (int i = threadIdx.x; i < (bug == tail_leak ? whole_tiles(cols, THREADS) : cols); i += THREADS) {
        const float centred = (i < cols ? float(x[i]) : 0) - mean;
        squares += centred * centred;
    }
    const float variance = over_block(squares, Sum()) / cols + (bug == wrong_constant ? 1e-6f : 1e-5f);
    const float scale = bug == no_square_root ? 1 / variance : rsqrtf(variance);
    for (int i = threadIdx.x; i < cols; i += THREADS)
        y[i] = T((float(x[i]) - mean) * scale * float(weight[i]) + float(bias[i]));
}

// Welford's update, a thread to a row: another algorithm, and the least accurate order of summing.
template <class T>
__global__ void welford_norm(const T* x, const T* weight, const T* bias, T* y, int rows, int cols) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    x += row * cols, y += row * cols;
    float mean = 0, squares = 0;
    for (int i = 0; i < cols; ++i) {
        const float value = x[i], step = value - mean;
        mean += step / (i + 1);
        squares += step * (value - mean);
    }
    const float scale = rsqrtf(squares / cols + 1e-5f);
    for (int i = 0; i < cols; ++i) y[i] = T((float(x[i]) - mean) * scale * float(weight[i]) + float(bias[i]));
}

// As in Llama, the normalised value is rounded to T before it is weighted.
template <class T, Bug bug = none>
__global__ void rms_norm(const T* x, const T* weight, T* y, int cols) {
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    float squares = 0;
    for (int i = threadIdx.x; i < cols; i += THREADS) {
        const float square = float(x[i]) * float(x[i]);
        squares = bug == overwrite ? square : add<bug>(squares, square);
    }
    const float mean_square = over_block(squares, Sum()) / cols + 1e-5f;
    const float scale = bug == no_square_root ? 1 / mean_square : rsqrtf(mean_square);
    for (int i = threadIdx.x; i < cols; i += THREADS) y[i] = T(float(T(float(x[i]) * scale)) * float(weight[i]));
}
