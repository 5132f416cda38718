// The plain matrix product, over tiles, stages, threads, transposes, types and targets.

#include "core/launch/gpu.h"
#include "tests/instructions/harness.h"

namespace tilescope {
namespace {

struct Case {
    Matmul matmul;
    std::string instruction;  // that the lowered kernel must use
};

std::string nameOfCase(const testing::TestParamInfo<Case>& info) {
    return info.param.matmul.name();
}

void PrintTo(const Case& test, std::ostream* out) {
    *out << test.instruction;
}

class EverySnapshot : public testing::TestWithParam<Case> {};

TEST_P(EverySnapshot, AgreesWithTheSource) {
    const Module module = GetParam().matmul.module();
    EXPECT_THAT(textAfter(module, "lower-gemms"), testing::HasSubstr(" " + GetParam().instruction + "("));
    expectRightAndRaceFree(module, true);
}

const std::vector<Case> tilings{
    {{.size = {128, 128, 160}, .tile = {128, 128, 32}, .stages = 3}, "wgmma"},
    {{.size = {200, 264, 136}, .tile = {128, 256, 64}, .threads = 256, .stages = 4}, "wgmma"},
    {{.size = {72, 104, 40}, .tile = {64, 64, 16}, .stages = 1, .transposeA = true}, "wgmma"},
    {{.size = {64, 192, 96}, .tile = {64, 96, 32}, .stages = 0, .transposeB = true}, "wgmma"},
    {{.size = {77, 51, 45}, .tile = {64, 64, 32}, .threads = 256, .transposeA = true, .transposeB = true}, "wgmma"},
    {{.arch = "sm_80", .size = {100, 72, 104}, .tile = {64, 64, 32}, .stages = 3}, "mma"},
    {{.arch = "sm_100a", .size = {64, 64, 64}, .tile = {32, 64, 32}, .threads = 64, .transposeA = true}, "mma"},
};
INSTANTIATE_TEST_SUITE_P(Matmul, EverySnapshot, testing::ValuesIn(tilings), nameOfCase);

TEST(Matmul, RunsOnAGpu) {
    const Gpu* gpu = findGpu();
    if (gpu == nullptr || !gpu->bestArch()) {
        GTEST_SKIP() << "there is no GPU, so this suite's kernels are only simulated";
    }
    expectRightAndRaceFree(Matmul{.arch = std::string(targetOf(*gpu->bestArch()).name)}.module());
}

class LastSnapshot : public testing::TestWithParam<Case> {};

TEST_P(LastSnapshot, AgreesWithTheSource) {
    const Module module = GetParam().matmul.module();
    EXPECT_THAT(textAfter(module, "lower-gemms"), testing::HasSubstr(" " + GetParam().instruction + "("));
    expectRightAndRaceFree(module);
}

Case typed(const std::string& arch, const std::string& input, const std::string& accumulator, bool transposeA,
           bool transposeB, const std::string& instruction) {
    return {{.arch = arch,
             .size = {64, 64, 128},
             .tile = {64, 64, 64},
             .transposeA = transposeA,
             .transposeB = transposeB,
             .input = input,
             .accumulator = accumulator,
             .output = accumulator},
            instruction};
}

const std::vector<Case> types{
    typed("sm_90a", "float16", "float16", false, false, "wgmma"),
    typed("sm_90a", "bfloat16", "float32", true, true, "wgmma"),
    typed("sm_90a", "float32", "float32", false, true, "wgmma"),
    typed("sm_90a", "float32", "float32", true, false, "mma"),
    typed("sm_90a", "int8", "int32", false, true, "wgmma"),
    typed("sm_90a", "uint8", "int32", false, false, "mma"),
    typed("sm_90a", "float8_e4m3fn", "float32", false, true, "wgmma"),
    typed("sm_80", "float16", "float16", false, true, "mma"),
    typed("sm_80", "bfloat16", "float32", true, true, "mma"),
    typed("sm_86", "float32", "float32", false, true, "mma"),
    typed("sm_80", "int8", "int32", true, true, "mma"),
    typed("sm_89", "float8_e5m2", "float32", false, true, "mma"),
    typed("sm_120a", "float16", "float32", false, false, "mma"),
    typed("sm_80", "float8_e4m3fn", "float32", false, true, "parallel"),
    typed("sm_90a", "float64", "float64", true, false, "parallel"),
};
INSTANTIATE_TEST_SUITE_P(Types, LastSnapshot, testing::ValuesIn(types), nameOfCase);

const std::vector<Case> shapes{
    {{.size = {192, 96, 96}, .tile = {192, 96, 48}, .threads = 384}, "wgmma"},
    {{.size = {64, 576, 32}, .tile = {64, 576, 16}, .threads = 384, .policy = "full_col"}, "wgmma"},
    {{.size = {64, 320, 32}, .tile = {64, 320, 16}, .transposeB = true}, "wgmma"},
    {{.size = {128, 128, 64}, .tile = {128, 128, 32}, .threads = 256, .policy = "full_col"}, "wgmma"},
    {{.size = {64, 24, 64}, .tile = {64, 24, 32}}, "mma"},
    {{.size = {96, 96, 64}, .tile = {96, 48, 32}, .threads = 96}, "mma"},
    {{.size = {32, 16, 32}, .tile = {16, 8, 16}}, "mma"},
    {{.arch = "sm_80",
      .size = {96, 24, 32},
      .tile = {96, 24, 16},
      .threads = 64,
      .transposeB = true,
      .policy = "full_row"},
     "mma"},
    {{.size = {20, 30, 14}, .tile = {10, 15, 7}, .input = "float32", .output = "float32"}, "parallel"},
    {{.size = {32, 32, 32}, .tile = {16, 16, 16}, .threads = 48}, "parallel"},
};
INSTANTIATE_TEST_SUITE_P(Shapes, LastSnapshot, testing::ValuesIn(shapes), nameOfCase);

}  // namespace
}  // namespace tilescope
