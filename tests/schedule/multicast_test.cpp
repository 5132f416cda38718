#include "codegen/cuda/nvrtc.h"
#include "passes/schedule/clustered_kernel.h"
#include "tests/schedule/support.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::array wideTile{128, 256, 64};

std::string decisionsFor(const TestGemm& gemm) {
    return decisionsOf(snapshotAfter(lowerWhole(moduleOf(gemm)), "multicast-loads"));
}

TEST(MulticastLoads, AMisalignedOperandIsLoadedOnceForTwoBlocks) {
    const Lowering lowering = lowerWhole(moduleOf({.m = 3000, .n = 5000, .k = 2008, .tile = wideTile, .threads = 256}));
    const Snapshot& snapshot = snapshotAfter(lowering, "multicast-loads");
    EXPECT_THAT(decisionsOf(snapshot), HasSubstr("B_shared: loaded once for both blocks"));
    const std::string body = bodyOf(snapshot);
    EXPECT_THAT(body, HasSubstr("mbarrier_init(empty[i], 16)"));
    EXPECT_EQ(occurrences(body, "multicast_by=0"), 1);
    EXPECT_EQ(occurrences(body, "multicast_by=1"), 1);
    const Module& last = lowering.snapshots.back().module;
    EXPECT_THAT(compileCuda(last, emitCuda(last)).warnings, IsEmpty());
}

TEST(MulticastLoads, OnlyWhereItPays) {
    EXPECT_THAT(decisionsFor({}), HasSubstr("none (its rows are aligned"));
    EXPECT_THAT(decisionsFor({.n = 4080}), HasSubstr("of two neighbouring blocks"));
    EXPECT_THAT(decisionsFor({.n = 4080, .tile = wideTile, .threads = 256}), HasSubstr("none (its rows are aligned"));
    EXPECT_THAT(decisionsFor({.k = 4088}), HasSubstr("only aligned tiles in common"));
    EXPECT_THAT(decisionsFor({.m = 1000, .n = 1000, .k = 1000}), HasSubstr("too small"));
    EXPECT_THAT(decisionsFor({.m = 1024, .n = 1000, .k = 8192}), HasSubstr("too small"));
    EXPECT_THAT(decisionsFor({.m = 8192, .n = 4088, .k = 96}), HasSubstr("more iterations than stages"));
    EXPECT_EQ(decisionsFor({.n = 4088, .arch = "sm_120a"}), "");
}

TEST(MulticastLoads, AnOddNumberOfRowsLeavesSomeBlocksWithoutAPartner) {
    EXPECT_THAT(decisionsFor({.m = 31 * 128, .n = 4088}), HasSubstr("may load different tiles"));
    EXPECT_THAT(decisionsFor({.m = 31 * 128, .n = 31 * 128 - 8}), HasSubstr("may be odd"));
}

/// Makes clusters wherever that is sound, however small the kernel. `outcome` gets the obstacle, or what is multicast.
LowerOptions makingClusters(std::string& outcome) {
    return {.afterPass = [&](const Pass& pass, Module& module) {
        Kernel& kernel = module.kernels.front();
        if (pass.name != "multicast-loads" || !kernel.attrs.has("producer_thread")) {
            return;
        }
        const ClusterPlan plan = planClusters(module, kernel);
        outcome = plan.obstacle;
        if (plan.obstacle.empty()) {
            for (const Stmt& load : plan.commonLoads) {
                outcome += load->args[0]->buffer->name;
            }
            kernel = withClusters(kernel, plan.commonLoads);
        }
    }};
}

std::string checkWithClusters(const Module& module, const InputOptions& inputs = {}) {
    std::string outcome;
    const Lowering lowering =
        expectSnapshotsAgree(module, {.inputs = inputs, .checked = true, .lowering = makingClusters(outcome)});
    EXPECT_THAT(findingsOf(lowering.snapshots.back().module, inputs, {.seed = 1}), IsEmpty());
    return outcome;
}

TEST(ClusteredKernel, PersistentBlocksShareAColumnThroughPanelsOfTwoWidths) {
    const Module module = moduleOf({.m = 64 * 20 - 8, .n = 32 * 27 - 8, .k = 24, .tile = {64, 32, 16}});
    EXPECT_EQ(checkWithClusters(module), "B_shared");

    std::string outcome;
    const Module last = lower(module, makingClusters(outcome)).snapshots.back().module;
    for (const int smCount : {1, 5}) {
        EXPECT_EQ(bindCall(last, refsOf(makeInputs(module)), smCount).grids[0][0] % 2, 0);
    }
}

TEST(ClusteredKernel, ANarrowGridSharesARow) {
    EXPECT_EQ(checkWithClusters(moduleOf({.m = 150, .n = 120, .k = 328, .tile = {64, 64, 128}, .stages = 2})),
              "A_shared");
}

Module loopKernel(const std::string& loop, const std::string& grid = "4, 1, 1") {
    return parseKernel({.options = ", outputs=[3]",
                        .params = "X = tensor(float16, (12, 64, 32))\nIndex = tensor(int32, (16,))\n"
                                  "n = scalar(int32)\nY = tensor(float32, (4, 64, 32))",
                        .grid = grid,
                        .body = R"(
    Q = shared(float16, (64, 32))
    K = shared(float16, (32, 32))
    V = shared(float16, (32, 32))
    H = fragment(float16, (64, 32))
    C = fragment(float32, (64, 32))
    offset = local(int32, ())
    offset = 0
    copy(X[bx, 0:+64, 0:+32], Q)
    fill(C, 0.0))" + loop + "\n    copy(C, Y[bx, 0:+64, 0:+32])"});
}

std::string loadingFrom(std::string_view index, std::string_view extent = "5") {
    return fmt::format(R"(
    for k in pipelined({}, num_stages=2):
        copy(X[{}, 0:+32, 0:+32], K)
        gemm(Q, K, C, False))",
                       extent, index);
}

const InputOptions fourBlocks{.scalars = {{"n", 2}}};

TEST(ClusteredKernel, NeighboursShareOnlyWhatIsSureToBeTheSame) {
    for (const char* index : {"k + bx // 2", "k + (3 - bx) // 2", "Index[k + bx // 4]", "(bx + k * 2) % 6 // 2"}) {
        EXPECT_EQ(checkWithClusters(loopKernel(loadingFrom(index)), fourBlocks), "K") << index;
    }
    for (const char* index : {"k + bx % 2", "(bx + 1) // 2", "(bx + k) // 2", "bx // 3", "(4 - bx) // 2",
                              "bx // -2 + 4", "Index[bx]", "bx * 3 // 2", "bx // (n + 1)"}) {
        EXPECT_THAT(checkWithClusters(loopKernel(loadingFrom(index)), fourBlocks), HasSubstr("different")) << index;
    }
    const std::string drifting = loadingFrom("offset") + "\n        offset = offset + bx % 2";
    EXPECT_THAT(checkWithClusters(loopKernel(drifting), fourBlocks), HasSubstr("different"));
}

TEST(ClusteredKernel, BothBlocksMustTurnTheirRingsEquallyOften) {
    EXPECT_EQ(checkWithClusters(loopKernel(loadingFrom("k", "bx // 2 * 3")), fourBlocks), "K");
    EXPECT_THAT(checkWithClusters(loopKernel(loadingFrom("k", "bx + 1")), fourBlocks), HasSubstr("alike"));
    const std::string leaving = loadingFrom("k") + "\n        if k == bx:\n            break";
    EXPECT_THAT(checkWithClusters(loopKernel(leaving), fourBlocks), HasSubstr("alike"));
}

TEST(ClusteredKernel, AGridOfRunTimeSizeMustBeEvenForEverySize) {
    EXPECT_EQ(checkWithClusters(loopKernel(loadingFrom("k"), "n * 2, 1, 1"), fourBlocks), "K");
    EXPECT_THAT(checkWithClusters(loopKernel(loadingFrom("k"), "n + 2, 1, 1"), fourBlocks), HasSubstr("may be odd"));
}

/// Two rings that are freed apart, one of them read by the threads, with a jump out of an iteration.
const std::string twoRings = R"(
    for k in pipelined(7, num_stages=2):
        copy(X[k, 0:+32, 0:+32], K)
        if Index[k] % 3 == 0:
            continue
        for i, j in parallel(64, 32):
            H[i, j] = K[i % 32, j] * Q[i, j]
        copy(X[k + bx, 32:+32, 0:+32], V)
        gemm(H, V, C, False))";

TEST(ClusteredKernel, SeveralRingsTurnTogether) {
    EXPECT_EQ(checkWithClusters(loopKernel(twoRings), fourBlocks), "K");
}

TEST(ClusteredKernel, GivesTheSourcesValuesOnTheGpu) {
    const Gpu* gpu = findHopper();
    for (const Module& module :
         {loopKernel(twoRings), moduleOf({.m = 64 * 28 - 8, .n = 32 * 27 - 8, .k = 104, .tile = {64, 32, 16}}),
          moduleOf({.m = 760, .n = 2552, .k = 456, .tile = wideTile, .threads = 256})}) {
        std::string outcome;
        const Module last = lower(module, makingClusters(outcome)).snapshots.back().module;
        ASSERT_TRUE(hasClusters(last.kernels.front())) << outcome;
        if (gpu != nullptr) {
            expectSameOnGpu(*gpu, module, last, fourBlocks);
        }
    }
    if (gpu == nullptr) {
        GTEST_SKIP() << "needs a Hopper GPU";
    }
}

}  // namespace
}  // namespace tilescope
