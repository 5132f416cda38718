#include "app/session/second_opinion/second_opinion.h"

#include <algorithm>

#include "app/session/process/environment.h"
#include "app/session/process/worker.h"
#include "app/session/second_opinion/real_tilelang.h"
#include "app/session/second_opinion/summary.h"
#include "app/session/verify/conclusion.h"
#include "app/session/verify/trial.h"
#include "app/session/verify/work.h"
#include "core/compare/precision.h"
#include "core/ir/effects.h"
#include "core/launch/gpu.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

constexpr std::size_t mostDisputedBlocks = 8;

bool goesOn(const Opinion& side) {
    const auto isWrong = [](const ReferenceResult& result) {
        return std::ranges::any_of(result.tensors, [](const Comparison& tensor) { return tensor.mismatches > 0; });
    };
    return side.verdict && !side.failure && side.verdict->diagnostics.empty() &&
           std::ranges::none_of(side.verdict->results, isWrong);
}

class Hearing {
public:
    Hearing(const LoadRequest& request, const Compiled& compiled, const Evidence& evidence,
            const SecondOpinionOptions& options, const Job& job)
        : m_compiled(compiled),
          m_source(compiled.source()),
          m_evidence(evidence),
          m_options(options),
          m_verifyOptions{.settings = request.settings},
          m_job(job),
          m_device(chooseDevice(request.settings.device, m_source.arch)),
          m_real(request, m_source, evidence.identity, options.limitSeconds, job) {}

    SecondOpinion run() {
        m_opinion = {m_source.name, m_source.arch, {fmt::format("Tilescope {}", version())}, {"TileLang"}};
        attempt(m_opinion.tilelang, [&] { compileTheirs(); });
        attempt(m_opinion.tilescope, [&] { compileOurs(); });
        if (m_opinion.tilescope.verdict || m_opinion.tilelang.verdict) {
            const std::vector<TrialCall> calls = trialCalls(m_source, m_evidence, m_verifyOptions.settings);
            std::ranges::for_each(calls, [&](const TrialCall& call) { hear(call); });
            time(calls.front().call.arguments);
        }
        summarize(m_opinion);
        return std::move(m_opinion);
    }

private:
    static void attempt(Opinion& side, const std::function<void()>& step) {
        try {
            step();
        } catch (const TileLangFailure& failure) {
            side.standing = failure.standing;
            side.failure = failure.diagnostic;
        } catch (const CompileError& error) {
            const std::string& kind = error.diagnostic().kind;
            side.standing = kind == "crash"                            ? Standing::Crashed
                            : kind == "gpu-hang" || kind == "deadlock" ? Standing::Hung
                            : side.verdict                             ? Standing::RunError
                                                                       : Standing::CompileError;
            side.failure = error.diagnostic();
        }
    }

    Verdict emptyVerdict(Device device, std::string deviceName) const {
        return {.kernel = m_source.name,
                .arch = m_source.arch,
                .device = device,
                .deviceName = std::move(deviceName),
                .assembled = device == Device::Gpu};
    }

    void compileTheirs() {
        if (m_real.compile(m_opinion)) {
            m_opinion.tilelang.verdict =
                m_real.runsOnGpu() ? emptyVerdict(Device::Gpu, findGpu()->name) : emptyVerdict(Device::Sim, "the CPU");
            return;
        }
        m_opinion.notes.emplace_back(m_device == Device::Gpu
                                         ? "The torch in this Python finds no GPU, and TileLang's kernels need one."
                                         : "TileLang's kernels need a GPU for this target, and none is in use.");
    }

    void compileOurs() {
        if (m_compiled.lowering.error) {
            throw CompileError(*m_compiled.lowering.error);
        }
        m_opinion.tilescope.cuda = m_compiled.cuda->listing.text();
        if (m_device == Device::Gpu) {
            m_program = assemble(m_compiled.last(), *m_compiled.cuda, m_job);
            m_opinion.tilescope.verdict = emptyVerdict(Device::Gpu, findGpu()->name);
        } else if (m_opinion.tilelang.verdict) {
            m_opinion.tilescope.verdict = emptyVerdict(Device::Sim, "the simulator");
        }
    }

    void hear(const TrialCall& call) {
        const CallState start(m_source, call.call.arguments);
        std::optional<CallState> ours;
        std::optional<CallState> theirs;
        if (goesOn(m_opinion.tilescope)) {
            attempt(m_opinion.tilescope, [&] { ours = runOurs(start, call.description); });
        }
        if (goesOn(m_opinion.tilelang)) {
            attempt(m_opinion.tilelang, [&] {
                theirs = m_real.run(start);
                Trial trial = judge(start, *theirs);
                addTrial(*m_opinion.tilelang.verdict, trial, call.description);
            });
        }
        if (ours && theirs && !m_opinion.tilelang.verdict->complete && goesOn(m_opinion.tilelang) &&
            goesOn(m_opinion.tilescope)) {
            arbitrate(start, *ours, *theirs, call.description);
        }
    }

    /// Returns its results, if they are whole.
    std::optional<CallState> runOurs(const CallState& start, const std::string& inputs) {
        Trial trial = runTrial(m_compiled, m_compiled.lowering.snapshots.size() - 1, m_program ? &*m_program : nullptr,
                               start, m_verifyOptions, m_job);
        if (!trial.findings.empty() && !trial.sourceFaulted) {
            throw CompileError(trial.findings.front());
        }
        addTrial(*m_opinion.tilescope.verdict, trial, inputs);
        return trial.ranWhole ? trial.results : std::nullopt;
    }

    int smCount() const { return m_device == Device::Gpu ? findGpu()->smCount : simulatedSmCount; }

    Trial judge(const CallState& start, const CallState& results,
                const std::optional<std::vector<BlockIndex>>& blocks = {}) const {
        return judgeResults(m_compiled, start, results, smCount(), blocks, m_verifyOptions, m_job);
    }

    /// A sample may miss the blocks that one compiler gets wrong, but there the two results part.
    void arbitrate(const CallState& start, const CallState& ours, const CallState& theirs, const std::string& inputs) {
        const Module source = withSmCount(m_source, smCount());
        const BoundCall call = bindCall(source, refsOf(start.arguments()), smCount());
        const std::vector<Precision> precisions = precisionOf(source, call, ReferenceKind::Source);
        const std::vector<ParamUse> uses = paramUses(source);
        for (const std::size_t param : argumentParams(source)) {
            if (!uses[param].written || precisions[param].dependsOnSchedule) {
                continue;
            }
            const Buffer& buffer = source.params[param].buffer;
            const Comparison between =
                compareTensors(buffer->name, theirs.tensor(param), ours.tensor(param), precisions[param].tolerance);
            m_opinion.notes.push_back(fmt::format("On {}, the two compilers differ in {} of all {} elements of '{}'.",
                                                  inputs, between.mismatches, between.compared, buffer->name));
            if (between.mismatches == 0 || source.kernels.size() > 1 || precisions[param].sumsAcrossBlocks) {
                continue;
            }
            std::vector<Shape> elements;
            for (const Element& element : between.worst) {
                elements.push_back(between.actual.indexOf(element.position));
            }
            const BlockIndex& grid = call.grids[0];
            std::vector<BlockIndex> blocks =
                blocksWriting(source, call, buffer, elements, BlockSampler(grid).take(grid[0] * grid[1] * grid[2]));
            blocks.resize(std::min(blocks.size(), mostDisputedBlocks));
            const std::string where = fmt::format("{}, in {} blocks where the compilers differ", inputs, blocks.size());
            for (const auto& [side, results] :
                 {std::pair{&m_opinion.tilescope, &ours}, {&m_opinion.tilelang, &theirs}}) {
                side->verdict->results.push_back(
                    {std::string(simulatedSource), where, judge(start, *results, blocks).tensors});
            }
        }
    }

    /// A wrong result is timed too, since its speed may be why it was chosen. One that fails only when repeated is not.
    void time(const HostArguments& arguments) {
        const auto timeSide = [&](Opinion& side, const std::function<Timing()>& measure) {
            if (!m_options.timed || !side.verdict || side.verdict->device != Device::Gpu || side.failure) {
                return;
            }
            Opinion repeated;
            attempt(repeated, [&] { side.verdict->timing = measure(); });
            if (repeated.failure) {
                side.verdict->notes.push_back(fmt::format("It could not be timed: {}.", repeated.failure->message));
            }
        };
        timeSide(m_opinion.tilescope,
                 [&] { return timeKernel(m_source, *m_program, arguments, m_verifyOptions.settings, m_job); });
        timeSide(m_opinion.tilelang, [&] { return m_real.time(arguments); });
    }

    const Compiled& m_compiled;
    const Module& m_source;
    const Evidence& m_evidence;
    const SecondOpinionOptions& m_options;
    VerifyOptions m_verifyOptions;
    const Job& m_job;
    Device m_device;
    RealTileLang m_real;
    std::optional<GpuProgram> m_program;
    SecondOpinion m_opinion;
};

}  // namespace

bool secondOpinionRuns(const Settings& settings) {
    return chooseDevice(settings.device, settings.arch) == Device::Gpu;
}

std::optional<SecondOpinion> askSecondOpinion(const LoadRequest& request, const Compiled& compiled,
                                              const Evidence& evidence, const SecondOpinionOptions& options,
                                              const Job& job) {
    if (job.stop.stop_requested()) {
        return std::nullopt;
    }
    if (evidence.identity.empty()) {
        throw UsageError(fmt::format("'{}' does not come from TileLang source, so TileLang cannot compile it",
                                     compiled.source().name));
    }
    try {
        return Hearing(request, compiled, evidence, options, job).run();
    } catch (const Cancelled&) {
        return std::nullopt;
    }
}

}  // namespace tilescope
