#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/cli/script_job.h"

namespace tilescope {
namespace {

bool isError(const Diagnostic& diagnostic) {
    return diagnostic.severity == Severity::Error;
}

class Chooser {
public:
    Chooser(const CommonOptions& options, const ChoiceOptions& choice)
        : m_options(options), m_choice(choice), m_job(options) {}

    ChosenKernels load() {
        LoadRequest request = m_options.request;
        request.execute = m_choice.execute;
        if (isCapture(request.file)) {
            m_chosen.capture = shared(readCapture(request.file));
        }
        if (m_options.saving != nullptr) {
            m_options.saving->start(request, m_chosen.capture.get());
        }
        LoadedFile loaded = m_chosen.capture ? loadCaptured() : loadFile(request, events(), m_job);
        clearProgress();
        const bool namesFactory = std::ranges::count(m_factories, m_options.kernel, &Factory::name) > 0;
        // A factory may leave the kernel itself to a helper elsewhere.
        if (m_chosen.kernels.empty() && namesFactory && !loaded.kernels.empty()) {
            choose(loaded.kernels.size() - 1, loaded.kernels.back().module);
        }
        for (ChosenKernel& kernel : m_chosen.kernels) {
            kernel.evidence = loaded.kernels[kernel.index].evidence;
        }
        reportDiagnostics(loaded);
        if (m_options.saving != nullptr) {
            m_options.saving->keepDiagnostics(m_chosen.diagnostics);
        }
        if (m_chosen.kernels.empty()) {
            giveUp(loaded);
        }
        return std::move(m_chosen);
    }

private:
    LoadedFile loadCaptured() {
        const LoadRequest& request = m_options.request;
        if (!request.arguments.empty() || !request.settings.disabledPasses.empty() || request.settings.arch) {
            throw UsageError(
                "a capture's kernels are already compiled, so --arch, --arg and --disable-pass do not apply");
        }
        LoadedFile loaded = m_chosen.capture->asLoadedFile();
        for (std::size_t index = 0; index < loaded.kernels.size(); ++index) {
            events().onKernel(index, loaded.kernels[index].module);
        }
        return loaded;
    }

    LoadEvents events() {
        LoadEvents events{.onOutput = outputAboveProgress()};
        events.onFactories = [this](const std::vector<Factory>& factories) { m_factories = factories; };
        events.onKernel = [this](std::size_t index, const Module& module) {
            if ((m_choice.onlyFirst && !m_chosen.kernels.empty()) ||
                !isKernelNamed(m_options.kernel, index, module, m_factories)) {
                return true;
            }
            choose(index, module);
            return m_choice.execute || !(m_choice.onlyFirst || m_options.kernel == std::to_string(index));
        };
        events.onCall = [this](std::size_t index, const RecordedCall& call) {
            const auto kernel = std::ranges::find(m_chosen.kernels, index, &ChosenKernel::index);
            if (kernel != m_chosen.kernels.end() && m_choice.onCall) {
                whileScriptGoesOn([&] { m_choice.onCall(*kernel, call); });
            }
        };
        return events;
    }

    void choose(std::size_t index, const Module& module) {
        ChosenKernel& kernel = m_chosen.kernels.emplace_back(ChosenKernel{index});
        if (const auto& capture = m_chosen.capture) {
            kernel.stored = {capture, &capture->kernels[index]};
            kernel.compiled = kernel.stored->compiled;
        } else {
            kernel.compiled = compile(module, {.disabledPasses = m_options.request.settings.disabledPasses});
        }
        if (m_options.saving != nullptr) {
            m_options.saving->keepKernel(kernel);
        }
        if (m_choice.onKernel) {
            whileScriptGoesOn([&] { m_choice.onKernel(m_chosen.kernels.back()); });
        }
    }

    /// The command may print, or show progress of its own.
    void whileScriptGoesOn(const std::function<void()>& action) const {
        clearProgress();
        action();
        m_job.report("Running the script");
    }

    void reportDiagnostics(const LoadedFile& loaded) {
        m_chosen.diagnostics = loaded.diagnostics;
        if (loaded.cancelled) {
            m_chosen.diagnostics.push_back(
                {.kind = "python",
                 .message = fmt::format("the script was ended after {:g} s (--script-limit)", m_options.scriptSeconds),
                 .severity = loaded.kernels.empty() ? Severity::Error : Severity::Warning});
        }
        for (Diagnostic& diagnostic : m_chosen.diagnostics) {
            if (diagnostic.kind == "syntax" && loaded.brokenDefinition && m_choice.syntaxErrorsAreFindings) {
                diagnostic.severity = Severity::Error;
            }
            printDiagnostic(stderr, diagnostic, m_options);
            m_chosen.status = isError(diagnostic) ? exitFailure : m_chosen.status;
        }
    }

    [[noreturn]] void giveUp(const LoadedFile& loaded) const {
        if (m_options.json) {
            printKernelsJson(OrderedJson::array(), m_chosen.diagnostics);
        }
        const bool doesNotCompile = std::ranges::any_of(m_chosen.diagnostics, [](const Diagnostic& diagnostic) {
            return isError(diagnostic) && diagnostic.kind != "python" && diagnostic.kind != "syntax";
        });
        if (doesNotCompile) {
            throw ExitWith{exitFailure};
        }
        const std::string file = m_options.request.file.string();
        if (loaded.kernels.empty()) {
            throw UsageError(fmt::format("{} yields no kernel{}", file, describeFactories()));
        }
        std::string names;
        for (std::size_t index = 0; index < loaded.kernels.size(); ++index) {
            names += fmt::format("\n  {}: {}", index, loaded.kernels[index].module.name);
        }
        throw UsageError(fmt::format("{} has no kernel '{}'; it has{}", file, m_options.kernel, names));
    }

    std::string describeFactories() const {
        std::string text = m_factories.empty() ? "" : " by itself. These functions make one:";
        for (const Factory& factory : m_factories) {
            text += "\n  --kernel " + factory.name;
            for (const auto& [name, value] : factory.parameters) {
                text +=
                    value.empty() ? fmt::format(" --arg {}=VALUE", name) : fmt::format(" [--arg {}={}]", name, value);
            }
        }
        return text;
    }

    const CommonOptions& m_options;
    const ChoiceOptions& m_choice;
    std::vector<Factory> m_factories;
    ChosenKernels m_chosen;
    ScriptJob m_job;
};

}  // namespace

ChosenKernels loadChosenKernels(const CommonOptions& options, const ChoiceOptions& choice) {
    return Chooser(options, choice).load();
}

Compiled compileChosenKernel(const CommonOptions& options) {
    Compiled compiled = std::move(loadChosenKernels(options, {.onlyFirst = true}).kernels.front().compiled);
    if (compiled.lowering.error) {
        throw CompileError(*compiled.lowering.error);
    }
    return compiled;
}

}  // namespace tilescope
