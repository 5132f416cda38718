#pragma once

// --save: what a command loads and finds out goes into a capture when it ends.

#include "app/cli/command.h"
#include "app/session/capture/capture.h"

namespace tilescope {

class Saving {
public:
    explicit Saving(std::filesystem::path target) : m_target(std::move(target)) {}

    /// Before the script runs. `opened` is the capture that FILE is, if it is one.
    void start(const LoadRequest& request, const Capture* opened);

    /// Replaces what was kept for that kernel. `edit` says how it differs from what the file gives.
    void keepKernel(const ChosenKernel& kernel, const std::string& edit = "");
    void keepResults(const ChosenKernel& kernel, const Results& results);
    void keepDiagnostics(const std::vector<Diagnostic>& diagnostics) { m_capture.diagnostics = diagnostics; }

    /// Runs the command, and saves what it got to even if it then throws.
    int run(const CommandAction& action, CommonOptions options);

private:
    void finish();

    std::filesystem::path m_target;
    Capture m_capture;
    bool m_fromCapture = false;  // whose paths are another machine's, and whose CUDA is only text
    std::string m_variant;
    std::map<std::size_t, CapturedKernel> m_kernels;  // by their index in the file
};

/// Gives the command the option --save.
CommandAction withSaveOption(CLI::App& app, CommandAction action);

/// Does nothing without --save.
void keepResults(const CommonOptions& options, const ChosenKernel& kernel, const Results& results);

}  // namespace tilescope
