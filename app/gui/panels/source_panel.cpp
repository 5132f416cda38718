// The file's text, with errors, costly accesses and breakpoints in the gutter. Other files that the kernel has code
// in get tabs beside it, and are read-only.

#include <QtWidgets>

#include "app/gui/model/debugging.h"
#include "app/gui/panels/panels.h"
#include "app/gui/widgets/editor.h"
#include "app/gui/widgets/find_bar.h"
#include "app/session/analysis/access_map.h"

namespace tilescope::gui {
namespace {

constexpr int linesAboveKernel = 3;

/// A single & would mark a shortcut.
QString tabTitleOf(std::string_view path) {
    return QFileInfo(qs(path)).fileName().replace("&", "&&");
}

class SourcePanel : public Panel {
public:
    SourcePanel(Workspace& workspace, Debugging& debugging)
        : Panel(workspace), m_document(workspace.document()), m_debugging(debugging) {
        m_files->setObjectName("files");
        m_files->setDocumentMode(true);
        m_files->setTabBarAutoHide(true);
        m_editor = addFile({});
        m_editor->setObjectName("source");
        m_banner = makeRow({m_state, makeButton("Save", "Write the file (Ctrl+S)", [this] { save(); }),
                            makeButton("Discard", "Go back to the file on disk; Undo brings the edits back",
                                       [this] { m_document.revert(); })});
        m_banner->hide();
        auto* findBar =
            new FindBar(this, m_files, [this](const QString& text, int way) { return current().find(text, way); });
        makeColumn({m_files, findBar, m_banner}, m_files, this);
        m_files->setFocusProxy(m_editor);
        setFocusProxy(m_editor);

        addShortcut(this, Qt::Key_F9, [this] { toggleBreak(current().textCursor().blockNumber() + 1); });
        connect(m_editor, &Editor::edited, this, [this] { m_document.edit(m_editor->text()); });
        connect(&m_debugging, &Debugging::breaksChanged, this, &SourcePanel::showBreaks);
        connect(&m_document, &Document::replaced, this, &SourcePanel::showText);
        connect(&m_document, &Document::stateChanged, this, &SourcePanel::showState);
        connect(&m_workspace, &Workspace::problemsChanged, this, &SourcePanel::refresh);
    }

private:
    struct File {
        std::string_view path;
        Editor* editor = nullptr;
        std::map<int, QString> viewForMark;  // the view that says more about the mark on a line
    };

    Editor& current() const { return *m_shown[m_files->currentIndex()].editor; }
    SourceSpan spanAt(int line) const { return {.file = m_shown[m_files->currentIndex()].path, .line = line}; }

    Editor* addFile(std::string_view path) {
        auto* editor = new Editor(Syntax::Python);
        editor->setReadOnly(true);
        m_shown.push_back({path, editor});
        m_files->addTab(editor, tabTitleOf(path));
        connect(editor, &Editor::picked, this, &SourcePanel::pick);
        connect(editor, &Editor::markClicked, this, &SourcePanel::followMark);
        connect(editor, &Editor::numberClicked, this, &SourcePanel::toggleBreak);
        return editor;
    }

    void showText() {
        const std::string_view path = m_workspace.spanAt(0).file;
        if (std::exchange(m_shown.front().path, path) == path) {
            m_editor->replaceText(m_document.text());
        } else {
            m_editor->startText(m_document.text());
            m_files->setTabText(0, tabTitleOf(path));
            m_kernelInView.reset();
        }
        m_editor->setReadOnly(!m_document.isEditable());
    }

    void showState() {
        m_banner->setVisible(m_document.isModified());
        m_state->setText(m_document.isMissing()      ? "The file is gone from the disk. Save makes it again."
                         : m_document.isInConflict() ? "The file changed on disk too. Save replaces it with this text."
                                                     : "Edited; not saved");
        m_state->setStyleSheet(m_document.isMissing() || m_document.isInConflict() ? "color: " + theme().error.name()
                                                                                   : "");
    }

    void save() {
        if (const QString error = m_document.save(); !error.isEmpty()) {
            m_state->setText("Cannot save: " + error);
        }
    }

    void showBuild() override {
        listOtherFiles();
        for (File& file : m_shown) {
            showMarks(file);
        }
        showBreaks();
        scrollToKernel();
    }

    void listOtherFiles() {
        auto wanted = build() ? build()->sources : decltype(Build::sources){};
        wanted.erase(m_shown.front().path);
        for (auto tab = std::ssize(m_shown) - 1; tab > 0; --tab) {
            if (!wanted.contains(m_shown[tab].path)) {
                delete m_shown[tab].editor;
                m_shown.erase(m_shown.begin() + tab);
            }
        }
        for (const auto& [path, text] : wanted) {
            const auto known = std::ranges::find(m_shown, path, &File::path);
            if (Editor* editor = known == m_shown.end() ? addFile(path) : known->editor; editor->text() != text) {
                editor->replaceText(text);
            }
        }
    }

    void showMarks(File& file) const {
        std::map<int, Editor::Mark> marks;
        file.viewForMark.clear();
        const auto mark = [&](const SourceSpan& span, bool error, const std::string& tip, const QString& view) {
            if (span.file == file.path && span.line > 0) {
                Editor::Mark& onLine = marks[span.line];
                onLine.error |= error;
                onLine.tip += onLine.tip.contains(qs(tip)) ? "" : (onLine.tip.isEmpty() ? "" : "\n") + qs(tip);
                file.viewForMark.try_emplace(span.line, view);
            }
        };
        for (const Diagnostic& problem : m_workspace.problems()) {
            mark(problem.span, problem.severity == Severity::Error, problem.message, "problems");
            for (const Note& note : problem.notes) {
                mark(note.span, false, note.message, "problems");
            }
        }
        for (std::size_t i = 0; build() && !m_workspace.isStale() && i < build()->accesses.size(); ++i) {
            const auto& [site, worst, cost] = build()->accesses[i];
            if (site.buffer->scope == Scope::Shared && cost.excess() > 0) {
                mark(site.origin.span, false,
                     fmt::format("Bank conflict in the {} of {}: {}", instructionOf(site), site.buffer->name,
                                 describeCost(site, cost)),
                     "banks");
            }
        }
        file.editor->setMarks(std::move(marks));
    }

    /// When a file opens or another kernel is chosen: past the imports to the kernel, or to the first error.
    void scrollToKernel() {
        const int kernel = build() ? m_workspace.kernelIndex() : -1;
        if (m_editor->hasFocus() || (build() && m_workspace.jobs().isRunning(tags::compile)) ||
            (m_kernelInView == kernel && build())) {
            return;
        }
        m_kernelInView = kernel;
        if (build() && !build()->compiled.source().kernels.empty()) {
            const SourceSpan& span = build()->compiled.source().kernels.front().origin.span;
            if (Editor* editor = bringUp(span.file)) {
                editor->verticalScrollBar()->setValue(span.line - 1 - linesAboveKernel);
            }
        }
        const std::vector<Diagnostic> problems = m_workspace.problems();
        if (const auto error = std::ranges::find(problems, Severity::Error, &Diagnostic::severity);
            error != problems.end()) {
            reveal(error->span);
        }
    }

    Editor* bringUp(std::string_view path) {
        const auto file = std::ranges::find(m_shown, path, &File::path);
        if (file == m_shown.end()) {
            return nullptr;
        }
        m_files->setCurrentWidget(file->editor);
        return file->editor;
    }

    void reveal(const SourceSpan& span) {
        if (Editor* editor = span.line > 0 ? bringUp(span.file) : nullptr) {
            editor->revealLine(span.line);
        }
    }

    void showFocus(bool revealed) override {
        for (const File& file : m_shown) {
            file.editor->light(focus().span.file == file.path ? focus().span.line : 0,
                               qs(focus().buffer).section('#', 0, 0));
        }
        if (revealed && m_selection.picker() != this) {
            reveal(focus().span);
        }
    }

    void pick(int line, const QString& word) {
        const bool isBuffer = build() && build()->bufferNames.contains(word.toStdString());
        select({.span = spanAt(line), .buffer = isBuffer ? word.toStdString() : ""});
    }

    void followMark(int line) {
        pick(line, {});
        emit m_workspace.viewWanted(m_shown[m_files->currentIndex()].viewForMark.at(line));
    }

    void toggleBreak(int line) {
        m_debugging.toggleBreak({spanAt(build() ? build()->lineage.statementLine(spanAt(line).file, line) : line)});
    }

    void showBreaks() {
        for (const File& file : m_shown) {
            std::set<int> lines;
            for (const Debugging::Break& stop : m_debugging.breaks()) {
                if (stop.place.span.file == file.path) {
                    lines.insert(stop.place.span.line);
                }
            }
            file.editor->setBreakpoints(std::move(lines));
        }
    }

    Document& m_document;
    Debugging& m_debugging;
    QTabWidget* m_files = new QTabWidget;
    std::vector<File> m_shown;  // one for each tab; the first is the open file
    Editor* m_editor = nullptr;
    QLabel* m_state = makeLabel();
    QWidget* m_banner = nullptr;
    std::optional<int> m_kernelInView;
};

}  // namespace

Panel* makeSourcePanel(Workspace& workspace, Debugging& debugging) {
    return new SourcePanel(workspace, debugging);
}

}  // namespace tilescope::gui
