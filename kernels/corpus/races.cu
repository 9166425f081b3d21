// Other ways to sum a row, each with a race that timing usually hides.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include "common.cuh"

// This thread's share of its block's row.
__device__ inline float share_of_row(const float* x, int cols) {
    float sum = 0;
    for (int i = threadIdx.x; i < cols; i += THREADS) sum += x[blockIdx.x * cols + i];
    return sum;
}

// Within warps, then across them. Its bug leaves it no barrier at all.
template <Bug bug = none>
__global__ void two_stage_sum(const float* x, float* y, int cols) {
    __shared__ float of_warp[WARPS];
    const float sum = over_warp(share_of_row(x, cols), Sum());
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    if (bug != no_barrier) __syncthreads();
    if (threadIdx.x >= 32) return;
    const float total = over_warp(threadIdx.x < WARPS ? of_warp[threadIdx.x] : 0, Sum());
    if (threadIdx.x == 0) y[blockIdx.x] = total;
}

// A tree in dynamic shared memory, with the barriers of cooperative groups. Its bug takes the last two warps for one.
template <Bug bug = none>
__global__ void tree_sum(const float* x, float* y, int cols) {
    extern __shared__ float tree[];
    const auto block = cooperative_groups::this_thread_block();
    tree[threadIdx.x] = share_of_row(x, cols);
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (bug == no_barrier && half <= 32) __syncwarp();
        else block.sync();
        if (threadIdx.x < half) tree[threadIdx.x] += tree[threadIdx.x + half];
    }
    if (threadIdx.x == 0) y[blockIdx.x] = tree[0];
}

// Each warp adds to one total in shared memory.
template <Bug bug = none>
__global__ void shared_sum(const float* x, float* y, int cols) {
    __shared__ float total;
    if (bug != never_cleared && threadIdx.x == 0) total = 0;
    __syncthreads();
    const float sum = over_warp(share_of_row(x, cols), Sum());
    if (threadIdx.x % 32 == 0) atomicAdd(&total, sum);
    __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = total;
}

// The first block clears the total that all add to, and takes for granted that it starts first.
__global__ void sum_cleared_by_one_block(const float* x, float* total, int n) {
    const int i = blockIdx.x * THREADS + threadIdx.x;
    if (i == 0) *total = 0;
    const float sum = over_block(i < n ? x[i] : 0, Sum());
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

// Copies the next tile asynchronously while it adds the last one. Its bug does not wait for the final copy.
template <Bug bug = none>
__global__ void pipelined_sum(const float* x, float* y, int cols) {
    __shared__ float tiles[2][THREADS];
    const auto fetch = [&](int i) {
        if (i < cols) __pipeline_memcpy_async(&tiles[i / THREADS % 2][threadIdx.x], &x[blockIdx.x * cols + i], 4);
        if (i < cols || bug != no_wait) __pipeline_commit();
    };
    float sum = 0;
    fetch(threadIdx.x);
    for (int i = threadIdx.x; i < cols; i += THREADS) {
        fetch(i + THREADS);
        __pipeline_wait_prior(1);
        sum += tiles[i / THREADS % 2][threadIdx.x];
    }
    sum = over_block(sum, Sum());
    if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
