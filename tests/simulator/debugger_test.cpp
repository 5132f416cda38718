#include "codegen/cpu/debugger.h"

#include <gmock/gmock.h>

#include <numeric>

#include "core/ir/text.h"
#include "tests/simulator/small_kernels.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Session {
    HostArguments arguments;
    Debugger debugger;

    explicit Session(const Module& module) : arguments(makeInputs(module)), debugger(module, refsOf(arguments)) {}
};

template <typename State>
const State& named(const std::vector<State>& states, std::string_view name) {
    const auto found = std::ranges::find(states, name, &State::name);
    ensure(found != states.end(), "the state has that name");
    return *found;
}

Module runningSum() {
    return kernelOf(R"(
S = shared(int32, (2, 32), layout=([offset(2, 1)], [offset(32, 2)]))
total = local(int32, ())
total = bx
for k in range(4):
    S[tid // 32, tid % 32] = total + tid
    sync_threads()
    total = total + k
    sync_threads()
Y[bx, tid] = total)",
                    {"Y = tensor(int32, (3, 64))", 64, 3});
}

TEST(Debugger, StepsOneWarpForwardAndBack) {
    Session session(runningSum());
    std::vector<DebugStop> stops{session.debugger.run({})};
    while (stops.size() < 7) {
        stops.push_back(session.debugger.run({.from = stops.back().position}));
    }
    std::vector<int> lines;
    for (const DebugStop& stop : stops) {
        lines.push_back(stop.origin.span.line);
    }
    EXPECT_THAT(lines, ElementsAre(3, 4, 5, 6, 7, 8, 5));
    for (std::size_t position = 1; position < stops.size(); ++position) {
        EXPECT_EQ(session.debugger.run({DebugCommand::StepBack, stops[position].position}).position,
                  stops[position - 1].position);
    }
}

TEST(Debugger, StopsAtAConditionalBreakpointWithTheStateOfThatMoment) {
    Session session(runningSum());
    const Breakpoint breakpoint{.line = 6, .block = {{2, 0, 0}}, .warp = 1, .variable = "k", .value = 3};
    const DebugStop stop = session.debugger.run({.command = DebugCommand::Continue, .breakpoints = {breakpoint}});
    ASSERT_EQ(stop.reason, StopReason::Breakpoint);
    EXPECT_THAT(named(stop.state.scalars, "total").lanes, ElementsAre("5"));
    EXPECT_EQ(named(stop.state.scalars, "tid").lanes.at(3), "35");
    const BufferState& shared = named(stop.state.buffers, "S");
    EXPECT_EQ(shared.values.at(33), 5 + 33);
    EXPECT_EQ(shared.physical.at(33), 3);
    EXPECT_EQ(stop.state.warps.at(1).status, "running");

    EXPECT_EQ(session.debugger.run({DebugCommand::Continue, stop.position, {breakpoint}}).reason, StopReason::End);
    const DebugStop earlier =
        session.debugger.run({DebugCommand::ContinueBack, stop.position, {{.line = 7, .warp = 1}}});
    EXPECT_THAT(named(earlier.state.scalars, "k").lanes, ElementsAre("2"));
}

TEST(Debugger, StopsInADeadlockWithItsBarriers) {
    Session session(
        kernelOf("full = shared(mbarrier, (1,), arrivals=[129])\nmbarrier_arrive(full[0])\nmbarrier_wait(full[0], 0)"));
    const DebugStop stop = session.debugger.run({DebugCommand::Continue});
    ASSERT_EQ(stop.reason, StopReason::Failure);
    EXPECT_EQ(stop.origin.span.line, 3);
    EXPECT_THAT(stop.message, HasSubstr("[deadlock]"));
    EXPECT_EQ(named(stop.state.barriers, "full[0]").arrivals, 128);
    EXPECT_THAT(stop.state.warps.at(2).status, HasSubstr("waits for phase 0"));
}

TEST(Debugger, StopsAtAnAccessOutsideItsMemory) {
    Session session(kernelOf("Y[tid] = 0\nindex: int32 = tid + 1\nY[tid] = X[index]\nY[tid] = 1"));
    const DebugStop stop = session.debugger.run({DebugCommand::Continue});
    ASSERT_EQ(stop.reason, StopReason::Failure);
    EXPECT_EQ(stop.origin.span.line, 3);
    EXPECT_EQ(stop.position.warp, 3);
    EXPECT_THAT(stop.message, HasSubstr("X[128] is out of bounds"));
    EXPECT_EQ(named(stop.state.scalars, "index").lanes.at(31), "128");
}

TEST(Debugger, RunsToTheFirstNotANumberPastIntendedInfinities) {
    Session session(kernelOf(R"(
F = fragment(float32, (128,))
fill(F, float32("-inf"))
for i in parallel(128):
    F[i] = sqrt(float32(200 - i - bx * 100))
copy(F, Y[bx, 0:+128]))",
                             {"Y = tensor(float32, (2, 128))", 128, 2, true}));
    const DebugStop stop = session.debugger.run({DebugCommand::RunToNonFinite});
    ASSERT_EQ(stop.reason, StopReason::NonFinite);
    EXPECT_EQ(stop.origin.span.line, 4);
    EXPECT_EQ(stop.position.block[0], 1);
    EXPECT_THAT(stop.message, HasSubstr("NaN to F[101]"));
}

TEST(Debugger, BlamesANotANumberOnTheGemmIntoTensorMemoryThatMadeIt) {
    Session session(kernelOf(R"(
A = shared(float16, (128, 16))
B = shared(float16, (16, 16))
total = tmem(float32, (128, 16))
done = shared(mbarrier, (1,), arrivals=[1])
fill(A, float16("inf"))
fill(B, float16(0.0))
gemm(A, B, total, True, done, asynchronous=1)
mbarrier_wait(done[0], 0)
copy(total, Y))",
                             {.tensors = "Y = tensor(float32, (128, 16))", .implicit = true}));
    const DebugStop stop = session.debugger.run({DebugCommand::RunToNonFinite});
    ASSERT_EQ(stop.reason, StopReason::NonFinite);
    EXPECT_EQ(stop.origin.span.line, 7);
}

std::vector<std::string> outline(const std::vector<HistoryEntry>& entries) {
    std::vector<std::string> lines;
    for (const HistoryEntry& entry : entries) {
        lines.push_back(
            fmt::format("{:{}}{}{} {}", "", entry.depth, entry.buffer, toString(entry.index), entry.operation));
    }
    return lines;
}

TEST(ElementHistory, FollowsLetsShufflesAndSharedMemory) {
    Session session(kernelOf(R"(
S = shared(int32, (128,))
own: int32 = X[tid]
S[tid] = own + shuffle_xor(uint32(4294967295), own, 1, 32)
sync_threads()
Y[tid] = S[127 - tid] * 2)"));
    const std::vector<double> x = valuesOf(session.arguments[0]);
    const std::vector<HistoryEntry> history = session.debugger.history("Y", {3});
    ASSERT_THAT(outline(history), ElementsAre("Y(3,) store", " S(124,) store", "  X(124,) input", "  X(125,) input"));
    EXPECT_EQ(history[0].value, 2 * (x[124] + x[125]));
    EXPECT_EQ(history[1].thread, 124);
    EXPECT_EQ(session.debugger.run({DebugCommand::Show, *history[1].position}).origin.span.line, 3);
    EXPECT_THROW(session.debugger.history("Y", {128}), CompileError);
}

TEST(ElementHistory, GoesOnThroughTheBlocksOfAnAtomicSum) {
    Session session(kernelOf("atomic(Y[0], X[bx], kind=\"add\")", {.threads = 1, .blocks = 3}));
    const std::vector<HistoryEntry> last = session.debugger.history("Y", {0});
    ASSERT_THAT(outline(last), ElementsAre("Y(0,) atomic", " X(2,) input", " Y(0,) other block"));
    EXPECT_EQ(last[0].value, last[1].value + last[2].value);
    EXPECT_EQ(outline(session.debugger.expand(last[2])).at(1), " X(1,) input");
}

/// Whatever instructions a gemm became, C[i, j] comes from all of row i of A and column j of B, and nothing else.
TEST(ElementHistory, LeadsFromAGemmsResultToItsRowAndColumn) {
    for (const char* arch : {"sm_80", "sm_90a"}) {
        const Lowering lowering =
            lower(moduleOf(TestGemm{.m = 128, .n = 64, .k = 32, .tile = {64, 64, 16}, .stages = 2, .arch = arch}));
        for (const Snapshot* snapshot : {&lowering.snapshots.front(), &lowering.snapshots.back()}) {
            SCOPED_TRACE(arch + (" at " + snapshot->pass));
            Session session(snapshot->module);
            const auto history =
                session.debugger.history("C", {77, 21}, {.depth = 30, .sourcesPerEntry = 40, .entries = 1000});
            std::set<Shape> inputs;
            std::array<double, 32> products;
            products.fill(1);
            for (const HistoryEntry& entry : history) {
                if (entry.operation == "input") {
                    const bool isA = entry.buffer == "A";
                    EXPECT_EQ(entry.index[isA ? 0 : 1], isA ? 77 : 21);
                    inputs.insert(entry.index);
                    products.at(entry.index[isA ? 1 : 0]) *= entry.value;
                }
            }
            EXPECT_EQ(inputs.size(), 64) << testing::PrintToString(outline(history));
            EXPECT_NEAR(history[0].value, std::accumulate(products.begin(), products.end(), 0.0), 2e-3);
        }
    }
}

}  // namespace
}  // namespace tilescope
