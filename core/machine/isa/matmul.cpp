#include "core/machine/isa/matmul.h"

#include <cstring>

#include "core/system/wide_vectors.h"

namespace tilescope::isa {
namespace {

template <typename Value>
struct Product {
    const Value* a;
    const Value* b;
    Value* c;
    int m;
    int n;
    int k;
};

/// A block of c that stays in vector registers for the whole of k.
template <int Rows, int Vectors, int Width, typename Value>
[[gnu::always_inline]] inline void accumulateBlock(const Product<Value>& product, std::size_t row, std::size_t column) {
    using Vector [[gnu::vector_size(Width * sizeof(Value))]] = Value;
    const auto& [a, b, c, m, n, k] = product;
    Vector sums[Rows][Vectors];
#pragma GCC unroll 8
    for (int i = 0; i < Rows * Vectors; ++i) {
        std::memcpy(&sums[i / Vectors][i % Vectors], c + (row + i / Vectors) * n + column + i % Vectors * Width,
                    sizeof(Vector));
    }
    for (std::size_t depth = 0; depth < static_cast<std::size_t>(k); ++depth) {
#pragma GCC unroll 8
        for (int i = 0; i < Rows * Vectors; ++i) {
            Vector right;
            std::memcpy(&right, b + depth * n + column + i % Vectors * Width, sizeof right);
            sums[i / Vectors][i % Vectors] += a[(row + i / Vectors) * k + depth] * right;
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < Rows * Vectors; ++i) {
        std::memcpy(c + (row + i / Vectors) * n + column + i % Vectors * Width, &sums[i / Vectors][i % Vectors],
                    sizeof(Vector));
    }
}

/// Takes as many strips of Vectors * Width columns as fit from `column` on, and returns the first column left.
template <int Vectors, int Width, typename Value>
[[gnu::always_inline]] inline int accumulateStrips(const Product<Value>& product, int column) {
    constexpr int rows = 8 / Vectors;  // eight independent sums hide the latency of a multiply-add
    for (; column + Vectors * Width <= product.n; column += Vectors * Width) {
        int row = 0;
        for (; row + rows <= product.m; row += rows) {
            accumulateBlock<rows, Vectors, Width>(product, row, column);
        }
        for (; row < product.m; ++row) {
            accumulateBlock<1, Vectors, Width>(product, row, column);
        }
    }
    return column;
}

template <typename Value>
[[gnu::always_inline]] inline void accumulate(const Product<Value>& product) {
    constexpr int width = 32 / sizeof(Value);
    int column = accumulateStrips<2, width>(product, 0);
    column = accumulateStrips<1, width>(product, column);
    accumulateStrips<1, 1>(product, column);
}

TILESCOPE_WIDE_VECTORS void accumulateFloats(const Product<float>& product) {
    accumulate(Product(product));
}

TILESCOPE_WIDE_VECTORS void accumulateDoubles(const Product<double>& product) {
    accumulate(Product(product));
}

TILESCOPE_WIDE_VECTORS void accumulateWords(const Product<std::uint32_t>& product) {
    accumulate(Product(product));
}

}  // namespace

void multiplyAdd(const float* a, const float* b, float* c, int m, int n, int k) {
    accumulateFloats({a, b, c, m, n, k});
}

void multiplyAdd(const double* a, const double* b, double* c, int m, int n, int k) {
    accumulateDoubles({a, b, c, m, n, k});
}

void multiplyAdd(const std::int32_t* a, const std::int32_t* b, std::int32_t* c, int m, int n, int k) {
    using Word = std::uint32_t;  // which wraps
    accumulateWords(
        {reinterpret_cast<const Word*>(a), reinterpret_cast<const Word*>(b), reinterpret_cast<Word*>(c), m, n, k});
}

}  // namespace tilescope::isa
