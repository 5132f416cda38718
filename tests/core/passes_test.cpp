#include "passes/passes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/ir/text.h"
#include "core/ir/verify.h"
#include "passes/pipeline.h"

namespace tilescope {
namespace {

Module kernelWith(const std::string& body) {
    return parseModule(R"(module()
A = tensor(float32, (100, 64))
Rows = tensor(int32, (128,))
B = tensor(float32, (n,), safe_value=7.0)
n = size(int32)
@kernel(grid=(2,), threads=64, implicit_guards=1)
def f(bx, by, bz, tid):
)" + body);
}

std::string after(const Pass& pass, const std::string& body) {
    Decisions decisions;
    const Module result = pass.run(kernelWith(body), decisions);
    verify(result);
    return toString(result.kernels[0].body);
}

TEST(GuardAccesses, ChecksOnlyTheBoundsThatCanFail) {
    EXPECT_EQ(after(guardAccessesPass, "    A[bx * 64 + tid, tid] = A[bx * 64 + tid, 0] + A[tid, tid - 1]\n"),
              "if bx * 64 + tid < 100:\n"
              "    A[bx * 64 + tid, tid] = A[bx * 64 + tid, 0] + (A[tid, tid - 1] if tid - 1 >= 0 else 0.0)\n");
}

TEST(GuardAccesses, ReadsAGatheredIndexOnce) {
    EXPECT_EQ(after(guardAccessesPass, "    A[0, tid] = B[Rows[tid]]\n"),
              "B_index: int32 = Rows[tid]\nA[0, tid] = B[B_index] if B_index >= 0 and B_index < n else 7.0\n");
}

TEST(GuardAccesses, KeepsShufflesOutOfTheBranch) {
    EXPECT_THAT(after(guardAccessesPass, "    B[tid] = shuffle(-1, 1.0, 0, 32)\n"),
                testing::MatchesRegex("value: float32 = shuffle.*\nif tid < n:\n    B.tid. = value\n"));
}

TEST(GuardAccesses, PadsAsynchronousCopies) {
    const std::string shared = "    S = shared(float32, (256,))\n";
    EXPECT_THAT(after(guardAccessesPass, shared + "    cp_async(A[bx * 64 + tid, 0:+4], S[tid * 4:+4])\n"),
                testing::HasSubstr("S[tid * 4:+4], bx * 64 + tid < 100)"));
    EXPECT_THAT(after(guardAccessesPass, shared + "    cp_async(B[tid], S[tid])\n"),
                testing::HasSubstr("else:\n    S[tid] = 7.0\n"));
}

TEST(Simplify, ResolvesWhatTheRangesDecide) {
    EXPECT_EQ(after(simplifyPass, R"(    unused: int32 = tid * 3
    for once in range(tid // 64 + 1):
        if bx + once < 2:
            A[(bx + 1) * 8 - 8, tid % 64] = 1.0
        else:
            A[0, 0] = 2.0
)"),
              "A[bx * 8, tid] = 1.0\n");
}

TEST(CleanUp, DropsRegistersThatNothingReads) {
    EXPECT_EQ(after(cleanUpPass, R"(    idle = local(float32, (4,))
    kept = local(float32, ())
    for i in unrolled(4):
        idle[i] = 0.0
    kept = 1.0
    A[0, tid] = kept
)"),
              "kept = local(float32, ())\nkept = 1.0\nA[0, tid] = kept\n");
}

TEST(Pipeline, NewStatementsNameTheOneTheyCameFrom) {
    const Lowering lowering = lower(kernelWith("    B[tid] = 1.0\n"));
    ASSERT_FALSE(lowering.error);
    const Origin source = lowering.snapshots.front().module.kernels[0].body[0]->origin;
    const Stmt guard = lowering.snapshots.back().module.kernels[0].body[0];
    EXPECT_EQ(guard->origin.span, source.span);
    EXPECT_EQ(guard->origin.parent, source.id);
    EXPECT_NE(guard->origin.id, guard->body[0]->origin.id);
}

TEST(Pipeline, AFailedPassLeavesTheSnapshotsBeforeIt) {
    const auto breakIt = [](const Pass& pass, Module& module) {
        if (&pass == &guardAccessesPass) {
            module.kernels[0].threads = 0;
        }
    };
    const Lowering lowering = lower(kernelWith("    B[tid] = 1.0\n"), {.afterPass = breakIt});
    ASSERT_TRUE(lowering.error);
    EXPECT_EQ(lowering.failedPass, "guard-accesses");
    EXPECT_EQ(lowering.snapshots.back().module.nextPass, "guard-accesses");
}

}  // namespace
}  // namespace tilescope
