#include "app/gui/model/workspace.h"

#include <QtCore>

#include "app/session/process/warm_python.h"
#include "app/session/timeline/clocks.h"

namespace tilescope::gui {
namespace {

constexpr int importedPauseMs = 30;  // editors save in several steps

BuildRef buildOf(Compiled compiled, bool recordsClocks, const Capture* capture = nullptr) {
    return std::make_shared<const Build>(recordsClocks ? profile::withClocks(std::move(compiled)) : std::move(compiled),
                                         capture);
}

}  // namespace

void addUnlessKnown(std::vector<Diagnostic>& diagnostics, const Diagnostic& another) {
    if (std::ranges::none_of(diagnostics,
                             [&](const Diagnostic& known) { return toString(known) == toString(another); })) {
        diagnostics.push_back(another);
    }
}

Workspace::Workspace() {
    keepPythonWarm();
    connect(&m_document, &Document::settled, this, &Workspace::reload);
    connect(&m_document, &Document::stateChanged, this, [this] {
        if (!m_document.isModified() && m_request.text == m_document.text().toStdString() && m_jobs.isIdle()) {
            m_savedText = m_document.text();  // what is built has just been saved
        }
    });
    m_importedPause.setSingleShot(true);
    m_importedPause.setInterval(importedPauseMs);
    connect(&m_importedWatcher, &QFileSystemWatcher::fileChanged, &m_importedPause, qOverload<>(&QTimer::start));
    connect(&m_importedWatcher, &QFileSystemWatcher::directoryChanged, &m_importedPause, qOverload<>(&QTimer::start));
    connect(&m_importedPause, &QTimer::timeout, this, [this] {
        if (anyHasChanged(m_imported)) {
            reload();
        }
    });
    connect(&m_jobs, &JobRunner::failed, this, &Workspace::addBuildProblem);
}

void Workspace::open(LoadRequest request, std::string kernel) {
    const QString path = QString::fromStdString(request.file);
    const bool opensCapture = isCapture(request.file) && QFileInfo::exists(path);
    opensCapture ? m_document.present(path, path, {}) : m_document.open(path);
    m_showsCapture = opensCapture;
    m_capture = nullptr;
    m_request = std::move(request);
    m_request.file = m_document.path().toStdString();
    m_wantedKernel = std::move(kernel);
    m_kernels.clear();
    m_factories.clear();
    m_loadProblems.clear();
    m_imported.clear();
    m_kernelIndex = -1;
    m_editedSnapshot = -1;
    m_loadFailed = false;
    m_saved = nullptr;
    m_savedText.reset();
    m_jobs.cancel(tags::compile);
    setBuild(nullptr);
    emit opened();
    emit kernelsChanged();
    reload();
}

LoadEvents Workspace::eventsFor(const JobContext& job) {
    return {.onOutput = [this, post = job.post](std::string_view text) {
        post([this, copy = QString::fromUtf8(text)] { emit scriptPrinted(copy); });
    }};
}

void Workspace::reload() {
    m_request.text = m_document.isModified() ? std::optional(m_document.text().toStdString()) : std::nullopt;
    m_foundWanted = false;
    if (m_showsCapture) {
        return loadCapture();
    }
    m_jobs.restart(
        tags::load,
        [this, request = m_request](const JobContext& job) {
            LoadEvents events = eventsFor(job);
            events.onKernel = [&](std::size_t index, const Module& module) {
                job.post([this, index, module] { addKernel(index, module); });
                return true;
            };
            events.onFactories = [&](const std::vector<Factory>& factories) {
                job.post([this, factories] {
                    m_factories = factories;
                    emit kernelsChanged();
                });
            };
            return loadFile(request, events, {.stop = job.stop});
        },
        [this](LoadedFile file) { finishLoading(std::move(file)); },
        [this](const Diagnostic& error) { finishLoading({.diagnostics = {error}}); });
}

void Workspace::addKernel(std::size_t index, Module module) {
    m_kernels.resize(std::max(m_kernels.size(), index + 1));
    m_kernels[index] = std::move(module);
    if (!m_foundWanted && isKernelNamed(m_wantedKernel, index, m_kernels[index], m_factories)) {
        m_foundWanted = true;
        m_loadFailed = false;
        m_loadProblems.clear();  // those of the last load, and this one may run on for long
        m_kernelIndex = static_cast<int>(index);
        compileKernel();
    }
    emit kernelsChanged();
}

/// Their folders too, since saving by renaming ends the watch on a file.
void Workspace::watchImported(ImportedFiles files) {
    if (const QStringList old = m_importedWatcher.files() + m_importedWatcher.directories(); !old.isEmpty()) {
        m_importedWatcher.removePaths(old);
    }
    m_imported = std::move(files);
    for (const auto& [file, time] : m_imported) {
        m_importedWatcher.addPaths({QString::fromStdString(file), QString::fromStdString(file.parent_path())});
    }
    m_importedPause.start();  // one may have changed while the script ran
}

void Workspace::finishLoading(LoadedFile file) {
    watchImported(std::move(file.imported));
    m_loadProblems = std::move(file.diagnostics);
    m_loadFailed = file.kernels.empty();
    if (!file.factories.empty() || !file.kernels.empty()) {
        m_factories = std::move(file.factories);
    }
    if (!file.kernels.empty()) {
        m_kernels.clear();
        for (LoadedKernel& kernel : file.kernels) {
            m_kernels.push_back(std::move(kernel.module));
        }
        if (!m_foundWanted) {
            // A factory may leave the kernel itself to a helper elsewhere.
            const bool byFactory = std::ranges::count(m_factories, m_wantedKernel, &Factory::name) > 0;
            if (!byFactory && m_kernelIndex < 0) {
                m_loadProblems.push_back({.kind = "usage",
                                          .message = fmt::format("the file made no kernel '{}'; showing '{}'",
                                                                 m_wantedKernel, m_kernels.front().name),
                                          .severity = Severity::Warning});
            }
            m_kernelIndex = byFactory ? static_cast<int>(m_kernels.size()) - 1 : 0;
            compileKernel();
        }
    }
    emit kernelsChanged();
    emit problemsChanged();
}

void Workspace::chooseKernel(int index) {
    m_wantedKernel = std::to_string(index);
    m_kernelIndex = index;
    compileKernel();
}

void Workspace::setArch(std::optional<Arch> arch) {
    m_request.settings.arch = arch;
    reload();  // the script may ask which target it has
}

void Workspace::setFactory(std::string factory, std::vector<std::pair<std::string, std::string>> arguments) {
    m_request.factory = std::move(factory);
    m_request.arguments = std::move(arguments);
    m_wantedKernel = m_request.factory;
    reload();
}

void Workspace::setPassEnabled(const std::string& pass, bool enabled) {
    std::erase(m_request.settings.disabledPasses, pass);
    if (pass == profile::recordClocksPass.name) {
        m_recordsClocks = enabled;
    } else if (!enabled) {
        m_request.settings.disabledPasses.push_back(pass);
    }
    compileKernel();
}

bool Workspace::isPassEnabled(std::string_view pass) const {
    return pass == profile::recordClocksPass.name ? m_recordsClocks
                                                  : std::ranges::count(m_request.settings.disabledPasses, pass) == 0;
}

void Workspace::showClocks() {
    m_selection.seekPass(profile::recordClocksPass.name);
    if (!m_recordsClocks) {
        setPassEnabled(std::string(profile::recordClocksPass.name), true);
    }
}

void Workspace::compileKernel() {
    if (m_kernelIndex < 0) {
        return;
    }
    if (m_showsCapture) {
        return showCapturedKernel();
    }
    m_jobs.restart(
        tags::compile,
        [module = m_kernels[m_kernelIndex], disabled = m_request.settings.disabledPasses, clocks = m_recordsClocks](
            const JobContext&) { return buildOf(compile(module, {.disabledPasses = disabled}), clocks); },
        [this, saved = m_request.text ? std::nullopt : std::optional(m_document.text())](BuildRef build) {
            if (m_savedText && m_savedText != saved) {
                m_saved = m_build;
                emit baselinesChanged();
            }
            m_savedText = saved;
            m_editedSnapshot = -1;
            setBuild(std::move(build));
        },
        [this](const Diagnostic& error) {
            m_compileFailed = true;
            addBuildProblem(error);
        });
}

bool Workspace::awaitsBuild() const {
    return m_jobs.isRunning(tags::compile) || (m_jobs.isRunning(tags::load) && !m_foundWanted);
}

void Workspace::addBuildProblem(const Diagnostic& problem) {
    m_buildProblems.push_back(problem);
    emit problemsChanged();
}

void Workspace::editSnapshot(int snapshot, std::string text, std::function<void()> accepted,
                             JobRunner::Failed rejected) {
    m_jobs.restart(
        tags::compile,
        [build = m_build, capture = m_capture, snapshot, text = std::move(text),
         disabled = m_request.settings.disabledPasses, clocks = m_recordsClocks](const JobContext&) {
            const std::string name = build->snapshots()[snapshot].pass + ".tile";
            return buildOf(compileEdited(build->compiled, snapshot, text, name, {.disabledPasses = disabled}), clocks,
                           capture.get());
        },
        [this, snapshot, accepted = std::move(accepted)](BuildRef build) {
            accepted();
            m_editedSnapshot = snapshot;
            setBuild(std::move(build));
        },
        std::move(rejected));
}

void Workspace::editCuda(std::string text) {
    m_editedCuda = std::move(text);
    m_stored = nullptr;
    m_results = {};
    m_buildProblems.clear();
    m_findings.clear();
    assemble();
    emit buildChanged();
    emit problemsChanged();
}

void Workspace::dropEdits() {
    compileKernel();
}

void Workspace::pinBuild() {
    m_pinned = m_build;
    emit baselinesChanged();
}

void Workspace::setBuild(BuildRef build, std::shared_ptr<const CapturedKernel> stored) {
    m_build = std::move(build);
    m_stored = std::move(stored);
    m_results = m_stored ? m_stored->results : Results{};
    m_compileFailed = false;
    m_editedCuda.reset();
    m_buildProblems.clear();
    m_findings.clear();
    m_selection.setBuild(m_build);
    assemble();
    emit buildChanged();
    emit problemsChanged();
}

void Workspace::assemble() {
    m_assembly = nullptr;
    m_whyNoAssembly.clear();
    if (!m_build || !m_build->cuda) {
        m_jobs.cancel(tags::assemble);
        return;
    }
    if (m_stored) {
        return showStoredAssembly();
    }
    m_jobs.restart(
        tags::assemble,
        [build = m_build, edited = m_editedCuda](const JobContext&) {
            CudaSource source = *build->compiled.cuda;
            if (edited) {
                source.listing = listingOf(*edited);
            }
            return assemblyOf(build->compiled.last(), source);
        },
        [this](AssemblyRef assembly) {
            m_assembly = std::move(assembly);
            m_buildProblems = m_assembly->binary.warnings;
            emit assemblyChanged();
            emit problemsChanged();
        },
        [this](const Diagnostic& error) {
            m_whyNoAssembly = error.message;
            if (error.kind != "nvrtc-missing") {
                m_buildProblems.push_back(error);
            }
            emit assemblyChanged();
            emit problemsChanged();
        });
}

std::vector<Diagnostic> Workspace::problems() const {
    std::vector<Diagnostic> all = m_loadProblems;
    if (m_build && m_build->lowering().error) {
        all.push_back(*m_build->lowering().error);
    }
    const auto add = [&](const Diagnostic& problem) { addUnlessKnown(all, problem); };
    std::ranges::for_each(m_buildProblems, add);
    if (!isStale()) {  // else their lines are those of an older text
        std::ranges::for_each(m_findings, add);
    }
    return all;
}

void Workspace::setFindings(std::vector<Diagnostic> findings) {
    m_findings = std::move(findings);
    emit problemsChanged();
}

QString Workspace::sourceLine(const SourceSpan& span) const {
    const bool other = span.file != spanAt(0).file;
    if (other && (!m_build || !m_build->sources.contains(span.file))) {
        return {};
    }
    return (other ? m_build->sources.at(span.file) : m_document.text())
        .section('\n', span.line - 1, span.line - 1)
        .trimmed();
}

SourceSpan Workspace::spanAt(int line) const {
    return {.file = internFileName(m_document.sourcePath().toStdString()), .line = line};
}

}  // namespace tilescope::gui
