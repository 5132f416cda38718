#include "app/session/verify/trial.h"

#include <algorithm>
#include <cstring>

#include "app/session/verify/reference.h"
#include "app/session/verify/work.h"
#include "codegen/cpu/simulator.h"
#include "core/compare/disturb.h"
#include "core/compare/precision.h"
#include "core/ir/effects.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

constexpr int mostTieRounds = 16;
constexpr int mostFruitlessRounds = 4;
constexpr std::int64_t mostLocatingSteps = 1 << 27;
constexpr std::size_t mostRebuiltBlocks = 32;
constexpr std::int64_t tilesPerPersistentBlock = 4;
constexpr std::int64_t mostPretendedSms = 1 << 20;
constexpr double endlessSlowdown = 100;    // no lowering makes a simulation that much slower
constexpr double indexRoundoff = 0x1p-18;  // an index has no error of its own, but the values that chose it have

using Blocks = std::optional<std::vector<BlockIndex>>;

/// The comparison of one kernel of the launch plan.
class Stage {
public:
    Stage(const Compiled& compiled, std::size_t snapshot, std::size_t kernel, const CallState& start,
          const VerifyOptions& options, const Job& job, Trial& trial)
        : m_compiled(compiled),
          m_snapshot(snapshot),
          m_kernel(kernel),
          m_start(start),
          m_options(options),
          m_job(job),
          m_trial(trial),
          m_smCount(simulatedSmCount),
          m_source(alone(0)) {}

    /// Returns what the tested side left.
    CallState run(const GpuProgram* program) {
        CallState tested = m_start.forkFor(m_source, alone(m_snapshot));
        Blocks testedBlocks;
        if (program != nullptr) {
            runOnGpu(*program, tested);
        } else {
            testedBlocks = simulateTested(tested);
        }
        m_trial.ranWhole = m_trial.ranWhole && !testedBlocks;
        if (!m_trial.findings.empty()) {
            return tested;
        }
        const Reference reference = testedBlocks && testedBlocks->empty() ? Reference{tested, {.sample = testedBlocks}}
                                                                          : referenceOn(testedBlocks);
        if (!reference.run.findings.empty()) {
            m_trial.findings = reference.run.findings;
            m_trial.sourceFaulted = true;
        } else if (noteCoverage(reference.run)) {
            compare(tested, reference, reference.run.sample && !testedBlocks, program != nullptr);
            findStrayWrites(tested, reference);
        }
        // The next kernel reads what the blocks outside the sample should have written.
        const bool isLast = m_kernel + 1 == m_compiled.source().kernels.size();
        return testedBlocks && !isLast ? tested.withGapsCleared(m_source) : tested;
    }

    /// Compares the tensors that no later kernel writes. Returns what the next kernel starts from: those as they are in
    /// `results`, and the others as the source left them. Nothing if that is not known.
    std::optional<CallState> judge(const CallState& results, int smCount, const Blocks& blocks) {
        assumeSms(smCount);
        const Reference reference = referenceOn(blocks);
        m_trial.findings = reference.run.findings;
        m_trial.sourceFaulted = !reference.run.findings.empty();
        if (m_trial.sourceFaulted || !noteCoverage(reference.run)) {
            return std::nullopt;
        }
        // Rounding errors gather over all the kernels, since not every step in between is seen.
        const Module whole = withSmCount(withScratchAsArguments(m_compiled.source(), m_compiled.source()), smCount);
        const std::vector<Precision> precisions = precisionOf(whole, bind(whole), ReferenceKind::Source);
        Module later = whole;
        later.kernels.erase(later.kernels.begin(), later.kernels.begin() + static_cast<std::ptrdiff_t>(m_kernel) + 1);
        const std::vector<ParamUse> uses = paramUses(m_source);
        const std::vector<ParamUse> laterUses = paramUses(later);
        std::vector<std::size_t> finished;
        bool leavesUnseen = false;
        for (std::size_t param = 0; param < uses.size(); ++param) {
            if (uses[param].written) {
                const bool seen =
                    !laterUses[param].written && m_compiled.source().params[param].kind != ParamKind::Scratch;
                leavesUnseen = leavesUnseen || !seen;
                if (seen) {
                    finished.push_back(param);
                }
            }
        }
        for (const std::size_t param : finished) {
            if (reference.run.sample && precisions[param].sumsAcrossBlocks) {
                noteSummedAcrossBlocks(param);
            } else {
                compareParams({param}, results, reference, precisions);
            }
        }
        if (later.kernels.empty()) {
            return std::nullopt;
        }
        if (reference.run.sample && leavesUnseen) {
            m_trial.notes.emplace_back("The later launches read what that sample left out, so they were not compared.");
            return std::nullopt;
        }
        const CallState next = reference.state.forkFor(m_source);
        for (const std::size_t param : finished) {
            const HostTensor& from = results.tensor(param);
            for (std::int64_t position = 0; position < from.size(); ++position) {
                std::memcpy(next.tensor(param).address(position), from.address(position), bytesOf(from.type));
            }
        }
        return next;
    }

private:
    void noteSummedAcrossBlocks(std::size_t param) {
        m_trial.notes.push_back(fmt::format("'{}' is summed across blocks, so a sample cannot judge it.",
                                            m_source.params[param].buffer->name));
    }

    Module alone(std::size_t snapshot) const {
        Module module = withScratchAsArguments(m_compiled.lowering.snapshots[snapshot].module, m_compiled.source());
        module.kernels = {module.kernels.at(m_kernel)};
        return withSmCount(std::move(module), m_smCount);
    }

    BoundCall bind(const Module& module) const {
        return bindCall(module, refsOf(m_start.argumentsWithScratch()), m_smCount);
    }

    SimulationRequest requestFor(const Blocks& blocks) const {
        return {m_options.settings.seed, m_options.settings.budgetSeconds, blocks};
    }

    void assumeSms(int count) {
        m_smCount = count;
        m_source = alone(0);
    }

    void runOnGpu(const GpuProgram& program, const CallState& state) {
        assumeSms(findGpu()->smCount);
        GpuProgram exposed = program;
        exposed.module = withScratchAsArguments(program.module, m_compiled.source());
        const auto same = launchInWorker(exposed, m_kernel, state.argumentsWithScratch(), m_options.settings, m_job);
        if (same) {
            m_trial.repeatable = m_trial.repeatable.value_or(true) && *same;
        }
    }

    /// Returns the source's blocks that were run, unless all were.
    Blocks simulateTested(const CallState& state) {
        // A sample of persistent blocks is only a sample if each has few tiles.
        const BlockIndex grid = bind(m_source).grids[0];
        const std::int64_t tiles = grid[0] * grid[1] * grid[2];
        assumeSms(
            static_cast<int>(std::clamp<std::int64_t>(tiles / tilesPerPersistentBlock, m_smCount, mostPretendedSms)));
        const std::string& pass = m_compiled.lowering.snapshots[m_snapshot].pass;
        const std::string stage = m_snapshot == 0 ? "Simulating the source" : "Simulating the kernel after " + pass;
        const SimulatedRun run =
            simulateInWorker(alone(m_snapshot), state.argumentsWithScratch(), requestFor(std::nullopt), stage, m_job);
        m_trial.findings = run.findings;
        if (run.ranNothing() && run.findings.empty() && m_snapshot > 0) {
            lookForEndlessLoop(run.seconds);
        }
        const std::vector<std::size_t> scheduled = snapshotsAt(m_compiled.lowering, "schedule-blocks");
        if (!run.sample || scheduled.empty() || scheduled[0] > m_snapshot) {
            return run.sample;
        }
        const Module after = alone(scheduled[0]);
        return sourceBlocksOf(alone(scheduled[0] - 1).kernels[0], after, 0, bind(after), *run.sample);
    }

    Reference referenceOn(const Blocks& blocks) const {
        return cachedReference(m_source, m_start, requestFor(blocks), m_job);
    }

    /// No block of the tested side ended in time. That is a fault only if the source is far quicker.
    void lookForEndlessLoop(double waitedSeconds) {
        const double quickSeconds = waitedSeconds / endlessSlowdown;
        const SimulatedRun source = simulateReference(m_source, m_start, {m_options.settings.seed, quickSeconds},
                                                      "Simulating the source", m_job)
                                        .run;
        if (!source.sample && source.seconds < quickSeconds) {
            fail("hang", {},
                 "the compiled kernel had not ended after {:.0f} s on the simulator, where its source takes {:.1f} ms",
                 waitedSeconds, 1e3 * source.seconds);
        }
    }

    /// A tensor that only the tested side writes has to stay as it was.
    void findStrayWrites(const CallState& tested, const Reference& reference) {
        const CallState::Changes expected = reference.state.changesSince(m_start);
        for (const auto& [param, actual] : tested.changesSince(m_start)) {
            if (expected.contains(param)) {
                continue;
            }
            Comparison comparison = compareTensors(m_source.params[param].buffer->name, actual,
                                                   m_start.forkFor(alone(m_snapshot)).tensor(param),
                                                   {.reason = "the source does not write it"});
            if (comparison.mismatches > 0) {
                m_trial.tensors.push_back(std::move(comparison));
            }
        }
    }

    std::string whichLaunch() const {
        const std::size_t count = m_compiled.source().kernels.size();
        return count > 1 ? fmt::format(" of launch {} of {}", m_kernel + 1, count) : "";
    }

    /// Returns whether there is anything to compare.
    bool noteCoverage(const SimulatedRun& run) {
        if (!run.sample) {
            return true;
        }
        m_trial.complete = false;
        m_trial.notes.push_back(run.ranNothing()
                                    ? fmt::format("No sample of the blocks{} could be simulated in time: they are slow "
                                                  "(see --budget), or never end.",
                                                  whichLaunch())
                                    : fmt::format("{} of the {} blocks{} were compared, edges included (see --budget).",
                                                  run.sample->size(), run.blockCount, whichLaunch()));
        return !run.ranNothing();
    }

    /// `unequalBlocks`: the tested side ran blocks that the reference did not.
    void compare(const CallState& tested, const Reference& reference, bool unequalBlocks, bool onGpu) {
        const std::vector<Precision> precisions = precisionOf(m_source, bind(m_source), ReferenceKind::Source);
        const std::vector<ParamUse> uses = paramUses(m_source);
        std::vector<std::size_t> own;
        std::vector<std::size_t> shared;
        for (std::size_t param = 0; param < uses.size(); ++param) {
            if (uses[param].written) {
                (unequalBlocks && precisions[param].sumsAcrossBlocks ? shared : own).push_back(param);
            }
        }
        compareParams(own, tested, reference, precisions);
        if (!shared.empty()) {
            compareRebuilt(shared, *reference.run.sample, precisions, onGpu);
        }
    }

    /// Every block may add to any element, so the tested side too has to run just the sample.
    void compareRebuilt(const std::vector<std::size_t>& params, std::vector<BlockIndex> blocks,
                        const std::vector<Precision>& precisions, bool onGpu) {
        const std::string& name = m_source.params[params.front()].buffer->name;
        if (blocks.size() > mostRebuiltBlocks) {
            blocks = BlockSampler(bind(m_source).grids[0]).take(mostRebuiltBlocks);
        }
        // A new build would not have the user's edits, and would pass in their place.
        const bool canRebuild = onGpu && !m_options.isEdited() && m_source.nextPass.empty();
        const Compiled rebuilt = canRebuild ? compile(withOnlyBlocks(m_source, bind(m_source).grids[0], blocks),
                                                      {.disabledPasses = m_options.settings.disabledPasses})
                                            : Compiled{};
        if (!rebuilt.cuda) {
            noteSummedAcrossBlocks(params.front());
            return;
        }
        const CallState tested = m_start.forkFor(m_source);
        launchInWorker(assemble(rebuilt.last(), *rebuilt.cuda, m_job), 0, tested.argumentsWithScratch(),
                       m_options.settings, m_job);
        compareParams(params, tested, referenceOn(blocks), precisions);
        m_trial.notes.push_back(
            fmt::format("'{}' is summed across blocks, so it was compared on a build that launches just {} of them.",
                        name, blocks.size()));
    }

    void compareParams(const std::vector<std::size_t>& params, const CallState& tested, const Reference& reference,
                       const std::vector<Precision>& precisions) {
        m_job.report("Comparing");
        for (const std::size_t param : params) {
            const Buffer& buffer = m_source.params[param].buffer;
            Coverage coverage;
            if (reference.run.sample) {
                coverage.onlyWrittenByReference = true;
                coverage.changedFrom = m_start.isBlank(param) ? nullptr : &m_start.tensor(param);
            }
            Comparison comparison = compareTensors(buffer->name, tested.tensor(param), reference.state.tensor(param),
                                                   m_options.tolerance.value_or(precisions[param].tolerance), coverage);
            comparison.blockTile = blockTileOf(m_source.kernels[0], buffer);
            if (precisions[param].dependsOnSchedule) {
                markReorderedRows(comparison);
            }
            if (precisions[param].dependsOnSchedule && comparison.mismatches > 0) {
                m_trial.complete = false;
                m_trial.notes.push_back(
                    fmt::format("'{}' depends on the order of atomics or on a clock, so the source cannot judge it.",
                                buffer->name));
                continue;
            }
            findTies(comparison, param, reference, precisions[param].roundoff);
            m_trial.tensors.push_back(std::move(comparison));
        }
    }

    void findTies(Comparison& comparison, std::size_t param, const Reference& reference, double roundoff) {
        roundoff = std::max(roundoff, isFloat(comparison.actual.type) ? 0 : indexRoundoff);
        if (comparison.mismatches == 0 || comparison.neverWritten > 0 || roundoff == 0 || !computesFloats() ||
            comparison.mismatches > std::max<std::int64_t>(comparison.compared / 4, 4)) {
            return;
        }
        std::vector<BlockIndex> blocks;
        std::optional<Reference> baseline;
        // Each round misses a tie by chance, so they go on for as long as they explain something.
        for (int round = 0, fruitless = 0; round < mostTieRounds && fruitless < mostFruitlessRounds; ++round) {
            const Module disturbed = disturb(m_source, roundoff, round);
            const std::int64_t left = comparison.mismatches;
            if (left == 0 || disturbed.kernels[0].body == m_source.kernels[0].body) {
                continue;
            }
            if (auto behind = blocksBehind(comparison, param, reference);
                !baseline || behind.size() < blocks.size() / 2) {
                blocks = std::move(behind);
                baseline = blocks == reference.run.sample ? reference : referenceOn(blocks);
            }
            const Reference other =
                simulateReference(disturbed, m_start, requestFor(blocks), "Looking for ties", m_job);
            if (other.run.sample == baseline->run.sample) {
                markTies(comparison, baseline->state.tensor(param), other.state.tensor(param));
            } else if (other.run.findings.empty()) {
                m_trial.notes.push_back(
                    fmt::format("For '{}' this is inconclusive: there was no time to look for ties (see --budget).",
                                comparison.name));
                return;
            }
            fruitless = comparison.mismatches == left ? fruitless + 1 : 0;
        }
    }

    /// The blocks that wrote the mismatches, as far as that can be told quickly; else all that the reference ran.
    std::vector<BlockIndex> blocksBehind(const Comparison& comparison, std::size_t param,
                                         const Reference& reference) const {
        const BoundCall call = bind(m_source);
        std::vector<BlockIndex> blocks =
            reference.run.sample ? *reference.run.sample : BlockSampler(call.grids[0]).take(reference.run.blockCount);
        if (comparison.mismatches * std::ssize(blocks) > mostLocatingSteps) {
            return blocks;
        }
        std::vector<Shape> elements;
        for (std::int64_t position = 0; position < std::ssize(comparison.states); ++position) {
            if (comparison.states[position] >= ElementState::Wrong) {
                elements.push_back(comparison.actual.indexOf(position));
            }
        }
        return blocksWriting(m_source, call, m_source.params[param].buffer, std::move(elements), std::move(blocks));
    }

    bool computesFloats() const {
        const Block& body = m_source.kernels[0].body;
        return disturb(m_source, 0, mostTieRounds).kernels[0].body != body;
    }

    const Compiled& m_compiled;
    std::size_t m_snapshot;
    std::size_t m_kernel;
    const CallState& m_start;
    const VerifyOptions& m_options;
    const Job& m_job;
    Trial& m_trial;
    int m_smCount;
    Module m_source;  // with just this kernel
};

}  // namespace

bool Trial::failed() const {
    return !findings.empty() || std::ranges::any_of(tensors, [](const Comparison& c) { return c.mismatches > 0; });
}

Trial runTrial(const Compiled& compiled, std::size_t snapshot, const GpuProgram* program, const CallState& start,
               const VerifyOptions& options, const Job& job) {
    Trial trial;
    CallState state = start;
    const std::vector<Kernel>& kernels = compiled.source().kernels;
    for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) {
        try {
            state = Stage(compiled, snapshot, kernel, state, options, job, trial).run(program);
        } catch (const CompileError& error) {
            trial.findings.push_back(error.placedAt(kernels[kernel].origin.span).diagnostic());
        }
        if (!trial.findings.empty()) {
            return trial;
        }
    }
    trial.results = std::move(state);
    return trial;
}

Trial judgeResults(const Compiled& compiled, const CallState& start, const CallState& results, int smCount,
                   const Blocks& blocks, const VerifyOptions& options, const Job& job) {
    Trial trial;
    std::optional<CallState> state = start;
    try {
        for (std::size_t kernel = 0; state && kernel < compiled.source().kernels.size(); ++kernel) {
            state = Stage(compiled, 0, kernel, *state, options, job, trial).judge(results, smCount, blocks);
        }
    } catch (const CompileError& error) {
        trial.findings.push_back(error.diagnostic());
        trial.sourceFaulted = true;
    }
    return trial;
}

}  // namespace tilescope
