#pragma once

// A command is one file in commands/, which ends in:
//     const RegisterCommand registration("name", "What it does", setUp);

#include "app/cli/common_options.h"
#include "app/cli/progress.h"
#include "app/cli/reports/json.h"
#include "app/session/compile.h"

namespace tilescope {

struct Capture;
struct CapturedKernel;

constexpr int exitSuccess = 0;
constexpr int exitFailure = 1;    // a finding, a mismatch or a kernel that does not compile
constexpr int exitWrongCall = 2;  // or a file that yields no kernel

/// Ends the command with a status. Whatever explains it has been printed.
struct ExitWith {
    int status;
};

/// Runs the command and gives its status. It may throw ExitWith, a UsageError or a CompileError.
using CommandAction = std::function<int(const CommonOptions&)>;

/// Adds the command's own options and its examples to `app`, which has FILE and the common ones.
using CommandSetUp = CommandAction (*)(CLI::App& app);

struct RegisterCommand {
    RegisterCommand(std::string name, std::string summary, CommandSetUp setUp);
};

// Loading. These print the file's diagnostics, and throw ExitWith if no kernel is chosen.

struct ChosenKernel {
    std::size_t index = 0;  // among all of the file's
    Compiled compiled;
    Evidence evidence;
    std::shared_ptr<const CapturedKernel> stored;  // if FILE is a capture
};

struct ChosenKernels {
    std::vector<ChosenKernel> kernels;
    std::vector<Diagnostic> diagnostics;     // the file's
    int status = exitSuccess;                // exitFailure if one of those is an error
    std::shared_ptr<const Capture> capture;  // if FILE is one
};

struct ChoiceOptions {
    bool execute = false;  // see LoadRequest
    bool onlyFirst = false;
    bool syntaxErrorsAreFindings = false;
    std::function<void(const ChosenKernel&)> onKernel;  // while the script goes on, so with no evidence yet
    std::function<void(const ChosenKernel&, const RecordedCall&)> onCall;
};

/// Those that --kernel names, or all. A kernel's own compile error is left for the command to report.
ChosenKernels loadChosenKernels(const CommonOptions& options, const ChoiceOptions& choice = {});

/// The first of them, as soon as the script has made it. Throws its compile error.
Compiled compileChosenKernel(const CommonOptions& options);

// Printing.

/// With the file named as the user named it.
void printDiagnostic(std::FILE* stream, const Diagnostic& diagnostic, const CommonOptions& options);

/// {"kernels": ..., "diagnostics": the file's}
void printKernelsJson(OrderedJson kernels, const std::vector<Diagnostic>& diagnostics);
void printJson(const OrderedJson& json);

/// "line 12: A_shared: 3 stages (num_stages asks for them)"
std::string describe(const Decision& decision);

/// "kernel 0: main (sm_90a)"
std::string titleOf(const ChosenKernel& kernel);

}  // namespace tilescope
