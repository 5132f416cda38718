#include "core/ir/text.h"
#include "tests/instructions/harness.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Sums four tiles of `A`, which are loaded in a pipeline.
Module pipelinedLoad(const std::string& params, const std::string& tile = "A[k * 16:+16, 0:+64]",
                     const std::string& arch = "sm_90a") {
    return kernelOf(arch, 128, params + "\nC = tensor(float32, (16, 64))", R"(
S = shared(float16, (16, 64))
sum = fragment(float32, (16, 64))
fill(sum, 0.0)
for k in pipelined(4, num_stages=2):
    copy()" + tile + R"(, S)
    for i, j in parallel(16, 64):
        sum[i, j] = sum[i, j] + float32(S[i, j])
copy(sum, C))");
}

std::string choices(const Module& module) {
    return decisionsOf(module, "choose-instructions");
}

TEST(Copies, TmaTakesPointDimensionsAndRaggedEdges) {
    const Module module = pipelinedLoad("A = tensor(float16, (2, 50, 3, 40))", "A[1, k * 16 - 5:+16, 2, 0:+64]");
    EXPECT_THAT(textAfter(module, "lower-copies"), HasSubstr("box=[1, 16, 1, 64]"));
    expectRightAndRaceFree(module);
}

TEST(Copies, TmaTakesADynamicShapeOnlyWithKnownStrides) {
    EXPECT_THAT(choices(pipelinedLoad("n = size(int32)\nA = tensor(float16, (n, 64))")), HasSubstr("by TMA"));
    EXPECT_THAT(choices(pipelinedLoad("n = size(int32)\nA = tensor(float16, (64, n))")),
                HasSubstr("by cp.async (the stride n of A"));
}

TEST(Copies, APromiseAlignsATensorMapAndABranchDoesNot) {
    const auto loadAfter = [](const std::string& line) {
        return choices(kernelOf("sm_90a", 128, "n = size(int32)\nA = tensor(float16, (64, n))", line + R"(
S = shared(float16, (16, 64))
for k in pipelined(4, num_stages=2):
    copy(A[k * 16:+16, 0:+64], S)
    print(S[0, 0]))"));
    };
    EXPECT_THAT(loadAfter("assume(n % 8 == 0)"), HasSubstr("by TMA"));
    EXPECT_THAT(loadAfter("if not n % 8 == 0:\n    return"), HasSubstr("by cp.async (the stride n of A"));
}

TEST(Copies, CpAsyncTestsDynamicRowsAtRunTime) {
    Module module = pipelinedLoad("n = size(int32)\nA = tensor(float16, (64, n))");
    module.kernels[0].threads = 64;  // so that each has two runs to copy
    EXPECT_THAT(textAfter(module, "vectorize"), testing::ContainsRegex("if n % 8 == 0[^\n]*\n +for i_outer"));
    for (const double length : {64, 40, 61}) {
        expectSnapshotsAgree(module,
                             {.inputs = {.scalars = {{"n", length}}}, .allSnapshots = length == 40, .checked = true});
    }
}

TEST(Copies, CpAsyncTakesWhatIsAlignedToLessThanTmaNeeds) {
    const Module module = pipelinedLoad("A = tensor(float16, (64, 128))", "A[k * 16:+16, k * 2:+64]");
    EXPECT_THAT(choices(module),
                HasSubstr("by cp.async (the tile's corner in A is not known to be aligned to 16 bytes)"));
    expectRightAndRaceFree(module);
    EXPECT_THAT(choices(pipelinedLoad("A = tensor(float16, (64, 128))", "A[k * 16:+16, k:+64]")),
                HasSubstr("by the threads"));
    EXPECT_THAT(choices(pipelinedLoad("A = tensor(float16, (64, 64))", "A[k * 16:+16, 0:+64]", "sm_80")),
                HasSubstr("by cp.async (sm_80 has no TMA)"));
}

TEST(Copies, OnlyThreadsConvertOrPadWithASafeValue) {
    EXPECT_THAT(choices(pipelinedLoad("A = tensor(float32, (64, 64))")),
                HasSubstr("by the threads (the copy changes the values)"));
    const Module padded = pipelinedLoad("A = tensor(float16, (50, 64), safe_value=float16(2.0))");
    EXPECT_THAT(choices(padded), HasSubstr("by the threads (reads outside A must give"));
    expectRightAndRaceFree(padded);
}

TEST(Copies, TmaDoesNotReadWhatTheKernelWrites) {
    const Module module = kernelOf("sm_90a", 128, "A = tensor(float16, (64, 64))", R"(
S = shared(float16, (16, 64))
for k in pipelined(4, num_stages=2):
    copy(A[k * 16:+16, 0:+64], S)
    for i, j in parallel(16, 64):
        A[k * 16 + i, j] = S[15 - i, j])");
    EXPECT_THAT(choices(module), HasSubstr("the kernel also writes A"));
}

TEST(Copies, ATileLongerThanABoxIsSplit) {
    const Module module =
        kernelOf("sm_90a", 128, "A = tensor(float32, (2, 2, 768))\nC = tensor(float32, (2, 2, 768))", R"(
S = shared(float32, (2, 768))
for k in pipelined(2, num_stages=2):
    copy(A[k, 0:+2, 0:+768], S)
    copy(S, C[k, 0:+2, 0:+768]))");
    EXPECT_THAT(choices(module), HasSubstr("TMA, 6 boxes of 1x256"));
    expectRightAndRaceFree(module);
}

TEST(Copies, ReadsOfASlotAreFencedBeforeTmaRefillsIt) {
    const Module module = kernelOf("sm_90a", 128, "A = tensor(float32, (131, 64))\nC = tensor(float32, (128, 32))", R"(
S = shared(float32, (131, 32))
B = shared(float32, (32, 32))
left = fragment(float32, (128, 32))
sum = fragment(float32, (128, 32))
copy(A[0:+32, 0:+32], B)
for k in pipelined(2, num_stages=1):
    copy(A[0:+131, k * 32:+32], S)
    copy(S[0:+128, 0:+32], left)
    gemm(left, B, sum, k == 0)
copy(sum, C))");
    // 131 rows rule out a swizzle. The bank conflicts make ldmatrix so slow that on a GPU an arrival overtakes it.
    EXPECT_THAT(textAfter(module, "insert-barriers"), testing::ContainsRegex("ldmatrix.S[^\n]*\n *fence_proxy_async"));
    expectRightAndRaceFree(module);
}

Module productThen(const std::string& output, const std::string& epilogue) {
    return kernelOf("sm_90a", 128, "A = tensor(float16, (64, 64))\nC = tensor(" + output + ")", R"(
S = shared(float16, (64, 64))
sum = fragment(float32, (64, 64))
copy(A, S)
gemm(S, S, sum, True)
)" + epilogue);
}

TEST(Copies, OnlyThreadsCopyATileThatReachesOutsideItsBuffer) {
    const Module module = productThen("float32, (64, 64)", R"(left = fragment(float16, (64, 64))
copy(A, S[16:+64, 0:+64])
copy(S[8:+64, 0:+64], left)
gemm(left, S, sum, False)
copy(sum, C))");
    EXPECT_THAT(choices(module), HasSubstr("by the threads (the tile may reach outside S)"));
    expectRightAndRaceFree(module);
}

TEST(Epilogue, AResultLeavesByStmatrixAndTma) {
    const std::string text = textAfter(Matmul{}.module(), "lower-copies");
    EXPECT_THAT(text, HasSubstr("stmatrix("));
    EXPECT_THAT(text, HasSubstr("tma_store(C_staged"));
}

TEST(Epilogue, StagingByHandTakesTheSameInstructions) {
    const Module module = productThen("float16, (64, 64)", "copy(sum, S)\ncopy(S, C)");
    const std::string text = textAfter(module, "lower-copies");
    EXPECT_THAT(text, HasSubstr("stmatrix("));
    EXPECT_THAT(text, HasSubstr("tma_store(S"));
    EXPECT_THAT(text, Not(HasSubstr("staged")));
    expectRightAndRaceFree(module);
}

TEST(Epilogue, StagingTakesOnlyTheRoomThatIsLeft) {
    const auto staging = [](std::array<int, 3> tile, int stages) {
        return decisionsOf(Matmul{.size = {512, 512, 512}, .tile = tile, .threads = 256, .stages = stages}.module(),
                           "stage-outputs");
    };
    EXPECT_THAT(staging({128, 256, 64}, 3), HasSubstr("C_staged, 64 KB ()"));
    EXPECT_THAT(staging({128, 256, 64}, 4), HasSubstr("C_staged, 32 KB (in 2 bands"));
    EXPECT_THAT(staging({128, 256, 32}, 9), HasSubstr("straight from registers (staging needs 64 KB"));
}

TEST(Epilogue, AnAtomicCopyBecomesATmaReduction) {
    const Module module =
        productThen("float32, (60, 64)", "for i in range(2):\n    copy(sum, C[0:+64, 0:+64], atomic=\"add\")");
    EXPECT_THAT(textAfter(module, "lower-copies"), testing::ContainsRegex("tma_store.*atomic=\"add\""));
    expectRightAndRaceFree(module);
    EXPECT_THAT(decisionsOf(productThen("float32, (64, 64)", "copy(sum, C, atomic=\"max\")"), "stage-outputs"),
                HasSubstr("TMA has no atomic max of float32"));
}

TEST(Epilogue, TmaDoesNotStoreFromANegativeCorner) {
    const Module module =
        productThen("float16, (64, 64)", "for i in range(2):\n    copy(sum, C[i * 64 - 8:+64, 0:+64])");
    EXPECT_THAT(choices(module), HasSubstr("a TMA store cannot start before the tensor"));
    EXPECT_THAT(textAfter(module, "lower-copies"), HasSubstr("tma_store("));
    expectRightAndRaceFree(module);
}

TEST(Epilogue, TmaDoesNotStoreOverWhatThreadsWrote) {
    const auto afterFill = [](const std::string& rows) {
        return choices(
            productThen("float16, (128, 64)",
                        "fill(C[" + rows + ", 0:+64], float16(1.0))\nsync_threads()\ncopy(sum, C[0:+64, 0:+64])"));
    };
    EXPECT_THAT(afterFill("32:+64"), HasSubstr("stored to C by the threads (the kernel also writes C"));
    EXPECT_THAT(afterFill("64:+64"), HasSubstr("stored to C by TMA"));
}

TEST(Epilogue, TmaDoesNotStoreOverWhatAnotherIterationWrote) {
    const Module module = productThen("float16, (256, 64)", R"(for k in range(2):
    fill(C[k * 64:+64, 0:+64], float16(1.0))
    sync_threads()
    if k == 1:
        copy(sum, C[0:+64, 0:+64]))");
    EXPECT_THAT(choices(module), HasSubstr("stored to C by the threads (the kernel also writes C"));
}

TEST(Epilogue, AStoreIsAwaitedInFullBeforeOtherBlocksAreTold) {
    const auto waitBefore = [](const std::string& signal) {
        const std::string epilogue = "copy(sum, C)\nsync_threads()\nif tid == 0:\n    " + signal;
        return textAfter(productThen("float16, (64, 64))\nFlag = tensor(int32, (1,)", epilogue), "lower-copies");
    };
    EXPECT_THAT(waitBefore(R"(atomic(Flag[0], 1, kind="add", order="release"))"), HasSubstr("tma_wait(0)"));
    EXPECT_THAT(waitBefore(R"(atomic(Flag[0], 1, kind="add"))"), HasSubstr("tma_wait(0, read=1)"));
}

TEST(Epilogue, AStoreThatALaterIterationOverwritesIsAwaitedInFull) {
    const auto waitIn = [](const std::string& row) {
        const Module module =
            productThen("float16, (256, 64)", "for k in range(4):\n    copy(sum, C[" + row + " * 64:+64, 0:+64])");
        const Lowering lowering = lower(module, {.disabledPasses = {"overlap-stores"}});
        return listModule(lowering.snapshots.back().module).text();
    };
    EXPECT_THAT(waitIn("k"), HasSubstr("tma_wait(0, read=1)"));
    EXPECT_THAT(waitIn("k // 2"), HasSubstr("tma_wait(0)"));
    EXPECT_THAT(waitIn("k % 2"), HasSubstr("tma_wait(0)"));
}

TEST(Epilogue, AStoreThatTheKernelReadsBackIsAwaitedInFull) {
    const Module module = productThen("float16, (128, 64)", R"(copy(sum, C[0:+64, 0:+64])
sync_threads()
copy(C[0:+64, 0:+64], S)
copy(S, C[64:+64, 0:+64]))");
    EXPECT_THAT(textAfter(module, "lower-copies"), HasSubstr("tma_wait(0)"));
    expectRightAndRaceFree(module);
}

}  // namespace
}  // namespace tilescope
