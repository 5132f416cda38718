#include <boost/algorithm/string/replace.hpp>

#include "core/ir/text.h"
#include "tests/schedule/support.h"

namespace tilescope {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string params = R"(
X = tensor(float32, (1024,))
n = scalar(int32)
X_map = tensor_map(X, float32, (1024,), (1,), box=[128], swizzle=0))";

const std::string buffers = R"(
    S = shared(float32, (128,), alignment=128)
    T = shared(float32, (128,), alignment=128))";

/// Each line of `body` that starts with `#+` is one that the pass must add, and it must add no other.
void expectInserted(const std::string& body, int threads = 128) {
    const auto parse = [&](const std::string& text) {
        return parseKernel({.params = params, .threads = threads, .body = buffers + text});
    };
    const Snapshot result = runPass("insert-barriers", parse(body));
    EXPECT_EQ(bodyOf(result), toString(parse(boost::replace_all_copy(body, "#+ ", "")).kernels.front().body));
    EXPECT_FALSE(result.module.kernels.front().implicitOrdering);
}

TEST(InsertBarriers, OneBarrierServesSeveralBuffers) {
    expectInserted(R"(
    S[tid] = X[tid]
    T[tid] = X[tid + 128]
    #+ sync_threads()
    X[tid] = S[127 - tid]
    X[tid + 128] = T[127 - tid])");
}

TEST(InsertBarriers, AThreadsOwnElementsNeedNone) {
    expectInserted(R"(
    S[tid] = 0.0
    for k in range(n):
        S[tid] = S[tid] + X[k]
    X[tid] = S[tid])");
}

TEST(InsertBarriers, OneIndexForSeveralThreadsIsNotTheirOwn) {
    expectInserted(R"(
    if tid % 2 == 0:
        S[tid // 2] = 1.0
    #+ sync_threads()
    X[tid] = S[tid // 2])");
}

TEST(InsertBarriers, SeparateHalvesNeedNone) {
    expectInserted(R"(
    S[tid] = 1.0
    X[tid] = S[127 - tid])",
                   64);
}

TEST(InsertBarriers, ALoopCarriesConflictsRound) {
    expectInserted(R"(
    for k in range(n):
        #+ sync_threads()
        S[tid] = X[k]
        #+ sync_threads()
        X[tid] = S[127 - tid])");
}

TEST(InsertBarriers, TheUsersOwnBarrierCounts) {
    expectInserted(R"(
    for k in range(n):
        S[tid] = T[127 - tid]
        #+ sync_threads()
        X[tid] = S[127 - tid]
        T[tid] = S[0]
        sync_threads())");
}

TEST(InsertBarriers, ABarrierForALoopThatOnlyReadsStandsBeforeIt) {
    expectInserted(R"(
    S[tid] = X[tid]
    #+ sync_threads()
    for k in range(128):
        X[tid] = X[tid] + S[k])");
}

TEST(InsertBarriers, ALoopThatMayNotRunHidesNothing) {
    expectInserted(R"(
    S[tid] = X[tid]
    for k in range(n):
        sync_threads()
    #+ sync_threads()
    X[tid] = S[0]
    for k in range(2):
        sync_threads()
    S[127 - tid] = 0.0)");
}

TEST(InsertBarriers, AJumpCarriesItsAccessesPastABarrier) {
    expectInserted(R"(
    for k in range(8):
        #+ sync_threads()
        S[tid] = X[k]
        if n == k:
            break
        sync_threads()
        T[tid] = S[0]
    #+ sync_threads()
    X[tid] = S[127 - tid])");
}

TEST(InsertBarriers, AWhileLoopReadsItsConditionAgain) {
    expectInserted(R"(
    while S[0] > 0.0:
        #+ sync_threads()
        if tid == 0:
            S[0] = S[0] - 1.0
        #+ sync_threads())");
}

TEST(InsertBarriers, NeverUnderDivergentControlFlow) {
    expectInserted(R"(
    S[tid] = X[tid]
    #+ sync_threads()
    if tid < 32:
        T[tid] = S[tid + 32]
    #+ sync_threads()
    for k in range(4):
        if X[tid] > 0.0:
            break
        S[tid] = T[k])");
}

TEST(InsertBarriers, AtomicsOfOneKindCommute) {
    expectInserted(R"(
    S[tid] = 0.0
    #+ sync_threads()
    for k in range(n):
        atomic(S[k % 4], 1.0, kind="add")
    #+ sync_threads()
    atomic(S[0], 1.0, kind="max")
    #+ sync_threads()
    X[tid] = S[0])");
}

TEST(InsertBarriers, ViewsConflictWhereTheirBytesOverlap) {
    expectInserted(R"(
    low = shared(float16, (128,), base=S, offset=0)
    high = shared(float16, (128,), base=S, offset=256)
    low[tid] = float16(1.0)
    X[tid] = float32(high[127 - tid])
    #+ sync_threads()
    S[tid] = 0.0)");
}

TEST(InsertBarriers, CpAsyncIsSharedAfterItsWait) {
    expectInserted(R"(
    if tid < 32:
        cp_async(X[tid * 4:+4], S[tid * 4:+4])
    cp_async_commit()
    T[tid] = 0.0
    cp_async_wait(0)
    #+ sync_threads()
    X[tid] = S[tid])");
}

TEST(InsertBarriers, ATmaStoreNeedsAFenceAndHoldsItsSource) {
    expectInserted(R"(
    S[tid] = 1.0
    #+ fence_proxy_async()
    #+ sync_threads()
    if tid == 0:
        tma_store(S, X_map, 0)
        tma_commit()
        tma_wait(0, read=1)
    #+ sync_threads()
    S[tid] = 2.0)");
}

TEST(InsertBarriers, AnMbarrierThatAllWaitOnPublishesATmaLoad) {
    expectInserted(R"(
    landed = shared(mbarrier, (1,), arrivals=[1])
    if tid == 0:
        mbarrier_arrive_expect_tx(landed[0], 512)
        tma_load(S, landed[0], X_map, 0)
    mbarrier_wait(landed[0], 0)
    X[tid + 128] = S[127 - tid])");
}

TEST(InsertBarriers, ReadsAreFencedBeforeTheirSlotIsGivenBackToTma) {
    expectInserted(R"(
    full = shared(mbarrier, (1,), arrivals=[1])
    empty = shared(mbarrier, (1,), arrivals=[64])
    if threads(0, 64):
        for k in range(n):
            mbarrier_wait(full[0], k % 2)
            X[tid + 128] = S[127 - tid]
            #+ fence_proxy_async()
            mbarrier_arrive(empty[0])
    elif threads(64, 65):
        for k in range(n):
            mbarrier_wait(empty[0], k % 2 ^ 1)
            mbarrier_arrive_expect_tx(full[0], 512)
            tma_load(S, full[0], X_map, 0))");
}

TEST(InsertBarriers, CopiesThatSignalABarrierAreFencedByThoseWhoWait) {
    expectInserted(R"(
    full = shared(mbarrier, (1,), arrivals=[32])
    if threads(0, 32):
        cp_async(X[tid * 4:+4], S[tid * 4:+4], True)
        cp_async_mbarrier_arrive(full[0])
    elif threads(32, 33):
        mbarrier_wait(full[0], 0)
        #+ fence_proxy_async()
        tma_store(S, X_map, 128)
        tma_commit()
        tma_wait(0))");
}

TEST(InsertBarriers, ABlockBarrierAlreadyFinishesReads) {
    expectInserted(R"(
    full = shared(mbarrier, (1,), arrivals=[1])
    for k in range(n):
        #+ sync_threads()
        if tid == 0:
            mbarrier_arrive_expect_tx(full[0], 512)
            tma_load(S, full[0], X_map, 0)
        mbarrier_wait(full[0], k % 2)
        X[tid + 128] = S[127 - tid])");
}

TEST(InsertBarriers, OneThreadMayNotSignalAgainWhileOthersWait) {
    expectInserted(R"(
    done = shared(mbarrier, (1,), arrivals=[1])
    for k in range(n):
        #+ sync_threads()
        if tid == 0:
            mbarrier_arrive(done[0])
        mbarrier_wait(done[0], k % 2))");
}

TEST(InsertBarriers, ARolesBarrierDoesNotServeTheBlock) {
    expectInserted(R"(
    if threads(0, 64):
        S[tid] = 1.0
        #+ sync_threads()
        X[tid] = S[63 - tid]
    #+ sync_threads()
    X[tid + 64] = S[0])");
}

TEST(InsertBarriers, WithoutImplicitOrderingOnlyFencesAreAdded) {
    const std::string body = bodyOf(
        runPass("insert-barriers", parseKernel({.params = params, .implicitOrdering = false, .body = buffers + R"(
    S[tid] = 1.0
    if tid == 0:
        tma_store(S, X_map, 0))"})));
    EXPECT_THAT(body, HasSubstr("fence_proxy_async()"));
    EXPECT_THAT(body, Not(HasSubstr("sync_threads")));
}

Module onIntegers(const std::string& body) {
    return parseKernel({.options = ", outputs=[1]",
                        .params = "X = tensor(int32, (128,))\nY = tensor(int32, (128,))",
                        .body = "\n    S = shared(int32, (128,))" + body});
}

TEST(InsertBarriers, ALoopMayEndOnTheResultOfAReduction) {
    lowerAndCheck(onIntegers(R"(
    F = fragment(int32, (128,))
    top = fragment(int32, (1,))
    for k in range(4):
        copy(X, S)
        for i in parallel(128):
            F[i] = S[127 - i] + k * 600
        reduce(F, top, kind="max", dim=0)
        if top[0] > 0:
            S[tid] = k
            Y[tid] = S[127 - tid] + top[0]
        if top[0] > 2000:
            break)"));
}

TEST(SplitBranches, ThreadsUnderAConditionSeeEachOthersWrites) {
    const Module module = onIntegers(R"(
    Y[tid] = 0
    if tid % 2 == 0:
        mine: int32 = X[tid]
        S[tid] = mine
        for step in range(6):
            if tid % (4 << step) == 0:
                S[tid] = S[tid] + S[tid + (2 << step)]
        Y[tid] = S[0] - mine)");
    lowerAndCheck(module);
    const HostArguments arguments = makeInputs(module);
    simulate(module, arguments);
    const std::vector<double> x = valuesOf(arguments[0]);
    double total = 0;
    for (std::size_t i = 0; i < x.size(); i += 2) {
        total += x[i];
    }
    EXPECT_EQ(valuesOf(arguments[1])[126], total - x[126]);
}

TEST(SplitBranches, ABranchOnAThreadsOwnElementStaysWhole) {
    EXPECT_THAT(bodyOf(runPass("split-branches", onIntegers(R"(
    if tid < 50:
        S[tid] = X[tid]
        Y[tid] = S[tid])"))),
                Not(HasSubstr("taken")));
}

TEST(LowerBarriers, EachRoleGetsABarrierThatSuitsItsThreads) {
    const Snapshot result = runPass("lower-barriers", parseKernel({.threads = 256, .body = R"(
    barrier_sync(1, 256)
    if threads(0, 128):
        sync_threads()
    elif threads(128, 144):
        sync_threads()
    elif threads(144, 200):
        sync_threads()
    if threads(0, 128):
        sync_threads())"}));
    const std::string body = bodyOf(result);
    EXPECT_EQ(occurrences(body, "barrier_sync(2, 128)"), 2);
    EXPECT_THAT(body, HasSubstr("sync_warp(uint32(0xffff))"));
    EXPECT_THAT(body, HasSubstr("mbarrier_init(role_barrier, 56)"));
    EXPECT_EQ(occurrences(body, "sync_threads()"), 1);
    EXPECT_EQ(result.module.kernels.front().attrs.integer("shared_bytes"), 8);
}

TEST(LowerBarriers, NeighbouringMbarriersAreInitialisedTogether) {
    const std::string body = bodyOf(runPass("lower-barriers", parseKernel({.body = R"(
    full = shared(mbarrier, (2,), arrivals=[1, 1])
    empty = shared(mbarrier, (2,), arrivals=[4, 8])
    mbarrier_wait(full[0], 1))"})));
    EXPECT_THAT(body, HasSubstr("mbarrier_init(full[i], 1)"));
    EXPECT_THAT(body, HasSubstr("mbarrier_init(empty[1], 8)"));
    EXPECT_EQ(occurrences(body, "sync_threads()"), 1);
    EXPECT_THAT(body, Not(HasSubstr("arrivals")));
}

}  // namespace
}  // namespace tilescope
