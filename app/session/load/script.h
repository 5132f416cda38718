#pragma once

// Opens a file. Python files and notebooks run in a child process, with the stand-in packages first on its path.

#include <filesystem>
#include <map>

#include "app/session/settings.h"
#include "core/compare/host_tensor.h"
#include "core/ir/diagnostic.h"

namespace tilescope {

struct LoadRequest {
    std::filesystem::path file;       // Python, a notebook or a .tile snapshot
    std::optional<std::string> text;  // stands in for the file's content: an unsaved edit

    /// With `arguments`, the factory is called in place of the file's main block; by default the first that takes them.
    /// With none, the script runs as usual, and the factory is called only if the script has not called it.
    std::string factory;
    std::vector<std::pair<std::string, std::string>> arguments;  // values are Python expressions or bare words

    std::vector<std::string> scriptArguments;
    Settings settings;

    /// Whether the script's kernel calls execute and are recorded, which gives Evidence. Otherwise they return at
    /// once, and the script's comparisons are skipped.
    bool execute = false;
    std::string at = "last";  // the snapshot that executes; see snapshotsAt

    bool operator==(const LoadRequest&) const = default;
};

/// A function of the file that makes a kernel.
struct Factory {
    struct Parameter {
        std::string name;
        std::string value;  // its default, or what the script passed, as Python text; empty if there is neither
    };
    std::string name;
    int line = 0;
    int endLine = 0;
    std::vector<Parameter> parameters;
};

/// What the script compared a result with, and within what tolerance.
struct ExpectedTensor {
    HostTensor values;
    double relative = 0;
    double absolute = 0;
};

/// The arguments of one call, as they were before it.
struct RecordedCall {
    HostArguments arguments;                         // one for each parameter of kind Argument
    std::map<std::size_t, ExpectedTensor> expected;  // by the position of the argument
};

enum class OwnCheck : std::uint8_t { NotRun, Passed, Failed };

std::string_view nameOf(OwnCheck check);  // "not run", "passed" or "failed"

/// What running the script showed about one kernel.
struct Evidence {
    std::vector<RecordedCall> calls;  // one for each distinct set of shapes, up to recordedCallLimit
    OwnCheck ownCheck = OwnCheck::NotRun;
    std::string ownCheckDetail;  // why it failed or did not run

    /// What stopped one of the script's calls: arguments that do not fit, a deadlock, a fault.
    std::optional<Diagnostic> callError;

    /// Of a TileLang kernel, for finding it again in another run; see resources/python/_tilescope/identity.py.
    std::string identity;
};

constexpr std::size_t recordedCallLimit = 4;

struct LoadedKernel {
    Module module;  // its target is set
    Evidence evidence;
};

/// The user's own modules that a script imported, each with the time at which it had last been written.
using ImportedFiles = std::map<std::filesystem::path, std::filesystem::file_time_type>;

bool anyHasChanged(const ImportedFiles& files);

struct LoadedFile {
    std::vector<LoadedKernel> kernels;  // in the order that the script made them, each once
    std::vector<Factory> factories;

    /// Errors kept a kernel from being traced. Warnings tell of what happened around the kernels that were.
    std::vector<Diagnostic> diagnostics;
    ImportedFiles imported;
    bool brokenDefinition = false;  // a syntax error lies within a function, which may be a kernel
    bool cancelled = false;
};

/// All are called on the caller's thread, while the script runs.
struct LoadEvents {
    std::function<bool(std::size_t index, const Module&)> onKernel;  // false ends the script
    std::function<void(std::string_view)> onOutput;                  // unset: the output goes to standard error

    std::function<void(const std::vector<Factory>&)> onFactories;  // before the first kernel, and again at the end

    /// With `execute`: a call has been recorded. The script waits, and runs it once this returns.
    std::function<void(std::size_t kernel, const RecordedCall&)> onCall;
};

/// Throws a UsageError if the file, Python or the GPU that was asked for is not there.
LoadedFile loadFile(const LoadRequest& request, const LoadEvents& events = {}, const Job& job = {});

/// Runs the script with its calls executed, for what it shows about `source`, a kernel of an earlier load.
/// Asking again, for any kernel of the same request and file content, does not run it again until the next loadFile.
/// Without `execute` there are no calls, and only the identity is learnt.
Evidence gatherEvidence(const LoadRequest& request, const Module& source, const LoadEvents& events = {},
                        const Job& job = {}, bool execute = true);

/// Whether `name`, as --kernel takes it, means the kernel at `index`: its position, its name, the name of one of its
/// launches, or that of the factory which holds it. An empty name means every kernel.
bool isKernelNamed(const std::string& name, std::size_t index, const Module& module,
                   const std::vector<Factory>& factories);

struct Message;

/// What tells a Python that Tilescope has started which script to run, and how.
Message scriptMessage(const LoadRequest& request, const std::string& text);

/// The text that line numbers refer to: the file's own, or a notebook's code cells one after another.
std::string sourceTextOf(const std::filesystem::path& file);

}  // namespace tilescope
