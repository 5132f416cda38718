// How a Workspace shows a capture, and saves one.

#include "app/gui/model/workspace.h"
#include "app/session/timeline/clocks.h"

namespace tilescope::gui {

void Workspace::loadCapture() {
    m_jobs.restart(
        tags::load, [file = m_request.file](const JobContext&) { return shared(readCapture(file)); },
        [this](std::shared_ptr<const Capture> capture) {
            m_jobs.cancel(tags::compile);
            m_capture = std::move(capture);
            m_document.present(m_document.path(), QString::fromStdString(m_capture->file),
                               QByteArray::fromStdString(m_capture->sources.at(m_capture->file)));
            LoadedFile file = m_capture->asLoadedFile();
            m_kernels.clear();
            m_kernelIndex = -1;
            for (std::size_t index = 0; index < file.kernels.size(); ++index) {
                m_kernels.push_back(file.kernels[index].module);
                if (!m_foundWanted) {
                    addKernel(index, m_kernels.back());
                }
            }
            finishLoading(std::move(file));
        },
        [this](const Diagnostic& error) { finishLoading({.diagnostics = {error}}); });
}

void Workspace::showCapturedKernel() {
    const std::shared_ptr<const CapturedKernel> kernel(m_capture, &m_capture->kernels.at(m_kernelIndex));
    m_recordsClocks = profile::recordsClocks(kernel->compiled);
    m_request.settings.disabledPasses.clear();
    for (const Snapshot& snapshot : kernel->compiled.lowering.snapshots) {
        if (snapshot.disabled) {
            m_request.settings.disabledPasses.push_back(snapshot.pass);
        }
    }
    m_jobs.restart(
        tags::compile,
        [kernel, capture = m_capture](const JobContext&) {
            return std::make_shared<const Build>(kernel->compiled, capture.get());
        },
        [this, kernel](BuildRef build) {
            m_editedSnapshot = -1;
            setBuild(std::move(build), kernel);
        });
}

void Workspace::showStoredAssembly() {
    m_jobs.cancel(tags::assemble);
    m_assembly = m_stored->assembly;
    if (m_assembly) {
        m_buildProblems = m_assembly->binary.warnings;
    } else {
        m_whyNoAssembly = "The capture has no PTX: NVRTC was missing where it was made, or refused the CUDA.";
    }
}

bool Workspace::canSaveCapture() const {
    return m_build && m_kernelIndex >= 0 && !isStale() && !m_jobs.isRunning(tags::load) &&
           !m_jobs.isRunning(tags::compile) && !m_jobs.isRunning(tags::saveCapture);
}

CapturedKernel Workspace::shownKernel() const {
    CapturedKernel kernel{m_capture ? m_capture->kernels.at(m_kernelIndex).variant : variantOf(m_request),
                          m_build->compiled, m_assembly, m_results};
    if (m_editedSnapshot >= 0) {
        kernel.addToVariant("edited snapshot");
    }
    if (m_editedCuda) {
        kernel.compiled.cuda->listing = listingOf(*m_editedCuda);
        kernel.addToVariant("edited CUDA");
    }
    return kernel;
}

void Workspace::saveCapture(const QString& path, std::function<void(const std::string&)> saved,
                            JobRunner::Failed failed) {
    m_jobs.restart(
        tags::saveCapture,
        [target = path.toStdString(), opened = m_capture, request = m_request, problems = m_loadProblems,
         kernel = shownKernel()](const JobContext& job) {
            Capture capture = opened ? *opened : startCapture(request);
            capture.add(kernel);
            if (!opened) {
                capture.diagnostics = problems;
                capture.sources = withSourcesOf(kernel.compiled.source(), std::move(capture.sources));
                assembleKernels(capture, {.stop = job.stop});
            }
            return describe(tilescope::saveCapture(target, std::move(capture)), target);
        },
        std::move(saved), std::move(failed));
}

}  // namespace tilescope::gui
