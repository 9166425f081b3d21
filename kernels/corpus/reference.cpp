// The corpus's operators as they are defined, in float64.
#include <algorithm>
#include <cmath>
#include <vector>

void softmax(const double* x, double* y, int rows, int cols) {
    for (int row = 0; row < rows; ++row, x += cols, y += cols) {
        const double top = *std::max_element(x, x + cols);
        double sum = 0;
        for (int i = 0; i < cols; ++i) sum += y[i] = std::exp(x[i] - top);
        for (int i = 0; i < cols; ++i) y[i] /= sum;
    }
}

void layer_norm(const double* x, const double* weight, const double* bias, double* y, int rows, int cols) {
    for (int row = 0; row < rows; ++row, x += cols, y += cols) {
        double sum = 0, squares = 0;
        for (int i = 0; i < cols; ++i) sum += x[i];
        const double mean = sum / cols;
        for (int i = 0; i < cols; ++i) squares += (x[i] - mean) * (x[i] - mean);
        for (int i = 0; i < cols; ++i) y[i] = (x[i] - mean) / std::sqrt(squares / cols + 1e-5) * weight[i] + bias[i];
    }
}

void rms_norm(const double* x, const double* weight, double* y, int rows, int cols) {
    for (int row = 0; row < rows; ++row, x += cols, y += cols) {
        double squares = 0;
        for (int i = 0; i < cols; ++i) squares += x[i] * x[i];
        for (int i = 0; i < cols; ++i) y[i] = x[i] / std::sqrt(squares / cols + 1e-5) * weight[i];
    }
}

void gelu(const double* x, double* y, int n) {
    for (int i = 0; i < n; ++i)
        y[i] = x[i] / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x[i] + 0.044715 * x[i] * x[i] * x[i])));
}

void silu(const double* x, double* y, int n) {
    for (int i = 0; i < n; ++i) y[i] = x[i] / (1 + std::exp(-x[i]));
}

void row_sum(const double* x, double* y, int rows, int cols) {
    for (int row = 0; row < rows; ++row)
        for (int i = 0; i < cols; ++i) y[row] += x[row * cols + i];
}

void row_max(const double* x, double* y, int rows, int cols) {
    for (int row = 0; row < rows; ++row, x += cols) y[row] = *std::max_element(x, x + cols);
}

void scan(const double* x, double* y, int rows, int cols) {
    for (int row = 0; row < rows; ++row, x += cols, y += cols) {
        double sum = 0;
        for (int i = 0; i < cols; ++i) y[i] = sum += x[i];
    }
}

void matmul(const double* a, const double* b, double* c, int m, int n, int k) {
    for (int row = 0; row < m; ++row)
        for (int i = 0; i < k; ++i)
            for (int col = 0; col < n; ++col) c[row * n + col] += a[row * k + i] * b[i * n + col];
}

void attention(const double* q, const double* k, const double* v, double* out, int queries, int keys, int d) {
    std::vector<double> scores(keys), weights(keys);
    for (int query = 0; query < queries; ++query, q += d, out += d) {
        for (int key = 0; key < keys; ++key) {
            scores[key] = 0;
            for (int i = 0; i < d; ++i) scores[key] += q[i] * k[key * d + i];
            scores[key] /= std::sqrt(double(d));
        }
        softmax(scores.data(), weights.data(), 1, keys);
        matmul(weights.data(), v, out, 1, d, keys);
    }
}
