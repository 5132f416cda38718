// Products whose loads and epilogues are written in many ways, with their blocks merged or not.

#include <random>

#include "passes/schedule/merged_kernel.h"
#include "tests/schedule/support.h"
#include "tests/support/seeds.h"

namespace tilescope {
namespace {

class ProductWriter {
public:
    explicit ProductWriter(unsigned seed) : m_random(seed) {}

    template <typename T>
    T pick(std::initializer_list<T> values) {
        return values.begin()[m_random() % values.size()];
    }

    KernelText write() {
        const int rows = pick({64, 64, 128});
        const int columns = pick({32, 64});
        const std::string body = fmt::format(R"(
    A = shared(float16, ({{m}}, 32))
    B = shared(float16, (32, {{n}}))
    C = fragment(float32, ({{m}}, {{n}}))
    S = shared({{type}}, ({{m}}, {{n}}))
    row: int32 = by * {{m}}
    column: int32 = bx * {{n}}
    fill(C, 0.0)
    for k in pipelined({{steps}}, num_stages={{stages}}):
        {}
        {}
        gemm(A, B, C, False)
    {}
    {})",
                                             loadOfA(), loadOfB(), store(), afterwards());
        const std::string type = pick({"float16", "float32"});
        const std::string shape = fmt::format("({}, {})", 2 * rows - pick({0, 5}), 2 * columns - pick({0, 8, 3}));
        return {
            .arch = pick({"sm_90a", "sm_90a", "sm_90a", "sm_80", "sm_120a"}),
            .params = fmt::format("X = tensor(float16, (2, {0}, {1}))\nW = tensor(float16, (96, 128))\n"
                                  "Y = tensor({2}, {3})\nZ = tensor({2}, {3})",
                                  2 * rows - 7, pick({96, 88, 90}), type, shape),
            .grid = "2, 2, 1",
            .threads = pick({128, 256}),
            .body = fmt::format(fmt::runtime(body), fmt::arg("m", rows), fmt::arg("n", columns), fmt::arg("type", type),
                                fmt::arg("steps", pick({"3", "3", "2 + by"})), fmt::arg("stages", pick({1, 2, 3})))};
    }

private:
    static std::string overResult(const std::string& body) {
        return "for i, j in parallel({m}, {n}):\n        " + body;
    }

    std::string loadOfA() {
        const std::string loop = "for i, j in parallel({m}, 32):\n            A[i, j] = ";
        return pick<std::string>({"copy(X[1, row:+{m}, k * 32:+32], A)", loop + "X[k - 1, row + i + k - 1, j + 64]",
                                  loop + "X[i % 2, row + i, k * 32 + j]", loop + "X[bx, i, k * 32 + j]"});
    }

    std::string loadOfB() {
        return pick<std::string>({"copy(W[k * 32:+32, column:+{n}], B)",
                                  "for i, j in parallel(32, {n}):\n            B[i, j] = W[k * 32 + i, column + j]"});
    }

    std::string store() {
        const std::string element = "Y[row + i, column + j]";
        const std::string add = overResult("atomic(" + element + ", C[i, j], kind=\"add\")");
        return pick<std::string>({"copy(C, Y[row:+{m}, column:+{n}])", overResult(element + " = {type}(C[i, j])"), add,
                                  add + "\n    " + add,
                                  overResult(element + " = {type}(max(C[i, j], float32(W[0, column + j])))"),
                                  overResult(element + " = " + element + " + {type}(C[i, j])"),
                                  "copy(C, S)\n    " + overResult("atomic(" + element + ", S[i, j], kind=\"add\")"),
                                  "copy(C, S)\n    copy(S, Y[row:+{m}, column:+{n}])"});
    }

    std::string afterwards() {
        const std::string element = "[row + i, column + j]";
        return pick<std::string>({"pass", "pass", overResult("Z" + element + " = Y" + element + " + {type}(C[i, j])"),
                                  overResult("Y" + element + " = {type}(C[i, j] * 2.0)"),
                                  "if bx == by:\n        copy(C, Z[row:+{m}, column:+{n}])"});
    }

    std::mt19937 m_random;
};

TEST(RandomProducts, GiveTheSourcesValuesWithNoFinding) {
    for (const unsigned seed : randomSeeds(12)) {
        ProductWriter writer(seed);
        const KernelText text = writer.write();
        SCOPED_TRACE(
            fmt::format("seed {}, {}, {} threads\n{}{}", seed, text.arch, text.threads, text.params, text.body));
        const Module source = parseKernel(text);
        Module merged = source;
        for (const int axis : {0, 1}) {
            if (writer.pick({false, true})) {
                merged.kernels[0] = mergeAlong(merged.kernels[0], axis, 2);
            }
        }
        expectSameResults(source, lowerWhole(merged).snapshots.back().module);
    }
}

}  // namespace
}  // namespace tilescope
