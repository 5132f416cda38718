#include "app/gui/model/debugging.h"

#include <QtCore>

#include "app/session/verify/inputs.h"

namespace tilescope::gui {
namespace {

const std::string debugTag = "debug";
constexpr HistoryOptions expansion{.depth = 4, .sourcesPerEntry = 64, .entries = 600};

}  // namespace

std::optional<Breakpoint> parseCondition(const QString& condition) {
    static const QRegularExpression blanksAroundSigns(R"(\s*([=,])=?\s*)");
    static const QRegularExpression term(R"(^(\w+)=(-?\d+)(?:,(\d+))?(?:,(\d+))?,?$)",
                                         QRegularExpression::UseUnicodePropertiesOption);
    Breakpoint breakpoint;
    for (const QString& text : QString(condition).replace(blanksAroundSigns, "\\1").split(' ', Qt::SkipEmptyParts)) {
        const QRegularExpressionMatch match = term.match(text);
        const auto number = [&](int position) { return match.captured(2 + position).toLongLong(); };
        const bool oneNumber = match.lastCapturedIndex() == 2;
        if (match.captured(1) == "block") {
            breakpoint.block = {number(0), number(1), number(2)};
        } else if (oneNumber && match.captured(1) == "warp") {
            breakpoint.warp = static_cast<int>(number(0));
        } else if (oneNumber && breakpoint.variable.empty()) {
            breakpoint.variable = match.captured(1).toStdString();
            breakpoint.value = number(0);
        } else {
            return std::nullopt;
        }
    }
    return breakpoint;
}

Debugging::Debugging(Workspace& workspace) : m_workspace(workspace) {
    connect(&m_workspace.selection(), &Selection::snapshotChanged, this, &Debugging::forget);
    connect(&m_workspace, &Workspace::opened, this, [this] {
        m_breaks.clear();
        emit breaksChanged();
    });
    connect(&m_workspace, &Workspace::buildChanged, this, [this] {
        for (Break& stop : m_breaks) {
            stop.place.id = 0;  // statements are numbered anew, so the line is all that is left
        }
        m_position = {};
        m_inputs.reset();
        forget();
        emit breaksChanged();
    });
}

void Debugging::forget() {
    m_workspace.jobs().cancel(debugTag);
    m_position.step = -1;
    m_position.warp = 0;
    m_stop = nullptr;
    m_history.clear();
    m_remark.clear();
    emit changed();
    emit historyChanged();
}

void Debugging::toggleBreak(const Origin& place) {
    const auto isHere = [&](const Break& stop) {
        const bool sameLine = stop.place.span.line == place.span.line && stop.place.span.file == place.span.file;
        return place.id != 0 && stop.place.id != 0 ? statementFor(stop) == place.id : sameLine;
    };
    if (std::erase_if(m_breaks, isHere) == 0 && place.span.line != 0) {
        m_breaks.push_back({place});
    }
    emit breaksChanged();
}

void Debugging::setCondition(std::size_t index, const QString& condition) {
    m_breaks[index].condition = condition;
}

std::uint32_t Debugging::statementFor(const Break& stop) const {
    const Build& build = *m_workspace.build();
    const std::vector<Origin>& origins = build.steps[m_workspace.selection().snapshot()].after->origins;
    const std::vector<bool> relatives = build.lineage.relativesOf(stop.place.id);
    const auto first = std::ranges::find_if(
        origins, [&](const Origin& origin) { return origin.id < relatives.size() && relatives[origin.id]; });
    return first == origins.end() ? 0 : first->id;
}

bool Debugging::isRunning() const {
    return m_workspace.jobs().isRunning(debugTag);
}

template <typename Work, typename Done>
void Debugging::start(Work work, Done done) {
    if (!m_workspace.build()) {
        return;
    }
    m_remark.clear();
    m_workspace.jobs().restart(
        debugTag,
        [this, work, build = m_workspace.build(), request = m_workspace.request(), kept = m_inputs,
         snapshot = static_cast<std::size_t>(m_workspace.selection().snapshot())](const JobContext& job) {
            const Module& source = build->compiled.source();
            Evidence evidence = kept ? *kept : gatherEvidence(request, source, m_workspace.eventsFor(job), {job.stop});
            evidence.calls = {trialCalls(source, evidence, request.settings).front().call};
            job.post([this, evidence] { m_inputs = evidence; });
            return work(DebugTarget{build->compiled, evidence, snapshot, request.settings}, Job{job.stop});
        },
        [this, done](auto result) {
            done(std::move(result));
            emit changed();
        },
        [this](const Diagnostic& error) {
            m_remark = error.message;
            emit changed();
        });
    emit changed();
}

void Debugging::run(DebugCommand command) {
    if (!isRunning()) {
        request(command, m_position);
    }
}

void Debugging::goTo(const DebugPosition& position) {
    request(position.step < 0 ? DebugCommand::Step : DebugCommand::Show, position);
}

void Debugging::cancel() {
    m_workspace.jobs().cancel(debugTag);
    emit changed();
}

void Debugging::request(DebugCommand command, const DebugPosition& from) {
    DebugRequest request{command, from};
    for (const Break& stop : m_breaks) {
        std::optional<Breakpoint> breakpoint = parseCondition(stop.condition);
        if (!breakpoint) {
            m_remark =
                fmt::format("The condition on line {} is not of the form: block=1,0 warp=2 k=3", stop.place.span.line);
            emit changed();
            return;
        }
        breakpoint->statement = stop.place.id != 0 ? statementFor(stop) : 0;
        breakpoint->line = breakpoint->statement != 0 ? 0 : stop.place.span.line;
        request.breakpoints.push_back(*breakpoint);
    }
    start([request](const DebugTarget& target, const Job& job) { return debugKernel(target, request, job); },
          [this, command](DebugStop stop) {
              if (stop.reason == StopReason::End) {
                  m_remark = command == DebugCommand::RunToNonFinite ? "No NaN or infinity is written from here on."
                             : command == DebugCommand::Continue     ? "The kernel ends without reaching a breakpoint."
                                                                     : "There is no stop in that direction.";
                  return;
              }
              m_position = stop.position;
              m_stop = std::make_shared<const DebugStop>(std::move(stop));
              Focus focus = m_workspace.selection().focus();
              focus.span = m_stop->origin.span;
              focus.statement = m_stop->origin.id;
              focus.cudaLine = 0;
              m_workspace.selection().select(std::move(focus));
          });
}

bool Debugging::canTraceSelection() const {
    const Focus& focus = m_workspace.selection().focus();
    const auto isSelected = [&](const Param& param) { return param.buffer && param.buffer->name == focus.buffer; };
    return focus.element && m_workspace.build() &&
           std::ranges::any_of(m_workspace.build()->compiled.source().params, isSelected);
}

void Debugging::traceSelection() {
    if (!canTraceSelection()) {
        return;
    }
    start(
        [focus = m_workspace.selection().focus()](const DebugTarget& target, const Job& job) {
            return elementHistory(target, focus.buffer, *focus.element, {}, job);
        },
        [this](std::vector<HistoryEntry> entries) {
            m_history = std::move(entries);
            emit historyChanged();
        });
}

void Debugging::expand(std::size_t entry) {
    start([root = m_history[entry]](const DebugTarget& target,
                                    const Job& job) { return expandHistory(target, root, expansion, job); },
          [this, entry](std::vector<HistoryEntry> entries) {
              if (entries.empty()) {
                  return;
              }
              const int depth = m_history[entry].depth;
              const int deeper = depth - entries.front().depth;
              for (HistoryEntry& added : entries) {
                  added.depth += deeper;
              }
              const auto first = m_history.begin() + static_cast<std::ptrdiff_t>(entry);
              const auto end = std::find_if(first + 1, m_history.end(),
                                            [&](const HistoryEntry& next) { return next.depth <= depth; });
              m_history.insert(m_history.erase(first, end), entries.begin(), entries.end());
              emit historyChanged();
          });
}

}  // namespace tilescope::gui
