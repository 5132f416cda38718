#include "app/session/verify/verify.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "app/session/verify/check.h"
#include "app/session/verify/inputs.h"
#include "app/session/verify/work.h"
#include "core/ir/visit.h"
#include "core/launch/gpu.h"
#include "tests/support/kernels.h"

namespace tilescope {
namespace {

using testing::Contains;
using testing::HasSubstr;

const VerifyOptions onSimulator{.settings = {.device = Device::Sim}};

Module gemm(int m, int n, int k, const std::string& arch = "sm_90a") {
    return moduleOf(TestGemm{.m = m, .n = n, .k = k, .tile = {64, 64, 32}, .stages = 2, .arch = arch});
}

/// `module` with every `from` in its text replaced.
Module edited(const Module& module, const std::string& from, const std::string& to) {
    const std::string text = printModule(module);
    EXPECT_THAT(text, HasSubstr(from));
    return parseModule(boost::replace_all_copy(text, from, to));
}

/// As if the first pass had made that edit.
Compiled miscompiled(const Module& source, const std::string& from, const std::string& to) {
    const Compiled compiled = compile(source);
    return compileEdited(compiled, 1, printModule(edited(compiled.lowering.snapshots[1].module, from, to)), "edited");
}

/// One block for each row of `columns` floats in X, with `body` after the row has been read into `row`.
Module rowKernel(const std::string& outputs, const std::string& body, int rows = 64) {
    return parseModule(fmt::format(R"(module(name="rows", arch="sm_90a")
X = tensor(float32, ({0}, 128))
{1}

@kernel(grid=({0}, 1, 1), threads=32, implicit_ordering=1, implicit_guards=1)
def main(bx, by, bz, tid):
    row = fragment(float32, (128,))
    copy(X[bx, 0:+128], row)
{2}
)",
                                   rows, outputs, body));
}

TEST(Verify, ARightKernelPassesOnEveryElement) {
    const Verdict verdict = verifyKernel(compile(gemm(100, 72, 96)), {}, onSimulator);
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_TRUE(verdict.complete);
    EXPECT_EQ(verdict.compared, 100 * 72);
    const Comparison& c = verdict.results.at(0).tensors.at(0);
    EXPECT_THAT(c.tolerance.reason, HasSubstr("sums of up to 96 terms in float32"));
    EXPECT_EQ(c.blockTile, (Shape{64, 64}));
}

TEST(Verify, ALoweredSnapshotGetsAToleranceForItsSums) {
    const Verdict verdict = verifyKernel(compile(compile(gemm(128, 64, 96)).last()), {}, onSimulator);
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_GT(verdict.results.at(0).tensors.at(0).tolerance.ofTypical, 0);
    EXPECT_LT(verdict.results.at(0).tensors.at(0).tolerance.ofTypical, 0.01);
}

TEST(Verify, OneDroppedStepOfALongSumFails) {
    for (const std::string accumulator : {"fragment(float32", "fragment(float16"}) {
        const Module source = edited(gemm(64, 64, 4096), "fragment(float32", accumulator);
        EXPECT_TRUE(verifyKernel(compile(source), {}, onSimulator).passed) << accumulator;
        const Verdict verdict = verifyKernel(miscompiled(source, "pipelined(128", "pipelined(127"), {}, onSimulator);
        EXPECT_GT(verdict.mismatches, 64 * 64 / 4) << accumulator;
        EXPECT_EQ(verdict.firstWrongPass, "simplify");
    }
}

TEST(Verify, OneSwappedPairFails) {
    const Module source = rowKernel("Y = tensor(float16, (64, 128))", R"(
    for i in parallel(128):
        Y[bx, i] = float16(exp(row[i]) + float32(i)))");
    const Verdict verdict =
        verifyKernel(miscompiled(source, "Y[bx, i]", "Y[bx, i ^ int32(bx == 9 and i // 2 == 3)]"), {}, onSimulator);
    EXPECT_FALSE(verdict.passed);
    EXPECT_EQ(verdict.mismatches, 2);
}

TEST(Verify, ElementsThatAreNeverWrittenAreCountedApart) {
    const Module source = rowKernel("Y = tensor(float32, (64, 128))", "    copy(row, Y[bx, 0:+128])");
    const Verdict verdict = verifyKernel(miscompiled(source, "grid=(64,", "grid=(63,"), {}, onSimulator);
    EXPECT_EQ(verdict.results.at(0).tensors.at(0).neverWritten, 128);
}

TEST(Verify, AWriteToAnInputFailsAndLeavesTheCallAsItWas) {
    const Module source =
        rowKernel("Y = tensor(float32, (64, 128))", "    fill(row, 0.0)\n    copy(row, Y[bx, 0:+128])");
    const Compiled wrong = miscompiled(source, "copy(X[bx, 0:+128], row)", "fill(X[bx, 0:+128], 3.0)");
    const Evidence evidence{{trialCalls(source, {}, {}).front().call}};
    const Verdict verdict = verifyKernel(wrong, evidence, onSimulator);
    EXPECT_EQ(verdict.mismatches, 64 * 128);
    EXPECT_EQ(verdict.firstWrongPass, "simplify");
    checkKernel(wrong, evidence, {});
    EXPECT_LT(std::get<HostTensor>(evidence.calls[0].arguments[0]).at(0), 1);
}

TEST(Verify, TheScriptsOpinionDoesNotCountForAnEdit) {
    const Compiled compiled = compile(rowKernel("Y = tensor(float32, (64, 128))", "    copy(row, Y[bx, 0:+128])"));
    VerifyOptions options = onSimulator;
    EXPECT_FALSE(verifyKernel(compiled, {.ownCheck = OwnCheck::Failed}, options).passed);
    options.editedSnapshot = true;
    EXPECT_TRUE(verifyKernel(compiled, {.ownCheck = OwnCheck::Failed}, options).passed);
    EXPECT_EQ(verifyKernel(compiled, {.ownCheck = OwnCheck::Passed}, options).ownCheck, OwnCheck::NotRun);
}

TEST(Verify, SaysWhereTheSourceGivesNothingOrNan) {
    const Module source = rowKernel("Y = tensor(float32, (65, 128))", R"(
    for i in parallel(128):
        Y[bx, i] = sqrt(row[i] + float32(i * 4 - 2)))");
    VerifyOptions options = onSimulator;
    options.settings.budgetSeconds = 1e12;
    const Verdict verdict = verifyKernel(compile(source), {}, options);
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_THAT(verdict.notes, testing::ElementsAre(HasSubstr("no value to 128 of the 8320"), HasSubstr("NaN for 64")));
}

TEST(Verify, RandomInputsAreSharedAndASampledVerdictKeepsLittle) {
    constexpr int rows = 1 << 14;
    const Module source =
        rowKernel(fmt::format("Y = tensor(float32, ({}, 128))", rows), "    copy(row, Y[bx, 0:+128])", rows);
    const auto input = [&](std::uint64_t seed) {
        return std::get<HostTensor>(trialCalls(source, {}, {.seed = seed}).front().call.arguments[0]);
    };
    const HostTensor held = input(0);
    EXPECT_EQ(input(0).memory, held.memory);
    EXPECT_NE(input(1).memory, held.memory);

    const Verdict verdict =
        verifyKernel(compile(source), {}, {.settings = {.device = Device::Sim, .budgetSeconds = 0}});
    const Comparison& y = verdict.results.at(0).tensors.at(0);
    EXPECT_EQ(y.at(5).actual, held.at(5));
    EXPECT_EQ(y.at(5).expected, held.at(5));
    struct stat file{};
    fstat(y.actual.memory->descriptor(), &file);
    EXPECT_LT(file.st_blocks * 512, file.st_size / 2);
    EXPECT_EQ(held.memory.use_count(), 1) << "neither the verdict nor the kept reference holds the inputs";
}

TEST(Verify, TheFirstWrongPassIsNamedWhicheverItIs) {
    const Module source = edited(gemm(64, 64, 32), "fill(C_local, 0.0)", "fill(C_local, 1.25)");
    const auto plant = [](const Expr& expr) {
        return expr->kind == ExprKind::FloatImm && expr->floatValue == 1.25 ? floatImm(expr->type, 1.5) : expr;
    };
    for (const Pass* faulty : pipeline()) {
        const auto afterPass = [&](const Pass& pass, Module& module) {
            if (&pass == faulty) {
                module.kernels[0].body = mapExprs(module.kernels[0].body, plant);
            }
        };
        const Verdict verdict = verifyKernel(compile(source, {.afterPass = afterPass}), {}, onSimulator);
        EXPECT_EQ(verdict.culprit, Culprit::Pass) << verdict.summary;
        EXPECT_EQ(verdict.firstWrongPass, faulty->name);
    }
}

TEST(Verify, AFlipWithinRoundingErrorIsATieAndTruncationIsNot) {
    const Module source = rowKernel("Y = tensor(float8_e4m3fn, (1024, 128))", R"(
    for i in parallel(128):
        Y[bx, i] = float8_e4m3fn(exp(row[i]) * 100.0))",
                                    1024);
    const Verdict close = verifyKernel(miscompiled(source, "100.0", "100.002"), {}, onSimulator);
    EXPECT_TRUE(close.passed) << close.summary;
    EXPECT_GT(close.ties, 0);
    EXPECT_FALSE(verifyKernel(miscompiled(source, "100.0", "99.0"), {}, onSimulator).passed);
}

TEST(Verify, MasksHideNoMistake) {
    struct Mistake {
        std::string value, from, to;
    };
    const std::string minusInfinity = R"(float32("-inf"))";
    const std::vector<Mistake> mistakes{
        {"row[i] * 0.75 if i < bx else -1e30", "-1e+30", R"(float32("nan"))"},
        {"row[i] * 0.75 if i < bx else -1e30", "-1e+30", R"(float32("inf"))"},
        {"row[i] * 0.75 if i < bx else " + minusInfinity, minusInfinity, "3e38"},
        {"row[i] * 0.75 if i < bx else " + minusInfinity, minusInfinity, "-3.4028234e38"},
        {minusInfinity + " if i < 8 else row[i] + (-1e30 if i < 64 else -2e30)", minusInfinity, R"(float32("nan"))"},
        {"row[i] * 0.75 if i < bx else -1e9", "0.75", "7.5"},
        {"row[i] * 0.75 if i < bx else (-1e30 if i < 96 else -3e38)", "0.75", "7.5"},
        {"row[i] * 0.75 - (0.0 if i < bx else 50000.0)", "0.75", "0.76"},
    };
    for (const auto& [value, from, to] : mistakes) {
        const Module source =
            rowKernel("Y = tensor(float32, (64, 128))", "    for i in parallel(128):\n        Y[bx, i] = " + value);
        EXPECT_TRUE(verifyKernel(compile(source), {}, onSimulator).passed) << value;
        EXPECT_FALSE(verifyKernel(miscompiled(source, from, to), {}, onSimulator).passed) << value << " with " << to;
    }
}

TEST(Verify, ALargeGridIsSampledThroughItsBlockOrder) {
    VerifyOptions options = onSimulator;
    options.settings.budgetSeconds = 0;
    const Module source = gemm(64 * 20 - 8, 64 * 19, 64);
    const Compiled compiled = compile(source);
    ASSERT_TRUE(compiled.lowering.snapshots[snapshotsAt(compiled.lowering, "schedule-blocks").at(0)].changed);
    const Verdict verdict = verifyKernel(compiled, {}, options);
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_FALSE(verdict.complete);
    EXPECT_THAT(verdict.summary, HasSubstr("partial"));
    EXPECT_GE(verdict.compared, 4 * 56 * 64);
    EXPECT_FALSE(verifyKernel(miscompiled(source, "pipelined(2", "pipelined(1"), {}, options).passed);
}

TEST(Verify, LaunchesAreComparedOneByOneWithTheirScratch) {
    const Module source = parseModule(R"(module(name="two", arch="sm_80")
X = tensor(int32, (32,))
W = scratch(int32, (32,))
Y = tensor(int32, (32,))

@kernel(grid=(1, 1, 1), threads=32, implicit_ordering=1, implicit_guards=1)
def first(bx, by, bz, tid):
    W[tid] = X[tid] + 100

@kernel(grid=(1, 1, 1), threads=32, implicit_ordering=1, implicit_guards=1)
def second(bx, by, bz, tid):
    Y[tid] = Y[tid] + W[31 - tid]
)");
    EXPECT_TRUE(verifyKernel(compile(source), {}, onSimulator).passed);
    const std::vector<Comparison> tensors =
        verifyKernel(miscompiled(source, "+ 100", "+ 101"), {}, onSimulator).results.at(0).tensors;
    ASSERT_EQ(tensors.size(), 2);
    EXPECT_EQ(tensors[0].mismatches, 32);
    EXPECT_EQ(tensors[1].mismatches, 0);
}

TEST(Verify, ALaunchAfterASampledOneStillHasValuesToCompare) {
    const Module source = rowKernel("W = scratch(float32, (64, 128))\nY = tensor(float32, (64, 32))", R"(
    copy(row, W[bx, 0:+128])

@kernel(grid=(64, 1, 1), threads=32, implicit_ordering=1, implicit_guards=1)
def second(bx, by, bz, tid):
    Y[bx, tid] = W[bx, tid] + W[tid, bx])");
    const Verdict verdict =
        verifyKernel(compile(source), {}, {.settings = {.device = Device::Sim, .budgetSeconds = 0}});
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_EQ(verdict.results.at(0).tensors.at(1).compared, 4 * 32);
}

TEST(Verify, NothingButNanIsNotAPass) {
    const Module source = rowKernel("Y = tensor(float32, (64, 128))", R"(
    for i in parallel(128):
        Y[bx, i] = sqrt(row[i] - 2.0))");
    EXPECT_FALSE(verifyKernel(compile(source), {}, onSimulator).passed);
}

TEST(Verify, AnUninitialisedReadIsBlamedOnTheSource) {
    const Module source = rowKernel("Y = tensor(float32, (64, 128))", R"(
    unset = shared(float32, (128,))
    for i in parallel(128):
        Y[bx, i] = row[i] + unset[i])");
    const Verdict verdict = verifyKernel(miscompiled(source, " + unset[i]", ""), {}, onSimulator);
    EXPECT_EQ(verdict.culprit, Culprit::Source);
    EXPECT_EQ(verdict.diagnostics.at(0).kind, "uninitialized");
}

TEST(Verify, TwoSimulationsThatAgreeOnAnUninitialisedReadDoNotPass) {
    const Module source = rowKernel("Y = tensor(float32, (64, 128))", R"(
    half = shared(float32, (128,))
    fill(half[0:+64], 1.0)
    for i in parallel(128):
        Y[bx, i] = row[i] + half[i])");
    const Verdict verdict = verifyKernel(compile(source), {}, onSimulator);
    EXPECT_FALSE(verdict.passed);
    EXPECT_EQ(verdict.culprit, Culprit::Source);
}

TEST(Verify, SlotsThatAtomicsHandOutMayComeInAnyOrder) {
    const Module source = rowKernel("Y = tensor(float32, (64, 32))", R"(
    count = shared(int32, (1,))
    fill(count, 0)
    slot = local(int32, ())
    atomic(count[0], 1, slot, kind="add")
    Y[bx, slot] = X[bx, tid])");
    const Verdict verdict = verifyKernel(miscompiled(source, "X[bx, tid]", "X[bx, 31 - tid]"), {}, onSimulator);
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_EQ(verdict.ties, 64 * 32);
    EXPECT_FALSE(verifyKernel(miscompiled(source, "X[bx, tid]", "X[bx, 32 + tid]"), {}, onSimulator).passed);
}

TEST(Verify, ALaunchThatNeverEndsIsNotPassedOnTheStrengthOfTheOthers) {
    const Module source = rowKernel("W = scratch(float32, (1, 128))\nY = tensor(float32, (1, 32))", R"(
    for step in range(5):
        for i in parallel(128):
            row[i] = row[i] * row[i] - 1.0
    copy(row, W[bx, 0:+128])

@kernel(grid=(1, 1, 1), threads=32, implicit_ordering=1, implicit_guards=1)
def second(bx, by, bz, tid):
    Y[bx, tid] = W[bx, tid])",
                                    1);
    const Verdict verdict =
        verifyKernel(miscompiled(source, "range(5)", "range(2000000000)"), {},
                     {.settings = {.device = Device::Sim, .budgetSeconds = 0}, .findCulprit = false});
    EXPECT_FALSE(verdict.passed) << verdict.summary;
}

TEST(Verify, CancellingKillsTheWorkerAndTheNextVerifyWorks) {
    const Compiled compiled = compile(gemm(100, 72, 96));
    std::stop_source stop;
    const Job job{stop.get_token(), [&](const Progress&) { stop.request_stop(); }};
    const Verdict cancelled = verifyKernel(compiled, {}, onSimulator, job);
    EXPECT_TRUE(cancelled.cancelled);
    EXPECT_FALSE(cancelled.passed);
    EXPECT_TRUE(verifyKernel(compiled, {}, onSimulator).passed);
}

TEST(Check, WithoutBarriersTheLastSnapshotRaces) {
    const Module source = gemm(64, 64, 128, "sm_80");
    EXPECT_TRUE(checkKernel(compile(source), {}, {}).findings.empty());
    const CheckReport report = checkKernel(compile(source, {.disabledPasses = {"insert-barriers"}}), {}, {});
    ASSERT_FALSE(report.findings.empty());
    EXPECT_EQ(report.findings[0].diagnostic.kind, "race");
    EXPECT_NE(report.findings[0].snapshot, "source");
}

TEST(Work, FlopsFollowEachBlocksOwnLoop) {
    const Module triangular = edited(gemm(256, 64, 128), "pipelined(4", "pipelined(by + 1");
    const HostArguments arguments = trialCalls(triangular, {}, {}).at(0).call.arguments;
    EXPECT_EQ(workOf(triangular, bindCall(triangular, refsOf(arguments), 1)).flops,
              (1 + 2 + 3 + 4) * 2.0 * 64 * 64 * 32);
}

TEST(Work, TheSamplerTakesCornersFirstAndEveryBlockOnce) {
    BlockSampler sampler({6, 5, 2});
    std::vector<BlockIndex> blocks = sampler.take(2);
    EXPECT_THAT(blocks, Contains(BlockIndex{5, 4, 1}));
    std::ranges::copy(sampler.take(1000), std::back_inserter(blocks));
    EXPECT_EQ(blocks.size(), 60);
    EXPECT_EQ(std::set(blocks.begin(), blocks.end()).size(), 60);
}

TEST(Work, AnElementLeadsBackToItsBlock) {
    const Module source = gemm(256, 256, 64);
    const BoundCall call = bindCall(source, refsOf(trialCalls(source, {}, {}).at(0).call.arguments), 1);
    EXPECT_THAT(
        blocksWriting(source, call, source.params[2].buffer, {{64, 255}, {63, 128}}, BlockSampler({4, 4, 1}).take(16)),
        testing::UnorderedElementsAre(BlockIndex{3, 1, 0}, BlockIndex{2, 0, 0}));
}

TEST(Work, ABuildOfSampledBlocksComputesJustThose) {
    const Module source = withOnlyBlocks(gemm(256, 256, 64), {4, 4, 1}, {{0, 0, 0}, {3, 1, 0}});
    const Comparison c = verifyKernel(compile(source), {}, onSimulator).results.at(0).tensors.at(0);
    EXPECT_EQ(c.mismatches, 0);
    EXPECT_EQ(c.compared, 2 * 64 * 64);
    EXPECT_EQ(c.states[64 * 256 + 3 * 64], ElementState::Right);
}

class VerifyOnGpu : public testing::Test {
protected:
    void SetUp() override {
        if (chooseDevice(Device::Auto, std::nullopt) != Device::Gpu) {
            GTEST_SKIP() << "needs a GPU";
        }
        m_compiled = compile(gemm(200, 136, 96, std::string(targetOf(*findGpu()->bestArch()).name)));
    }

    /// With `statement` at the start of the kernel's CUDA.
    Verdict verifyWith(const std::string& statement) {
        std::string cuda = m_compiled.cuda->listing.text();
        cuda.insert(cuda.find(") {\n", cuda.rfind("__global__")) + 4, statement);
        return verifyKernel(m_compiled, {}, {.settings = {.timeoutSeconds = 1}, .cuda = cuda});
    }

    Compiled m_compiled;
};

TEST_F(VerifyOnGpu, PassesRepeatsAndIsTimed) {
    const Verdict verdict = verifyKernel(m_compiled, {}, {});
    EXPECT_TRUE(verdict.passed) << verdict.summary;
    EXPECT_EQ(verdict.device, Device::Gpu);
    EXPECT_EQ(verdict.repeatable, true);
    ASSERT_TRUE(verdict.timing);
    EXPECT_EQ(verdict.timing->flops, 2.0 * 256 * 192 * 96);
}

TEST_F(VerifyOnGpu, EditedCudaIsWhatRuns) {
    const Verdict verdict = verifyWith("if (blockIdx.x == 0 && blockIdx.y == 0) return;");
    EXPECT_EQ(verdict.results.at(0).tensors.at(0).neverWritten, 64 * 64);
}

TEST_F(VerifyOnGpu, AFaultOrAHangEndsInAMessageAndTheNextVerifyWorks) {
    for (const auto& [statement, kind] : {std::pair{"*reinterpret_cast<volatile int*>(16) = 0;", "gpu-fault"},
                                          {"while (clock64() != -1) __nanosleep(1000);", "gpu-hang"}}) {
        const Verdict verdict = verifyWith(statement);
        ASSERT_EQ(verdict.diagnostics.size(), 1);
        EXPECT_EQ(verdict.diagnostics[0].kind, kind);
        EXPECT_TRUE(verdict.offerCheck);
        EXPECT_TRUE(verifyKernel(m_compiled, {}, {}).passed);
    }
}

}  // namespace
}  // namespace tilescope
