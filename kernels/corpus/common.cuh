// What the corpus's kernels share. Each kernel is a template over its element type and a `Bug`. With `none` it is
// correct; every other value changes one line.
#pragma once
#include <cuda_fp16.h>

#include <cmath>

enum Bug {
    none,
    tail_leak,            // lanes past the end take part
    dropped_tail,         // the last, partial tile is left out
    zero_padding,         // lanes past the end hold 0, not minus infinity
    no_max,               // the maximum is not subtracted before exp
    overwrite,            // = for +=
    no_rescale,           // what was summed is not rescaled when the maximum grows
    no_square_root,
    wrong_constant,
    half_accumulator,     // the running sum is kept in f16
    write_past_end,
    no_barrier,
    no_wait,              // an asynchronous copy is read before it has landed
    never_cleared,        // shared memory is taken to start as zeros
};

constexpr int THREADS = 256;
constexpr int WARPS = THREADS / 32;
constexpr unsigned ALL_LANES = 0xffffffff;

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Adds to a running sum, in f32 unless the bug says otherwise.
template <Bug bug>
__device__ float add(float sum, float term) {
    return bug == half_accumulator ? __half2float(__float2half(sum + term)) : sum + term;
}

template <class Combine>
__device__ float over_warp(float value, Combine combine) {
    for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// Every thread of a block of THREADS gets the result.
template <Bug bug = none, class Combine>
__device__ float over_block(float value, Combine combine) {
    __shared__ float of_warp[WARPS];
    value = over_warp(value, combine);
    __syncthreads();  // An earlier call may still be reading.
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    if (bug != no_barrier) __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < WARPS; ++warp) value = combine(value, of_warp[warp]);
    return value;
}

__device__ inline int whole_tiles(int count, int tile) { return (count + tile - 1) / tile * tile; }
