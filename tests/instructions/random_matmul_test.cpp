#include <random>

#include "tests/instructions/harness.h"
#include "tests/support/seeds.h"

namespace tilescope {
namespace {

Matmul randomMatmul(unsigned seed) {
    std::mt19937 random(seed);
    const auto pick = [&]<typename T>(std::initializer_list<T> values) {
        return values.begin()[random() % values.size()];
    };
    using Types = std::array<const char*, 3>;
    const auto [input, accumulator, output] =
        pick({Types{"float16", "float32", "float16"}, Types{"float16", "float32", "float32"},
              Types{"bfloat16", "float32", "bfloat16"}, Types{"float32", "float32", "float32"},
              Types{"int8", "int32", "int32"}, Types{"uint8", "int32", "uint8"},
              Types{"float8_e4m3fn", "float32", "float16"}});
    Matmul matmul{.arch = pick({"sm_80", "sm_89", "sm_90a", "sm_90a", "sm_90a", "sm_100a"}),
                  .tile = {pick({16, 48, 64, 64, 128, 192}), pick({8, 24, 32, 48, 64, 96, 128, 160}),
                           pick({1, 2, 3, 4}) * 32 / bytesOf(*dtypeNamed(input))},
                  .threads = pick({32, 96, 128, 128, 256, 384}),
                  .stages = pick({0, 1, 2, 3}),
                  .transposeA = pick({false, false, true}),
                  .transposeB = pick({false, true}),
                  .input = input,
                  .accumulator = accumulator,
                  .output = output,
                  .policy = pick({"square", "square", "full_row", "full_col"})};
    for (std::size_t dim = 0; dim < matmul.size.size(); ++dim) {
        matmul.size[dim] = std::max(1, matmul.tile[dim] * pick({1, 2, 3}) - pick({0, 0, 16, 3}));
    }
    return matmul;
}

TEST(RandomMatmul, GivesTheSourcesResults) {
    for (const unsigned seed : randomSeeds(16)) {
        const Matmul matmul = randomMatmul(seed);
        SCOPED_TRACE(matmul.name());
        expectRightAndRaceFree(matmul.module());
    }
}

}  // namespace
}  // namespace tilescope
