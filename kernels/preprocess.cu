// Camera preprocessing: an interleaved u8 RGB frame becomes a resized, normalised, planar f16 tensor.
// It is written twice, as three kernels and as one, and the two give the same bits.
#include <cuda_fp16.h>

namespace {

// Every step names its rounding, so the compiler cannot contract one path differently from the other.
__device__ float lerp(float a, float b, float t) { return __fmaf_rn(t, __fsub_rn(b, a), a); }

// Where an output pixel's centre falls along one axis of the source.
struct Span {
    int low, high;
    float weight;

    __device__ Span(int at, int from, int to) {
        // In halves of an output pixel, so that the position is exact at any size.
        const int position = max((2 * at + 1) * from - to, 0);
        low = position / (2 * to);
        high = min(low + 1, from - 1);
        weight = __fdiv_rn(position - low * 2 * to, 2 * to);
    }
};

__device__ float bilinear(const unsigned char* frame, int width, Span x, Span y, int channel) {
    const unsigned char* top = frame + 3 * y.low * width + channel;
    const unsigned char* bottom = frame + 3 * y.high * width + channel;
    return lerp(lerp(top[3 * x.low], top[3 * x.high], x.weight),
                lerp(bottom[3 * x.low], bottom[3 * x.high], x.weight), y.weight);
}

// ImageNet's means and standard deviations.
__device__ float standardise(float value, int channel) {
    const float mean = channel == 0 ? 0.485f : channel == 1 ? 0.456f : 0.406f;
    const float scale = channel == 0 ? 1 / 0.229f : channel == 1 ? 1 / 0.224f : 1 / 0.225f;
    return __fmul_rn(__fmaf_rn(value, 1 / 255.0f, -mean), scale);
}

}  // namespace

__global__ void resize(const unsigned char* __restrict__ frame, float* __restrict__ resized, int src_w, int src_h,
                       int w, int h) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    const Span across(x, src_w, w), down(y, src_h, h);
    for (int channel = 0; channel < 3; ++channel)
        resized[3 * (y * w + x) + channel] = bilinear(frame, src_w, across, down, channel);
}

__global__ void normalise(const float* __restrict__ resized, float* __restrict__ normalised, int count) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) normalised[i] = standardise(resized[i], i % 3);
}

__global__ void transpose(const float* __restrict__ normalised, __half* __restrict__ out, int pixels) {
    const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= pixels) return;
    for (int channel = 0; channel < 3; ++channel)
        out[channel * pixels + pixel] = __float2half_rn(normalised[3 * pixel + channel]);
}

__global__ void fused(const unsigned char* __restrict__ frame, __half* __restrict__ out, int src_w, int src_h, int w,
                      int h) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w || y >= h) return;
    const Span across(x, src_w, w), down(y, src_h, h);
    for (int channel = 0; channel < 3; ++channel)
        out[(channel * h + y) * w + x] =
            __float2half_rn(standardise(bilinear(frame, src_w, across, down, channel), channel));
}
