#include "app/gui/panels/panel.h"

#include <QtWidgets>

namespace tilescope::gui {

Panel::Panel(Workspace& workspace) : m_workspace(workspace), m_selection(workspace.selection()), m_dark(theme().dark) {
    connect(&m_workspace, &Workspace::buildChanged, this, &Panel::refresh);
    connect(&m_selection, &Selection::snapshotChanged, this, [this] { fallBehind(Behind::Snapshot); });
    connect(&m_selection, &Selection::focusChanged, this, [this] { fallBehind(Behind::Focus); });
}

void Panel::setInSight(bool inSight) {
    m_inSight = inSight;
    fallBehind(Behind::Nothing);
}

void Panel::refresh() {
    fallBehind(Behind::Build);
}

void Panel::fallBehind(Behind behind) {
    m_behind = std::max(m_behind, behind);
    if (!m_inSight) {
        return;
    }
    const Behind missed = std::exchange(m_behind, Behind::Nothing);
    if (missed >= Behind::Build) {
        showBuild();
    }
    if (missed >= Behind::Snapshot) {
        showSnapshot();
    }
    if (missed >= Behind::Focus) {
        // A new build keeps the position; all else that happened elsewhere is brought into view.
        showFocus(behind == Behind::Focus ? m_selection.picker() != this : behind != Behind::Build);
    }
}

void Panel::changeEvent(QEvent* event) {
    QWidget::changeEvent(event);
    if (event->type() == QEvent::PaletteChange && std::exchange(m_dark, theme().dark) != theme().dark) {
        QMetaObject::invokeMethod(this, &Panel::refresh, Qt::QueuedConnection);
    }
}

QString Panel::linkTo(Prose& prose, const Origin& origin) {
    const SourceSpan& span = origin.span;
    if (span.line == 0) {
        return {};
    }
    const bool onlyFile = build() && build()->sources.size() == 1 && build()->sources.contains(span.file);
    const bool here = span.file == m_workspace.spanAt(0).file || onlyFile;
    const QString place = here ? "line&nbsp;" : QFileInfo(qs(span.file)).fileName().toHtmlEscaped() + ':';
    return prose.link(place + QString::number(span.line),
                      [this, origin] { m_selection.select({.span = origin.span, .statement = origin.id}); });
}

QString Panel::describe(Prose& prose, const Diagnostic& diagnostic) {
    const bool error = diagnostic.severity == Severity::Error;
    const auto words = [](const std::string& text) { return html(text).replace('\n', "<br>"); };
    QString text = "<p style='margin:0 0 2px 0'><b>" +
                   colored((error ? "✖ " : "▲ ") + html(diagnostic.kind), error ? theme().error : theme().warning) +
                   "</b> &nbsp;" + linkTo(prose, {diagnostic.span}) + " &nbsp;" + words(diagnostic.message) + "</p>";
    for (const Note& note : diagnostic.notes) {
        text += "<p style='margin:0 0 2px 18px'>" + linkTo(prose, {note.span}) + " &nbsp;" +
                colored(words(note.message), theme().faint) + "</p>";
    }
    return text;
}

QString Panel::describe(Prose& prose, const Decisions& decisions) {
    QString text = "<table cellspacing='0' cellpadding='1'>";
    for (const Decision& decision : decisions) {
        const QString subject = html(decision.subject);
        const auto selectBuffer = [this, decision] {
            m_selection.select({.span = decision.origin.span, .buffer = decision.subject});
        };
        text += "<tr><td style='padding-right:10px'>" + linkTo(prose, decision.origin) + "</td><td><b>" +
                (build()->bufferNames.contains(decision.subject) ? prose.link(subject, selectBuffer) : subject) +
                "</b>: " + html(decision.choice) +
                (decision.reason.empty() ? "" : colored(" – " + html(decision.reason), theme().faint)) + "</td></tr>";
    }
    return text + "</table>";
}

void Panel::listLaunches(QComboBox& launches) const {
    const int chosen = launches.currentIndex();
    launches.clear();
    for (std::size_t i = 0; build() && i < build()->memory.size(); ++i) {
        launches.addItem(qformat("Launch {}: {}", i + 1, build()->compiled.source().kernels[i].name));
    }
    launches.setCurrentIndex(chosen >= 0 && chosen < launches.count() ? chosen : 0);
    launches.setVisible(launches.count() > 1);
}

}  // namespace tilescope::gui
