#include <gmock/gmock.h>

#include <atomic>

#include "tests/simulator/small_kernels.h"

namespace tilescope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(BoundsChecker, NamesTheBufferAndDimension) {
    EXPECT_THAT(
        check("S = shared(int32, (4, 33))\nS[tid // 64, tid % 64] = 1"),
        AllOf(leadsWith(2, "out-of-bounds"), HasSubstr("S[0, 33]"), HasSubstr("dimension 1, which has extent 33")));
}

TEST(BoundsChecker, AcceptsOnlyGuardedGlobalAccesses) {
    EXPECT_EQ(check("Y[tid] = X[tid + 1]", {.implicit = true}), "");
    EXPECT_THAT(check("Y[tid] = X[tid + 1]"), AllOf(leadsWith(1, "out-of-bounds"), HasSubstr("thread 127")));
}

TEST(BoundsChecker, AWildAddressIsAFindingEvenUnchecked) {
    for (const char* body : {"Y[int64(tid) * 1000000000000000] = 1", "L = local(int32, (4,))\nL[tid - 999] = 1",
                             "S = shared(int32, (8,))\nV = shared(int32, (8,), base=S, offset=tid * 100000)\nV[0] = 1",
                             "S = shared(int32, (8,))\nmove(X[0:+4], S[tid * 4:+4])",
                             "F = fragment(int32, (8,))\nfill(F[bx + 4:+8], 1)"}) {
        const Module module = kernelOf(body);
        const HostArguments arguments = makeInputs(module);
        const SimulationResult result = Simulator(module).run(refsOf(arguments));
        ASSERT_FALSE(result.findings.empty()) << body;
        EXPECT_EQ(result.findings[0].kind, "out-of-bounds");
    }
}

TEST(BoundsChecker, ExtentsMustAgreeAndBeOfASizeToSimulate) {
    EXPECT_THAT(check(R"(
S = shared(int32, (8, 32))
R = shared(int32, (4,))
fill(S, 1)
reduce(S[0:+bx + 3, 0:+32], R, kind="max", dim=1))",
                      {.implicit = true}),
                AllOf(leadsWith(4, "out-of-bounds"), HasSubstr("3 elements to a region of R that has 4")));
    EXPECT_THAT(check("fill(Y[0:+bx + 2000000000], 1)", {.implicit = true}), leadsWith(1, "limit"));
}

TEST(BoundsChecker, ALayoutWithTooManyThreadsIsRefused) {
    EXPECT_THROW(check("F = fragment(int32, (1,), layout=([register(1, 1)], replica[thread(256, 1)]))\nfill(F, 1)"),
                 CompileError);
}

TEST(BoundsChecker, ReportsTheLastBlockBeforeTheMiddleOnes) {
    std::stop_source stop;
    std::atomic<std::int64_t> done = 0;
    const SimulationOptions options{.stop = stop.get_token(),
                                    .progress = [&](std::int64_t, std::int64_t) { ++done; },
                                    .onFinding = [&](const Diagnostic&) { stop.request_stop(); }};
    EXPECT_THAT(check("Y[bx + 1] = 1", {"Y = tensor(int32, (5000,))", 1, 5000}, options),
                HasSubstr("block (4999, 0, 0)"));
    EXPECT_LT(done, 2500);
}

TEST(DefinednessChecker, BlamesTheFirstReadOfAValueThatReachesAnOutput) {
    EXPECT_THAT(check(R"(
S = shared(int32, (128,))
T = shared(int32, (128,))
if tid != 70:
    S[tid] = 1
T[tid] = S[tid] * 2
Y[tid] = T[tid] + 1)"),
                AllOf(leadsWith(5, "uninitialized"), HasSubstr("thread 70 reads S[70]"),
                      HasSubstr("body:6:1: note: the value reaches the output Y[70]")));
}

TEST(DefinednessChecker, IgnoresValuesThatGoNowhere) {
    EXPECT_EQ(check(R"(
S = shared(int32, (128,))
if tid < 64:
    S[tid] = 1
value: int32 = S[tid] + 1
Y[tid] = value if tid < 64 and value > 0 else 0)"),
              "");
}

TEST(DefinednessChecker, FindsUndefinedAddressesAndBranches) {
    EXPECT_THAT(check("i = local(int32, ())\nY[tid] = X[i & 127]"),
                AllOf(leadsWith(2, "uninitialized"), HasSubstr("an address")));
    EXPECT_THAT(check("i = local(int32, ())\nif i > 0:\n    Y[tid] = 1"),
                AllOf(leadsWith(2, "uninitialized"), HasSubstr("a branch")));
}

TEST(DefinednessChecker, FindsUndefinedMasksAndComparisons) {
    EXPECT_THAT(check("mask = local(uint32, ())\nY[tid] = int32(vote_any(mask, tid > 3))"),
                AllOf(leadsWith(2, "uninitialized"), HasSubstr("a mask of lanes")));
    EXPECT_THAT(check("L = local(int32, (2,))\natomic(Y[tid], 1, L[0], L[1], kind=\"compare_exchange\")"),
                AllOf(leadsWith(2, "uninitialized"), HasSubstr("the comparison of an atomic")));
}

TEST(DefinednessChecker, AQuotientByZeroIsUndefined) {
    EXPECT_THAT(check("Y[tid] = 1000 // (tid - 70)"),
                AllOf(leadsWith(1, "uninitialized"), HasSubstr("thread 70 divides by zero"), HasSubstr("Y[70]")));
    EXPECT_THAT(check("share: int32 = 1000 % bx\nif tid == 5:\n    Y[tid] = share"), leadsWith(1, "uninitialized"));
    EXPECT_EQ(check("share: int32 = 1000 // (tid - 70)\nY[tid] = share if tid != 70 else 0"), "");
}

TEST(DefinednessChecker, FollowsRowsThroughEveryKindOfGemm) {
    for (const Arch arch : {Arch::Sm80, Arch::Sm90a}) {
        for (const int rowsStored : {40, 41}) {
            Module module =
                kernelOf(fmt::format(R"(
A = shared(float16, (64, 64))
B = shared(float16, (64, 64))
C = fragment(float32, (64, 64))
copy(X[0:+40, 0:+64], A[0:+40, 0:+64])
copy(X, B)
gemm(A, B, C, True)
for i, j in parallel(64, 64):
    if i < {}:
        Y[i, j] = C[i, j])",
                                     rowsStored),
                         {.tensors = "X = tensor(float16, (64, 64))\nY = tensor(float32, (64, 64))", .implicit = true});
            module.arch = arch;
            for (const Module& snapshot : {module, lower(module).snapshots.back().module}) {
                const std::vector<Diagnostic> findings = findingsOf(snapshot);
                ASSERT_EQ(findings.size(), rowsStored - 40) << (findings.empty() ? "" : toString(findings[0]));
                EXPECT_TRUE(findings.empty() || (findings[0].kind == "uninitialized" && findings[0].span.line == 6));
            }
        }
    }
}

TEST(DeadlockChecker, SaysWhoWaitsForWhatAndWhoShouldSignal) {
    EXPECT_THAT(check(R"(
ready = shared(mbarrier, (2,), arrivals=[1, 128])
if threads(0, 32):
    if tid == 0:
        mbarrier_arrive_expect_tx(ready[0], 512)
elif threads(32, 128):
    mbarrier_wait(ready[0], 0))"),
                AllOf(leadsWith(6, "deadlock"),
                      HasSubstr("threads 32 to 127 wait for phase 0 (parity 0) of ready[0], which has 1 of 1 arrivals "
                                "and 0 of 512 bytes"),
                      HasSubstr("body:4:1: note: ready[0] is signalled here")));
}

TEST(DeadlockChecker, FindsDivergentBarriers) {
    EXPECT_THAT(check("if tid < 16:\n    barrier_sync(0, 128)"), leadsWith(2, "divergent-barrier"));
    EXPECT_THAT(check("if tid < 64:\n    barrier_sync(0, 128)"),
                AllOf(leadsWith(2, "divergent-barrier"), HasSubstr("64 of 128")));
    EXPECT_THAT(check("if tid < 64:\n    sync_threads()"), leadsWith(2, "divergent-barrier"));
    EXPECT_THAT(check("if tid < 64:\n    sync_threads()\nelse:\n    sync_threads()"), HasSubstr("[divergent-barrier]"));
    EXPECT_EQ(check("if tid >= 70:\n    return\nsync_threads()"), "");
}

TEST(DeadlockChecker, ALoopStopsAtItsBudget) {
    EXPECT_THAT(check("while X[0] >= 0:\n    pass", {}, {.loopBudget = 1000}),
                AllOf(leadsWith(1, "deadlock"), HasSubstr("after 1000 iterations")));
}

TEST(DeadlockChecker, ABlockThatSkipsAGridBarrierHangsTheRest) {
    EXPECT_THAT(check("if bx != 1:\n    sync_grid()", {.blocks = 3}),
                AllOf(leadsWith(2, "deadlock"), HasSubstr("2 of 3 blocks")));
}

TEST(Print, RefusesAFormatThatPrintfDoesNotHave) {
    EXPECT_THAT(check("print(tid, format=\"%1.2.3d\")"), leadsWith(1, "unsupported"));
}

TEST(DeadlockChecker, FindsAPhaseThatASlowWarpCouldMiss) {
    constexpr auto rounds = R"(
ready = shared(mbarrier, (2,), arrivals=[1, {0}])
if threads(0, 96):
    for k in range(4):
        mbarrier_wait(ready[0], k % 2)
        if tid < {0}:
            mbarrier_arrive(ready[1])
elif threads(96, 97):
    for k in range(4):
        mbarrier_wait(ready[1], k % 2 ^ 1)
        mbarrier_arrive(ready[0]))";
    EXPECT_EQ(check(fmt::format(rounds, 96)), "");
    EXPECT_THAT(check(fmt::format(rounds, 64)),
                AllOf(leadsWith(4, "deadlock"), HasSubstr("warp 2 at k = 0 waits for phase 0 of ready[0]")));
}

TEST(DeadlockChecker, AWarpsOwnCopyCannotOvertakeItsWait) {
    constexpr auto reloads = R"(
S = shared(int32, (2, 128), alignment=128)
full = shared(mbarrier, (1,), arrivals=[1])
for k in range(2):
    cp_async(X[tid], S[k, tid])
    cp_async_mbarrier_arrive(full[0])
    mbarrier_wait(full[0], k)
Y[0] = S[0, 0] + S[1, 0])";
    EXPECT_EQ(check(reloads, {.threads = 1}), "");
}

TEST(Assertions, NameTheThreadThatFails) {
    EXPECT_THAT(check("device_assert(tid != 77, message=\"no 77\")"),
                AllOf(leadsWith(1, "assert"), HasSubstr("thread 77: no 77")));
}

}  // namespace
}  // namespace tilescope
