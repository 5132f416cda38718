#include "passes/memory/shared_plan.h"

#include "tests/schedule/support.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

Module withTwoBuffers(const std::string& body, bool implicitOrdering = true) {
    return parseKernel({.params = "X = tensor(float32, (256,))", .implicitOrdering = implicitOrdering, .body = R"(
    S = shared(float32, (256,))
    T = shared(float32, (256,)))" + body});
}

bool shareSpace(const std::string& body, bool implicitOrdering = true) {
    return leastSharedBytes(withTwoBuffers(body, implicitOrdering).kernels.front()) == 1024;
}

const std::string oneAfterTheOther = R"(
    copy(X, S)
    copy(S, X)
    copy(X, T)
    copy(T, X))";

TEST(SharedPlan, BuffersUsedOneAfterTheOtherShareSpace) {
    EXPECT_TRUE(shareSpace(oneAfterTheOther));
    EXPECT_FALSE(shareSpace(oneAfterTheOther, false));
    EXPECT_FALSE(shareSpace(R"(
    copy(X, S)
    copy(S, T)
    copy(T, X))"));
}

TEST(SharedPlan, SpaceIsSharedOnlyWhereThatFitsMoreBlocks) {
    EXPECT_EQ(planSharedMemory(withTwoBuffers(oneAfterTheOther).kernels.front()).bytes, 2048);
    const Lowering lowering =
        lowerAndCheck(parseKernel({.params = "X = tensor(float32, (16384,))\nY = tensor(float32, (128,))", .body = R"(
    S = shared(float32, (16384,))
    T = shared(float16, (16384,))
    kept = fragment(float32, (128,))
    copy(X, S)
    for i in parallel(128):
        kept[i] = S[16383 - i * 64]
    copy(X, T)
    for i in parallel(128):
        Y[i] = kept[i] + float32(T[i * 100]))"}));
    EXPECT_EQ(lowering.snapshots.back().module.kernels.front().attrs.integer("shared_bytes"), 65536);
}

TEST(SharedPlan, ABufferLivesThroughALoopThatDoesNotDeclareIt) {
    EXPECT_FALSE(shareSpace(R"(
    for k in range(2):
        copy(S, X)
        copy(X, S)
        copy(X, T)
        copy(T, X))"));
    EXPECT_TRUE(shareSpace(R"(
    for k in range(2):
        U = shared(float32, (256,))
        V = shared(float32, (256,))
        copy(X, U)
        copy(U, X)
        copy(X, V)
        copy(V, X))"));
}

TEST(SharedPlan, RolesRunConcurrently) {
    EXPECT_FALSE(shareSpace(R"(
    if threads(0, 64):
        copy(X, S)
    elif threads(64, 128):
        copy(X, T))"));
    EXPECT_TRUE(shareSpace(R"(
    if threads(0, 64):
        copy(X, S)
        copy(X, T)
    elif threads(64, 128):
        sync_threads())"));
}

TEST(SharedPlan, AnAsynchronousReadHoldsItsBufferUntilTheWait) {
    const auto waitingFor = [](const std::string& pending) {
        return shareSpace(R"(
    copy(X, S)
    tma_copy(S, X)
    tma_wait()" + pending +
                          R"()
    copy(X, T)
    tma_wait(0))");
    };
    EXPECT_TRUE(waitingFor("0"));
    EXPECT_FALSE(waitingFor("1"));
}

TEST(SharedPlan, ViewsKeepTheirPlaceInAnAlignedArena) {
    const Snapshot result = runPass("plan-shared-memory", parseKernel({.body = R"(
    odd = shared(uint8, (2049,), alignment=1024)
    tile = shared(float32, (256,), alignment=1024)
    half = shared(float32, (128,), base=tile, offset=512)
    unused = shared(float32, (256,))
    half[tid] = float32(odd[tid]))"}));
    EXPECT_EQ(result.module.kernels.front().attrs.integer("shared_bytes"), 4096);
    EXPECT_THAT(bodyOf(result), HasSubstr("half = shared(float32, (128,), base=shared_memory, offset=3584)"));
    EXPECT_EQ(occurrences(bodyOf(result), "unused"), 0);
}

TEST(SharedPlan, EachTargetHasItsLimit) {
    const auto onTarget = [](const std::string& arch) {
        return runPass("plan-shared-memory", parseKernel({.arch = arch, .body = R"(
    small = shared(float32, (256,))
    large = shared(float32, (32768,))
    large[tid] = small[tid])"}));
    };
    EXPECT_EQ(onTarget("sm_80").module.kernels.front().attrs.integer("shared_bytes"), 132096);
    try {
        onTarget("sm_86");
        FAIL() << "129 KB do not fit sm_86";
    } catch (const CompileError& error) {
        EXPECT_EQ(toString(error.diagnostic()),
                  "<text>:6:5: error: [shared-memory-limit] 'main' needs 132096 bytes of shared memory (129 KB), and "
                  "sm_86 gives a block 101376 (99 KB); 'large' takes 128 KB\n"
                  "<text>:5:5: note: 'small' takes 1 KB");
    }
}

}  // namespace
}  // namespace tilescope
