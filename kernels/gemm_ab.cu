// One binary with two f16 GEMMs, accumulating in f32: on tensor cores, and scalar. GEMM_PATH picks one.
//
//   GEMM_PATH=tensor ./gemm 1024
//
// Like a real library it falls back to the scalar path without complaint, and only its `tactic` line tells.
#include <cuda_fp16.h>
#include <mma.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr int kFragment = 16, kWarpTile = 32, kBlockTile = 64, kScalarTile = 16;

// C = A B for square, row-major matrices. Four warps each make a 32 by 32 tile.
__global__ void gemm_tensor(const __half* a, const __half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    const int warp = threadIdx.x / 32;
    const int row = blockIdx.y * kBlockTile + warp / 2 * kWarpTile, column = blockIdx.x * kBlockTile + warp % 2 * kWarpTile;
    fragment<matrix_a, kFragment, kFragment, kFragment, __half, row_major> left[2];
    fragment<matrix_b, kFragment, kFragment, kFragment, __half, row_major> right[2];
    fragment<accumulator, kFragment, kFragment, kFragment, float> sums[4];
    for (auto& sum : sums) fill_fragment(sum, 0.0f);
    for (int k = 0; k < n; k += kFragment) {
        for (int i = 0; i < 2; ++i) {
            load_matrix_sync(left[i], a + (row + i * kFragment) * n + k, n);
            load_matrix_sync(right[i], b + k * n + column + i * kFragment, n);
        }
        for (int i = 0; i < 4; ++i) mma_sync(sums[i], left[i / 2], right[i % 2], sums[i]);
    }
    for (int i = 0; i < 4; ++i)
        store_matrix_sync(c + (row + i / 2 * kFragment) * n + column + i % 2 * kFragment, sums[i], n, mem_row_major);
}

__global__ void gemm_scalar(const __half* a, const __half* b, float* c, int n) {
    __shared__ float left[kScalarTile][kScalarTile], right[kScalarTile][kScalarTile];
    const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * kScalarTile + y, column = blockIdx.x * kScalarTile + x;
    float sum = 0;
    for (int k = 0; k < n; k += kScalarTile) {
        left[y][x] = row < n && k + x < n ? __half2float(a[row * n + k + x]) : 0;
        right[y][x] = column < n && k + y < n ? __half2float(b[(k + y) * n + column]) : 0;
        __syncthreads();
        for (int i = 0; i < kScalarTile; ++i) sum += left[y][i] * right[i][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

static std::vector<__half> random_matrix(int n, unsigned state) {
    std::vector<__half> values(size_t(n) * n);
    for (__half& value : values) value = __float2half(((state = state * 1664525 + 1013904223) >> 8) / 8388608.0f - 1);
    return values;
}

static __half* upload(const std::vector<__half>& values) {
    __half* copy;
    check(cudaMalloc(&copy, values.size() * sizeof(__half)));
    check(cudaMemcpy(copy, values.data(), values.size() * sizeof(__half), cudaMemcpyHostToDevice));
    return copy;
}

// One element of every row, each in another column, against float64.
static bool is_right(const std::vector<__half>& a, const std::vector<__half>& b, const std::vector<float>& c, int n) {
    for (int row = 0; row < n; ++row) {
        const int column = (row * 37 + 11) % n;
        double expected = 0;
        for (int k = 0; k < n; ++k) expected += double(__half2float(a[row * n + k])) * __half2float(b[k * n + column]);
        if (!(std::fabs(c[row * n + column] - expected) <= 1e-2)) return false;
    }
    return true;
}

int main(int count, char** arguments) {
    const int n = count > 1 ? atoi(arguments[1]) : 1024;
    const char* asked = getenv("GEMM_PATH");
    const bool tensor = asked && !strcmp(asked, "tensor") && n % kBlockTile == 0 && !getenv("GEMM_NO_TENSOR_CORES");
    const std::vector<__half> a = random_matrix(n, 1), b = random_matrix(n, 2);
    const __half *device_a = upload(a), *device_b = upload(b);
    std::vector<float> c(size_t(n) * n), times;
    float* device_c;
    check(cudaMalloc(&device_c, c.size() * sizeof(float)));

    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    const int tiles = (n + kScalarTile - 1) / kScalarTile, warm_up = 5, batches = 15, launches = 10;
    for (int batch = -warm_up; batch < batches; ++batch) {
        check(cudaEventRecord(start));
        for (int launch = 0; launch < launches; ++launch) {
            if (tensor) gemm_tensor<<<dim3(n / kBlockTile, n / kBlockTile), 128>>>(device_a, device_b, device_c, n);
            else gemm_scalar<<<dim3(tiles, tiles), dim3(kScalarTile, kScalarTile)>>>(device_a, device_b, device_c, n);
        }
        check(cudaGetLastError());
        check(cudaEventRecord(end));
        check(cudaEventSynchronize(end));
        float ms;
        check(cudaEventElapsedTime(&ms, start, end));
        if (batch >= 0) times.push_back(1e3f * ms / launches);
    }
    check(cudaMemcpy(c.data(), device_c, c.size() * sizeof(float), cudaMemcpyDeviceToHost));

    std::sort(times.begin(), times.end());
    printf("tactic: %s\n", tensor ? "tensor-core" : "scalar");
    printf("verify: %s\n", is_right(a, b, c, n) ? "PASS" : "FAIL");
    printf("time: %.3f us\n", times[batches / 2]);
}
