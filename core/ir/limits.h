#pragma once

// How large a source module may be. Beyond these it is refused with an error of kind "limit", before anything
// recurses on it or allocates for it. docs/limits.md lists them.

#include "core/ir/module.h"

namespace tilescope::limits {

constexpr std::int64_t textBytes = 64 << 20;  // of a .tile file
constexpr std::int64_t statements = 20'000;   // in a module
constexpr int blockDepth = 100;               // statements within statements; each `elif` is one level
constexpr int exprDepth = 500;                // operations within operations
constexpr std::int64_t exprNodes = 20'000;    // in one expression, written out
constexpr int rank = 16;                      // dimensions of a buffer or of a Parallel loop

constexpr std::int64_t tileElements = 1 << 22;    // of a fragment, a local array or tensor memory
constexpr std::int64_t loopElements = 1 << 30;    // of a Parallel loop or a tile operation
constexpr std::int64_t tensorBytes = 1LL << 48;   // of a global buffer
constexpr std::int64_t unrolledCopies = 1 << 14;  // of one statement, by the unrolled loops around it

}  // namespace tilescope::limits

namespace tilescope {

// Each throws a CompileError if something is beyond a limit, and does no more work than the limits allow.

void checkLimits(const Module& module);
void checkLimits(const Expr& expr);

/// For a front end, as it goes: a function has so many statements, and the next is so deep.
void checkStatementLimits(std::int64_t statements, std::int64_t depth);

/// `shape` is that of the tensor in one call.
void checkTensorSize(const Buffer& tensor, const Shape& shape);

}  // namespace tilescope
