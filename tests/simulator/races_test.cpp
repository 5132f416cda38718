#include <gmock/gmock.h>

#include "tests/simulator/small_kernels.h"

namespace tilescope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(RaceChecker, NamesBothAccessesAndWhatIsMissing) {
    EXPECT_EQ(check(R"(
S = shared(int32, (2, 64))
for k in range(2):
    S[tid // 64, tid % 64] = k
    sync_threads()
    Y[tid] = S[1 - tid // 64, 63 - tid % 64])"),
              "body:5:1: error: [race] thread 0 at k = 0 reads S[1, 63], and nothing orders that after a write\n"
              "body:3:1: note: thread 127 at k = 1 writes S[1, 63] here\n"
              "body:5:1: note: missing: a barrier between the two that both threads reach\n");
}

TEST(RaceChecker, ExplainsAnUninitialisedReadByItsRace) {
    const std::string findings = check("S = shared(int32, (128,))\nS[tid] = 1\nY[tid] = S[127 - tid]");
    EXPECT_THAT(findings, AllOf(leadsWith(2, "race"), HasSubstr("body:3:1: note"), Not(HasSubstr("uninitialized"))));
}

TEST(RaceChecker, SeesRacesInsideAWarp) {
    constexpr auto exchange = "S = shared(int32, (128,))\nS[tid] = tid\n{}\nY[tid] = S[tid ^ 1]";
    EXPECT_THAT(check(fmt::format(exchange, "pass")), AllOf(leadsWith(4, "race"), HasSubstr("sync_warp")));
    EXPECT_EQ(check(fmt::format(exchange, "sync_warp(uint32(4294967295))")), "");
}

TEST(RaceChecker, RemembersAnotherReaderWhenOneReadsAgain) {
    EXPECT_THAT(check(R"(
S = shared(int32, (128,))
S[tid] = tid
sync_threads()
Y[tid] = S[tid] + S[tid ^ 1] + S[tid]
S[tid] = 0
sync_threads())"),
                leadsWith(5, "race"));
}

TEST(RaceChecker, RemembersEveryReader) {
    constexpr auto overwrite = R"(
S = shared(int32, (1,))
done = shared(mbarrier, (1,), arrivals=[127])
S[0] = 1
sync_threads()
Y[tid] = S[0]
if tid != {}:
    mbarrier_arrive(done[0])
if tid == 127:
    mbarrier_wait(done[0], 0)
    S[0] = 2)";
    EXPECT_EQ(check(fmt::format(overwrite, 127)), "");
    for (const int straggler : {0, 17, 31, 70, 126}) {
        EXPECT_THAT(check(fmt::format(overwrite, straggler)),
                    AllOf(leadsWith(10, "race"), HasSubstr(fmt::format("thread {} reads S[0] here", straggler))));
    }
}

TEST(RaceChecker, RemembersOneReaderThroughAGreatManyReadsOfOthers) {
    constexpr auto overwrite = R"(
S = shared(int32, (128,))
S[tid] = tid
sync_threads()
Y[tid] = S[5] if tid == {} else 0
if tid // 32 == 2:
    for k in range(6000):
        Y[tid] = S[(tid + k) % 32]
    sync_warp(uint32(4294967295))
    S[tid - 64] = -1)";
    EXPECT_EQ(check(fmt::format(overwrite, 70)), "");
    EXPECT_THAT(check(fmt::format(overwrite, 40)), AllOf(leadsWith(9, "race"), HasSubstr("thread 40 reads S[5]")));
}

TEST(RaceChecker, RemembersEachLaneOfReadsThatItHasMerged) {
    constexpr auto overwrite = R"(
S = shared(int32, (128,))
done = shared(mbarrier, (1,), arrivals=[127])
S[tid] = tid
sync_threads()
for k in range(1200):
    Y[tid] = S[(tid + k) % 128]
if tid != {}:
    mbarrier_arrive(done[0])
if tid == 127:
    mbarrier_wait(done[0], 0)
    S[9] = -1)";
    EXPECT_EQ(check(fmt::format(overwrite, 127)), "");
    for (const int straggler : {3, 40, 70, 100}) {
        EXPECT_THAT(check(fmt::format(overwrite, straggler)),
                    AllOf(leadsWith(11, "race"), HasSubstr(fmt::format("note: thread {} ", straggler))));
    }
}

TEST(RaceChecker, AThreadsReadDoesNotHideItsAtomic) {
    constexpr auto peek = R"(
S = shared(int32, (1,))
S[0] = 0
sync_threads()
if tid == 0:
    {}
    {}
if tid == 64:
    {})";
    constexpr auto read = "Y[tid] = S[0]";
    constexpr auto add = "atomic(S[0], 1, kind=\"add\")";
    EXPECT_THAT(check(fmt::format(peek, add, read, read)), leadsWith(8, "race"));
    EXPECT_THAT(check(fmt::format(peek, read, add, add)), leadsWith(8, "race"));
}

TEST(RaceChecker, AWriteOfTheSameValueDoesNotHideTheOthers) {
    EXPECT_THAT(check("S = shared(int32, (1,))\nS[0] = 0\nif tid == 127:\n    S[0] = 5"), leadsWith(4, "race"));
    EXPECT_THAT(check("Y[0] = 0\nif bx == 1:\n    Y[0] = 5", {.threads = 1, .blocks = 2}), leadsWith(3, "race"));
}

TEST(RaceChecker, EachWriteOfOneValueMustFollowWhatCameBefore) {
    constexpr auto raiseFlag = R"(
S = shared(int32, (1,))
if tid == 0:
    S[0] = 0
    {}
{}
if tid % 64 == 0:
    S[0] = 1
sync_threads()
Y[tid] = S[0])";
    EXPECT_EQ(check(fmt::format(raiseFlag, "pass", "sync_threads()")), "");
    EXPECT_THAT(check(fmt::format(raiseFlag, "pass", "pass")), leadsWith(7, "race"));
    EXPECT_THAT(check(R"(
S = shared(int32, (1,))
S[0] = 0
sync_threads()
if tid == 0:
    Y[0] = S[0]
if tid % 64 == 0:
    S[0] = 1)"),
                leadsWith(7, "race"));
}

TEST(RaceChecker, OnlyThoseWhoWroteTheOneValueMayReadItBack) {
    constexpr auto readBack = R"(
S = shared(int32, (1,))
if tid % 64 == 0:
    S[0] = 4
barrier_sync(1 + tid // 64, 64)
barrier_sync(1 + tid // 64, 64)
Y[tid] = S[0])";
    EXPECT_EQ(check(readBack), "");
    EXPECT_THAT(check("S = shared(int32, (1,))\nif tid < 2:\n    S[0] = 4\nY[tid] = S[0]", {.threads = 32}),
                leadsWith(4, "race"));
}

TEST(RaceChecker, AWaitMustNotBeAbleToTakeAnEarlierPhaseForItsOwn) {
    constexpr auto alternate = R"(
S = shared(int32, (2,))
ready = shared(mbarrier, (2,), arrivals=[1, 32])
if threads(0, 32):
    {}
    mbarrier_arrive(ready[1])
    mbarrier_wait(ready[0], 1)
    Y[tid] = S[1]
elif threads(96, 128):
    if tid == 96:
        S[0] = 1
        mbarrier_arrive(ready[0])
        mbarrier_wait(ready[1], 0)
        S[1] = 2
        mbarrier_arrive(ready[0]))";
    EXPECT_EQ(check(fmt::format(alternate, "mbarrier_wait(ready[0], 0)")), "");
    EXPECT_THAT(check(fmt::format(alternate, "pass")), AllOf(leadsWith(6, "race"), HasSubstr("phase 1 of ready[0]")));
}

TEST(RaceChecker, KeepsNeighbouringBytesApart) {
    EXPECT_EQ(check("S = shared(int8, (128,))\nS[tid] = int8(tid)\nY[tid] = int32(S[tid])"), "");
}

TEST(RaceChecker, ForgivesOnlyWritesOfOneValue) {
    constexpr auto broadcast = "S = shared(int32, (1,))\nS[0] = {}\nY[0] = S[0]";
    EXPECT_EQ(check(fmt::format(broadcast, "X[3]"), {.blocks = 3}), "");
    EXPECT_THAT(check(fmt::format(broadcast, "tid")), leadsWith(2, "race"));
    EXPECT_THAT(check("Y[0] = Y[0] + 1", {.threads = 32}), leadsWith(1, "race"));
    EXPECT_THAT(check("S = shared(int32, (1,))\nif tid < 32:\n    S[0] = 4\nY[tid] = S[0]"), leadsWith(4, "race"));
}

TEST(RaceChecker, FindsAConflictWithinOneStatementUnderImplicitOrdering) {
    EXPECT_THAT(check(R"(
S = shared(int32, (129,))
fill(S, 1)
for i in parallel(128):
    S[i] = S[i + 1] + i
copy(S[0:+128], Y))",
                      {.implicit = true}),
                leadsWith(4, "race"));
}

TEST(RaceChecker, RolesAreOrderedOnlyByTheirBarriers) {
    constexpr auto handOver = R"(
S = shared(int32, (64,))
ready = shared(mbarrier, (1,), arrivals=[{}])
if threads(0, 64):
    S[tid] = tid
    if tid < {}:
        mbarrier_arrive(ready[0])
elif threads(64, 128):
    mbarrier_wait(ready[0], 0)
    Y[tid] = S[tid - 64])";
    EXPECT_EQ(check(fmt::format(handOver, 64, 64)), "");
    EXPECT_THAT(check(fmt::format(handOver, 32, 32)), leadsWith(9, "race"));
}

TEST(RaceChecker, AtomicsConflictOnlyWithPlainAccesses) {
    constexpr auto count = R"(
S = shared(int32, (1,))
S[0] = 0
sync_threads()
atomic(S[0], 1, kind="add")
{}
Y[tid] = S[0])";
    EXPECT_EQ(check(fmt::format(count, "sync_threads()")), "");
    EXPECT_THAT(check(fmt::format(count, "pass")), leadsWith(6, "race"));
}

TEST(RaceChecker, FindsRacesBetweenBlocks) {
    EXPECT_THAT(check("Y[bx * 31 + tid] = bx", {.threads = 32, .blocks = 4}),
                AllOf(leadsWith(1, "race"), HasSubstr("in block (1, 0, 0) writes Y[31]"),
                      HasSubstr("thread 31 in block (0, 0, 0)")));
}

TEST(RaceChecker, TheLastBlockMayReadWhatFencedBlocksWrote) {
    constexpr auto lastBlock = R"(
ticket = local(int32, ())
{}
Y[bx] = bx
{}
atomic(W[0], 1, ticket, kind="add")
if ticket == X[0] + 3:
    Y[4] = Y[0] + Y[1] + Y[2] + Y[3])";
    const auto findings = [&](const char* beforeWrite, const char* afterWrite) {
        const Module module =
            kernelOf(fmt::format(lastBlock, beforeWrite, afterWrite),
                     {"X = tensor(int32, (1,))\nW = tensor(int32, (1,))\nY = tensor(int32, (5,))", 1, 4});
        return findingsOf(module, {.integerLimit = 1});
    };
    EXPECT_TRUE(findings("pass", "thread_fence()").empty());
    EXPECT_EQ(findings("pass", "pass").size(), 1);
    EXPECT_EQ(findings("thread_fence()", "pass").size(), 1);
    EXPECT_EQ(findings("pass", "thread_fence(scope=\"block\")").size(), 1);
}

TEST(RaceChecker, AFenceCoversWhatABarrierHasShownItAndIsPassedOnByTheNext) {
    constexpr auto lastBlock = R"(
ticket = local(int32, ())
Y[bx, tid] = bx
{}
sync_threads()
if tid == 0:
    {}
    atomic(W[0], 1, ticket, kind="add")
    if ticket == 1:
        Y[2, 0] = Y[0, 63] + Y[1, 63])";
    const auto findings = [&](const char* inAll, const char* inOne) {
        const KernelFrame frame{"W = tensor(int32, (1,))\nY = tensor(int32, (3, 64))", 64, 2};
        return findingsOf(kernelOf(fmt::format(lastBlock, inAll, inOne), frame), {.integerLimit = 1});
    };
    EXPECT_TRUE(findings("thread_fence()", "pass").empty());
    EXPECT_TRUE(findings("pass", "thread_fence()").empty());
    EXPECT_EQ(findings("pass", "pass").size(), 1);
}

TEST(RaceChecker, FindsRacesThroughAliasedTensors) {
    const Module module = kernelOf("Y[tid] = X[127 - tid]");
    const HostArguments arguments = makeInputs(module);
    const SimulationResult result =
        Simulator(module, Instrumentation::Checks).run(refsOf({arguments[0], arguments[0]}));
    ASSERT_EQ(result.findings.size(), 1);
    EXPECT_EQ(result.findings[0].kind, "race");
}

TEST(RaceChecker, ACopyIsVisibleToOthersOnlyAfterItsWaitAndABarrier) {
    constexpr auto staged =
        "S = shared(int32, (128,))\ncp_async(X[tid], S[tid])\ncp_async_commit()\n{}\n{}\nY[tid] = S[127 - tid]";
    EXPECT_EQ(check(fmt::format(staged, "cp_async_wait(0)", "sync_threads()")), "");
    EXPECT_THAT(check(fmt::format(staged, "sync_threads()", "cp_async_wait(0)")),
                AllOf(leadsWith(6, "race"), HasSubstr("cp.async")));
}

TEST(RaceChecker, ReadsNeedAFenceBeforeTheArrivalThatLetsTmaRefill) {
    constexpr auto refill = R"(
S = shared(int32, (128,), alignment=128)
ready = shared(mbarrier, (2,), arrivals=[1, 128])
if threads(0, 128):
    for k in range(2):
        mbarrier_wait(ready[0], k)
        Y[tid] = S[tid]
        {}
        mbarrier_arrive(ready[1])
elif threads(128, 129):
    for k in range(2):
        mbarrier_wait(ready[1], k ^ 1)
        mbarrier_arrive_expect_tx(ready[0], 512)
        tma_load(S, ready[0], map, 0))";
    const KernelFrame frame{KernelFrame{}.tensors + "\nmap = tensor_map(X, int32, (128,), (1,), box=[128], swizzle=0)",
                            160};
    EXPECT_EQ(check(fmt::format(refill, "fence_proxy_async()"), frame), "");
    EXPECT_EQ(check(fmt::format(refill, "sync_threads()"), frame), "");
    EXPECT_THAT(check(fmt::format(refill, "pass"), frame),
                AllOf(leadsWith(13, "race"), HasSubstr("fence_proxy_async")));
}

}  // namespace
}  // namespace tilescope
