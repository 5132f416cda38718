#include "app/cli/summary.h"

#include "app/cli/reports/findings.h"
#include "app/cli/reports/opinion.h"
#include "app/cli/reports/timing.h"
#include "app/cli/reports/verdict.h"
#include "app/session/timeline/profile.h"

namespace tilescope {

void Summary::add(const ChosenKernel& kernel, const std::string& variant, const Results& results) {
    addJson(kernel.compiled, variant, results);
    say(fmt::format("{}{}", titleOf(kernel), variant.empty() ? "" : ", " + variant));
    m_printed.clear();
    if (const auto& error = kernel.compiled.lowering.error) {
        addProblems({*error});
    }
    if (const auto& verdict = results.verdict) {
        addProblems(verdict->diagnostics);
        if (!m_options.json) {
            printVerdict(*verdict);
        }
        m_allWell = m_allWell && verdict->passed;
    }
    if (const auto& check = results.check) {
        for (const Finding& finding : check->findings) {
            addProblems({finding.diagnostic});
        }
        say("  " + check->summary);
    }
    if (const auto& benchmark = results.benchmark) {
        addProblems(benchmark->diagnostics);
        if (!m_options.json) {
            printBenchmark(*benchmark);
        }
    }
    if (const auto& opinion = results.secondOpinion) {
        say("  second opinion: " + opinion->summary);
        m_allWell = m_allWell && opinion->isWell();
    }
    addTimelines(results);
}

int Summary::finish(const ChosenKernels& chosen) const {
    if (m_options.json) {
        printKernelsJson(m_json, chosen.diagnostics);
    }
    return m_allWell ? chosen.status : exitFailure;
}

void Summary::addJson(const Compiled& compiled, const std::string& variant, const Results& results) {
    m_json.push_back({{"name", compiled.source().name},
                      {"arch", targetOf(compiled.source().arch).name},
                      {"variant", variant},
                      {"lowered", !compiled.lowering.error},
                      {"verify", results.verdict ? jsonOfVerdict(compiled, *results.verdict) : OrderedJson()},
                      {"check", results.check ? jsonOfReport(compiled, *results.check) : OrderedJson()},
                      {"bench", results.benchmark ? jsonOfBenchmark(compiled, *results.benchmark) : OrderedJson()},
                      {"compare", results.secondOpinion ? jsonOfOpinion(*results.secondOpinion) : OrderedJson()},
                      {"timelines", OrderedJson::array()}});
}

void Summary::addProblems(const std::vector<Diagnostic>& problems) {
    for (const Diagnostic& problem : problems) {
        m_allWell = m_allWell && problem.severity != Severity::Error;
        if (m_printed.insert(toString(problem)).second) {
            printDiagnostic(m_options.json ? stderr : stdout, problem, m_options);
        }
    }
}

void Summary::addTimelines(const Results& results) {
    const auto addTimeline = [&](std::size_t launch, const profile::Timeline& timeline) {
        say(fmt::format("  {} timeline of launch {}: {}", nameOf(timeline.basis), launch, timeline.summary));
        m_json.back()["timelines"].push_back(
            {{"launch", launch}, {"basis", nameOf(timeline.basis)}, {"summary", timeline.summary}});
    };
    for (const auto& [launch, modelling] : results.modellings) {
        addProblems(modelling->diagnostics);
        if (modelling->timeline) {
            addTimeline(launch, *modelling->timeline);
        }
    }
    for (const auto& [launch, measurement] : results.measurements) {
        addProblems(measurement->diagnostics);
        if (measurement->timelines) {
            addTimeline(launch, measurement->timelines->block);
            say("  " + measurement->describeProbes());
            m_allWell = m_allWell && measurement->verdict.passed;
        }
    }
}

void Summary::say(const std::string& line) const {
    if (!m_options.json) {
        fmt::print("{}\n", line);
    }
}

}  // namespace tilescope
