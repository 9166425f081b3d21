// What preprocess.cu computes, in float64: a bilinear resize between pixel centres, ImageNet's normalisation, and a
// change from interleaved to planar.
#include <algorithm>

namespace {

// Where an output pixel's centre falls along one axis of the source.
struct Span {
    int low, high;
    double weight;

    Span(int at, int from, int to) {
        const double position = std::max((at + 0.5) * from / to - 0.5, 0.0);
        low = std::min(int(position), from - 1);
        high = std::min(low + 1, from - 1);
        weight = position - low;
    }

    double between(double a, double b) const { return (1 - weight) * a + weight * b; }
};

}  // namespace

void reference(const unsigned char* frame, double* out, int src_w, int src_h, int w, int h) {
    const double mean[] = {0.485, 0.456, 0.406}, deviation[] = {0.229, 0.224, 0.225};
    for (int y = 0; y < h; ++y) {
        const Span down(y, src_h, h);
        for (int x = 0; x < w; ++x) {
            const Span across(x, src_w, w);
            for (int channel = 0; channel < 3; ++channel) {
                const auto along = [&](int row) {
                    const unsigned char* pixels = frame + 3 * row * src_w + channel;
                    return across.between(pixels[3 * across.low], pixels[3 * across.high]);
                };
                const double value = down.between(along(down.low), along(down.high)) / 255;
                out[(channel * h + y) * w + x] = (value - mean[channel]) / deviation[channel];
            }
        }
    }
}
