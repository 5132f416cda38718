#include "tests/instructions/harness.h"

#include <boost/algorithm/string/replace.hpp>

#include "core/ir/text.h"
#include "core/launch/element.h"
#include "tests/support/gpu_run.h"

namespace tilescope {
namespace {

Snapshot snapshotAfter(const Module& module, std::string_view pass) {
    const Lowering lowering = lower(module);
    EXPECT_FALSE(lowering.error) << toString(*lowering.error);
    const auto found = std::ranges::find(lowering.snapshots, pass, &Snapshot::pass);
    EXPECT_NE(found, lowering.snapshots.end()) << pass;
    return found == lowering.snapshots.end() ? Snapshot{} : *found;
}

/// Hopper keeps only about 14 bits of a sum of FP8 products. Sums of products of quarters need fewer, so they are
/// exact.
void roundFp8ToQuarters(HostArguments& arguments) {
    for (const HostArgument& argument : arguments) {
        const auto* tensor = std::get_if<HostTensor>(&argument);
        if (tensor != nullptr && isFloat(tensor->type) && bytesOf(tensor->type) == 1) {
            for (std::int64_t position = 0; position < tensor->size(); ++position) {
                writeElement(tensor->type, tensor->address(position), std::round(tensor->at(position) * 4) / 4);
            }
        }
    }
}

std::string pair(const std::string& first, const std::string& second, bool swapped) {
    return swapped ? second + ", " + first : first + ", " + second;
}

}  // namespace

Module Matmul::module() const {
    using fmt::arg;
    const auto [m, n, k] = size;
    const auto [bm, bn, bk] = tile;
    const auto shape = [](int rows, int columns, bool swapped) {
        return pair(std::to_string(rows), std::to_string(columns), swapped);
    };
    const auto span = [](const char* index, int extent) { return fmt::format("{} * {}:+{}", index, extent, extent); };
    return parseModule(
        fmt::format(R"(module(name="matmul", arch="{arch}", outputs=[2])
A = tensor({input}, ({a}))
B = tensor({input}, ({b}))
C = tensor({output}, ({c}))

@kernel(grid=({gridX}, {gridY}, 1), threads={threads}, implicit_ordering=1, implicit_guards=1)
def main(bx, by, bz, tid):
    A_shared = shared({input}, ({tileA}))
    B_shared = shared({input}, ({tileB}))
    C_local = fragment({accumulator}, ({tileC}))
    fill(C_local, {accumulator}(0))
    for k in pipelined({steps}, num_stages={stages}):
        copy(A[{partA}], A_shared)
        copy(B[{partB}], B_shared)
        gemm(A_shared, B_shared, C_local, False, policy="{policy}"{flagA}{flagB})
    copy(C_local, C[{partC}])
)",
                    arg("arch", arch), arg("input", input), arg("output", output), arg("accumulator", accumulator),
                    arg("a", shape(m, k, transposeA)), arg("b", shape(k, n, transposeB)), arg("c", shape(m, n, false)),
                    arg("tileA", shape(bm, bk, transposeA)), arg("tileB", shape(bk, bn, transposeB)),
                    arg("tileC", shape(bm, bn, false)), arg("partA", pair(span("by", bm), span("k", bk), transposeA)),
                    arg("partB", pair(span("k", bk), span("bx", bn), transposeB)),
                    arg("partC", pair(span("by", bm), span("bx", bn), false)), arg("gridX", (n + bn - 1) / bn),
                    arg("gridY", (m + bm - 1) / bm), arg("steps", (k + bk - 1) / bk), arg("threads", threads),
                    arg("stages", stages), arg("policy", policy), arg("flagA", transposeA ? ", transpose_a=1" : ""),
                    arg("flagB", transposeB ? ", transpose_b=1" : "")));
}

std::string Matmul::name() const {
    return fmt::format("{}_{}x{}x{}_in_{}x{}x{}_{}threads_{}stages_{}{}_{}_{}_{}_{}", arch, size[0], size[1], size[2],
                       tile[0], tile[1], tile[2], threads, stages, transposeA ? 't' : 'n', transposeB ? 't' : 'n',
                       input, accumulator, output, policy);
}

Module kernelOf(const std::string& arch, int threads, const std::string& params, const std::string& body) {
    return parseModule(
        fmt::format("module(name=\"test\", arch=\"{}\")\n{}\n"
                    "@kernel(grid=(1, 1, 1), threads={}, implicit_ordering=1, implicit_guards=1)\n"
                    "def main(bx, by, bz, tid):\n    {}\n",
                    arch, params, threads, boost::replace_all_copy(body, "\n", "\n    ")));
}

void expectRightAndRaceFree(const Module& module, bool allSnapshots) {
    const Lowering lowering = expectSnapshotsAgree(module, {.allSnapshots = allSnapshots, .checked = true});
    const Gpu* gpu = findGpu();
    if (!lowering.error && gpu != nullptr && gpu->canRun(module.arch)) {
        HostArguments expected = makeInputs(module);
        HostArguments actual = makeInputs(module);
        roundFp8ToQuarters(expected);
        roundFp8ToQuarters(actual);
        simulate(module, expected);
        runOnGpu(*gpu, lowering.snapshots.back().module, actual);
        EXPECT_EQ(differenceOf(module, actual, expected), "") << "on " << gpu->name;
    }
}

std::string textAfter(const Module& module, std::string_view pass) {
    return listModule(snapshotAfter(module, pass).module).text();
}

std::string decisionsOf(const Module& module, std::string_view pass) {
    std::string lines;
    for (const Decision& decision : snapshotAfter(module, pass).decisions) {
        lines += fmt::format("{}: {} ({})\n", decision.subject, decision.choice, decision.reason);
    }
    return lines;
}

}  // namespace tilescope
