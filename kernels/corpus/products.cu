// Matrix products and attention. Every matrix is stored row by row.
#include <mma.h>

#include "common.cuh"

constexpr int TILE = 16;

// c (m × n) = a (m × k) b (k × n), through tiles in shared memory.
template <class T, Bug bug = none>
__global__ void matmul(const T* a, const T* b, T* c, int m, int n, int k) {
    __shared__ float of_a[TILE][TILE], of_b[TILE][TILE];
    const int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int start = 0; start < (bug == dropped_tail ? k / TILE * TILE : k); start += TILE) {
        of_a[ty][tx] = row < m && start + tx < k ? float(a[row * k + start + tx]) : 0;
        of_b[ty][tx] = col < n && start + ty < k ? float(b[(start + ty) * n + col]) : 0;
        __syncthreads();
        for (int i = 0; i < TILE; ++i) sum = add<bug>(sum, of_a[ty][i] * of_b[i][tx]);
        if (bug != no_barrier) __syncthreads();
    }
    if ((bug == write_past_end ? row <= m : row < m) && col < n) c[row * n + col] = T(sum);
}

// The same on tensor cores, a warp to a tile. Every size is a multiple of TILE.
__global__ void tensor_matmul(const half* a, const half* b, float* c, int m, int n, int k) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, TILE, TILE, TILE, half, row_major> of_a;
    fragment<matrix_b, TILE, TILE, TILE, half, row_major> of_b;
    fragment<accumulator, TILE, TILE, TILE, float> sum;
    const int row = blockIdx.y * TILE, col = blockIdx.x * TILE;
    fill_fragment(sum, 0);
    for (int start = 0; start < k; start += TILE) {
        load_matrix_sync(of_a, a + row * k + start, k);
        load_matrix_sync(of_b, b + start * n + col, n);
        mma_sync(sum, of_a, of_b, sum);
    }
    store_matrix_sync(c + row * n + col, sum, n, mem_row_major);
}

// softmax(q kᵀ / √d) v, as FlashAttention computes it: tiles of 32 keys, a running maximum, and weights that are rounded
// to T. A warp takes a query, and each lane keeps two of its at most 64 dimensions.
template <class T, Bug bug = none>
__global__ void attention(const T* q, const T* k, const T* v, T* out, int keys, int d) {
    q += blockIdx.x * d, out += blockIdx.x * d;
    const int lane = threadIdx.x;
    const float scale = bug == no_square_root ? 1.0f / d : rsqrtf(d);
    float top = -INFINITY, total = 0, mixed[2] = {0, 0};
    for (int start = 0; start < keys; start += 32) {
        float score = bug == tail_leak ? 0 : -INFINITY;
        if (start + lane < keys) {
            score = 0;
            for (int i = 0; i < d; ++i) score += float(q[i]) * float(k[(start + lane) * d + i]);
            score *= scale;
        }
        const float new_top = bug == no_max ? 0 : fmaxf(top, over_warp(score, Max()));
        const float weight = __expf(score - new_top), shrink = __expf(top - new_top);
        total = total * shrink + over_warp(weight, Sum());
        top = new_top;
        if (bug != no_rescale) mixed[0] *= shrink, mixed[1] *= shrink;
        for (int key = 0; key < min(32, keys - start); ++key) {
            const float share = T(__shfl_sync(ALL_LANES, weight, key));
            for (int part = 0; part < 2; ++part)
                if (32 * part + lane < d) mixed[part] += share * float(v[(start + key) * d + 32 * part + lane]);
        }
    }
    for (int part = 0; part < 2; ++part)
        if (32 * part + lane < d) out[32 * part + lane] = T(mixed[part] / total);
}
