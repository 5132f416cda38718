#include "app/gui/model/runs.h"

#include <QtCore>

#include "app/session/analysis/error_map.h"

namespace tilescope::gui {
namespace {

const std::string runTag = "run";

Runs::Outcome outcomeOf(std::shared_ptr<const Verdict> verdict) {
    Runs::Outcome outcome{.verdict = std::move(verdict)};
    outcome.diagnostics = outcome.verdict->diagnostics;
    for (const ReferenceResult& result : outcome.verdict->results) {
        for (const Comparison& tensor : result.tensors) {
            if (std::ssize(tensor.states) != tensor.actual.size()) {
                outcome.unmapped.insert(tensor.name);
                continue;
            }
            const std::shared_ptr<const Comparison> comparison(outcome.verdict, &tensor);
            outcome.outputs.push_back(
                {fmt::format("{} against {}, on {}", tensor.name, result.reference, result.inputs), comparison,
                 errorMap(comparison)});
        }
    }
    return outcome;
}

/// See Runs::setReferences.
VerifyOptions withReferences(VerifyOptions options, const QString& references, const QDir& folder) {
    const auto path = [&](const QString& text) { return folder.absoluteFilePath(text.trimmed()).toStdString(); };
    for (const QString& reference : references.split(',')) {
        if (reference.contains('=')) {
            options.expectedFiles[reference.section('=', 0, 0).trimmed().toStdString()] =
                path(reference.section('=', 1));
        } else if (reference.trimmed().isEmpty()) {
            continue;
        } else if (!reference.contains(':') || !options.referenceFunction.empty()) {
            throw UsageError(
                fmt::format("cannot also compare with '{}': give one FILE:FUNCTION, and any number of NAME=FILE.npy",
                            reference.trimmed().toStdString()));
        } else {
            options.referenceFunction = path(reference);
        }
    }
    return options;
}

}  // namespace

Runs::Runs(Workspace& workspace) : m_workspace(workspace) {
    connect(&m_workspace, &Workspace::buildChanged, this, [this] {
        m_workspace.jobs().cancel(runTag);
        m_outcome = {};
        showStored();
        emit changed();
    });
}

void Runs::showStored() {
    const Results& results = m_workspace.results();
    if (!results.verdict && !results.check) {
        return;
    }
    m_progress = {"Reading the capture"};
    m_workspace.jobs().restart(
        runTag, [verdict = results.verdict](const JobContext&) { return verdict ? outcomeOf(verdict) : Outcome{}; },
        [this, check = results.check](Outcome outcome) {
            m_outcome = std::move(outcome);
            m_outcome.verdictIsStored = m_outcome.checkIsStored = true;
            check ? takeReport(check) : announce();
        });
}

void Runs::takeReport(const std::shared_ptr<const CheckReport>& report) {
    m_workspace.results().check = report;
    m_outcome.check = *report;
    for (const Finding& finding : report->findings) {
        addUnlessKnown(m_outcome.diagnostics, finding.diagnostic);
    }
    announce();
}

bool Runs::canStart() const {
    return m_workspace.build() && !m_workspace.isStale() && !isRunning() &&
           !m_workspace.jobs().isRunning(tags::compare);  // two at once would spoil each other's times
}

bool Runs::isRunning() const {
    return m_workspace.jobs().isRunning(runTag);
}

Job Runs::follow(const JobContext& job) {
    return job.reportingTo([this](const Progress& progress) {
        m_progress = progress;
        emit progressed();
    });
}

void Runs::verify() {
    m_outcome = {};
    m_workspace.results().verdict = nullptr;
    m_progress = {"Starting"};
    const VerifyOptions basics{.settings = m_workspace.request().settings,
                               .cuda = m_workspace.editedCuda(),
                               .editedSnapshot = m_workspace.editedSnapshot() > 0};
    m_workspace.jobs().restart(
        runTag,
        [this, build = m_workspace.build(), request = m_workspace.request(), basics,
         references = m_references](const JobContext& job) {
            const VerifyOptions options = withReferences(basics, references, QFileInfo(request.file).dir());
            const Evidence evidence =
                gatherEvidence(request, build->compiled.source(), m_workspace.eventsFor(job), follow(job));
            return outcomeOf(shared(verifyKernel(build->compiled, evidence, options, follow(job))));
        },
        [this](Outcome outcome) {
            m_outcome = std::move(outcome);
            m_workspace.results().verdict = m_outcome.verdict;
            announce();
        },
        [this](const Diagnostic& error) { addDiagnostic(error); });
    announce();
}

void Runs::check() {
    m_outcome.check.reset();
    m_outcome.checkIsStored = false;
    m_outcome.cancelled = false;
    m_outcome.diagnostics = m_outcome.verdict ? m_outcome.verdict->diagnostics : std::vector<Diagnostic>{};
    m_progress = {"Starting"};
    m_workspace.jobs().restart(
        runTag,
        [this, build = m_workspace.build(), request = m_workspace.request()](const JobContext& job) {
            const Evidence evidence =
                gatherEvidence(request, build->compiled.source(), m_workspace.eventsFor(job), follow(job));
            const auto onFinding = [&](const Finding& finding) {
                job.post([this, finding] { addDiagnostic(finding.diagnostic); });
            };
            return checkKernel(build->compiled, evidence, {.settings = request.settings, .onFinding = onFinding},
                               follow(job));
        },
        [this](CheckReport report) { takeReport(shared(std::move(report))); },
        [this](const Diagnostic& error) { addDiagnostic(error); });
    announce();
}

void Runs::cancel() {
    if (isRunning()) {
        m_workspace.jobs().cancel(runTag);
        m_outcome.cancelled = true;
        announce();
    }
}

void Runs::addDiagnostic(const Diagnostic& diagnostic) {
    addUnlessKnown(m_outcome.diagnostics, diagnostic);
    announce();
}

void Runs::announce() {
    m_workspace.setFindings(m_outcome.diagnostics);
    emit changed();
}

}  // namespace tilescope::gui
