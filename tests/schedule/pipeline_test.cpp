// Whatever a pipelined loop holds, every snapshot must give the values of the plain loop.

#include <random>

#include "core/ir/text.h"
#include "tests/schedule/support.h"
#include "tests/support/seeds.h"

namespace tilescope {
namespace {

using testing::HasSubstr;

struct Machine {
    std::string arch;
    std::string options;
};

const std::array<Machine, 3> machines{{{"sm_90a", ""}, {"sm_90a", ", disable_warp_specialization=1"}, {"sm_80", ""}}};

/// `fold(S)` in a body stands for a loop that mixes S into the result, so that both order and position matter.
Module loopKernel(const std::string& body, const Machine& machine) {
    std::string text = R"(
    S = shared(uint32, (8, 32))
    T = shared(uint32, (8, 32))
    flag = shared(uint32, (1,))
    sum = fragment(uint32, (8, 32))
    offset = local(int32, ())
    offset = 0
    fill(sum, uint32(1)))" +
                       body + "\n    copy(sum, Y[bx, 0:+8, 0:+32])";
    for (std::size_t at = text.find("fold("); at != std::string::npos; at = text.find("fold(")) {
        const std::string indent(at - text.rfind('\n', at) + 3, ' ');
        text.replace(
            at, 7,
            fmt::format("for i, j in parallel(8, 32):\n{}sum[i, j] = sum[i, j] * uint32(3) + {}[7 - i, 31 - j]", indent,
                        text[at + 5]));
    }
    return parseKernel({.arch = machine.arch,
                        .options = machine.options + ", outputs=[3]",
                        .params = R"(
X = tensor(uint32, (16, 8, 32))
Z = tensor(uint32, (3, 8, 32))
Index = tensor(int32, (128,))
Y = tensor(uint32, (3, 8, 32)))",
                        .grid = "3, 1, 1",
                        .threads = 64,
                        .body = text});
}

struct LoopCase {
    std::string name;
    std::string body;
    std::string decision;  // on the first machine, by any of the scheduling passes
};

std::ostream& operator<<(std::ostream& out, const LoopCase& test) {
    return out << test.name;
}

const std::vector<LoopCase> loopCases{
    {"TwoBuffersFreeIndependently", R"(
    for k in pipelined(7, num_stages=1):
        copy(X[k, 0:+8, 0:+32], S)
        fold(S)
        copy(X[15 - k, 0:+8, 0:+32], T)
        fold(T))",
     "T: 1 stage, 1 KB to 1 KB, filled by TMA"},
    {"FewerIterationsThanStages", R"(
    for k in pipelined(bx, num_stages=4):
        copy(X[k, 0:+8, 0:+32], S)
        fold(S))",
     "S: 4 stages, 1 KB to 4 KB"},
    {"ConditionalLoadAtAnIndexFromMemory", R"(
    for k in pipelined(12, num_stages=3):
        row: int32 = Index[k + bx] % 16
        if row % 3 != 0:
            copy(X[row, 0:+8, 0:+32], S)
            fold(S))",
     "one more warp issues the TMA loads"},
    {"EitherBranchLoadsBothBuffers", R"(
    for k in pipelined(6, num_stages=2):
        if k > bx:
            copy(X[k, 0:+8, 0:+32], S)
            copy(X[k + 1, 0:+8, 0:+32], T)
        else:
            copy(Z[k, 0:+8, 0:+32], S)
            copy(X[0, 0:+8, 0:+32], T)
        fold(S)
        fold(T))",
     "T: 2 stages, 1 KB to 2 KB, filled by TMA"},
    {"GatherBesideTma", R"(
    for k in pipelined(6, num_stages=2):
        copy(X[k, 0:+8, 0:+32], S)
        for i, j in parallel(8, 32):
            T[i, j] = X[Index[k * 8 + i] % 17, i, j]
        fold(S)
        fold(T))",
     "T: 2 stages, 1 KB to 2 KB, filled by cp.async"},
    {"GatherOrZero", R"(
    for k in pipelined(6, num_stages=3):
        for i, j in parallel(8, 32):
            if Index[k * 8 + i] % 3 != 0:
                T[i, j] = X[k, i, j]
            else:
                T[i, j] = uint32(0)
        fold(T))",
     "T: 3 stages, 1 KB to 3 KB, filled by cp.async"},
    {"IndexInSharedMemory", R"(
    copy(Z[bx, 0:+8, 0:+32], T)
    for k in pipelined(5, num_stages=3):
        copy(X[int32(T[0, k] % uint32(16)), 0:+8, 0:+32], S)
        fold(S))",
     "the loads depend on T"},
    {"IndexLoadedInTheLoop", R"(
    for k in pipelined(5, num_stages=3):
        copy(X[k, 0:+8, 0:+32], T)
        copy(X[int32(T[0, 0] % uint32(16)), 0:+8, 0:+32], S)
        fold(S))",
     "S: loaded synchronously (it depends on T"},
    {"RunningOffset", R"(
    for k in pipelined(5, num_stages=3):
        offset = offset + Index[k] % 3
        copy(X[offset, 0:+8, 0:+32], S)
        fold(S)
    copy(X[offset, 0:+8, 0:+32], S)
    fold(S))",
     "S: 3 stages"},
    {"ViewWhoseSafeValueIsAVariable", R"(
    for k in pipelined(5, num_stages=3):
        beyond: int32 = k + 3
        Rows = tensor(int32, (2,), base=Index, offset=0, safe_value=beyond)
        copy(X[Rows[k] % 16, 0:+8, 0:+32], S)
        fold(S))",
     "S: 3 stages"},
    {"ReadBeforeRefill", R"(
    fill(S, uint32(5))
    for k in pipelined(5, num_stages=3):
        fold(S)
        copy(X[k, 0:+8, 0:+32], S))",
     "may read what an earlier iteration left in it"},
    {"SometimesKeepsTheOldTile", R"(
    for k in pipelined(5, num_stages=3):
        if k % 2 == 0:
            copy(X[k, 0:+8, 0:+32], S)
        fold(S))",
     "may read what an earlier iteration left in it"},
    {"ReadAfterTheLoop", R"(
    for k in pipelined(5, num_stages=3):
        copy(X[k, 0:+8, 0:+32], S)
        fold(S)
    fold(S))",
     "may read it after the loop"},
    {"LoadedInHalvesAndChangedInPlace", R"(
    for k in pipelined(5, num_stages=2):
        for half in range(2):
            copy(X[k + half, 0:+4, 0:+32], S[half * 4:+4, 0:+32])
        for i, j in parallel(8, 32):
            S[i, j] = S[i, j] + uint32(i)
        fold(S))",
     "S: 2 stages"},
    {"OneLoadOverwritesAnother", R"(
    for k in pipelined(5, num_stages=2):
        copy(X[k, 0:+8, 0:+32], S)
        copy(X[k + 1, 0:+4, 0:+32], S[2:+4, 0:+32])
        fold(S))",
     "its loads may overwrite one another"},
    {"BreakAndContinue", R"(
    for round in range(2):
        for k in pipelined(12, num_stages=3):
            if k % 4 == bx:
                continue
            copy(X[k, 0:+8, 0:+32], S)
            if k == 6 + round:
                break
            fold(S))",
     "S: 3 stages, 1 KB to 3 KB, filled by TMA"},
    {"ContinuePastTheOnlySlot", R"(
    for k in pipelined(6, num_stages=1):
        copy(X[k, 0:+8, 0:+32], S)
        if k % 2 == 0:
            continue
        fold(S))",
     "S: 1 stage"},
    {"JumpsThatAreAlwaysTaken", R"(
    for round in range(3):
        for k in pipelined(7, num_stages=2):
            if k > 2:
                copy(X[k, 0:+8, 0:+32], S)
                if k > 1:
                    continue
                fold(S)
        for k in pipelined(7, num_stages=2):
            copy(X[k + round, 0:+8, 0:+32], T)
            fold(T)
            if k < 7:
                break
            fold(T))",
     "S: 2 stages"},
    {"BreakOnWhatWasLoaded", R"(
    for k in pipelined(12, num_stages=3):
        copy(X[k + bx, 0:+8, 0:+32], S)
        fold(S)
        if S[0, 0] % uint32(3) == uint32(0):
            break)",
     "S: 3 stages, 1 KB to 3 KB, filled by cp.async"},
    {"NestedThenSuccessive", R"(
    for k in pipelined(3, num_stages=2):
        copy(X[k, 0:+8, 0:+32], S)
        for m in pipelined(k + 1, num_stages=3):
            copy(X[m + 4, 0:+8, 0:+32], T)
            fold(T)
            fold(S)
    for k in pipelined(4, num_stages=2):
        copy(X[k + 8, 0:+8, 0:+32], S)
        fold(S))",
     "T: 3 stages"},
    {"SourceWrittenInTheLoop", R"(
    for k in pipelined(4, num_stages=3):
        copy(Z[bx, 0:+8, 0:+32], S)
        fold(S)
        sync_threads()
        copy(sum, Z[bx, 0:+8, 0:+32])
        sync_threads())",
     "it depends on Z"},
    {"InsideARole", R"(
    if threads(32, 64):
        for k in pipelined(5, num_stages=2):
            copy(X[k, 0:+8, 0:+32], S)
            for i, j in parallel(8, 32):
                Z[bx, i, j] = S[7 - i, j] * uint32(k + 1)
    elif threads(0, 32):
        fill(T, uint32(2))
    fold(T))",
     "producer: none"},
};

class PipelinedLoop : public testing::TestWithParam<LoopCase> {};

TEST_P(PipelinedLoop, EqualsThePlainLoop) {
    for (const Machine& machine : machines) {
        SCOPED_TRACE(machine.arch + machine.options);
        const Lowering lowering = lowerAndCheck(loopKernel(GetParam().body, machine));
        if (&machine == &machines.front()) {
            EXPECT_THAT(decisionsOf(snapshotAfter(lowering, "pipeline")) +
                            decisionsOf(snapshotAfter(lowering, "specialize-warps")),
                        HasSubstr(GetParam().decision));
        }
    }
}

INSTANTIATE_TEST_SUITE_P(, PipelinedLoop, testing::ValuesIn(loopCases), testing::PrintToStringParamName());

/// Writes random loops that load, use, branch and jump.
class LoopWriter {
public:
    explicit LoopWriter(unsigned seed) : m_random(seed) {}

    std::string kernel(const Target& target) {
        m_text = "\n    fill(S, uint32(5))\n    fill(T, uint32(7))\n    fill(flag, uint32(0))";
        // With little shared memory left, buffers share space and loops lose stages.
        const bool crowded = oneIn(3);
        if (crowded) {
            line(1, fmt::format("ballast = shared(uint8, ({},))", target.sharedBytesPerBlock - 3072 - 1024 * pick(6)));
            line(1, "ballast[tid * 1000] = uint8(tid)");
        }
        const bool repeats = oneIn(3);
        if (repeats) {
            line(1, "for round in range(2):");
        }
        for (int loops = 1 + pick(2); loops > 0; --loops) {
            loop(repeats ? 2 : 1);
        }
        if (oneIn(5)) {
            line(1, "fold(S)");
        }
        if (crowded) {
            line(1, "for i, j in parallel(8, 32):");
            line(2, "sum[i, j] = sum[i, j] + uint32(ballast[(i + j) * 1000])");
        }
        return m_text;
    }

private:
    int pick(int count) { return static_cast<int>(m_random() % count); }
    bool oneIn(int count) { return pick(count) == 0; }
    std::string any(const std::vector<std::string>& choices) { return choices[pick(static_cast<int>(choices.size()))]; }
    void line(int depth, const std::string& text) { m_text += "\n" + std::string(4 * depth, ' ') + text; }

    std::string frame() { return any({"k", "k + bx", "15 - k", "Index[k] % 17", "offset"}); }
    std::string condition() {
        return any(
            {"k % 3 != bx", "k > 2", "Index[k + 9] % 2 == 0", "offset % 2 == 0", "flag[0] % uint32(3) == uint32(1)"});
    }

    void loop(int depth) {
        line(depth,
             fmt::format("for k in pipelined({}, num_stages={}):", any({"6", "bx + 1", "Index[bx] % 5"}), 1 + pick(4)));
        body(depth + 1);
    }

    void body(int depth) {
        const std::string first = any({"S", "T"});
        const std::string second = first == "S" ? "T" : "S";
        std::vector<std::function<void()>> steps{[&] { load(depth, first); },
                                                 [&] { line(depth, "fold(" + first + ")"); }};
        if (!oneIn(3)) {
            steps.insert(steps.begin() + pick(3), [&] { load(depth, second); });
            steps.emplace_back([&] { line(depth, "fold(" + second + ")"); });
        }
        for (int extras = pick(3); extras > 0; --extras) {
            steps.insert(steps.begin() + pick(static_cast<int>(steps.size()) + 1), [&] { extra(depth); });
        }
        if (depth < 4 && oneIn(5)) {
            line(depth++, "if " + condition() + ":");
        }
        for (const auto& step : steps) {
            step();
        }
    }

    void load(int depth, const std::string& buffer) {
        if (oneIn(4)) {
            line(depth, "for i, j in parallel(8, 32):");
            line(depth + 1, fmt::format("{}[i, j] = X[Index[k + i] % 17, i, j]", buffer));
        } else if (oneIn(4)) {
            line(depth, fmt::format("copy(X[{}, 0:+4, 0:+32], {}[4:+4, 0:+32])", frame(), buffer));
            line(depth, fmt::format("copy(X[{}, 4:+4, 0:+32], {}[0:+4, 0:+32])", frame(), buffer));
        } else {
            line(depth, fmt::format("copy(X[{}, 0:+8, 0:+32], {})", frame(), buffer));
        }
    }

    void extra(int depth) {
        switch (pick(6)) {
            case 0: line(depth, "offset = (offset + k) % 16"); break;
            case 1:
                line(depth, "if tid == 0:");
                line(depth + 1, "flag[0] = flag[0] + uint32(1)");
                break;
            case 2:
                line(depth, "for i, j in parallel(8, 32):");
                line(depth + 1, fmt::format("{0}[i, j] = {0}[i, j] + sum[i, j]", any({"S", "T"})));
                break;
            case 3:
                if (depth < 3) {
                    loop(depth);
                }
                break;
            default:
                line(depth, "if " + (oneIn(4) ? "k < 99" : condition()) + ":");  // simplify leaves that jump bare
                line(depth + 1, any({"break", "continue"}));
        }
    }

    std::mt19937 m_random;
    std::string m_text;
};

void forEachRandomLoop(const std::function<void(const Module&, unsigned seed)>& check) {
    for (const unsigned seed : randomSeeds(15)) {
        const Machine& machine = machines[seed % machines.size()];
        const Module module = loopKernel(LoopWriter(seed).kernel(targetOf(*archNamed(machine.arch))), machine);
        SCOPED_TRACE(fmt::format("seed {}\n{}", seed, listModule(module).text()));
        check(module, seed);
    }
}

TEST(RandomLoops, EqualThePlainLoop) {
    forEachRandomLoop([](const Module& module, unsigned seed) { lowerAndCheck(module, seed % 5 == 0); });
}

TEST(RandomLoops, EqualThePlainLoopOnTheGpu) {
    const Gpu* gpu = findHopper();
    if (gpu == nullptr) {
        GTEST_SKIP() << "needs a Hopper GPU";
    }
    forEachRandomLoop([&](const Module& module, unsigned) { expectSameOnGpu(*gpu, module); });
}

}  // namespace
}  // namespace tilescope
