#include "app/session/verify/verify.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "app/session/process/worker.h"
#include "app/session/verify/check.h"
#include "app/session/verify/conclusion.h"
#include "app/session/verify/foreign.h"
#include "app/session/verify/reference.h"
#include "core/launch/gpu.h"
#include "core/launch/signature.h"
#include "core/system/lists.h"

namespace tilescope {
namespace {

constexpr std::int64_t smallestThinnedElements = 1 << 20;

CudaSource editedCuda(const CudaSource& emitted, const std::string& text, std::string_view fileName) {
    CudaSource edited{.kernelNames = emitted.kernelNames};
    std::istringstream lines(text);
    int number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
        edited.listing.add(line, {{internFileName(fileName), number, 1, number}});
    }
    return edited;
}

bool isGpuFailure(const Diagnostic& diagnostic) {
    return diagnostic.kind.starts_with("gpu-");
}

/// A copy that has pages only where elements were compared.
HostTensor comparedPartOf(const HostTensor& tensor, const std::vector<ElementState>& states) {
    if (tensor.strides != rowMajorStrides(tensor.shape)) {
        return tensor;
    }
    const auto isCompared = [](ElementState state) { return state != ElementState::NotCompared; };
    const HostTensor part = HostTensor::allocate(tensor.type, tensor.shape);
    for (auto run = states.begin(); (run = std::find_if(run, states.end(), isCompared)) != states.end();) {
        const std::int64_t first = run - states.begin();
        const std::int64_t count = std::find_if_not(run, states.end(), isCompared) - run;
        std::memcpy(part.address(first), tensor.address(first), count * bytesOf(tensor.type));
        run += count;
    }
    return part;
}

/// A verdict is kept for as long as it is shown, and of a large tensor a sample shows very little.
void releaseUncomparedValues(Verdict& verdict) {
    for (ReferenceResult& result : verdict.results) {
        for (Comparison& tensor : result.tensors) {
            if (tensor.actual.size() >= smallestThinnedElements && tensor.compared < tensor.actual.size() / 4) {
                tensor.actual = comparedPartOf(tensor.actual, tensor.states);
                tensor.expected = comparedPartOf(tensor.expected, tensor.states);
            }
        }
    }
}

class Verification {
public:
    Verification(const Compiled& compiled, const Evidence& evidence, const VerifyOptions& options, const Job& job)
        : m_compiled(compiled), m_evidence(evidence), m_options(options), m_job(job) {}

    Verdict run() {
        const auto start = std::chrono::steady_clock::now();
        chooseDevice();
        try {
            verify();
        } catch (const Cancelled&) {
            m_verdict.cancelled = true;
        } catch (const CompileError& error) {
            m_verdict.diagnostics.push_back(error.diagnostic());
        }
        conclude(m_verdict);
        forgetLargeReferences();
        releaseUncomparedValues(m_verdict);
        m_verdict.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        return std::move(m_verdict);
    }

private:
    void chooseDevice() {
        const Device wanted = m_options.cuda ? Device::Gpu : m_options.settings.device;
        if ((m_options.at != "last" && wanted == Device::Gpu) ||
            (m_options.cuda && m_options.settings.device == Device::Sim)) {
            throw UsageError(
                "the GPU runs only CUDA and the simulator only snapshots, so these options do not go together");
        }
        const Module& source = m_compiled.source();
        m_verdict = {.kernel = source.name, .arch = source.arch};
        m_verdict.device = m_options.at == "last" ? tilescope::chooseDevice(wanted, source.arch) : Device::Sim;
        m_verdict.deviceName = m_verdict.device == Device::Gpu ? findGpu()->name : "the simulator";
        m_verdict.ownCheck = m_evidence.ownCheck;
        m_verdict.ownCheckDetail = m_evidence.ownCheckDetail;
    }

    void verify() {
        const std::vector<std::size_t> snapshots = snapshotsAt(m_compiled.lowering, m_options.at);
        if (const auto& error = m_compiled.lowering.error) {
            if (snapshots.empty() || m_options.at == "last" || m_options.at == "all") {
                throw CompileError(*error);
            }
        } else if (snapshots.empty()) {
            throw UsageError(fmt::format("this snapshot comes after {}", m_options.at));
        }
        if (m_verdict.device == Device::Sim && !changesBetween(0, snapshots.back())) {
            m_verdict.notes.emplace_back(
                "This snapshot is its own source, so only another reference can find it wrong.");
        }
        if (m_verdict.device == Device::Gpu) {
            const CudaSource& cuda = *m_compiled.cuda;
            m_program =
                assemble(m_compiled.last(),
                         m_options.cuda ? editedCuda(cuda, *m_options.cuda, m_options.cudaFileName) : cuda, m_job);
            m_verdict.assembled = true;
        }
        const std::vector<TrialCall> calls = trialCalls(m_compiled.source(), m_evidence, m_options.settings);
        for (const TrialCall& call : calls) {
            if (!verifyCall(call, snapshots)) {
                return;
            }
        }
        if (m_evidence.callError) {
            throw CompileError(*m_evidence.callError);
        }
        if (m_program && m_options.timed && m_evidence.ownCheck != OwnCheck::Failed) {
            time(calls.front());
        }
    }

    /// Returns whether it passed.
    bool verifyCall(const TrialCall& call, const std::vector<std::size_t>& snapshots) {
        const Module& source = m_compiled.source();
        const std::vector<ForeignReference> references = foreignReferences(source, call.call, m_options, m_job);
        const CallState start(source, call.call.arguments);
        Trial trial;
        std::size_t snapshot = 0;
        for (auto next = snapshots.begin(); next != snapshots.end() && !trial.failed(); ++next) {
            snapshot = *next;
            trial = runTrial(m_compiled, snapshot, m_program ? &*m_program : nullptr, start, m_options, m_job);
        }
        const bool agreesWithSource = !trial.failed();
        addTrial(m_verdict, trial, call.description);
        const bool sourceFails = trial.sourceFaulted || (trial.findings.empty() && sourceReadsUnsetValues(call, trial));
        if (trial.complete && trial.results) {
            noteHollowResults(start);
        }
        const bool agreesWithOthers = !trial.results || compareWithOthers(references, trial, start, call.description);
        if (sourceFails) {
            blameSource();
        } else if (!agreesWithSource && std::ranges::none_of(trial.findings, isGpuFailure)) {
            findCulprit(start, snapshot);
        }
        return agreesWithSource && agreesWithOthers && m_verdict.diagnostics.empty();
    }

    /// Returns whether they all agree.
    bool compareWithOthers(const std::vector<ForeignReference>& references, const Trial& trial, const CallState& start,
                           const std::string& inputs) {
        bool agree = true;
        for (const ForeignReference& reference : references) {
            auto tensors =
                compareWithForeign(m_compiled.source(), reference, trial, start, m_evidence.ownCheck, m_options);
            agree &= std::ranges::all_of(tensors, [](const Comparison& c) { return c.mismatches == 0; });
            if (!reference.fromScript && tensors.size() < reference.expected.size()) {
                addOnce(m_verdict.notes, fmt::format("A sample of the blocks does not give final values, so they were "
                                                     "not compared with {} (see --budget).",
                                                     reference.name));
            }
            if (!tensors.empty()) {
                m_verdict.results.push_back({reference.name, inputs, std::move(tensors)});
            }
        }
        return agree;
    }

    /// The source agrees with itself where it writes nothing or NaN, which its author may not have meant.
    void noteHollowResults(const CallState& start) {
        const Module& source = m_compiled.source();
        const std::vector<Comparison>& tensors = m_verdict.results.back().tensors;
        for (const std::size_t param : argumentParams(source)) {
            const Buffer& buffer = source.params[param].buffer;
            const auto last = std::find_if(tensors.rbegin(), tensors.rend(), [&](const Comparison& tensor) {
                return buffer && tensor.name == buffer->name;
            });
            if (last == tensors.rend()) {
                continue;
            }
            const std::int64_t size = last->actual.size();
            if (start.isBlank(param) && last->compared < size) {
                addOnce(m_verdict.notes, fmt::format("The source gives no value to {} of the {} elements of '{}'.",
                                                     size - last->compared, size, buffer->name));
            }
            if (last->bothNotANumber > 0 && last->bothNotANumber < last->compared) {
                addOnce(m_verdict.notes, fmt::format("The source gives NaN for {} of the {} elements of '{}'.",
                                                     last->bothNotANumber, size, buffer->name));
            }
        }
    }

    /// The simulator gives poison, a NaN, for what was never set. The GPU then differs, but another simulation agrees.
    bool sourceReadsUnsetValues(const TrialCall& call, const Trial& trial) {
        const auto isSuspect = [&](const Comparison& tensor) {
            const auto expectsNan = [](const Element& worst) { return std::isnan(worst.expected); };
            const bool keepsPoison = trial.complete && tensor.compared < tensor.actual.size();
            return std::ranges::any_of(tensor.worst, expectsNan) ||
                   (!m_program && (tensor.bothNotANumber > 0 || keepsPoison));
        };
        const auto isOnlyNan = [](const Comparison& tensor) { return tensor.compared == tensor.bothNotANumber; };
        const std::vector<Comparison>& tensors = m_verdict.results.back().tensors;
        if (std::ranges::none_of(tensors, isSuspect) && (tensors.empty() || !std::ranges::all_of(tensors, isOnlyNan))) {
            return false;
        }
        const CheckReport report = checkKernel(m_compiled, {{call.call}}, {m_options.settings, "source"}, m_job);
        for (const Finding& finding : report.findings) {
            if (finding.diagnostic.kind == "uninitialized") {
                m_verdict.diagnostics.push_back(finding.diagnostic);
            }
        }
        return !m_verdict.diagnostics.empty();
    }

    void blameSource() {
        m_verdict.culprit = Culprit::Source;
        m_verdict.notes.emplace_back("The source itself fails on the simulator.");
    }

    /// In order rather than by bisection: a later pass may hide an earlier one's mistake, and another bring it back.
    void findCulprit(const CallState& start, std::size_t failedSnapshot) {
        if (!m_options.findCulprit) {
            return;
        }
        if (m_options.cuda) {
            m_verdict.culprit = Culprit::Gpu;
            m_verdict.notes.emplace_back("What ran was the edited CUDA, so no pass is to blame.");
            return;
        }
        bool complete = true;
        const bool allWereTried = m_options.at == "all";
        for (const std::size_t snapshot : snapshotsAt(m_compiled.lowering, "all")) {
            const bool isFailed = !m_program && !changesBetween(snapshot, failedSnapshot);
            const Trial trial =
                isFailed || allWereTried ? Trial{} : runTrial(m_compiled, snapshot, nullptr, start, m_options, m_job);
            complete = complete && trial.complete;
            if (!isFailed && !trial.failed()) {
                continue;
            }
            if (snapshot == 0) {
                blameSource();
                return;
            }
            m_verdict.culprit = Culprit::Pass;
            m_verdict.firstWrongPass = m_compiled.lowering.snapshots[snapshot].pass;
            m_verdict.notes.push_back(fmt::format("The first wrong pass is {}.", m_verdict.firstWrongPass));
            return;
        }
        m_verdict.culprit = Culprit::Gpu;
        m_verdict.notes.push_back(fmt::format("Only the GPU disagrees: every snapshot is right on the simulator{}.",
                                              complete ? "" : ", in the blocks that were sampled"));
    }

    bool changesBetween(std::size_t earlier, std::size_t later) const {
        const auto first = m_compiled.lowering.snapshots.begin() + 1;
        return earlier < later && std::any_of(first + earlier, first + later, std::mem_fn(&Snapshot::changed));
    }

    /// A kernel may count on fresh inputs, such as a zeroed counter, and so fail when it is merely repeated.
    void time(const TrialCall& call) {
        try {
            m_verdict.timing =
                timeKernel(m_compiled.source(), *m_program, call.call.arguments, m_options.settings, m_job);
        } catch (const CompileError& error) {
            m_verdict.notes.push_back(fmt::format("It could not be timed: {}.", error.diagnostic().message));
        }
    }

    const Compiled& m_compiled;
    const Evidence& m_evidence;
    const VerifyOptions& m_options;
    const Job& m_job;
    std::optional<GpuProgram> m_program;
    Verdict m_verdict;
};

}  // namespace

Verdict verifyKernel(const Compiled& compiled, const Evidence& evidence, const VerifyOptions& options, const Job& job) {
    const Evidence callsOnly{.calls = evidence.calls, .ownCheckDetail = "the script ran the kernel without the edit"};
    return Verification(compiled, options.isEdited() ? callsOnly : evidence, options, job).run();
}

}  // namespace tilescope
