#pragma once

// A capture keeps a file's kernels, and what was found out about them, for another machine to show.
// Nothing here runs Python or a kernel. docs/captures.md describes the file.

#include <filesystem>

#include "app/session/assembly.h"
#include "app/session/compile.h"
#include "app/session/load/capture_file.h"
#include "app/session/results.h"

namespace tilescope {

struct LoadedFile;
struct LoadRequest;

using Sources = std::map<std::string, std::string>;  // text by path

struct CapturedKernel {
    std::string variant;  // what sets it apart from the file's own: "block_M=128", "edited CUDA"
    Compiled compiled;
    AssemblyRef assembly;  // without the cubin, once it has been through a file; null where there was no NVRTC
    Results results;

    void addToVariant(std::string_view words);
};

struct Capture {
    std::string file;                     // the one that was opened, as spans name it
    Sources sources;                      // its text, and that of each other file that a kernel has code in
    std::vector<Diagnostic> diagnostics;  // the file's
    std::vector<CapturedKernel> kernels;
    std::string savedBy;  // "Tilescope 0.1.0"
    std::string savedAt;  // "2027-01-02 10:15 UTC"

    /// If it has this very build already, that one takes the new results and keeps its others.
    void add(CapturedKernel kernel);

    /// As loading the file gave it, but with no evidence.
    LoadedFile asLoadedFile() const;

    /// "gemm.py, saved by Tilescope 0.1.0 at 2027-01-02 10:15 UTC"
    std::string describe() const;
};

/// Throws a UsageError that says what is wrong with the file.
Capture readCapture(const std::filesystem::path& file);

/// Holds the request's source and no kernel yet. Made before the script runs, it has the text that runs.
Capture startCapture(const LoadRequest& request);

/// The request's arguments and disabled passes, for CapturedKernel::variant.
std::string variantOf(const LoadRequest& request);

/// Adds the files that the kernel has code in, as they are on disk now.
Sources withSourcesOf(const Module& source, Sources sources);

/// Gives its PTX and SASS to each kernel that lacks them, if there is an NVRTC and it accepts the CUDA.
void assembleKernels(Capture& capture, const Job& job = {});

enum class Saved : std::uint8_t {
    New,
    Added,     // to a capture of the same source
    Replaced,  // a capture of the same file, whose text has changed since
};

/// One sentence.
std::string describe(Saved saved, const std::filesystem::path& target);

/// Throws the UsageError that saveCapture would for this place, so that it can come before the work.
void checkCaptureTarget(const std::filesystem::path& target, const Capture& capture);

/// All or nothing. A kernel that the target has already keeps those of its results that `capture` lacks.
/// Refuses to overwrite anything but a capture of the same file.
Saved saveCapture(const std::filesystem::path& target, Capture capture);

}  // namespace tilescope
