#include "app/session/verify/check.h"

#include <algorithm>
#include <cmath>

#include "app/session/process/deadline.h"
#include "app/session/process/worker.h"
#include "app/session/verify/inputs.h"
#include "app/session/verify/simulation.h"
#include "core/ir/text.h"
#include "core/system/lists.h"

namespace tilescope {
namespace {

constexpr double budgetsPerRun = 3;  // the checkers are that much slower than a plain run

/// The blocks of a kernel mostly share their mistakes, so after a finding the rest of a large grid tells little.
constexpr double secondsAfterFinding = 2;

Message check(const Message& request, Caller& caller) {
    const Json& body = request.body;
    const Simulator& simulator = cachedSimulator(body.at("module"), Instrumentation::Checks);
    Deadline deadline(body.at("seconds").get<double>());
    std::atomic<double> firstFinding = INFINITY;
    std::atomic<double> done = 0;
    SimulationOptions options{.seed = body.at("seed"), .stop = deadline.token()};
    options.progress = [&](std::int64_t blocksDone, std::int64_t blockCount) {
        caller.reportProgress(done = static_cast<double>(blocksDone) / static_cast<double>(blockCount));
        if (deadline.elapsed() > firstFinding + secondsAfterFinding) {
            deadline.expire();
        }
    };
    options.onFinding = [&](const Diagnostic& finding) {
        firstFinding = std::min(firstFinding.load(), deadline.elapsed());
        caller.sendEvent(finding);
    };
    options.print = [](std::string_view) {};
    const SimulationResult result = simulator.run(refsOf(request.argumentsAt(body.at("arguments"))), options);
    return {{{"findings", result.findings}, {"complete", result.complete}, {"done", done.load()}}};
}

const WorkerTask checkTask("check", check);

class Checking {
public:
    Checking(const Compiled& compiled, const CheckOptions& options, const Job& job, CheckReport& report)
        : m_compiled(compiled), m_options(options), m_job(job), m_report(report) {}

    void run(const Evidence& evidence) {
        const Module& source = m_compiled.source();
        std::vector<TrialCall> calls;
        for (const std::size_t snapshot : snapshots()) {
            const std::string& pass = m_compiled.lowering.snapshots[snapshot].pass;
            addOnce(m_report.snapshots, pass);
            try {
                calls = trialCalls(source, evidence, m_options.settings);  // holding them saves making them anew
                for (const TrialCall& call : calls) {
                    simulate(snapshot, CallState(source, call.call.arguments));
                }
            } catch (const CompileError& error) {
                add(error.placedAt(source.kernels.empty() ? SourceSpan{} : source.kernels[0].origin.span).diagnostic(),
                    pass);
                m_report.complete = false;
            }
        }
        if (m_compiled.lowering.error) {
            add(*m_compiled.lowering.error, m_compiled.lowering.failedPass);
            m_report.complete = false;
        }
    }

private:
    std::vector<std::size_t> snapshots() const {
        const Lowering& lowering = m_compiled.lowering;
        if (!m_options.at.empty()) {
            return snapshotsAt(lowering, m_options.at);
        }
        const std::size_t last = lowering.snapshots.size() - 1;
        return last == 0 || !lowering.failedPass.empty() ? std::vector<std::size_t>{0}
                                                         : std::vector<std::size_t>{0, last};
    }

    void simulate(std::size_t index, const CallState& start) {
        const Snapshot& snapshot = m_compiled.lowering.snapshots[index];
        Message request;
        request.body = {{"module", printModule(snapshot.module)},
                        {"arguments", request.attach(start.forkFor(m_compiled.source(), snapshot.module).arguments())},
                        {"seed", m_options.settings.seed},
                        {"seconds", budgetsPerRun * m_options.settings.budgetSeconds}};
        const auto onFinding = [&](const Json& finding) { add(finding, snapshot.pass); };
        const std::string stage = index == 0 ? "Checking the source" : "Checking the kernel after " + snapshot.pass;
        const Json answer = checkTask(std::move(request), stage, m_job, onFinding).body;
        std::ranges::for_each(answer.at("findings"), onFinding);
        if (answer.at("complete") == false) {
            m_report.complete = false;
            m_report.leastShare = std::min(m_report.leastShare, answer.at("done").get<double>());
        }
    }

    /// One mistake shows in every call and every later snapshot.
    void add(const Diagnostic& diagnostic, const std::string& snapshot) {
        const bool known = std::ranges::any_of(m_report.findings, [&](const Finding& other) {
            const Diagnostic& earlier = other.diagnostic;
            const auto isHere = [&](const Note& note) { return note.span.line == diagnostic.span.line; };
            return earlier.kind == diagnostic.kind &&
                   (earlier.span.line == diagnostic.span.line ||
                    (other.snapshot != snapshot && std::ranges::any_of(earlier.notes, isHere)));
        });
        if (!known) {
            m_report.findings.push_back({diagnostic, snapshot});
            if (m_options.onFinding) {
                m_options.onFinding(m_report.findings.back());
            }
        }
    }

    const Compiled& m_compiled;
    const CheckOptions& m_options;
    const Job& m_job;
    CheckReport& m_report;
};

std::string summaryOf(const CheckReport& report) {
    const std::size_t count = report.findings.size();
    std::string text = count == 0 ? "No findings" : fmt::format("{} finding{}", count, count == 1 ? "" : "s");
    if (report.snapshots.size() > 2) {
        text += fmt::format(" in {} snapshots", report.snapshots.size());
    } else {
        for (std::string_view joint = " "; const std::string& snapshot : report.snapshots) {
            text += fmt::format("{}{}", std::exchange(joint, " and "),
                                snapshot == "source" ? "in the source" : "after " + snapshot);
        }
    }
    if (report.cancelled) {
        return text + "; the check was cancelled, so it is partial.";
    }
    if (!report.complete && count == 0) {
        return text + fmt::format("; the check is partial: it reached {:.0f}% of the blocks (see --budget).",
                                  std::floor(100 * report.leastShare));
    }
    return text + (report.complete ? "." : "; the check is partial, so there may be more.");
}

}  // namespace

CheckReport checkKernel(const Compiled& compiled, const Evidence& evidence, const CheckOptions& options, const Job& job,
                        CheckReport report) {
    try {
        if (report.snapshots.empty() || !evidence.calls.empty()) {
            Checking(compiled, options, job, report).run(evidence);
        }
    } catch (const Cancelled&) {
        report.cancelled = true;
        report.complete = false;
    }
    if (evidence.callError && report.findings.empty()) {
        report.findings.push_back({*evidence.callError, compiled.lowering.snapshots.back().pass});
        if (options.onFinding) {
            options.onFinding(report.findings.back());
        }
    }
    report.summary = summaryOf(report);
    return report;
}

}  // namespace tilescope
