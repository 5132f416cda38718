// Guards, barriers and views in the corners of control flow. Each kernel must keep its values and have no finding.

#include "tests/lowering/small_kernels.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

TEST(Guards, AGatherIntoARaggedTensorReadsNoIndexPastItsEnd) {
    lowered(kernelOf("Rows = tensor(int32, (50,))\nA = tensor(float32, (8,))\nB = tensor(float32, (50,))", 64, R"(
    B[tid] = A[Rows[tid]])"));
}

TEST(Guards, PaddingFollowsARunDownAColumn) {
    const Lowering lowering =
        lowered(kernelOf("A = tensor(float32, (6, 32))\nB = tensor(float32, (32, 8), strides=(1, 32))", 32, R"(
    for i, j in parallel(8, 32):
        B[j, i] = A[i, j])"));
    EXPECT_THAT(decisionsOf(lowering, "vectorize"), HasSubstr("B: 16-byte stores"));
}

TEST(Views, TheirSizesAndSafeValuesMayBeVariables) {
    lowered(kernelOf("A = tensor(float32, (64,))\nB = tensor(float32, (64,))", 64, R"(
    columns: int32 = 24
    outside: float32 = A[0] + 2.0
    V = tensor(float32, (2, columns), base=A, safe_value=outside)
    B[tid] = V[tid // 32, tid % 32])"));
}

TEST(Views, OneThatChangesWithItsLoopIsLoadedAhead) {
    const Lowering lowering = lowered(kernelOf("A = tensor(float16, (4096,))\nB = tensor(float32, (16, 64))", 64, R"(
    S = shared(float16, (16, 64))
    sum = fragment(float32, (16, 64))
    fill(sum, 0.0)
    for k in pipelined(4, num_stages=2):
        rows: int32 = 12 + k * 15
        V = tensor(float16, (rows, 64), base=A)
        copy(V[k * 16:+16, 0:+64], S)
        for i, j in parallel(16, 64):
            sum[i, j] = sum[i, j] + float32(S[i, j])
    copy(sum, B))"));
    EXPECT_TRUE(after(lowering, "prefetch").changed);
}

TEST(Barriers, AWhileOnSharedMemoryPutsNoneBeforeAnInnerLoopsContinue) {
    lowered(kernelOf("B = tensor(int32, (128,))", 64, R"(
    left = shared(int32, (1,))
    fill(B, 0)
    fill(left, 2)
    while left[0] > 0:
        for i in parallel(128):
            if i % 3 == 0:
                continue
            B[i] = i
        if tid == 0:
            left[0] = left[0] - 1)"));
}

TEST(Barriers, ACopyThatABreakLeavesInFlightGetsOneAfterItsWait) {
    lowered(kernelOf("A = tensor(float32, (4, 256))\nB = tensor(float32, (256,))", 64, R"(
    S = shared(float32, (256,))
    for k in range(4):
        async_copy(A[k, 0:+256], S)
        cp_async_commit()
        if k == 2:
            break
        cp_async_wait(0)
        sync_threads()
    cp_async_wait(0)
    for i in parallel(256):
        B[i] = S[255 - i])"));
}

TEST(Barriers, NoneStandsUnderAVariableThatOnlyOneRoleHasSet) {
    lowered(kernelOf("B = tensor(int32, (32,))", 64, R"(
    S = shared(int32, (64,))
    chosen = local(int32, ())
    chosen = 0
    if threads(0, 32):
        chosen = 1
    if chosen == 1:
        S[tid] = tid
        B[tid] = S[31 - tid])"));
}

TEST(Barriers, NoneStandsUnderAFragmentOfWhichEachThreadHasItsOwnCopy) {
    lowered(kernelOf("B = tensor(int32, (32,))", 64, R"(
    S = shared(int32, (64,))
    warp = fragment(int32, (1,))
    warp[0] = tid // 32
    if warp[0] == 0:
        S[tid] = tid
        B[tid] = S[31 - tid])"));
}

TEST(SharedPlan, BuffersShareNoSpaceWhereNoBarrierCanPartThem) {
    const auto planOf = [](const std::string& handOver) {
        const std::string body = R"(
    S = shared(float32, (15000,))
    T = shared(float32, (15000,))
    S[tid] = A[tid]
    )" + handOver + "\n    B[tid] = T[tid % 40]";
        const Lowering lowering = lowered(kernelOf("A = tensor(float32, (64,))\nB = tensor(float32, (64,))", 64, body));
        return decisionsOf(lowering, "plan-shared-memory");
    };
    const std::string apart = "at offset 60000";
    EXPECT_THAT(planOf("x: float32 = S[63 - tid]\n    T[tid] = x"), testing::Not(HasSubstr(apart)));
    EXPECT_THAT(planOf("if tid < 40:\n        x: float32 = S[63 - tid]\n        T[tid] = x"), HasSubstr(apart));
    EXPECT_THAT(planOf("if S[63 - tid] > -5.0:\n        T[tid] = 2.0"), HasSubstr(apart));
}

}  // namespace
}  // namespace tilescope
