#pragma once

// Everything in a kernel that has a say in a fragment's layout.

#include "passes/layouts/site.h"

namespace tilescope {

enum class UseKind : std::uint8_t {
    Loop,       // a Parallel loop, which will record its layout
    Tile,       // a copy, a fill, or one side of a reduction or scan; a later pass derives its layout again
    PerThread,  // a statement outside Parallel loops: each thread runs it, whatever the layouts
};

struct SiteUse {
    Stmt stmt;
    UseKind kind = UseKind::Loop;
    Site site;
    LayoutRef fixed;    // the source's annotation, or the threads of a per-thread statement
    double weight = 1;  // how many times it runs, roughly

    /// The statement around which a fragment can be passed through shared memory; null if there is none.
    Stmt anchor;

    std::optional<std::size_t> reductionOf;  // for a reduction's destination, the position of its source's use
    bool sameInAllThreads = false;           // a store that every thread makes, to one element
};

/// An operand whose layout an instruction dictates.
struct OperandNeed {
    Stmt stmt;
    std::size_t operand = 0;
    Layout layout;
    std::string reason;
    std::vector<Shape> corners;  // all that its region can have; empty if they are not known when compiling
    bool written = false;
};

struct FragmentDeclaration {
    Stmt alloc;
    ThreadRange role;  // the narrowest that uses it

    /// Threads store values of their own to one element, outside Parallel loops. That makes sense only if each has a
    /// copy.
    bool usedAsLocal = false;
};

struct KernelUses {
    std::vector<FragmentDeclaration> fragments;  // views too
    std::vector<SiteUse> sites;
    std::vector<OperandNeed> needs;
    bool automaticBarriers = true;
};

KernelUses collectUses(const Module& module, const Kernel& kernel);

}  // namespace tilescope
