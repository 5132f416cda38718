#pragma once

#include "app/session/settings.h"
#include "codegen/cuda/emitter.h"
#include "passes/pipeline.h"

namespace tilescope {

/// A kernel with all its snapshots. For PTX and SASS, give `cuda` to codegen/cuda/nvrtc.h.
struct Compiled {
    Lowering lowering;               // its error is also set when the emitter fails
    std::optional<CudaSource> cuda;  // unless there is an error

    const Module& source() const { return lowering.snapshots.front().module; }
    const Module& last() const { return lowering.snapshots.back().module; }
};

/// Lowers and emits for module.arch. Errors are in the result.
Compiled compile(const Module& module, const LowerOptions& options = {});

/// `compiled` with the text of one snapshot replaced, and the later ones made again from it.
/// Throws a CompileError, placed in `fileName`, if the text does not parse or declares other parameters.
Compiled compileEdited(const Compiled& compiled, std::size_t snapshot, std::string_view text, std::string_view fileName,
                       const LowerOptions& options = {});

/// Text that has no origins, such as edited CUDA.
Listing listingOf(std::string_view text);

/// The target for a source module when the user names none.
Arch defaultArch(const Module& source);

/// The snapshots that `at` names: "source", "last", a pass, or "all", which leaves out those that changed nothing.
/// Throws a UsageError for another name. A pass that did not run, after an error, gives none.
std::vector<std::size_t> snapshotsAt(const Lowering& lowering, std::string_view at);

}  // namespace tilescope
