#include "app/cli/saving.h"

namespace tilescope {

void Saving::start(const LoadRequest& request, const Capture* opened) {
    m_capture = opened != nullptr ? Capture{opened->file, opened->sources} : startCapture(request);
    m_fromCapture = opened != nullptr;
    m_variant = variantOf(request);
    checkCaptureTarget(m_target, m_capture);
}

void Saving::keepKernel(const ChosenKernel& kernel, const std::string& edit) {
    CapturedKernel& kept = m_kernels[kernel.index];
    kept = kernel.stored && edit.empty() ? *kernel.stored : CapturedKernel{m_variant, kernel.compiled};
    kept.addToVariant(edit);
    if (!m_fromCapture) {
        m_capture.sources = withSourcesOf(kernel.compiled.source(), std::move(m_capture.sources));
    }
}

void Saving::keepResults(const ChosenKernel& kernel, const Results& results) {
    m_kernels.at(kernel.index).results.update(results);
}

int Saving::run(const CommandAction& action, CommonOptions options) {
    options.saving = this;
    int status = exitSuccess;
    try {
        status = action(options);
    } catch (...) {
        finish();
        throw;
    }
    finish();
    return status;
}

void Saving::finish() {
    if (m_kernels.empty()) {
        return;
    }
    for (auto& [index, kernel] : m_kernels) {
        m_capture.kernels.push_back(std::move(kernel));
    }
    if (!m_fromCapture) {
        assembleKernels(m_capture, terminalJob());
    }
    const Saved saved = saveCapture(m_target, std::move(m_capture));
    fmt::print(stderr, "{}\n", describe(saved, m_target));
}

CommandAction withSaveOption(CLI::App& app, CommandAction action) {
    const auto target = std::make_shared<std::string>();
    app.add_option("--save", *target, "Keeps the kernels and the results in a capture, or adds them to one")
        ->type_name("OUT.tilescope");
    return [target, action = std::move(action)](const CommonOptions& options) {
        return target->empty() ? action(options) : Saving(*target).run(action, options);
    };
}

void keepResults(const CommonOptions& options, const ChosenKernel& kernel, const Results& results) {
    if (options.saving != nullptr) {
        options.saving->keepResults(kernel, results);
    }
}

}  // namespace tilescope
