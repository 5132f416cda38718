// Loops around wgmma, with a producer, with TMA alone and with cp.async.

#include "tests/schedule/support.h"

namespace tilescope {
namespace {

struct GemmLoop {
    std::string name;
    std::string body;
    std::string decision;  // with a producer
};

std::ostream& operator<<(std::ostream& out, const GemmLoop& test) {
    return out << test.name;
}

const std::vector<GemmLoop> gemmLoops{
    {"SlicesInsideASerialLoop", R"(
    P = shared(float16, (2, 64, 32))
    for item in range(2):
        for k in pipelined(bx * 2 + item, num_stages=2):
            copy(X[k + item, 0:+64, 0:+32], P[item, 0:+64, 0:+32])
            copy(X[k + 4, 0:+32, 0:+32], B)
            gemm(P[item, 0:+64, 0:+32], B, C, False))",
     "stay in flight"},
    {"SkippedIterations", R"(
    for k in pipelined(9, num_stages=3):
        if Mask[k + bx] % 3 != 0:
            copy(X[k, 0:+64, 0:+32], A)
            copy(X[k + 1, 0:+32, 0:+32], B)
            gemm(A, B, C, False))",
     "stay in flight"},
    {"TwoProductsOfOneOperand", R"(
    for k in pipelined(5, num_stages=2):
        copy(X[k, 0:+64, 0:+32], A)
        copy(X[k + 1, 0:+32, 0:+32], B)
        copy(X[k + 2, 0:+32, 0:+32], V)
        gemm(A, B, C, False)
        gemm(A, V, D, k == 0)
    for i, j in parallel(64, 32):
        C[i, j] = C[i, j] + D[i, j])",
     "stay in flight"},
    {"AccumulatorReadInTheLoop", R"(
    for k in pipelined(4, num_stages=2):
        copy(X[k, 0:+64, 0:+32], A)
        copy(X[k + 1, 0:+32, 0:+32], B)
        gemm(A, B, D, True)
        for i, j in parallel(64, 32):
            C[i, j] = C[i, j] * 0.5 + D[i, j])",
     "to have finished"},
    {"SecondGemmThroughSharedMemory", R"(
    P = shared(float16, (64, 32))
    copy(X[0, 0:+64, 0:+32], A)
    for round in range(2):
        for k in pipelined(bx * 2 + round, num_stages=2):
            copy(X[k + 2, 0:+32, 0:+32], V)
            copy(X[k + 1, 0:+32, 0:+32], B)
            gemm(A, B, D, True)
            for i, j in parallel(64, 32):
                D[i, j] = 0.25 if D[i, j] > -100.0 and (i + j + k) % 3 == 0 else 0.0
            copy(D, P)
            gemm(P, V, C, k == 1))",
     "the last gemm runs under"},
    {"SecondGemmOnTheSameTile", R"(
    H = fragment(float16, (64, 32))
    copy(X[0, 0:+64, 0:+32], A)
    for k in pipelined(5, num_stages=3):
        copy(X[k + 1, 0:+32, 0:+32], B)
        gemm(A, B, D, True, transpose_b=1)
        for i, j in parallel(64, 32):
            D[i, j] = max(D[i, j], 0.0) * 0.125
        copy(D, H)
        gemm(H, B, C, False))",
     "the last gemm runs under"},
    {"OnlyTheGemmIsSkipped", R"(
    for k in pipelined(6, num_stages=2):
        copy(X[k, 0:+64, 0:+32], A)
        copy(X[k + 1, 0:+32, 0:+32], B)
        if (k + bx) % 3 != 0:
            gemm(A, B, C, False))",
     "do not run once in every iteration"},
    {"AccumulatorClearedBehindAGemm", R"(
    H = fragment(float16, (64, 32))
    for k in pipelined(4, num_stages=3):
        copy(X[k, 0:+64, 0:+32], A)
        copy(X[k + 1, 0:+32, 0:+32], B)
        gemm(A, B, D, True)
        gemm(A, B, D, True, transpose_b=1)
        for i, j in parallel(64, 32):
            D[i, j] = D[i, j] * 0.125
        copy(D, H)
        gemm(H, B, C, False))",
     "to have finished"},
    {"BranchWithItsOwnLoadAfterTheGemm", R"(
    fill(D, 0.0)
    for k in pipelined(5, num_stages=2):
        copy(X[k, 0:+64, 0:+32], A)
        copy(X[k + 1, 0:+32, 0:+32], B)
        gemm(A, B, C, False)
        if (k + bx) % 2 == 0:
            copy(X[k + 2, 0:+32, 0:+32], V)
            for i, j in parallel(64, 32):
                D[i, j] = D[i, j] + float32(V[i % 32, j])
        for i, j in parallel(64, 32):
            D[i, j] = D[i, j] * 0.5
    for i, j in parallel(64, 32):
        C[i, j] = C[i, j] + D[i, j])",
     "works on a slot and frees it"},
    {"TheUsersOwnWait", R"(
    for k in pipelined(5, num_stages=2):
        copy(X[k, 0:+64, 0:+32], A)
        copy(X[k + 1, 0:+32, 0:+32], B)
        gemm(A, B, C, False, asynchronous=1)
        fill(D, 1.0)
        wgmma_wait(0))",
     ""},
};

class WgmmaLoop : public testing::TestWithParam<GemmLoop> {};

TEST_P(WgmmaLoop, EqualsThePlainLoop) {
    for (const std::string option : {"", ", disable_warp_specialization=1", ", disable_tma=1"}) {
        SCOPED_TRACE(option);
        const Lowering lowering = lowerAndCheck(parseKernel({.options = option + ", outputs=[2]",
                                                             .params = R"(
X = tensor(float16, (12, 64, 32))
Mask = tensor(int32, (12,))
Y = tensor(float32, (3, 64, 32)))",
                                                             .grid = "3, 1, 1",
                                                             .body = R"(
    A = shared(float16, (64, 32))
    B = shared(float16, (32, 32))
    V = shared(float16, (32, 32))
    C = fragment(float32, (64, 32))
    D = fragment(float32, (64, 32))
    fill(C, 0.0))" + GetParam().body + "\n    copy(C, Y[bx, 0:+64, 0:+32])"}));
        EXPECT_EQ(occurrences(decisionsOf(snapshotAfter(lowering, "pipeline")), "synchronously"), 0);
        if (option.empty()) {
            EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "overlap-gemms")), testing::HasSubstr(GetParam().decision));
        }
    }
}

INSTANTIATE_TEST_SUITE_P(, WgmmaLoop, testing::ValuesIn(gemmLoops), testing::PrintToStringParamName());

}  // namespace
}  // namespace tilescope
