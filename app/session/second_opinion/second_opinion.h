#pragma once

// One kernel under both compilers: ours, and the TileLang that the user's Python has. docs/compare.md describes it.

#include "app/session/verify/verify.h"

namespace tilescope {

enum class Standing : std::uint8_t {
    NotRun,    // it compiled, and there is no GPU
    Agrees,    // with the simulated source
    Differs,   // from it
    Unjudged,  // it ran, but the simulated source gave nothing to hold it against
    NotMade,   // the script, run under this compiler, did not make the kernel
    CompileError,
    RunError,  // the call was refused, or the GPU faulted
    Crashed,
    Hung,
};

std::string_view nameOf(Standing standing);  // "not-run", "agrees", ..., "compile-error"

/// What one compiler made of the kernel.
struct Opinion {
    std::string compiler;  // "TileLang 0.1.16"
    Standing standing = Standing::NotRun;
    std::string cuda;                   // empty if it did not get that far
    std::optional<Diagnostic> failure;  // for the standings from NotMade on
    std::optional<Verdict> verdict;     // against the simulated source alone, if a call ran

    std::vector<Diagnostic> diagnostics() const;  // the verdict's, and the failure
};

/// TileLang's IR after one of its passes. The first is its source.
struct ForeignPass {
    std::string name;
    std::string text;  // empty if the pass changed nothing
    double milliseconds = 0;
};

struct SecondOpinion {
    std::string kernel;
    Arch arch = Arch::Sm90a;
    Opinion tilescope;
    Opinion tilelang;

    std::vector<ForeignPass> passes;
    std::string failedPass;  // the one that TileLang was in when it failed

    std::string summary;
    std::vector<std::string> notes;

    /// Both agree, or both compiled where nothing can run.
    bool isWell() const;
};

struct SecondOpinionOptions {
    double limitSeconds = 300;  // for each of TileLang's steps: reaching the kernel, compiling it, one call
    bool timed = true;
};

/// Whether the script's calls are needed, in which case `evidence` below should come from a load that executes.
bool secondOpinionRuns(const Settings& settings);

/// `compiled` is a kernel that `request` loaded. Nothing if the job is stopped.
/// Throws a UsageError if that Python has no usable TileLang, or the kernel is not written in it.
std::optional<SecondOpinion> askSecondOpinion(const LoadRequest& request, const Compiled& compiled,
                                              const Evidence& evidence, const SecondOpinionOptions& options = {},
                                              const Job& job = {});

}  // namespace tilescope
