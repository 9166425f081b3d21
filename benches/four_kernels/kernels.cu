// One kernel for each thing that can bound a time: the launch, memory, arithmetic and shared memory.

extern "C" __global__ void tiny(float* out) { out[threadIdx.x] = threadIdx.x; }

extern "C" __global__ void saxpy(float a, const float4* x, float4* y, int quads) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= quads) return;
  float4 p = x[i], q = y[i];
  y[i] = make_float4(a * p.x + q.x, a * p.y + q.y, a * p.z + q.z, a * p.w + q.w);
}

// Four independent chains keep the pipeline full.
extern "C" __global__ void fma_loop(float* out, float scale, float step, int rounds) {
  float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
#pragma unroll 32
  for (int round = 0; round < rounds; ++round) {
    a = fmaf(a, scale, step);
    b = fmaf(b, scale, step);
    c = fmaf(c, scale, step);
    d = fmaf(d, scale, step);
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = a + b + c + d;
}

constexpr int TILE = 32;

// n is a multiple of TILE.
extern "C" __global__ void sgemm(const float* a, const float* b, float* c, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
