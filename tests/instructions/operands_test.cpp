// Gemms as kernels other than the plain matrix product use them.

#include "tests/instructions/harness.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string squares = R"(
A = tensor(float16, (64, 64))
B = tensor(float16, (64, 64))
C = tensor(float32, (64, 64)))";

class OnEachPath : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Operands, OnEachPath, testing::Values("sm_80", "sm_90a"),
                         [](const auto& arch) { return arch.param; });

TEST_P(OnEachPath, AnAccumulatorFeedsASecondGemmWithoutConversion) {
    const Module module = kernelOf(GetParam(), 256, R"(
Q = tensor(float16, (128, 32))
K = tensor(float16, (128, 32))
V = tensor(float16, (128, 96))
O = tensor(float16, (128, 96)))",
                                   R"(
Q_shared = shared(float16, (128, 32))
K_shared = shared(float16, (64, 32))
V_shared = shared(float16, (64, 96))
scores = fragment(float32, (128, 64))
weights = fragment(float16, (128, 64))
total = fragment(float32, (128, 96))
copy(Q, Q_shared)
for k in pipelined(2, num_stages=2):
    copy(K[k * 64:+64, 0:+32], K_shared)
    gemm(Q_shared, K_shared, scores, True, transpose_b=1)
    copy(scores, weights)
    copy(V[k * 64:+64, 0:+96], V_shared)
    gemm(weights, V_shared, total, k == 0)
copy(total, O))");
    EXPECT_THAT(textAfter(module, "choose-instructions"),
                testing::ContainsRegex(R"(scores, True.*warps=\[8, 1\](.|\s)*warps=\[8, 1\])"));
    EXPECT_THAT(decisionsOf(module, "infer-layouts"), Not(HasSubstr("conver")));
    expectRightAndRaceFree(module);
}

TEST_P(OnEachPath, RegisterOperandsOtherThanAPlainAGoThroughSharedMemory) {
    const Module module = kernelOf(GetParam(), 128, squares, R"(
left = fragment(float16, (64, 64))
right = fragment(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, left)
copy(B, right)
fill(sum, 250.0)
gemm(left, right, sum, True, transpose_a=1)
copy(sum, C))");
    const std::string decisions = decisionsOf(module, "choose-instructions");
    EXPECT_THAT(decisions, HasSubstr("left: staged through shared memory"));
    EXPECT_THAT(decisions, HasSubstr("right: staged through shared memory"));
    expectRightAndRaceFree(module);
}

TEST_P(OnEachPath, StagingBringsItsOwnOrderWhereTheSourcePlacesBarriersAndWaits) {
    Module module = kernelOf(GetParam(), 128, squares, R"(
A_shared = shared(float16, (64, 64))
right = fragment(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, A_shared)
copy(B, right)
sync_threads()
for k in range(2):
    gemm(A_shared[0:+64, k * 32:+32], right[k * 32:+32, 0:+64], sum, k == 0, asynchronous=1)
wgmma_wait(0)
copy(sum, C))");
    module.kernels.front().implicitOrdering = false;
    expectRightAndRaceFree(module);
}

TEST_P(OnEachPath, ARegisterOperandIsLoadedByLdmatrixForEachWarpThatSharesIt) {
    const Module module = kernelOf(GetParam(), 256, squares, R"(
A_shared = shared(float16, (64, 64))
B_shared = shared(float16, (64, 64))
left = fragment(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, A_shared)
copy(B, B_shared)
copy(A_shared, left)
gemm(left, B_shared, sum, True, policy="full_col")
copy(sum, C))");
    EXPECT_THAT(decisionsOf(module, "lower-copies"), HasSubstr("left: loaded from A_shared by ldmatrix.x4"));
    expectRightAndRaceFree(module);
}

TEST_P(OnEachPath, AnAccumulatorIsItsOwnOperand) {
    expectRightAndRaceFree(kernelOf(GetParam(), 128, squares, R"(
B_shared = shared(float16, (64, 64))
sum = fragment(float16, (64, 64))
copy(A, sum)
copy(B, B_shared)
gemm(sum, B_shared, sum, False)
copy(sum, C))"));
}

TEST_P(OnEachPath, SlicesStartAtRunTimeOffsets) {
    const Module module = kernelOf(GetParam(), 128, R"(
A = tensor(float16, (2, 64, 3, 96))
B = tensor(float16, (2, 32, 64))
C = tensor(float32, (64, 32)))",
                                   R"(
A_shared = shared(float16, (2, 64, 96))
B_shared = shared(float16, (2, 32, 64))
sum = fragment(float32, (64, 32))
fill(sum, 1.0)
for b in range(2):
    copy(A[b, 0:+64, 2, 0:+96], A_shared[b, 0:+64, 0:+96])
    copy(B[b, 0:+32, 0:+64], B_shared[1 - b, 0:+32, 0:+64])
    gemm(A_shared[b, 0:+64, b * 16 + 16:+32], B_shared[1 - b, 0:+32, b * 32:+32], sum, False)
copy(sum, C))");
    EXPECT_THAT(textAfter(module, "lower-gemms"), HasSubstr(GetParam() == "sm_80" ? "ldmatrix(" : "wgmma("));
    expectRightAndRaceFree(module);
}

TEST_P(OnEachPath, SlicesOfFragmentsAreOperands) {
    expectRightAndRaceFree(kernelOf(GetParam(), 128, squares, R"(
B_shared = shared(float16, (64, 64))
left = fragment(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, left)
copy(B, B_shared)
gemm(left[0:+64, 32:+32], B_shared[0:+32, 0:+32], sum[0:+64, 32:+32], True)
gemm(left[0:+64, 0:+32], B_shared[32:+32, 32:+32], sum[0:+64, 0:+32], True)
copy(sum, C))"));
}

TEST_P(OnEachPath, OneBufferServesInEveryPosition) {
    expectRightAndRaceFree(kernelOf(GetParam(), 128, squares, R"(
S = shared(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, S)
gemm(S, S, sum, True)
gemm(S, S, sum, False, transpose_a=1, transpose_b=1)
copy(B[0:+64, 0:+32], S[0:+64, 32:+32])
gemm(S, S, sum, False, transpose_b=1)
copy(sum, C))"));
}

TEST_P(OnEachPath, RolesRunGemmsOfTheirOwn) {
    expectRightAndRaceFree(kernelOf(GetParam(), 256, squares, R"(
A_shared = shared(float16, (64, 64))
B_shared = shared(float16, (64, 64))
left = fragment(float32, (64, 32))
right = fragment(float32, (64, 32))
copy(A, A_shared)
copy(B, B_shared)
sync_threads()
if threads(0, 128):
    gemm(A_shared, B_shared[0:+64, 0:+32], left, True)
    copy(left, C[0:+64, 0:+32])
elif threads(128, 256):
    gemm(A_shared, B_shared[0:+64, 32:+32], right, True)
    copy(right, C[0:+64, 32:+32]))"));
}

TEST_P(OnEachPath, TheSourceSchedulesItsOwnCopiesAndGemms) {
    const Module module = kernelOf(GetParam(), 128, squares, R"(
A_shared = shared(float16, (64, 64))
B_shared = shared(float16, (64, 64))
C_shared = shared(float32, (64, 64))
loaded = shared(mbarrier, (1,), arrivals=[128])
sum = fragment(float32, (64, 64))
tma_copy(A, A_shared, loaded[0])
tma_copy(B, B_shared, loaded[0])
mbarrier_arrive(loaded[0])
mbarrier_wait(loaded[0], 0)
gemm(A_shared, B_shared, sum, True, asynchronous=1)
wgmma_wait(0)
copy(sum, C_shared)
tma_copy(C_shared, C)
tma_wait(0))");
    EXPECT_THAT(textAfter(module, "lower-gemms"), HasSubstr(GetParam() == "sm_80" ? " mma(" : "tma_store("));
    expectRightAndRaceFree(module);
}

TEST_P(OnEachPath, AGemmIntoRegistersArrivesOnItsBarrier) {
    expectRightAndRaceFree(kernelOf(GetParam(), 128, squares, R"(
S = shared(float16, (64, 64))
done = shared(mbarrier, (1,), arrivals=[1])
sum = fragment(float32, (64, 64))
copy(A, S)
gemm(S, S, sum, True, done[0])
mbarrier_wait(done[0], 0)
copy(sum, C))"));
}

TEST(Operands, ASharedAccumulatorIsItsOwnOperand) {
    expectRightAndRaceFree(kernelOf("sm_90a", 128, "A = tensor(float32, (16, 16))\nC = tensor(float32, (16, 16))", R"(
S = shared(float32, (16, 16))
copy(A, S)
gemm(S, S, S, True)
copy(S, C))"));
}

TEST(Operands, AGemmTakesOverTheClearingOfItsAccumulator) {
    const auto zerosThen = [](const std::string& between) {
        return kernelOf("sm_90a", 128, squares, R"(
S = shared(float16, (64, 64))
sum = fragment(float32, (64, 64))
for k in range(2):
    fill(sum, 0.0)
    copy(A, S)
    )" + between + R"(
    gemm(S, S, sum, False)
copy(sum, C))");
    };
    EXPECT_THAT(textAfter(zerosThen("pass"), "choose-instructions"), Not(HasSubstr("fill(")));
    for (const char* between : {"copy(sum[0:+16, 0:+64], S[0:+16, 0:+64])", "if k == 1:\n        break"}) {
        EXPECT_THAT(textAfter(zerosThen(between), "choose-instructions"), HasSubstr("fill("));
    }
    expectRightAndRaceFree(zerosThen("pass"));
}

TEST(Operands, AnAnnotatedLayoutIsKeptAndDecidesTheInstruction) {
    const auto annotated = [](const std::string& layout) {
        return kernelOf("sm_90a", 128, squares, "A_shared = shared(float16, (64, 64), layout=(" + layout + R"())
B_shared = shared(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, A_shared)
copy(B, B_shared)
gemm(A_shared, B_shared, sum, True)
copy(sum, C))");
    };
    const Module swizzled = annotated("[offset(64, 32)], [offset(2, 2048), offset(32, 1)], swizzle(2, 6, 3)");
    const Module padded = annotated("[offset(64, 72)], [offset(64, 1)]");
    const Module columnMajor = annotated("[offset(64, 1)], [offset(64, 64)]");
    EXPECT_THAT(decisionsOf(swizzled, "choose-instructions"), HasSubstr("sum: wgmma"));
    EXPECT_THAT(decisionsOf(padded, "choose-instructions"),
                HasSubstr("A_shared cannot be laid out in the swizzled panels"));
    EXPECT_THAT(decisionsOf(padded, "lower-gemms"), HasSubstr("A_shared: read by ldmatrix"));
    EXPECT_THAT(decisionsOf(columnMajor, "lower-gemms"), HasSubstr("A_shared: read element by element"));
    for (const Module& module : {swizzled, padded, columnMajor}) {
        expectRightAndRaceFree(module);
    }
}

TEST(Operands, TheViewsOfAnOperandFollowItsSwizzle) {
    const Module module = kernelOf("sm_90a", 128, squares + "\nD = tensor(uint32, (16, 128))", R"(
words = shared(uint32, (16, 128))
S = shared(float16, (64, 64), base=words, offset=0)
sum = fragment(float32, (64, 64))
copy(A, S)
gemm(S, S, sum, True)
copy(words, D)
copy(sum, C))");
    EXPECT_THAT(decisionsOf(module, "choose-instructions"), HasSubstr("sum: wgmma"));
    expectRightAndRaceFree(module);
}

TEST(Operands, AnEditedSnapshotThatAsksTheImpossibleIsRefused) {
    const auto errorOf = [](const std::string& statement) {
        Module module = kernelOf("sm_90a", 128, squares,
                                 "S = shared(float16, (64, 64))\nsum = fragment(float32, (64, 64))\n" + statement);
        module.nextPass = "infer-layouts";
        return lower(module).error.value_or(Diagnostic{}).message;
    };
    EXPECT_THAT(errorOf(R"(gemm(S, S, sum, True, instruction="mma", warps=[0, 1]))"), HasSubstr("cannot share a gemm"));
    EXPECT_THAT(errorOf(R"(copy(A, B, instruction="tma"))"), HasSubstr("not from global to global"));
}

TEST(Operands, ASliceOffTheSwizzleFallsBackToMma) {
    const Module module = kernelOf("sm_90a", 128, squares, R"(
S = shared(float16, (72, 64))
sum = fragment(float32, (64, 64))
fill(S, float16(1.0))
copy(A, S[0:+64, 0:+64])
gemm(S[3:+64, 0:+64], S[0:+64, 0:+64], sum, True)
copy(sum, C))");
    EXPECT_THAT(decisionsOf(module, "choose-instructions"), HasSubstr("is not aligned to its swizzle"));
    expectRightAndRaceFree(module);
}

}  // namespace
}  // namespace tilescope
