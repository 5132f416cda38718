#pragma once

#include "app/gui/model/document.h"
#include "app/gui/model/job_runner.h"
#include "app/gui/model/selection.h"
#include "app/session/load/script.h"

namespace tilescope::gui {

/// The jobs that more than one part of the window asks about.
namespace tags {
inline const std::string load = "load";
inline const std::string compile = "compile";
inline const std::string assemble = "assemble";
inline const std::string saveCapture = "save capture";
inline const std::string compare = "compare";
}  // namespace tags

void addUnlessKnown(std::vector<Diagnostic>& diagnostics, const Diagnostic& another);

/// The open file on its way from text to kernels, to a build and to machine code. Panels read from it and ask it for
/// changes; each change starts jobs, and a signal follows when they have something.
class Workspace : public QObject {
    Q_OBJECT

public:
    Workspace();

    Document& document() { return m_document; }
    Selection& selection() { return m_selection; }
    JobRunner& jobs() { return m_jobs; }

    /// `kernel` is a name or an index. Throws if the file cannot be read.
    void open(LoadRequest request, std::string kernel = {});
    void reload();

    /// A capture shows what it stores, and nothing may run for it unless the user asks. It is null until it is read.
    bool showsCapture() const { return m_showsCapture; }
    const Capture* capture() const { return m_capture.get(); }

    /// What has been found out about the build, here or in its capture. Whoever runs it adds to this.
    Results& results() { return m_results; }

    /// Of the build and its results. `saved` gets a sentence.
    bool canSaveCapture() const;
    void saveCapture(const QString& path, std::function<void(const std::string&)> saved, JobRunner::Failed failed);

    const LoadRequest& request() const { return m_request; }
    void setArch(std::optional<Arch> arch);
    void setDevice(Device device) { m_request.settings.device = device; }
    void setFactory(std::string factory, std::vector<std::pair<std::string, std::string>> arguments);
    void setPassEnabled(const std::string& pass, bool enabled);
    bool isPassEnabled(std::string_view pass) const;
    void showClocks();  // turns record-clocks on, and steps to it

    const std::vector<Module>& kernels() const { return m_kernels; }
    const std::vector<Factory>& factories() const { return m_factories; }
    int kernelIndex() const { return m_kernelIndex; }
    void chooseKernel(int index);

    /// Lowers on from `text` in place of a snapshot. `rejected` gets the error if the text does not parse.
    void editSnapshot(int snapshot, std::string text, std::function<void()> accepted, JobRunner::Failed rejected);
    int editedSnapshot() const { return m_editedSnapshot; }
    void editCuda(std::string text);
    const std::optional<std::string>& editedCuda() const { return m_editedCuda; }
    void dropEdits();

    /// Null until a kernel has loaded. If a later load yields none, the build stays, and is stale.
    const BuildRef& build() const { return m_build; }
    bool isStale() const { return m_build && (m_loadFailed || m_compileFailed); }
    bool awaitsBuild() const;  // a job is under way that will replace it
    const AssemblyRef& assembly() const { return m_assembly; }
    const std::string& whyNoAssembly() const { return m_whyNoAssembly; }

    /// Builds to compare with: one that the user pinned, and that of the last save before the current text.
    void pinBuild();
    const BuildRef& pinnedBuild() const { return m_pinned; }
    const BuildRef& savedBuild() const { return m_saved; }

    std::vector<Diagnostic> problems() const;
    std::size_t findingCount() const { return m_findings.size(); }
    void setFindings(std::vector<Diagnostic> findings);

    /// A line of the open file.
    SourceSpan spanAt(int line) const;

    /// The text of a line of the kernel, in whichever file, without its indentation.
    QString sourceLine(const SourceSpan& span) const;

    /// Passes the script's output on, from a job.
    LoadEvents eventsFor(const JobContext& job);

signals:
    void opened();
    void kernelsChanged();
    void buildChanged();
    void assemblyChanged();
    void baselinesChanged();
    void problemsChanged();
    void scriptPrinted(const QString& text);

    /// A panel asks for another to be brought to the front, by the name that `screenshot --view` takes.
    void viewWanted(const QString& view);

private:
    void addKernel(std::size_t index, Module module);
    void finishLoading(LoadedFile file);
    void watchImported(ImportedFiles files);

    void compileKernel();
    void setBuild(BuildRef build, std::shared_ptr<const CapturedKernel> stored = nullptr);
    void assemble();
    void addBuildProblem(const Diagnostic& problem);

    // In workspace_capture.cpp.
    void loadCapture();
    void showCapturedKernel();
    void showStoredAssembly();
    CapturedKernel shownKernel() const;

    Document m_document;
    Selection m_selection;
    LoadRequest m_request;
    std::string m_wantedKernel;

    ImportedFiles m_imported;
    QFileSystemWatcher m_importedWatcher;
    QTimer m_importedPause;

    std::vector<Module> m_kernels;
    std::vector<Factory> m_factories;
    int m_kernelIndex = -1;
    bool m_foundWanted = false;
    bool m_recordsClocks = false;

    bool m_showsCapture = false;
    std::shared_ptr<const Capture> m_capture;
    std::shared_ptr<const CapturedKernel> m_stored;  // while the build is just that
    Results m_results;

    BuildRef m_build;
    BuildRef m_pinned;
    BuildRef m_saved;
    std::optional<QString> m_savedText;  // set while m_build is that of a saved text
    bool m_loadFailed = false;
    bool m_compileFailed = false;
    int m_editedSnapshot = -1;
    std::optional<std::string> m_editedCuda;
    AssemblyRef m_assembly;
    std::string m_whyNoAssembly;

    std::vector<Diagnostic> m_loadProblems;
    std::vector<Diagnostic> m_buildProblems;
    std::vector<Diagnostic> m_findings;

    JobRunner m_jobs;  // last, so that its jobs end before the rest goes
};

}  // namespace tilescope::gui
