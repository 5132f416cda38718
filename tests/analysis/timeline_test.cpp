#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/session/timeline/chrome_trace.h"
#include "app/session/timeline/clocks.h"
#include "app/session/timeline/planned.h"
#include "app/session/timeline/profile.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/gpu.h"
#include "tests/support/kernels.h"
#include "tests/support/simulate.h"

namespace tilescope::profile {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::StartsWith;

struct Gemm {
    std::string arch = "sm_90a";
    int stages = 3;
    int size = 128;  // of M and N
    int depth = 256;
    int tile = 128;
    int step = 32;
    int threads = 128;

    Compiled compiled(const LowerOptions& options = {}) const {
        return compile(moduleOf(TestGemm{size, size, depth, {tile, tile, step}, stages, threads, arch}), options);
    }
};

Timeline modelOf(const Compiled& compiled) {
    const Modelling modelling = modelKernel(compiled, {}, {});
    EXPECT_TRUE(modelling.timeline) << toString(modelling.diagnostics.at(0));
    return modelling.timeline.value();
}

std::vector<std::string> laneNames(const Timeline& timeline) {
    std::vector<std::string> names(timeline.lanes.size());
    std::ranges::transform(timeline.lanes, names.begin(), &Lane::name);
    return names;
}

const Lane& laneNamed(const Timeline& timeline, const std::string& name) {
    return timeline.lanes.at(std::ranges::find(timeline.lanes, name, &Lane::name) - timeline.lanes.begin());
}

std::vector<std::string> textsOf(const Timeline& timeline, const std::string& lane) {
    std::vector<std::string> texts;
    for (const Span& span : laneNamed(timeline, lane).spans) {
        texts.push_back(timeline.describe(span));
    }
    return texts;
}

void expectWellFormed(const Timeline& timeline) {
    for (const Lane& lane : timeline.lanes) {
        double last = 0;
        for (const Span& span : lane.spans) {
            ASSERT_TRUE(last <= span.begin && span.begin <= span.end && span.end <= timeline.duration) << lane.name;
            last = span.end;
        }
    }
}

TEST(Schedule, ShowsThePhasesAndWhatEachSlotHolds) {
    const std::vector<Timeline> plans = plannedTimelines(Gemm{.depth = 160}.compiled().lowering);
    ASSERT_EQ(plans.size(), 1);
    const Timeline& plan = plans[0];
    expectWellFormed(plan);
    EXPECT_EQ(plan.duration, 7);
    EXPECT_THAT(textsOf(plan, "phase"), ElementsAre("prologue", "steady state", "drain"));
    EXPECT_THAT(textsOf(plan, "B_shared: slot 1"),
                ElementsAre("filling, iteration 1", "full, iteration 1", "being read, iteration 1",
                            "filling, iteration 4", "full, iteration 4", "being read, iteration 4"));
    EXPECT_EQ(laneNamed(plan, "stage 0: copy into A_shared").between(3.5, 3.5)[0].ordinal, 3);
    EXPECT_EQ(laneNamed(plan, "stage 2: gemm into C_local").between(3.5, 3.5)[0].ordinal, 1);
}

TEST(Schedule, FollowsWhatThePassesDid) {
    EXPECT_THAT(plannedTimelines(Gemm{.stages = 0}.compiled().lowering), IsEmpty());
    const std::vector<Timeline> plans = plannedTimelines(Gemm{.arch = "sm_80"}.compiled({{"prefetch"}}).lowering);
    EXPECT_THAT(textsOf(plans.at(0), "phase"), ElementsAre("steady state"));
}

TEST(Model, ShowsRolesEnginesAndSlots) {
    const Timeline timeline = modelOf(Gemm{}.compiled());
    expectWellFormed(timeline);
    EXPECT_THAT(laneNames(timeline),
                ElementsAre("producer", "consumer 0", "copy engine", "tensor cores", "A_shared, B_shared: slot 0",
                            "A_shared, B_shared: slot 1", "A_shared, B_shared: slot 2"));
    EXPECT_THAT(textsOf(timeline, "producer"), Contains("waits for a free slot of A_shared and B_shared, iteration 7"));
    EXPECT_THAT(textsOf(timeline, "A_shared, B_shared: slot 1"),
                IsSupersetOf({"filling, iteration 4", "being read, iteration 7", "free"}));
    EXPECT_EQ(timeline.mainLoop->iterations, 8);

    // 128 x 128 x 256 multiply-adds, at 2,048 a cycle.
    double busy = 0;
    for (const Span& span : laneNamed(timeline, "tensor cores").spans) {
        busy += span.end - span.begin;
    }
    EXPECT_NEAR(busy, 2048, 8);

    const Arrow& first = timeline.arrows.at(1);  // after that of the barrier which follows the mbarriers' setup
    EXPECT_EQ(timeline.lanes[first.fromLane].name, "copy engine");
    const Span& released = timeline.lanes[first.toLane].between(first.to - 1, first.to - 1)[0];
    EXPECT_EQ(timeline.describe(released), "waits for A_shared and B_shared, iteration 0");
    EXPECT_EQ(timeline.labels[released.label].origin.span.line, 15);
}

TEST(Model, MoreStagesHideMoreLatency) {
    for (const char* arch : {"sm_80", "sm_90a"}) {
        std::vector<Timeline> timelines;
        for (const int stages : {1, 2, 4}) {
            timelines.push_back(modelOf(Gemm{.arch = arch, .stages = stages, .depth = 512, .tile = 64}.compiled()));
            expectWellFormed(timelines.back());
            EXPECT_THAT(laneNames(timelines.back()), Contains(HasSubstr(": slot ")).Times(stages)) << arch;
        }
        EXPECT_GT(timelines[0].mainLoop->cycles, timelines[2].mainLoop->cycles) << arch;
        EXPECT_GT(timelines[1].mainLoop->cycles, timelines[2].mainLoop->cycles) << arch;
        EXPECT_THAT(timelines[1].summary, HasSubstr("% of loop k for A_shared and B_shared; one more stage fits."));
    }
}

TEST(Model, KnowsWhenTheTensorCoresAreTheLimit) {
    const Timeline timeline =
        modelOf(Gemm{.stages = 4, .size = 192, .depth = 2048, .tile = 192, .step = 64, .threads = 384}.compiled());
    EXPECT_THAT(timeline.summary, StartsWith("The tensor cores are busy for"));
}

TEST(Model, ADeadlockShowsAsLanesThatNeverResume) {
    const Modelling modelling = modelKernel(compile(parseModule(R"(module(name="stuck")
X = tensor(float32, (64,))
@kernel(grid=(1, 1, 1), threads=64)
def main(bx, by, bz, tid):
    ready = shared(mbarrier, (1,), arrivals=[32])
    if threads(0, 32):
        mbarrier_arrive(ready[0])
    elif threads(32, 64):
        for k in range(2):
            mbarrier_wait(ready[0], k)
            X[tid] = 1.0
)")),
                                            {}, {});
    EXPECT_EQ(modelling.diagnostics.at(0).kind, "deadlock");
    const Timeline& timeline = modelling.timeline.value();
    EXPECT_TRUE(timeline.deadlocked);
    EXPECT_THAT(timeline.summary, HasSubstr("threads 32-63 for the mbarrier ready on line 10"));
    const Span& last = laneNamed(timeline, "threads 32-63").spans.back();
    EXPECT_EQ(timeline.describe(last), "waits forever for the mbarrier ready, iteration 1");
    EXPECT_EQ(last.end, timeline.duration);
}

TEST(Model, ABlockOfAClusterIsModelledAlone) {
    const Compiled compiled = compile(moduleOf(TestGemm{.m = 1536, .n = 1528, .k = 1024}));
    ASSERT_TRUE(hasClusters(compiled.last().kernels[0]));
    const Timeline timeline = modelOf(compiled);
    EXPECT_FALSE(timeline.deadlocked);
    EXPECT_EQ(timeline.mainLoop.value().iterations, 32);
}

/// What the probes record on the simulator, whose clock counts its readings.
MeasuredTimelines simulatedProbes(const Compiled& compiled) {
    const ClockRecording recording(compiled.last(), 0);
    Module module = recording.module();
    module.params.back().kind = ParamKind::Argument;
    const HostTensor words = HostTensor::allocate(DType::UInt32, shapeOf(module.params.back().buffer));
    HostArguments arguments = makeInputs(compiled.source());
    arguments.emplace_back(words);
    simulate(module, arguments);
    const ClockReadings readings = recording.read(
        {reinterpret_cast<const std::uint32_t*>(words.address(0)), static_cast<std::size_t>(words.size())});
    MeasuredTimelines timelines = measuredTimelines(module, compiled.last().kernels[0], recording, readings, "a test");
    expectWellFormed(timelines.block);
    expectWellFormed(timelines.grid);
    return timelines;
}

TEST(Probes, LeaveTheResultsAloneAndReadBackInOrder) {
    for (const char* arch : {"sm_80", "sm_90a"}) {
        const Compiled compiled = Gemm{.arch = arch, .tile = 64}.compiled();
        const Compiled instrumented = withClocks(compiled);
        EXPECT_THAT(compileCuda(instrumented.last(), *instrumented.cuda).warnings, IsEmpty());
        EXPECT_THAT(findingsOf(instrumented.last()), IsEmpty());
        const Verdict verdict = verifyKernel(instrumented, {}, {.settings = {.device = Device::Sim}});
        EXPECT_TRUE(verdict.passed) << verdict.summary;
        EXPECT_EQ(withoutClocks(instrumented).cuda->listing.text(), compiled.cuda->listing.text());

        const auto [block, grid, slowdown] = simulatedProbes(compiled);
        EXPECT_THAT(grid.title, StartsWith("4 blocks"));
        EXPECT_EQ(block.mainLoop->iterations, 8);
        EXPECT_THAT(textsOf(block, block.lanes[0].name == "producer" ? "consumer 0" : "threads 0-127"),
                    Contains("waits for A_shared and B_shared, iteration 7"));
        EXPECT_THAT(laneNames(block), Contains(StartsWith("A_shared, B_shared: slot ")).Times(3)) << arch;
        EXPECT_THAT(textsOf(block, "A_shared, B_shared: slot 1"),
                    IsSupersetOf({"being read, iteration 1", "being read, iteration 4", "being read, iteration 7"}))
            << arch;
    }
}

TEST(Probes, OnlyTheTracedBlockReadsTheClock) {
    // The simulator's clock counts its readings, so a block that runs no probes has read it just for its start and end.
    const Timeline grid = simulatedProbes(Gemm{.arch = "sm_80", .tile = 64}.compiled()).grid;
    std::map<int, double> lives;
    for (const Lane& lane : grid.lanes) {
        for (const Span& span : lane.spans) {
            lives[span.ordinal] = span.end - span.begin;
        }
    }
    EXPECT_GT(lives.at(2), 10 * std::max({lives.at(0), lives.at(1), lives.at(3)}));
}

TEST(Probes, AnArrowRunsFromTheReleaseOfASlotToTheProducersWait) {
    const Timeline block = simulatedProbes(Gemm{.stages = 2, .tile = 64}.compiled()).block;
    int releases = 0;
    for (const Arrow& arrow : block.arrows) {
        const Span& wait = block.lanes[arrow.toLane].between(arrow.to - 0.5, arrow.to - 0.5)[0];
        EXPECT_EQ(wait.end, arrow.to);
        if (block.labels[wait.label].text.starts_with("waits for a free slot")) {
            const Lane& slot = laneNamed(block, fmt::format("A_shared, B_shared: slot {}", wait.ordinal % 2));
            const Span& read = slot.between(arrow.from - 0.5, arrow.from - 0.5)[0];
            EXPECT_EQ(block.describe(read), fmt::format("being read, iteration {}", wait.ordinal - 2));
            EXPECT_EQ(read.end, arrow.from);
            ++releases;
        }
    }
    EXPECT_GT(releases, 0);
}

TEST(Probes, FollowJumpsAndSayWhenTheyRunOutOfRoom) {
    const auto blockOf = [](int lastTrip) {
        return simulatedProbes(compile(parseModule(fmt::format(R"(module(name="jumps")
X = tensor(float32, (32,))
@kernel(grid=(1, 1, 1), threads=32)
def main(bx, by, bz, tid):
    for k in range(100000):
        sync_threads()
        if k % 2 == 0:
            continue
        if k == {}:
            return
        X[tid] = X[tid] + 1.0
)",
                                                               lastTrip))))
            .block;
    };
    const auto isCut = Contains(HasSubstr("only its beginning"));
    const Timeline brief = blockOf(9);
    EXPECT_EQ(brief.mainLoop->iterations, 10);
    EXPECT_THAT(brief.notes, testing::Not(isCut));
    const Timeline endless = blockOf(-1);
    EXPECT_GT(endless.mainLoop->iterations, 10000);
    EXPECT_THAT(endless.notes, isCut);
}

TEST(Probes, SeeTheEndOfThreadsThatTheLastRoleLeavesOut) {
    const Timeline block = simulatedProbes(compile(parseModule(R"(module(name="roles")
X = tensor(float32, (64,))
@kernel(grid=(1, 1, 1), threads=64)
def main(bx, by, bz, tid):
    ready = shared(mbarrier, (1,), arrivals=[32])
    if threads(0, 32):
        mbarrier_arrive(ready[0])
    if threads(32, 64):
        mbarrier_wait(ready[0], 0)
        X[tid] = 1.0
)")))
                               .block;
    EXPECT_THAT(block.notes, testing::Not(Contains(HasSubstr("only its beginning"))));
    EXPECT_THAT(textsOf(block, "threads 32-63"), Contains("waits for the mbarrier ready"));
}

TEST(Probes, CostAnSmNoBlock) {
    constexpr std::int64_t blocks = 100000;
    const Module last = Gemm{.arch = "sm_80", .stages = 2, .tile = 32}.compiled().last();
    EXPECT_GE(residentBlocks(recordingAtSameOccupancy(last, 0, blocks).module(), 0, blocks),
              residentBlocks(last, 0, blocks));
}

TEST(Probes, TheirOverheadIsBlindToADriftingClock) {
    const std::vector<double> plain{100, 110, 120, 130, 140};
    const ProbedTimes times = comparePairs(plain, std::vector<double>{102, 112.2, 160, 132.6, 142.8});
    EXPECT_EQ(times.plainMicroseconds, 120);
    EXPECT_NEAR(times.overhead.median, 0.02, 1e-9);
    EXPECT_NEAR(times.overhead.upperQuartile, 0.02, 1e-9);
}

TEST(Probes, MeasureOnAGpu) {
    if (findGpu() == nullptr || !findGpu()->bestArch()) {
        GTEST_SKIP() << "there is no GPU";
    }
    const Gemm gemm{.arch = std::string(targetOf(*findGpu()->bestArch()).name), .size = 1024, .depth = 1024};
    const Measurement measurement = measureKernel(gemm.compiled(), {}, {});
    EXPECT_TRUE(measurement.verdict.passed) << measurement.verdict.summary;
    expectWellFormed(measurement.timelines.value().block);
    EXPECT_EQ(measurement.timelines->block.mainLoop->iterations, 32);
    EXPECT_THAT(measurement.timelines->grid.title, StartsWith("64 blocks"));
    EXPECT_LT(measurement.roofline.value().timing.teraflopsPerSecond(), measurement.roofline->peaks.teraflopsPerSecond);
}

TEST(Roofline, PeakKernelsRunAndAssemble) {
    for (const Module& module : {tensorPeakKernel(Arch::Sm80, 1, 2), tensorPeakKernel(Arch::Sm90a, 1, 2)}) {
        EXPECT_THAT(findingsOf(module), IsEmpty());
        EXPECT_THAT(compileCuda(module, emitCuda(module)).warnings, IsEmpty());
    }
}

TEST(Roofline, NamesTheRoofThatApplies) {
    const Module source = Gemm{}.compiled().source();
    EXPECT_THAT(rooflineOf(source, {.microseconds = 100, .flops = 4e10, .bytes = 1e7}, {800, 3000}).describe(),
                AllOf(HasSubstr("the tensor cores are its roof"), HasSubstr("400 TFLOP/s is 50%")));
    EXPECT_THAT(rooflineOf(source, {.microseconds = 100, .flops = 1e8, .bytes = 1e8}, {800, 3000}).describe(),
                AllOf(HasSubstr("memory is its roof"), HasSubstr("1000 GB/s is 33%")));
}

Timeline twoLanes() {
    return {.title = "a \"test\"",
            .duration = 40,
            .cyclesPerMicrosecond = 10,
            .labels = {{"works"}, {"waits", SpanKind::Wait}},
            .lanes = {{"first", {{0, 10, 0}, {10, 30, 1, 5}, {30, 40, 0}}}, {"second", {{0, 28, 0}}}},
            .arrows = {{1, 28, 0, 30}}};
}

TEST(Timeline, TotalsClipSpansToTheRange) {
    using testing::FieldsAre;
    EXPECT_THAT(totalsBetween(twoLanes(), 8, 33),
                ElementsAre(FieldsAre(0, 1, 20, 1), FieldsAre(0, 0, 5, 2), FieldsAre(1, 0, 20, 1)));
}

TEST(Timeline, ExportsAChromeTrace) {
    const nlohmann::json events = nlohmann::json::parse(toChromeTrace(std::array{twoLanes()})).at("traceEvents");
    const auto first = [&](const char* key, const char* value) {
        return *std::find_if(events.begin(), events.end(),
                             [&](const nlohmann::json& event) { return event[key] == value; });
    };
    EXPECT_EQ(first("name", "process_name")["args"]["name"], "modelled: a \"test\"");
    const nlohmann::json wait = first("name", "waits");
    EXPECT_EQ(wait["ts"], 1.0);
    EXPECT_EQ(wait["dur"], 2.0);
    EXPECT_EQ(wait["args"]["iteration"], 5);
    EXPECT_EQ(first("ph", "s")["id"], first("ph", "f")["id"]);
    EXPECT_EQ(first("ph", "f")["tid"], wait["tid"]);
}

}  // namespace
}  // namespace tilescope::profile
