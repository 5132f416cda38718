// What keeps the tensor cores and the loads busy in kernels that compute between their gemms.

#include "codegen/cuda/emitter.h"
#include "tests/schedule/support.h"

namespace tilescope {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Module kernelWith(const std::string& work, const std::string& options = "", int blocks = 3) {
    return parseKernel({.options = options + ", outputs=[2]",
                        .params = fmt::format("X = tensor(float16, (12, 64, 32))\nBias = tensor(float32, (12, 32))\n"
                                              "Y = tensor(float32, ({}, 64, 32))",
                                              blocks),
                        .grid = fmt::format("{}, 1, 1", blocks),
                        .body = R"(
    Q = shared(float16, (64, 32))
    K = shared(float16, (32, 32))
    V = shared(float16, (32, 32))
    bias = shared(float32, (32,))
    S = fragment(float32, (64, 32))
    H = fragment(float16, (64, 32))
    C = fragment(float32, (64, 32))
    copy(X[bx % 12, 0:+64, 0:+32], Q)
    fill(C, 0.0))" + work + "\n    copy(C, Y[bx, 0:+64, 0:+32])"});
}

const std::string twoGemms = R"(
    for k in pipelined(3, num_stages=2):
        copy(X[k, 0:+32, 0:+32], K)
        gemm(Q, K, S, True)
        copy(Bias[k, 0:+32], bias)
        for i, j in parallel(64, 32):
            H[i, j] = float16(S[i, j] * 0.125 + bias[j])
        copy(X[k + 4, 0:+32, 0:+32], V)
        gemm(H, V, C, False))";

TEST(Pipeline, TheProducerAlsoLoadsTheTilesAroundItsLoop) {
    const Lowering lowering = lowerAndCheck(kernelWith(twoGemms + R"(
    R = shared(float16, (64, 32))
    copy(X[bx + 5, 0:+64, 0:+32], R)
    for i, j in parallel(64, 32):
        C[i, j] = C[i, j] + float32(R[i, j]))"));
    const std::string body = bodyOf(snapshotAfter(lowering, "specialize-warps"));
    const std::string producer = body.substr(body.find("elif threads(128"));
    EXPECT_THAT(producer, HasSubstr(", Q, Q_full"));
    EXPECT_THAT(producer, HasSubstr(", R, R_full"));
}

TEST(Pipeline, ARingOfOneSlotTurnsWithTheTilesOfAPersistentBlock) {
    const Lowering lowering = lowerAndCheck(kernelWith(R"(
    for k in pipelined(2, num_stages=2):
        copy(X[k, 0:+32, 0:+32], K)
        gemm(Q, K, C, False))",
                                                       "", 540));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "pipeline")), HasSubstr("Q: loaded ahead"));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "schedule-blocks")), HasSubstr("persistent"));
}

TEST(Pipeline, ATileThatTheKernelChangesIsLoadedWhereItStands) {
    const Lowering lowering = lowerAndCheck(kernelWith(R"(
    for i, j in parallel(64, 32):
        Q[i, j] = Q[i, j] * float16(0.5))" + twoGemms));
    EXPECT_THAT(bodyOf(snapshotAfter(lowering, "pipeline")), Not(HasSubstr("Q_full")));
}

TEST(Pipeline, ASmallLoadSharesTheRingOfTheOneBeforeIt) {
    const std::string body = bodyOf(snapshotAfter(lowerWhole(kernelWith(twoGemms)), "pipeline"));
    EXPECT_THAT(body, ContainsRegex("tma_copy\\(Bias[^\n]*K_full"));
    EXPECT_THAT(body, Not(HasSubstr("bias_full")));
}

TEST(DelayWaits, AGemmStaysInFlightUnderWhatDoesNotNeedIt) {
    const Lowering lowering = lowerAndCheck(kernelWith(R"(
    for k in pipelined(3, num_stages=1):
        copy(X[k, 0:+32, 0:+32], K)
        gemm(Q, K, S, True)
        gemm(Q, K, C, False, transpose_b=1)
        for i, j in parallel(64, 32):
            H[i, j] = float16(S[i, j] * 0.125)
        for i, j in parallel(64, 32):
            C[i, j] = C[i, j] + float32(H[i, j]))"),
                                            true);
    EXPECT_THAT(
        bodyOf(snapshotAfter(lowering, "delay-waits")),
        ContainsRegex("gemm.*gemm.*wgmma_wait\\(1\\).*H\\[i, j\\] =.*wgmma_wait\\(0\\).*K_empty.*C\\[i, j\\] ="));
}

TEST(DelayWaits, AGemmThatIsNeededAtOnceIsLeftAlone) {
    const std::string work = "\n    copy(X[0, 0:+32, 0:+32], K)\n    gemm(Q, K, S, True)\n    copy(S, C)";
    EXPECT_FALSE(snapshotAfter(lowerWhole(kernelWith(work)), "delay-waits").changed);
}

TEST(OverlapGemms, TheLastGemmIsPutOffPastWhatFollowsIt) {
    for (const std::string options : {"", ", disable_warp_specialization=1"}) {
        const Lowering lowering = lowerAndCheck(kernelWith(R"(
    peak = fragment(float32, (64,))
    fill(peak, 0.0))" + twoGemms + R"(
        reduce(S, peak, accumulate=1, dim=1, kind="max")
    for i, j in parallel(64, 32):
        C[i, j] = C[i, j] + peak[i])",
                                                           options));
        EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "overlap-gemms")), HasSubstr("the last gemm runs under"));
    }
}

TEST(Prefetch, ARingThatIsFreedEarlyIsRefilledThere) {
    const Lowering lowering = lowerAndCheck(kernelWith(R"(
    for k in pipelined(3, num_stages=2):
        copy(X[k, 0:+32, 0:+32], K)
        gemm(Q, K, S, True)
        for i, j in parallel(64, 32):
            H[i, j] = float16(S[i, j] * 0.125)
        copy(X[k + 4, 0:+32, 0:+32], V)
        gemm(H, V, C, False))",
                                                       ", disable_warp_specialization=1"));
    EXPECT_THAT(
        bodyOf(snapshotAfter(lowering, "prefetch")),
        ContainsRegex("if k \\+ 1 < 3:.*V_full.*gemm.*mbarrier_arrive\\(K_empty.*if k \\+ 2 < 3:.*K_full.*gemm"));
    EXPECT_THAT(emitCuda(lowering.snapshots.back().module).listing.text(),
                ContainsRegex("if \\(warp < 1\\) \\{\\s+mbarrier_wait[^\n]*\\s+if \\(elect_one"));
}

/// ptxas 13.0 gives H the registers of Q here, unless the loop redefines those.
Module queriesInRegisters() {
    return parseKernel({.options = ", outputs=[1]",
                        .params = "X = tensor(float16, (512, 256))\nY = tensor(float32, (128, 128))",
                        .threads = 256,
                        .body = R"(
    queries = shared(float16, (128, 128))
    K = shared(float16, (128, 128))
    V = shared(float16, (128, 128))
    Q = fragment(float16, (128, 128))
    S = fragment(float32, (128, 128))
    H = fragment(float16, (128, 128))
    C = fragment(float32, (128, 128))
    copy(X[7:+128, 0:+128], queries)
    copy(queries, Q)
    fill(C, 0.0)
    for k in pipelined(4, num_stages=1):
        copy(X[k * 128:+128, 0:+128], K)
        gemm(Q, K, S, True, policy="full_row", transpose_b=1)
        for i, j in parallel(128, 128):
            H[i, j] = float16(exp2(S[i, j] * 0.015625) * 0.0625)
        copy(X[k * 128:+128, 128:+128], V)
        gemm(H, V, C, False, policy="full_row")
    copy(C, Y))"});
}

TEST(LowerGemms, ALoopRedefinesTheOperandThatItDoesNotWrite) {
    const std::string body = bodyOf(lowerWhole(queriesInRegisters()).snapshots.back());
    EXPECT_THAT(body, HasSubstr("fence_registers(Q, redefine=1)"));
    EXPECT_EQ(occurrences(body, "redefine"), 1);
}

TEST(LowerGemms, QueriesInRegistersSurviveTheirLoopOnTheGpu) {
    const Gpu* gpu = findHopper();
    if (gpu == nullptr) {
        GTEST_SKIP() << "needs a Hopper GPU";
    }
    expectSameOnGpu(*gpu, queriesInRegisters());
}

TEST(InsertBarriers, ALoopHasNoFenceForATileThatIsRefilledOnlyAfterIt) {
    const Lowering lowering = lowerAndCheck(kernelWith(R"(
    for k in pipelined(3, num_stages=2):
        copy(X[k, 0:+32, 0:+32], K)
        copy(Q, H)
        gemm(H, K, C, False))"));
    const std::string body = bodyOf(snapshotAfter(lowering, "insert-barriers"));
    EXPECT_GT(body.find("fence_proxy_async"), body.find("mbarrier_arrive(K_empty"));
    EXPECT_LT(body.find("fence_proxy_async"), body.find("mbarrier_arrive(Q_empty"));
}

}  // namespace
}  // namespace tilescope
