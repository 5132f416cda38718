#include "core/machine/isa/formats.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "core/machine/isa/matmul.h"

namespace tilescope::isa {
namespace {

using enum DType;

TEST(Formats, KnownCodes) {
    EXPECT_EQ(decodeFloat(Float16, 0x7bff), 65504.0F);
    EXPECT_EQ(decodeFloat(BFloat16, 0xc040), -3.0F);
    EXPECT_EQ(decodeFloat(Float8E4M3, 0x7e), 448.0F);
    EXPECT_EQ(decodeFloat(Float8E4M3, 0x01), 0x1p-9F);
    EXPECT_TRUE(std::isnan(decodeFloat(Float8E4M3, 0xff)));
    EXPECT_EQ(decodeFloat(Float8E5M2, 0xfc), -INFINITY);
    EXPECT_EQ(encodeFloat(Float8E5M2, INFINITY), 0x7b);
    EXPECT_EQ(encodeFloat(Float8E4M3, -1e9F), 0xfe);
    EXPECT_EQ(encodeFloat(Float16, 65520.0F), 0x7c00);
    EXPECT_EQ(encodeFloat(BFloat16, NAN), 0x7fff);
}

TEST(Formats, EveryValueRoundTripsAndEveryTieGoesToEven) {
    for (const DType type : {Float8E4M3, Float8E5M2, Float16, BFloat16}) {
        for (std::uint32_t code = 0; std::isfinite(decodeFloat(type, code + 1)); ++code) {
            const float low = decodeFloat(type, code);
            const float tie = low + (decodeFloat(type, code + 1) - low) / 2;
            const std::array got{encodeFloat(type, low), encodeFloat(type, std::nextafter(tie, 0.0F)),
                                 encodeFloat(type, tie), encodeFloat(type, std::nextafter(tie, INFINITY))};
            ASSERT_EQ(got, (std::array{code, code, code + code % 2, code + 1})) << nameOf(type);
        }
    }
}

TEST(Formats, BulkRoundingAgreesWithTheCompilersConstants) {
    std::vector<float> values(1003);
    std::mt19937 random(values.size());
    for (float& value : values) {
        value = std::ldexp(static_cast<float>(static_cast<int>(random())), static_cast<int>(random() % 48) - 58);
    }
    for (const DType type : {Float8E4M3, Float8E5M2, Float16, BFloat16}) {
        std::vector<float> rounded(values.size());
        std::vector<std::uint16_t> narrow(values.size());
        encodeFloats(type, values.data(), narrow.data(), values.size());
        decodeFloats(type, narrow.data(), rounded.data(), values.size());
        for (std::size_t i = 0; i < values.size(); ++i) {
            ASSERT_EQ(rounded[i], roundTo(type, values[i])) << nameOf(type) << " of " << values[i];
        }
    }
}

template <typename Value>
void expectPlainProduct(int m, int n, int k) {
    std::mt19937 random(n);
    const auto matrix = [&](int size) {
        std::vector<Value> values(size);
        std::ranges::generate(values, [&] { return static_cast<Value>(random() % 19) - 9; });
        return values;
    };
    const std::vector a = matrix(m * k);
    const std::vector b = matrix(k * n);
    std::vector c = matrix(m * n);
    std::vector expected = c;
    for (int i = 0; i < m * n * k; ++i) {
        expected[i / k] += a[i / k / n * k + i % k] * b[i % k * n + i / k % n];
    }
    multiplyAdd(a.data(), b.data(), c.data(), m, n, k);
    EXPECT_EQ(c, expected);
}

TEST(MultiplyAdd, TakesAnySize) {
    for (const auto [m, n, k] : {std::array{1, 1, 1}, {16, 8, 16}, {19, 43, 7}}) {
        expectPlainProduct<float>(m, n, k);
        expectPlainProduct<double>(m, n, k);
        expectPlainProduct<std::int32_t>(m, n, k);
    }
}

}  // namespace
}  // namespace tilescope::isa
