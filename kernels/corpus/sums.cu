// Reductions and a scan.
#include "common.cuh"

// The sum of each row, a block to a row.
template <class T, Bug bug = none>
__global__ void row_sum(const T* x, T* y, int cols) {
    x += blockIdx.x * cols;
    float sum = 0;
    for (int i = threadIdx.x; i < (bug == dropped_tail ? cols / 4 * 4 : cols); i += THREADS) sum = add<bug>(sum, x[i]);
    sum = over_block<bug>(sum, Sum());
    if (threadIdx.x == 0) y[blockIdx.x] = T(sum);
}

// The greatest element of each row.
template <class T, Bug bug = none>
__global__ void row_max(const T* x, T* y, int cols) {
    x += blockIdx.x * cols;
    float top = -INFINITY;
    for (int i = threadIdx.x; i < whole_tiles(cols, THREADS); i += THREADS)
        top = fmaxf(top, i < cols ? float(x[i]) : bug == zero_padding ? 0 : -INFINITY);
    top = over_block(top, Max());
    if (threadIdx.x == 0) y[blockIdx.x] = T(top);
}

// Adds all of x to one total. The blocks arrive in any order, so the last bits differ from launch to launch.
__global__ void atomic_sum(const float* x, float* total, int n) {
    const int i = blockIdx.x * THREADS + threadIdx.x;
    const float sum = over_warp(i < n ? x[i] : 0, Sum());
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// The inclusive prefix sums of each row: Hillis and Steele's scan of one tile after another.
template <class T, Bug bug = none>
__global__ void scan(const T* x, T* y, int cols) {
    __shared__ float tile[THREADS];
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    float carry = 0;
    for (int start = 0; start < cols; start += THREADS) {
        const int i = start + threadIdx.x;
        tile[threadIdx.x] = i < cols ? float(x[i]) : 0;
        __syncthreads();
        for (int step = 1; step < THREADS; step *= 2) {
            const float before = threadIdx.x >= step ? tile[threadIdx.x - step] : 0;
            if (bug != no_barrier) __syncthreads();
            tile[threadIdx.x] += before;
            __syncthreads();
        }
        if (i < cols) y[i] = T(carry + tile[threadIdx.x]);
        carry = bug == overwrite ? tile[THREADS - 1] : carry + tile[THREADS - 1];
        __syncthreads();
    }
}
