#include "tests/schedule/support.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::Not;

Module attention(const std::string& keys, int stages) {
    return loadTestKernel("attention", {{"ARCH", "sm_90a"},
                                        {"HEADS", "1"},
                                        {"LENGTH", "256"},
                                        {"DIM", "64"},
                                        {"BM", "64"},
                                        {"BN", "64"},
                                        {"KEYS", keys},
                                        {"STAGES", std::to_string(stages)},
                                        {"THREADS", "128"}});
}

const Kernel& lastKernel(const Lowering& lowering) {
    return lowering.snapshots.back().module.kernels.front();
}

TEST(SpecializeWarps, OneWarpLeavesRoomForTwoBlocks) {
    const Lowering lowering = lowerWhole(moduleOf({}));
    EXPECT_EQ(lastKernel(lowering).threads, 160);
    EXPECT_EQ(lastKernel(lowering).attrs.integer("min_blocks"), 2);
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "schedule-blocks")), HasSubstr("persistent, 2 on each SM"));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "overlap-gemms")), HasSubstr("other blocks on the SM"));
}

TEST(SpecializeWarps, AWarpgroupHandsOverItsRegisters) {
    const Lowering lowering = lowerWhole(moduleOf({.tile = {128, 256, 64}, .threads = 256}));
    EXPECT_EQ(lastKernel(lowering).threads, 384);
    EXPECT_THAT(bodyOf(lowering.snapshots.back()), HasSubstr("set_max_registers(240, increase=1)"));
    EXPECT_THAT(bodyOf(snapshotAfter(lowering, "overlap-gemms")), HasSubstr("wgmma_wait(1)"));
}

TEST(OverlapLaunches, OnlyShortLaunchesOnHopperStartEarly) {
    const auto startsEarly = [](const TestGemm& gemm) {
        return runPass("overlap-launches", moduleOf(gemm)).module.kernels.front().attrs.flag("starts_early");
    };
    EXPECT_TRUE(startsEarly({.m = 1024}));
    EXPECT_FALSE(startsEarly({.m = 8192}));
    EXPECT_FALSE(startsEarly({.m = 1024, .arch = "sm_89"}));
}

TEST(OverlapGemms, TwoWarpgroupsThatOutrunTheirLoadsFreeEachSlotAtOnce) {
    const auto decisions = [](int stages) {
        const Lowering lowering = lowerWhole(moduleOf({.m = 1024, .n = 1024, .stages = stages, .threads = 256}));
        return decisionsOf(snapshotAfter(lowering, "overlap-gemms"));
    };
    EXPECT_THAT(decisions(3), HasSubstr("the warpgroups keep the tensor cores busy in turn"));
    EXPECT_THAT(decisions(4), HasSubstr("stay in flight"));
}

TEST(ScheduleBlocks, PanelsOfADynamicGridKeepStoresWide) {
    const Lowering lowering = lowerWhole(parseKernel(
        {.params = "m = size(int32)\nn = size(int32)\n"
                   "X = tensor(float16, (m, 64))\nW = tensor(float16, (n, 64))\nY = tensor(float16, (m, n))",
         .grid = "(n + 63) // 64, (m + 63) // 64, 1",
         .body = R"(
    A = shared(float16, (64, 64))
    B = shared(float16, (64, 64))
    C = fragment(float32, (64, 64))
    copy(X[by * 64:+64, 0:+64], A)
    copy(W[bx * 64:+64, 0:+64], B)
    gemm(A, B, C, True, transpose_b=1)
    copy(C, Y[by * 64:+64, bx * 64:+64]))"}));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "schedule-blocks")), HasSubstr("in panels"));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "vectorize")), HasSubstr("Y: 4-byte stores"));
}

TEST(Prefetch, AnAmpereGemmHasOneBarrierInItsLoop) {
    const Lowering lowering = lowerWhole(moduleOf({.arch = "sm_80"}));
    const std::string body = bodyOf(lowering.snapshots.back());
    const std::size_t loop = body.find("cp_async_wait(1");
    EXPECT_EQ(occurrences(body.substr(loop, body.find("cp_async_wait(0") - loop), "sync_threads"), 1);
}

TEST(Pipeline, StagesOverTheLimitByThemselvesAreAnError) {
    const Lowering lowering = lower(moduleOf({.tile = {128, 256, 64}, .stages = 5, .threads = 256}));
    ASSERT_TRUE(lowering.error);
    EXPECT_EQ(lowering.error->kind, "shared-memory-limit");
    EXPECT_THAT(lowering.error->message, HasSubstr("'B_shared' takes 160 KB, in 5 stages of 32 KB"));
}

TEST(Pipeline, TakesFewerStagesBesideOtherBuffers) {
    const Lowering lowering =
        lowerWhole(parseKernel({.arch = "sm_86", .params = "X = tensor(float32, (8, 4096))", .body = R"(
    kept = shared(float32, (12288,))
    tile = shared(float32, (4096,))
    fill(kept, 0.0)
    for k in pipelined(8, num_stages=4):
        copy(X[k, 0:+4096], tile)
        for i in parallel(4096):
            kept[i * 3] = kept[i * 3] + tile[i])"}));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "pipeline")),
                HasSubstr("tile: 3 stages, 16 KB to 48 KB, filled by cp.async (4 stages would not fit"));
}

TEST(ScheduleBlocks, PersistentBlocksVisitEveryTileOfARaggedGrid) {
    const Lowering lowering =
        lowerAndCheck(moduleOf({.m = 64 * 19 - 8, .n = 32 * 28, .k = 32, .tile = {64, 32, 16}, .stages = 3}));
    const std::string decisions = decisionsOf(snapshotAfter(lowering, "schedule-blocks"));
    EXPECT_THAT(decisions, HasSubstr("persistent"));
    EXPECT_THAT(decisions, HasSubstr("in panels of 16 rows"));
    EXPECT_THAT(bodyOf(snapshotAfter(lowering, "overlap-stores")), HasSubstr("tma_wait(0, read=1)"));
}

TEST(ScheduleBlocks, HonoursTheOrderThatTheSourceAsksFor) {
    Module module = moduleOf({.m = 96, .n = 160, .k = 32, .tile = {32, 32, 16}, .arch = "sm_80"});
    module.kernels.front().attrs = Attrs{{"swizzle_panel", 3}, {"swizzle_order", "column"}};
    const Lowering lowering = lowerAndCheck(module);
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "schedule-blocks")), HasSubstr("in panels of 3 columns"));
}

TEST(OverlapGemms, AttentionRunsItsSecondGemmUnderTheSoftmax) {
    const Lowering lowering = lowerAndCheck(attention("bx + 1", 2));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "overlap-gemms")), HasSubstr("the last gemm runs under"));
    EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "schedule-blocks")), HasSubstr("from the last bx down"));
}

TEST(OverlapGemms, OneSlotIsNotHeldBack) {
    const Lowering lowering = lowerAndCheck(attention("4", 1));
    EXPECT_THAT(bodyOf(snapshotAfter(lowering, "overlap-gemms")), Not(HasSubstr("asynchronous")));
}

TEST(OverlapStores, StoresToOnePlaceStillLandInOrder) {
    const Module source = parseKernel({.options = ", outputs=[1]",
                                       .params = "X = tensor(float32, (6, 16, 32))\nY = tensor(float32, (3, 16, 32))",
                                       .body = R"(
    tile = shared(float32, (16, 32))
    for k in range(6):
        for i, j in parallel(16, 32):
            tile[i, j] = X[k, i, j] * 2.0
        copy(tile, Y[k // 2, 0:+16, 0:+32], instruction="tma"))"});
    const Snapshot overlapped = runPass("overlap-stores", source);
    EXPECT_EQ(occurrences(bodyOf(overlapped), "tma_wait(0)"), 2);
    expectSameResults(source, lowerWhole(overlapped.module).snapshots.back().module);
}

TEST(Schedule, EachPassCanBeLeftOut) {
    Module module = moduleOf({.m = 64, .n = 64, .k = 160, .tile = {64, 64, 32}});
    lowerAndCheck(module, false, {"pipeline"});
    lowerAndCheck(module, false, {"specialize-warps"});
    lowerAndCheck(module, false, {"specialize-warps", "prefetch"});
    module.options = module.options.withFlag("disable_tma");
    lowerAndCheck(module);
    lowerAndCheck(module, false, {"prefetch"});
}

}  // namespace
}  // namespace tilescope
