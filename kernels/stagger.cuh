// Included before a kernel's source in the oracle's second build: after every barrier, each warp waits for a time of
// its own. A correct kernel gives the same answer under any delay. One that lacks a barrier, and is usually saved by
// its warps keeping step, no longer is.
#pragma once

static __device__ __forceinline__ void kernelseal_staggered_barrier(unsigned line) {
    __syncthreads();
#if __CUDA_ARCH__ >= 700
    const unsigned warp = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) / 32;
    const unsigned scattered = (warp + 5 * line + 3 * (blockIdx.x + blockIdx.y)) * 0x9e3779b1u;
    __nanosleep((scattered >> 30) * 1500);
#endif
}

#define __syncthreads() kernelseal_staggered_barrier(__LINE__)
