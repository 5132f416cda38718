#include "app/gui/model/comparing.h"

#include "app/session/analysis/error_map.h"

namespace tilescope::gui {
namespace {

Code cudaOf(const Opinion& side) {
    return {.after = side.cuda.empty() ? nullptr : std::make_shared<const Listing>(listingOf(side.cuda)),
            .syntax = Syntax::Cuda};
}

Comparing::Outcome outcomeOf(const std::shared_ptr<const SecondOpinion>& opinion) {
    if (!opinion) {
        return {.cancelled = true};
    }
    Comparing::Outcome outcome{opinion,
                               opinion->passes.empty() ? nullptr : std::make_shared<const ForeignSteps>(*opinion),
                               cudaOf(opinion->tilescope), cudaOf(opinion->tilelang)};
    for (const Opinion* side : {&opinion->tilelang, &opinion->tilescope}) {
        for (const ReferenceResult& result :
             side->verdict ? std::span(side->verdict->results) : std::span<const ReferenceResult>()) {
            for (const Comparison& tensor : result.tensors) {
                // A capture leaves out the elements of a large tensor.
                if (tensor.mismatches > 0 && std::ssize(tensor.states) == tensor.actual.size()) {
                    const std::shared_ptr<const Comparison> comparison(opinion, &tensor);
                    outcome.outputs.push_back(
                        {fmt::format("{} from {}, on {}", tensor.name, side->compiler, result.inputs), comparison,
                         errorMap(comparison)});
                }
            }
        }
    }
    return outcome;
}

}  // namespace

Comparing::Comparing(Workspace& workspace) : m_workspace(workspace) {
    connect(&m_workspace, &Workspace::buildChanged, this, [this] {
        m_workspace.jobs().cancel(tags::compare);
        m_workspace.results().secondOpinion ? showStored() : setOutcome({});
    });
}

bool Comparing::isRunning() const {
    return m_workspace.jobs().isRunning(tags::compare);
}

/// Asking TileLang takes the script, which is never run for a capture.
void Comparing::showStored() {
    m_stage = "Reading the capture";
    restart([opinion = m_workspace.results().secondOpinion](const JobContext&) {
        if (!opinion) {
            throw UsageError(
                "The capture has no second opinion on this kernel; `compare --save` on the script adds one.");
        }
        return opinion;
    });
}

void Comparing::start() {
    if (m_workspace.showsCapture()) {
        return showStored();
    }
    m_stage = "Starting";
    restart([this, build = m_workspace.build(), request = m_workspace.request()](const JobContext& context) {
        const Job job = context.reportingTo([this](const Progress& progress) {
            m_stage = progress.stage;
            emit progressed();
        });
        const Compiled& compiled = build->compiled;
        const Evidence evidence = gatherEvidence(request, compiled.source(), m_workspace.eventsFor(context), job,
                                                 secondOpinionRuns(request.settings));
        std::optional<SecondOpinion> opinion = askSecondOpinion(request, compiled, evidence, {}, job);
        return opinion ? std::make_shared<const SecondOpinion>(std::move(*opinion)) : nullptr;
    });
}

void Comparing::restart(std::function<std::shared_ptr<const SecondOpinion>(const JobContext&)> getOpinion) {
    m_workspace.jobs().restart(
        tags::compare,
        [getOpinion = std::move(getOpinion)](const JobContext& job) { return outcomeOf(getOpinion(job)); },
        [this](Outcome outcome) { setOutcome(std::move(outcome)); },
        [this](const Diagnostic& error) { setOutcome({.error = error}); });
    setOutcome({});
}

void Comparing::cancel() {
    if (isRunning()) {
        m_workspace.jobs().cancel(tags::compare);
        setOutcome({.cancelled = true});
    }
}

void Comparing::setOutcome(Outcome outcome) {
    m_outcome = std::move(outcome);
    m_workspace.results().update({.secondOpinion = m_outcome.opinion});
    m_workspace.selection().setForeignSteps(m_outcome.steps);
    emit changed();
}

}  // namespace tilescope::gui
