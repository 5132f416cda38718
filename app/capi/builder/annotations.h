#pragma once

// What a kernel says about its buffers. It holds for the whole kernel, wherever it is said, so it is applied
// when the kernel ends.

#include <unordered_map>
#include <unordered_set>

#include "core/ir/module.h"

namespace tilescope::frontend {

/// Puts element `indices` at `outputs`, an index into a row-major array.
struct Placement {
    Buffer buffer;
    std::vector<Var> indices;
    Exprs outputs;
    SourceSpan span;
};

struct KernelAnnotations {
    Attrs attrs;  // the kernel's own
    std::unordered_map<Buffer, LayoutRef> layouts;
    std::unordered_set<Buffer> freelySwizzled;  // any swizzle will do, so a gemm's operand gets the one that suits it
    std::vector<Placement> placements;          // those that are no Layout, and are substituted into the indices
    std::vector<std::pair<Buffer, Expr>> safeValues;
    std::unordered_map<Buffer, std::string> reducers;  // with their kinds of reduction

    /// Records a Layout if the placement is one.
    void place(Placement placement);

    /// The layout that TMA writes, with the given swizzle or else the widest that the rows allow.
    void swizzle(const Buffer& buffer, std::optional<int> swizzleBytes);
};

/// The kernel's body with its layouts, placements and safe values applied.
Block applyAnnotations(const Kernel& kernel, const KernelAnnotations& annotations);

}  // namespace tilescope::frontend
