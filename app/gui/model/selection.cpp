#include "app/gui/model/selection.h"

#include <algorithm>

namespace tilescope::gui {

bool Focus::picksElementOf(const std::string& name, const Shape& shape) const {
    const auto isInside = [](std::int64_t index, std::int64_t extent) { return index >= 0 && index < extent; };
    return element && buffer == name && std::ranges::equal(*element, shape, isInside);
}

void Selection::setBuild(BuildRef build) {
    m_build = std::move(build);
    if (!m_build) {
        m_pass.clear();
        m_snapshot = 0;
        select({});
        return;
    }
    const int found = m_pass.empty() ? 0 : m_build->snapshotNamed(m_pass);
    m_snapshot = found >= 0 ? found : static_cast<int>(m_build->steps.size()) - 1;

    // Statements and CUDA lines are numbered anew in each build.
    m_focus.statement = 0;
    m_focus.cudaLine = 0;
    m_statementLine = m_build->lineage.statementLine(m_focus.span.file, m_focus.span.line);
}

void Selection::select(Focus focus, const QObject* picker) {
    m_focus = std::move(focus);
    m_picker = picker;
    if (m_build) {
        m_statementLine = m_build->lineage.statementLine(m_focus.span.file, m_focus.span.line);
        m_relatives = m_build->lineage.relativesOf(m_focus.statement);
    }
    emit focusChanged();
}

bool Selection::lights(const Origin& origin) const {
    if (m_focus.statement != 0) {
        return origin.id < m_relatives.size() && m_relatives[origin.id];
    }
    return m_focus.span.line != 0 && origin.span.line == m_statementLine && origin.span.file == m_focus.span.file;
}

void Selection::setSnapshot(int snapshot) {
    if (snapshot >= 0) {
        setForeignStep(-1);
    }
    if (m_build && snapshot >= 0 && snapshot < std::ssize(m_build->steps) && snapshot != m_snapshot) {
        m_snapshot = snapshot;
        m_pass = m_build->snapshots()[snapshot].pass;
        emit snapshotChanged();
    }
}

void Selection::seekPass(std::string_view pass) {
    setSnapshot(m_build ? m_build->snapshotNamed(pass) : -1);
    m_pass = pass;
}

void Selection::step(int direction) {
    if (m_foreignStep >= 0) {
        int next = m_foreignStep + direction;
        while (next < std::ssize(m_foreignSteps->steps) && m_foreignSteps->isIdle(next)) {
            next += direction;
        }
        setForeignStep(std::max(next, 0));
        return;
    }
    int next = m_snapshot + direction;
    while (m_build && next > 0 && next < std::ssize(m_build->steps) && !m_build->snapshots()[next].changed) {
        next += direction;
    }
    setSnapshot(next);
}

void Selection::setForeignSteps(ForeignStepsRef steps) {
    if (steps != m_foreignSteps) {
        m_foreignSteps = std::move(steps);
        m_foreignStep = -1;
        emit snapshotChanged();
    }
}

void Selection::setForeignStep(int step) {
    if (m_foreignSteps && step < std::ssize(m_foreignSteps->steps) && step != m_foreignStep) {
        m_foreignStep = step;
        emit snapshotChanged();
    }
}

}  // namespace tilescope::gui
