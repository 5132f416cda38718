#pragma once

// Tile operations with their operands as TileLang writes them. Each operand is a Region, or a Load that names a
// point. What is emitted keeps the rules of core/ir/op.h.

#include "app/capi/builder/builder.h"

namespace tilescope::frontend {

/// A Copy, AsyncCopy or TmaCopy. A point is the corner of a tile whose extents come from the other operand.
/// [whole] says that both were written as whole buffers, whose shapes must then agree.
void emitCopy(Builder& builder, Op op, const Expr& source, const Expr& destination, const Expr& barrier,
              const Attrs& attrs);

void emitFill(Builder& builder, const Expr& destination, const Expr& value);

/// A Reduce or a Scan, whose [dim] may count from the end.
void emitReduce(Builder& builder, const Expr& source, const Expr& destination, Attrs attrs);
void emitScan(Builder& builder, const Expr& source, const Expr& destination, const Attrs& attrs);

/// Swaps the last two dimensions that are not 1.
void emitTranspose(Builder& builder, const Expr& source, const Expr& destination);

/// On one element, or on each of a tile. With [previous], gives what the element held.
Expr emitAtomic(Builder& builder, const Expr& target, const Expr& value, const Expr& expected, const Attrs& attrs);

/// The same storage under another shape or type.
Buffer emitReshape(Builder& builder, const Buffer& source, DType type, Exprs shape);

}  // namespace tilescope::frontend
