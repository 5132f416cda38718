// Random loops of several gemms, with arithmetic between them, must give the plain loop's values and no finding,
// however their loads and waits are scheduled.

#include <random>
#include <set>

#include "tests/schedule/support.h"
#include "tests/support/seeds.h"

namespace tilescope {
namespace {

class GemmLoopWriter {
public:
    explicit GemmLoopWriter(unsigned seed) : m_random(seed), m_rows(oneIn(4) ? 128 : 64) {}

    KernelText kernel() {
        declare();
        std::string extent = pick({"1", "5", "bx * 3", "bx + 3"});
        if (oneIn(4)) {
            line("for round in range(2):");
            ++m_depth;
            extent += " + round";
        }
        line(fmt::format("for k in pipelined({}, num_stages={}):", extent, pick({"1", "2", "2", "3"})));
        ++m_depth;
        loopBody();
        m_depth = 1;
        finish();
        return {.options = pick({"", "", "", ", disable_warp_specialization=1", ", disable_warp_specialization=1",
                                 ", disable_tma=1"}),
                .params = fmt::format("X = tensor(float16, (10, 128, 32))\nBias = tensor(float32, (10, 32))\n"
                                      "Y = tensor(float32, (2, {}, 32))\nSums = tensor(float32, (2, 32, 32))",
                                      m_rows),
                .grid = "2, 1, 1",
                .threads = m_rows * 2,
                .body = m_text};
    }

private:
    bool oneIn(unsigned count) { return m_random() % count == 0; }

    std::string pick(const std::vector<std::string>& choices) { return choices[m_random() % choices.size()]; }

    void line(const std::string& text) {
        m_text += "\n" + std::string(m_depth * 4, ' ') + fmt::format(fmt::runtime(text), fmt::arg("M", m_rows));
    }

    void forEachElement(const std::string& statement) {
        line("for i, j in parallel({M}, 32):");
        line("    " + statement);
    }

    void declare() {
        for (const std::string name : {"A", "P", "R"}) {
            line(name + " = shared(float16, ({M}, 32))");
        }
        for (const std::string name : {"K", "V", "W", "U"}) {
            line(name + " = shared(float16, (32, 32))");
        }
        line("a = shared(float32, (32,))");
        line("b = shared(float32, (32,))");
        line("H = fragment(float16, ({M}, 32))");
        line("small = fragment(float32, (32, 32))");
        line("peak = fragment(float32, ({M},))");
        line("copy(X[bx, 0:+{M}, 0:+32], A)");
        for (const std::string name : {"C", "D", "E"}) {
            line(name + " = fragment(float32, ({M}, 32))");
            line("fill(" + name + ", 0.0)");
        }
        line("fill(H, float16(0.5))");
        line("fill(P, float16(0.25))");
        line("fill(peak, 0.0)");
    }

    /// Loads `name` first, if this iteration has not.
    std::string loaded(const std::string& name) {
        if (m_loaded.insert(name).second) {
            const std::string index = fmt::format("(k + bx + {}) % 10", m_loaded.size());
            line(name == "a" || name == "b" ? fmt::format("copy(Bias[{}, 0:+32], {})", index, name)
                                            : fmt::format("copy(X[{}, 0:+32, 0:+32], {})", index, name));
        }
        return name;
    }

    void gemm(const std::string& left, const std::string& right, const std::string& total, bool clears) {
        line(fmt::format("gemm({}, {}, {}, {}, policy=\"full_row\")", left, loaded(right), total,
                         clears ? "True" : "False"));
    }

    /// Half of the loops have the outline of attention, whose last gemm can be put off.
    void loopBody() {
        const bool attends = oneIn(2);
        if (attends) {
            gemm("A", "K", "D", true);
        }
        for (unsigned count = 2 + m_random() % 5; count > 0; --count) {
            attends || oneIn(2) ? compute(attends) : multiply();
        }
        if (attends) {
            forEachElement("H[i, j] = float16(D[i, j] * 0.0625)");
            gemm("H", pick({"V", "V", "K"}), "C", false);
        }
        if (oneIn(2)) {
            attends ? compute(attends) : multiply();
        }
    }

    void multiply() {
        const std::string right = loaded(pick({"K", "V", "W"}));
        const int conditional = oneIn(6) ? 1 : 0;
        if (conditional != 0) {
            line("if (k + bx) % 2 == 0:");
        }
        m_depth += conditional;
        const std::string left = pick({"A", "A", "H", "P"});
        const std::string total = pick({"C", "D", "E"});
        gemm(left, right, total, oneIn(3));
        m_depth -= conditional;
    }

    void compute(bool sparesResult) {
        const std::string total = sparesResult && !oneIn(4) ? pick({"D", "D", "E"}) : pick({"C", "D", "E"});
        const std::string element = total + "[i, j]";
        switch (m_random() % 8) {
            case 0: return forEachElement(fmt::format("{0} = {0} * 0.5 + {1}[j]", element, loaded(pick({"a", "b"}))));
            case 1: return forEachElement(fmt::format("H[i, j] = float16({} * 0.03125)", element));
            case 2: return forEachElement(fmt::format("{0} = {0} if i + bx * 40 >= k * 16 + j else 0.0", element));
            case 3: return line("copy(H, P)");
            case 4: return line(fmt::format("reduce({}, peak, accumulate=1, dim=1, kind=\"max\")", total));
            case 5:
                return forEachElement(
                    fmt::format("{0} = {0} * 0.5 + float32({1}[i % 32, j])", element, loaded(pick({"K", "W"}))));
            case 6: return sometimesAddAnotherTile(element);
            default:
                line(fmt::format("gemm({}[0:+32, 0:+32], {}, small, True)", pick({"A", "P"}), loaded("W")));
                line("for i, j in parallel(32, 32):");
                line("    atomic(Sums[bx, i, j], small[i, j], kind=\"add\")");
        }
    }

    void sometimesAddAnotherTile(const std::string& element) {
        if (!m_loaded.contains("U")) {
            line("if (k + bx) % 3 != 1:");
            ++m_depth;
            forEachElement(fmt::format("{0} = {0} * 0.5 + float32({1}[i % 32, j])", element, loaded("U")));
            --m_depth;
        }
    }

    void finish() {
        if (oneIn(2)) {
            line("copy(X[bx + 3, 0:+{M}, 0:+32], R)");
            forEachElement("C[i, j] = C[i, j] + float32(R[i, j])");
        }
        forEachElement("C[i, j] = C[i, j] + D[i, j] + E[i, j] + peak[i]");
        line("copy(C, Y[bx, 0:+{M}, 0:+32])");
    }

    std::mt19937 m_random;
    int m_rows;
    int m_depth = 1;
    std::string m_text;
    std::set<std::string> m_loaded;
};

TEST(RandomGemmLoops, EqualThePlainLoop) {
    for (const unsigned seed : randomSeeds(12)) {
        const KernelText text = GemmLoopWriter(seed).kernel();
        SCOPED_TRACE(fmt::format("seed {}{}{}", seed, text.options, text.body));
        lowerAndCheck(parseKernel(text));
    }
}

TEST(RandomGemmLoops, EqualThePlainLoopOnTheGpu) {
    const Gpu* gpu = findHopper();
    if (gpu == nullptr) {
        GTEST_SKIP() << "needs a Hopper GPU";
    }
    for (const unsigned seed : randomSeeds(12)) {
        const KernelText text = GemmLoopWriter(seed).kernel();
        SCOPED_TRACE(fmt::format("seed {}{}{}", seed, text.options, text.body));
        expectSameOnGpu(*gpu, parseKernel(text));
    }
}

}  // namespace
}  // namespace tilescope
