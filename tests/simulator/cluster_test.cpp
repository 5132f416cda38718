// Two blocks that share their loads through a ring of one slot, as it should be and with each safeguard missing.

#include <gmock/gmock.h>

#include <boost/algorithm/string/replace.hpp>

#include "codegen/cpu/debugger.h"
#include "core/ir/text.h"
#include "tests/simulator/small_kernels.h"
#include "tests/support/gpu_run.h"

namespace tilescope {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr std::string_view ring = R"(module(name="ring", arch="sm_90a", next_pass="done")
X = tensor(int32, (512,))
Y = tensor(int32, (4, 4, 32))
X_map = tensor_map(X, int32, (512,), (1,), box=[32], swizzle=0)
@kernel(grid=(4, 1, 1), threads=64, cluster=2)
def main(bx, by, bz, tid):
    S = shared(int32, (64,), alignment=128)
    full = shared(mbarrier, (1,))
    empty = shared(mbarrier, (1,))
    if tid == 0:
        mbarrier_init(full[0], 1)
        mbarrier_init(empty[0], 64)
        fence_barrier_init()
    sync_cluster()  # first
    if threads(0, 32):
        for k in range(4):
            mbarrier_wait(full[0], k % 2)
            Y[bx, k, tid] = S[tid] * 8 + S[63 - tid] + bx
            fence_proxy_async()
            mbarrier_arrive(empty[0], multicast=1)
    elif threads(32, 33):
        for k in range(4):
            mbarrier_wait(empty[0], k % 2 ^ 1)
            mbarrier_arrive_expect_tx(full[0], 256)
            tma_load(S[0:+32], full[0], X_map, bx // 2 * 256 + k * 64, multicast_by=0)
            tma_load(S[32:+32], full[0], X_map, bx // 2 * 256 + k * 64 + 32, multicast_by=1)
    sync_cluster()  # last
)";

using Edits = std::map<std::string, std::string>;

Module ringWith(const Edits& edits = {}) {
    std::string text(ring);
    for (const auto& [old, replacement] : edits) {
        EXPECT_THAT(text, HasSubstr(old));
        boost::replace_all(text, old, replacement);
    }
    return parseModule(text, "ring");
}

std::vector<double> expectedOutput() {
    const std::vector<double> x = valuesOf(makeInputs(ringWith())[0]);
    return tabulate(512, [&](int position) {
        const int block = position / 128;
        const int tile = block / 2 * 256 + position / 32 % 4 * 64;
        return x[tile + position % 32] * 8 + x[tile + 63 - position % 32] + block;
    });
}

std::string check(const Edits& edits, std::uint64_t seed = 0) {
    std::string text;
    for (const Diagnostic& finding : findingsOf(ringWith(edits), {}, {.seed = seed})) {
        text += toString(finding) + "\n";
    }
    return text;
}

TEST(Clusters, BothBlocksGetEveryBox) {
    EXPECT_EQ(outputOf(ringWith()), expectedOutput());
    for (const std::uint64_t seed : {1, 2, 3}) {
        EXPECT_EQ(check({}, seed), "");
    }
}

TEST(Clusters, BothBlocksGetEveryBoxOnTheGpu) {
    const Gpu* gpu = findHopper();
    if (gpu == nullptr) {
        GTEST_SKIP() << "needs a Hopper GPU";
    }
    const HostArguments arguments = makeInputs(ringWith());
    runOnGpu(*gpu, ringWith(), arguments);
    EXPECT_EQ(valuesOf(arguments[1]), expectedOutput());
}

TEST(Clusters, OnlyTheLoadersOperandsCount) {
    EXPECT_EQ(outputOf(ringWith({{"k * 64, multicast_by=0", "k * 64 + bx % 2 * 4, multicast_by=0"}})),
              expectedOutput());
}

TEST(Clusters, ALoadMustWaitForTheOtherBlocksReaders) {
    const Edits ownReadersOnly{{", multicast=1", ""}, {"empty[0], 64", "empty[0], 32"}};
    for (const std::uint64_t seed : {0, 1, 2}) {
        EXPECT_THAT(check(ownReadersOnly, seed),
                    AllOf(HasSubstr("[race] the TMA load of thread 32 in block"), HasSubstr("a multicast arrival")));
    }
}

TEST(Clusters, AnArrivalCanOvertakeAReadInTheOtherBlockToo) {
    // Only block 0 loads, and only block 1 lacks its fence.
    EXPECT_THAT(check({{"fence_proxy_async()", "if bx % 2 == 0:\n                fence_proxy_async()"},
                       {"multicast_by=1", "multicast_by=0"}}),
                HasSubstr("missing: fence_proxy_async"));
}

TEST(Clusters, ABlockMustWaitForWhatTheOtherLoads) {
    EXPECT_THAT(
        check({{"mbarrier_wait(full[0], k % 2)", "if bx % 2 == 1:\n                mbarrier_wait(full[0], k % 2)"},
               {"multicast_by=0", "multicast_by=1"},
               {"range(4)", "range(1)"}}),
        AllOf(HasSubstr("[race] thread 0 in block (0, 0, 0) at k = 0 reads S[0]"),
              HasSubstr("the TMA load of thread 32 in block (1, 0, 0)")));
}

TEST(Clusters, TheOtherBlocksMbarriersMustBeReady) {
    EXPECT_THAT(check({{"sync_cluster()  # first", "sync_threads()"}}),
                AllOf(HasSubstr("[uninitialized]"), HasSubstr("missing: sync_cluster after the initialisation")));
    // Here they happen to be, since block 1 goes first.
    EXPECT_THAT(check({{"sync_cluster()  # first", "sync_threads()"},
                       {"multicast_by=0", "multicast_by=1"},
                       {"range(4)", "range(1)"}}),
                AllOf(HasSubstr("[race]"), HasSubstr("missing: sync_cluster, or")));
}

TEST(Clusters, ABlockMayNotEndWhileItIsSignalled) {
    EXPECT_THAT(check({{"sync_cluster()  # last", "pass"}}),
                AllOf(HasSubstr("[race]"), HasSubstr("missing: sync_cluster before the kernel ends")));
    // It may once it has waited for the last arrivals.
    EXPECT_EQ(check({{"sync_cluster()  # last", "pass"},
                     {"    elif threads(32, 33):", "        mbarrier_wait(empty[0], 1)\n    elif threads(32, 33):"}}),
              "");
}

TEST(Clusters, ABlockThatRunsMoreIterationsHangs) {
    EXPECT_THAT(check({{"range(4)", "range(3 + bx % 2)"}}), HasSubstr("[deadlock]"));
}

TEST(Clusters, TheirBarrierOrdersGlobalMemory) {
    const std::string exchange = "\n    if tid < 32:\n        X[bx * 32 + tid] = Y[bx ^ 1, 3, tid]";
    Edits edits{{"X_map = tensor_map(X,", "Z = tensor(int32, (512,))\nX_map = tensor_map(Z,"}};
    edits["# last"] = exchange;
    EXPECT_EQ(check(edits), "");
    edits["# last"] = boost::replace_all_copy(exchange, "bx ^ 1", "bx ^ 2");
    EXPECT_THAT(check(edits), HasSubstr("blocks run in any order"));
}

TEST(Clusters, ASampledBlockRunsWithoutTheOther) {
    const Module module = ringWith();
    const HostArguments arguments = makeInputs(module);
    std::vector<double> expected = valuesOf(arguments[1]);
    std::copy_n(expectedOutput().begin() + 128, 128, expected.begin() + 128);
    const SimulationOptions options{.blockFilter = [](std::size_t, const auto& block) { return block[0] == 1; }};
    EXPECT_THAT(Simulator(module).run(refsOf(arguments), options).findings, testing::IsEmpty());
    EXPECT_EQ(valuesOf(arguments[1]), expected);
}

TEST(Clusters, HistoryLeadsThroughALoadOfTheOtherBlock) {
    const Module module = ringWith();
    const HostArguments arguments = makeInputs(module);
    std::vector<std::string> inputs;
    for (const HistoryEntry& entry : Debugger(module, refsOf(arguments)).history("Y", {3, 2, 5})) {
        if (entry.operation == "input") {
            inputs.push_back(fmt::format("{}[{}]", entry.buffer, entry.index.at(0)));
        }
    }
    EXPECT_THAT(inputs, testing::ElementsAre("X[389]", "X[442]"));
}

TEST(Clusters, WhatCannotRunIsRefused) {
    const auto errorOf = [](const Edits& edits) -> std::string {
        try {
            return check(edits);
        } catch (const CompileError& error) {
            return error.diagnostic().message;
        }
    };
    EXPECT_THAT(errorOf({{"grid=(4,", "grid=(3,"}}), HasSubstr("do not make whole clusters"));
    EXPECT_THAT(errorOf({{"cluster=2", "cluster=4"}}), HasSubstr("a cluster has 2 blocks"));
    EXPECT_THAT(errorOf({{", cluster=2", ""}}), HasSubstr("needs a kernel with cluster=2"));
    EXPECT_THAT(errorOf({{"multicast_by=1", "multicast_by=2"}}), HasSubstr("ranks 0 and 1"));
    EXPECT_THAT(errorOf({{"fence_proxy_async()", "sync_cluster()"}}), HasSubstr("all threads of the block"));
}

}  // namespace
}  // namespace tilescope
