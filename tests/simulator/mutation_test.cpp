// Breaks the synchronisation of lowered kernels in one place at a time. With the default seed the checkers must catch
// every mutant, except those that are listed as harmless, which must give the right result in many orders of the warps.
// The kernels are kept as the passes once left them, so that the lists name the same statements.

#include <gtest/gtest.h>

#include <algorithm>

#include "core/ir/visit.h"
#include "tests/support/kernels.h"
#include "tests/support/simulate.h"

namespace tilescope {
namespace {

struct Mutant {
    std::string name;  // "no sync_threads 2" lacks the kernel's second sync_threads
    Module module;
};

bool synchronises(const Stmt& stmt) {
    using enum Op;
    constexpr Op ops[] = {SyncThreads,
                          BarrierSync,
                          BarrierArrive,
                          SyncWarp,
                          FenceProxyAsync,
                          FenceBarrierInit,
                          MbarrierArrive,
                          MbarrierExpectTx,
                          MbarrierArriveExpectTx,
                          MbarrierWait,
                          CpAsyncCommit,
                          CpAsyncWait,
                          CpAsyncMbarrierArrive,
                          TmaCommit,
                          TmaWait,
                          WgmmaFence,
                          WgmmaCommit,
                          WgmmaWait,
                          TcCommit,
                          TcWaitLoad,
                          TcWaitStore,
                          TcFenceBefore,
                          TcFenceAfter};
    return stmt->kind == StmtKind::Call && std::ranges::count(ops, stmt->op) != 0;
}

std::vector<Mutant> mutantsOf(const Module& module) {
    std::vector<Mutant> mutants;
    std::map<Op, int> counts;
    forEachStmt(module.kernels[0].body, [&](const Stmt& target) {
        if (!synchronises(target)) {
            return;
        }
        const std::string name = fmt::format("{} {}", infoOf(target->op).name, ++counts[target->op]);
        const auto add = [&](std::string_view change, const Block& replacement) {
            Module mutant = module;
            mutant.kernels[0].body = mapStmts(
                module.kernels[0].body, [&](const Stmt& stmt) { return stmt == target ? replacement : Block{stmt}; });
            mutants.push_back({fmt::format("{} {}", change, name), std::move(mutant)});
        };
        add("no", {});
        if (target->op == Op::MbarrierWait) {
            add("flipped", {withArgs(target, {target->args[0], target->args[1] ^ 1})});
        } else if (target->op == Op::CpAsyncWait || target->op == Op::WgmmaWait || target->op == Op::TmaWait) {
            add("lax", {withArgs(target, {target->args[0] + 1})});
        }
    });
    return mutants;
}

constexpr std::uint64_t manySeeds = 12;

/// The findings or the wrong result of the first seed that has any.
std::string problemOf(const Module& module, const HostArguments& arguments, const std::vector<double>& expected,
                      std::uint64_t seeds) {
    const Simulator simulator(module, Instrumentation::Checks);
    for (std::uint64_t seed = 0; seed < seeds; ++seed) {
        std::get<HostTensor>(arguments.back()).poison();
        const SimulationResult result = simulator.run(refsOf(arguments), {.seed = seed});
        if (!result.findings.empty()) {
            return toString(result.findings[0]);
        }
        EXPECT_EQ(valuesOf(arguments.back()), expected) << "a wrong result with no finding, with seed " << seed;
    }
    return "";
}

/// `harmless` says why, for each mutant that survives.
void expectMutantsCaught(const std::string& kernel, const std::map<std::string, std::string_view>& harmless) {
    const Module module = loadTestKernel("lowered/" + kernel);
    const HostArguments arguments = makeInputs(module);
    simulate(module, arguments);
    const std::vector<double> expected = valuesOf(arguments.back());
    ASSERT_EQ(problemOf(module, arguments, expected, manySeeds), "");
    const std::vector<Mutant> mutants = mutantsOf(module);
    ASSERT_GT(mutants.size(), harmless.size());
    for (const Mutant& mutant : mutants) {
        const bool isHarmless = harmless.contains(mutant.name);
        const std::string problem = problemOf(mutant.module, arguments, expected, isHarmless ? manySeeds : 1);
        EXPECT_EQ(problem.empty(), isHarmless) << mutant.name << ": " << problem;
    }
    testing::Test::RecordProperty("mutants", static_cast<int>(mutants.size()));
}

constexpr std::string_view forClusters =
    "it publishes the barriers to a cluster, and sync_threads does so in one block";
constexpr std::string_view warpWaited =
    "the warp's accesses were asynchronous, and the arriving lane has waited for them";
constexpr std::string_view lastRelease = "the producer has no more to load, so it never waits for this arrival";
constexpr std::string_view nothingToOrder = "no tcgen05 work of another thread lies on the other side of it";

TEST(Mutants, OfAnAmpereGemmAreCaught) {
    constexpr std::string_view emptyGroups = "the groups that are still pending after the loop are empty";
    expectMutantsCaught("ampere_gemm", {{"no cp_async_wait 2", emptyGroups}, {"lax cp_async_wait 2", emptyGroups}});
}

TEST(Mutants, OfAHopperGemmAreCaught) {
    expectMutantsCaught("hopper_gemm", {{"no fence_barrier_init 1", forClusters},
                                        {"no sync_warp 1", warpWaited},
                                        {"no sync_warp 2", warpWaited},
                                        {"no mbarrier_arrive 2", lastRelease}});
}

TEST(Mutants, OfHopperAttentionAreCaught) {
    expectMutantsCaught(
        "hopper_attention",
        {{"no fence_barrier_init 1", forClusters},
         {"no sync_warp 1", warpWaited},
         {"no sync_warp 2", warpWaited},
         {"no sync_warp 3", warpWaited},
         {"no mbarrier_arrive 4", lastRelease},
         {"no wgmma_fence 2", "no register is written since the fence before it"},
         {"no barrier_sync 1", "each warp stages its result over the rows of Q that it alone has read"}});
}

TEST(Mutants, OfABlackwellGemmAreCaught) {
    expectMutantsCaught(
        "blackwell_gemm",
        {{"no fence_barrier_init 1", forClusters},
         {"no fence_barrier_init 2", forClusters},
         {"no sync_warp 1", warpWaited},
         {"no tc_fence_before 1", nothingToOrder},
         {"no tc_fence_after 1", nothingToOrder},
         {"no tc_fence_before 2", nothingToOrder},
         {"no tc_fence_after 2", nothingToOrder},
         {"no tc_fence_before 3", "the fence before the last barrier also precedes the deallocation"},
         {"no tc_fence_before 4", "the fence after the loads has already published them"},
         {"no tc_fence_after 4", "the deallocation is not asynchronous, so the barrier alone orders it"},
         {"no barrier_sync 1", "the barrier in the loop also comes before the mbarrier's first use"},
         {"no sync_threads 3", "the epilogue's barrier already follows every load from tensor memory"}});
}

}  // namespace
}  // namespace tilescope
