#include "app/session/verify.h"

#include <sstream>

#include "app/session/process/worker.h"
#include "app/session/verify/foreign.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

constexpr std::string_view simulatedSource = "the simulated source";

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
        conclude();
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
        const std::vector<TrialCall> calls =
            trialCalls(m_compiled.source(), m_evidence, m_options.settings.seed, m_options.inputFiles);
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
        m_verdict.results.push_back({std::string(simulatedSource), call.description, std::move(trial.tensors)});
        take(trial);
        bool agreesWithOthers = true;
        for (const ForeignReference& reference : trial.results ? references : std::vector<ForeignReference>{}) {
            auto tensors = compareWithForeign(source, reference, trial, start, m_evidence.ownCheck, m_options);
            agreesWithOthers &= std::ranges::all_of(tensors, [](const Comparison& c) { return c.mismatches == 0; });
            if (!tensors.empty()) {
                m_verdict.results.push_back({reference.name, call.description, std::move(tensors)});
            }
        }
        if (trial.sourceFaulted) {
            blameSource("The source itself fails on the simulator.");
        } else if (!agreesWithSource && std::ranges::none_of(trial.findings, isGpuFailure)) {
            findCulprit(start, snapshot);
        } else if (agreesWithSource && !agreesWithOthers) {
            blameSourceForDisagreeing();
        }
        return agreesWithSource && agreesWithOthers;
    }

    void take(const Trial& trial) {
        m_verdict.complete = m_verdict.complete && trial.complete;
        m_verdict.diagnostics = trial.findings;
        for (const std::string& note : trial.notes) {
            if (std::ranges::count(m_verdict.notes, note) == 0) {
                m_verdict.notes.push_back(note);
            }
        }
        if (trial.repeatable) {
            m_verdict.repeatable = m_verdict.repeatable.value_or(true) && *trial.repeatable;
        }
    }

    void blameSource(std::string note) {
        m_verdict.culprit = Culprit::Source;
        m_verdict.notes.push_back(std::move(note));
    }

    void blameSourceForDisagreeing() {
        if (m_verdict.complete) {
            blameSource("The compiled kernel does what its source says, so the source disagrees with the reference.");
        }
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
        const bool known = m_options.at == "all";
        for (const std::size_t snapshot : snapshotsAt(m_compiled.lowering, "all")) {
            const bool isFailed = !m_program && !changesBetween(snapshot, failedSnapshot);
            const Trial trial =
                isFailed || known ? Trial{} : runTrial(m_compiled, snapshot, nullptr, start, m_options, m_job);
            complete = complete && trial.complete;
            if (!isFailed && !trial.failed()) {
                continue;
            }
            if (snapshot == 0) {
                blameSource("The source itself fails on the simulator.");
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

    void conclude() {
        std::int64_t meaningful = 0;
        std::int64_t size = 0;
        const ReferenceResult* wrong = nullptr;
        for (const ReferenceResult& result : m_verdict.results) {
            for (const Comparison& tensor : result.tensors) {
                meaningful += tensor.compared - tensor.bothNotANumber;
                size += tensor.actual.size();
                wrong = wrong || tensor.mismatches == 0 ? wrong : &result;
            }
        }
        // The figures are those of one reference: the first that disagrees, or else the first that had anything to say.
        const auto hasCompared = [](const ReferenceResult& result) { return !result.tensors.empty(); };
        const auto first = std::ranges::find_if(m_verdict.results, hasCompared);
        const std::string reference = wrong                              ? wrong->reference
                                      : first != m_verdict.results.end() ? first->reference
                                                                         : "";
        addUp(reference);

        const bool vacuous =
            meaningful == 0 && (size > 0 || !m_verdict.complete) && m_evidence.ownCheck != OwnCheck::Passed;
        m_verdict.passed = !m_verdict.cancelled && m_verdict.diagnostics.empty() && !wrong && !vacuous &&
                           m_evidence.ownCheck != OwnCheck::Failed;
        if (!m_verdict.passed && !m_verdict.cancelled && m_verdict.culprit == Culprit::None) {
            m_verdict.culprit = Culprit::Unknown;
            if (m_verdict.diagnostics.empty() && !wrong && !vacuous) {
                blameSourceForDisagreeing();
            }
        }
        const auto faulted = [](const Diagnostic& d) { return d.kind == "gpu-fault" || d.kind == "gpu-hang"; };
        m_verdict.offerCheck =
            std::ranges::any_of(m_verdict.diagnostics, faulted) ||
            (!m_verdict.passed && (m_verdict.repeatable == false || m_verdict.culprit == Culprit::Gpu));
        m_verdict.complete = m_verdict.complete && !m_verdict.cancelled && m_verdict.diagnostics.empty();
        m_verdict.summary = summary(reference, vacuous);
    }

    void addUp(const std::string& reference) {
        for (const ReferenceResult& result : m_verdict.results) {
            for (const Comparison& tensor : result.tensors) {
                if (result.reference == reference) {
                    m_verdict.compared += tensor.compared;
                    m_verdict.mismatches += tensor.mismatches;
                    m_verdict.ties += tensor.ties;
                    m_verdict.largestError = std::max(m_verdict.largestError, tensor.largestError);
                }
            }
        }
    }

    std::string summary(const std::string& reference, bool vacuous) const {
        const Verdict& v = m_verdict;
        if (v.cancelled) {
            return "Cancelled.";
        }
        if (!v.diagnostics.empty()) {
            return v.results.empty() ? "It did not compile or start."
                                     : fmt::format("Failed on {}: {}.", v.deviceName, v.diagnostics.front().message);
        }
        const std::string opening =
            fmt::format("{}{} on {}", v.passed ? "Passed" : "Failed", v.complete ? "" : " (partial)", v.deviceName);
        if (v.mismatches > 0) {
            return fmt::format("{}: {} of {} elements differ from {}.", opening, v.mismatches, v.compared, reference);
        }
        if (v.ownCheck == OwnCheck::Failed) {
            return opening + ": the file's own check fails.";
        }
        if (vacuous) {
            return fmt::format("{}: {}.", opening,
                               v.complete ? "the source gives only NaN or writes nothing, on these inputs"
                                          : "nothing could be compared");
        }
        if (v.compared == 0) {
            return opening +
                   (v.ownCheck == OwnCheck::Passed ? ", by the file's own check alone." : ": it writes no tensor.");
        }
        return fmt::format("{}: {} elements agree with {}{}.", opening, v.compared - v.ties, reference,
                           v.ties > 0 ? fmt::format(", and {} are ties", v.ties) : "");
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
    return Verification(compiled, evidence, options, job).run();
}

}  // namespace tilescope
