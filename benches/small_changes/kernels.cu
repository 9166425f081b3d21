// Kernels whose work can be raised by a hundredth. The last needs a Hopper chip.
#include <cstdint>

#include "../four_kernels/kernels.cu"

// `size` is a power of two.
extern "C" __global__ void gather(const float* table, float* out, unsigned size, int rounds) {
  unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, at = thread;
  float sum = 0;
  for (int round = 0; round < rounds; ++round) {
    at = at * 1664525u + 1013904223u;
    sum += table[(at >> 7) & (size - 1)];
  }
  out[thread] = sum;
}

#define TEN(tens) "%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9,"
#define FOUR(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SIXTEEN(at) FOUR(at), FOUR(at + 4), FOUR(at + 8), FOUR(at + 12)

// One step multiplies 64 by 16 elements with 16 by 128. Sizes are in units of 16 bytes.
constexpr int STEPS = 8, LEFT = 128, RIGHT = 256;

// Keeps the tensor cores busy on random bf16 data, which draws all the power that a board allows.
extern "C" __global__ void __launch_bounds__(256) tensor(const uint4* values, float* out, int rounds) {
  __shared__ alignas(128) uint4 tiles[STEPS * (LEFT + RIGHT)];
  for (int at = threadIdx.x; at < STEPS * (LEFT + RIGHT); at += blockDim.x) tiles[at] = values[at];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  // A descriptor holds a tile's address, and the distances between its blocks of 8 by 8 elements.
  const uint64_t first = (__cvta_generic_to_shared(tiles) >> 4 & 0x3fff) | 8ull << 16 | 16ull << 32;
  float sums[64] = {};
  for (int round = 0; round < rounds; ++round) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
      const uint64_t left = first + step * (LEFT + RIGHT);
      asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
                   "%60,%61,%62,%63}, %64, %65, 1, 1, 1, 0, 0;"
                   : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
                   : "l"(left), "l"(left + LEFT));
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)::"memory");
  }
  float total = 0;
  for (float sum : sums) total += sum;
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
