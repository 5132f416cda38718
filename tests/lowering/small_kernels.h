#pragma once

// Kernels of one block, written in a test and lowered with their values and the checkers watching.

#include <gmock/gmock.h>

#include "core/ir/text.h"
#include "tests/support/simulate.h"

namespace tilescope {

inline Module kernelOf(std::string_view params, int threads, std::string_view body) {
    return parseModule(
        fmt::format("module(name=\"test\", arch=\"sm_80\")\n{}\n@kernel(grid=(1, 1, 1), threads={}, "
                    "implicit_ordering=1, implicit_guards=1)\ndef main(bx, by, bz, tid):{}\n",
                    params, threads, body));
}

inline Lowering lowered(const Module& module, const InputOptions& inputs = {}) {
    return expectSnapshotsAgree(module, {.inputs = inputs, .checked = true});
}

inline const Snapshot& after(const Lowering& lowering, std::string_view pass) {
    const auto found = std::ranges::find(lowering.snapshots, pass, &Snapshot::pass);
    ensure(found != lowering.snapshots.end(), "the pass ran");
    return *found;
}

inline std::string textAfter(const Lowering& lowering, std::string_view pass) {
    return listModule(after(lowering, pass).module).text();
}

/// A line for each: `subject: choice <- because`.
inline std::string decisionsOf(const Lowering& lowering, std::string_view pass) {
    std::string text;
    for (const Decision& decision : after(lowering, pass).decisions) {
        text += fmt::format("{}: {} <- {}\n", decision.subject, decision.choice, decision.because);
    }
    return text;
}

}  // namespace tilescope
