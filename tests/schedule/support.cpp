#include "tests/schedule/support.h"

#include "core/ir/text.h"
#include "core/ir/verify.h"

namespace tilescope {

Module parseKernel(const KernelText& text) {
    return parseModule(
        fmt::format("module(name=\"test\", arch=\"{}\"{})\n{}\n"
                    "@kernel(grid=({}), threads={}, implicit_ordering={:d}, implicit_guards=1)\n"
                    "def main(bx, by, bz, tid):{}\n",
                    text.arch, text.options, text.params, text.grid, text.threads, text.implicitOrdering, text.body));
}

Snapshot runPass(std::string_view name, const Module& module) {
    Snapshot snapshot{.pass = std::string(name)};
    snapshot.module = findPass(name)->run(module, snapshot.decisions);
    verify(snapshot.module);
    return snapshot;
}

Lowering lowerWhole(const Module& module) {
    Lowering lowering = lower(module);
    if (lowering.error) {
        throw CompileError(*lowering.error);
    }
    return lowering;
}

Lowering lowerAndCheck(const Module& module, bool allSnapshots, const std::vector<std::string>& disabled) {
    return expectSnapshotsAgree(module, {.inputs = {.integerLimit = 1000},
                                         .allSnapshots = allSnapshots,
                                         .checked = true,
                                         .lowering = {.disabledPasses = disabled}});
}

void expectSameOnGpu(const Gpu& gpu, const Module& source, const Module& last, const InputOptions& inputs) {
    const HostArguments expected = makeInputs(source, inputs);
    const HostArguments actual = makeInputs(source, inputs);
    simulate(source, expected);
    runOnGpu(gpu, last, actual);
    EXPECT_EQ(differenceOf(source, actual, expected), "");
}

void expectSameOnGpu(const Gpu& gpu, const Module& source) {
    expectSameOnGpu(gpu, source, lowerWhole(source).snapshots.back().module, {.integerLimit = 1000});
}

const Snapshot& snapshotAfter(const Lowering& lowering, std::string_view pass) {
    return *std::ranges::find(lowering.snapshots, pass, &Snapshot::pass);
}

std::string bodyOf(const Snapshot& snapshot) {
    return toString(snapshot.module.kernels.front().body);
}

std::string decisionsOf(const Snapshot& snapshot) {
    std::string text;
    for (const Decision& decision : snapshot.decisions) {
        text += fmt::format("{}: {} ({})\n", decision.subject, decision.choice, decision.reason);
    }
    return text;
}

int occurrences(std::string_view text, std::string_view part) {
    int count = 0;
    for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
        ++count;
    }
    return count;
}

}  // namespace tilescope
