#pragma once

// How the iterations of a Parallel loop move through memory.

#include "core/arith/analyzer.h"
#include "core/arith/evaluate.h"

namespace tilescope {

/// An access to global or shared memory.
struct MemoryAccess {
    Expr element;  // a Load, with Lets expanded
    bool writes = false;
    bool scalar = false;  // an atomic, or inside a serial loop: it will not be widened

    // Set by patternOf.
    int contiguousDim = -1;   // the loop's dimension along which it moves by one element, if any
    bool packed = false;      // it does so only every few iterations
    bool broadcast = false;   // some dimension of the loop does not move it
    std::int64_t widest = 1;  // elements that one aligned access along the pattern's first dimension can take
};

/// What a loop's memory accesses ask of its layout.
struct AccessPattern {
    std::vector<int> dimOrder;  // the loop's dimensions, from the one that is contiguous in memory
    std::int64_t width = 1;     // elements along that one which a wide access takes
    int elementBytes = 4;
    bool global = false;  // a global tensor is contiguous along that dimension
    int weight = 0;       // how much the accesses care; 0 if there are none
};

/// `shape` is nothing for a loop of run-time extents.
AccessPattern patternOf(std::vector<MemoryAccess>& accesses, const std::vector<Var>& vars,
                        const std::optional<Shape>& shape, const Analyzer& analyzer);

/// The value of an index where every variable that is not in `bindings`, and every load, is 0.
std::int64_t probe(const Expr& index, const Bindings& bindings);

}  // namespace tilescope
