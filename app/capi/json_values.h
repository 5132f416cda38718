#pragma once

// How the builder's values cross the C interface. An expression, a buffer, a layout or a builder travels as
// {"handle": number}, a number that is not finite as {"float": text}, and any other number as itself.

#include <variant>

#include "app/capi/builder/builder.h"
#include "app/capi/builder/operators.h"
#include "app/capi/json_call.h"

namespace tilescope::frontend {

using Object = std::variant<Expr, Buffer, LayoutRef, std::shared_ptr<Builder>>;

/// Keeps `object` until Python releases it, and gives the reference to it.
Json hold(Object object);
Object heldAt(const Json& reference);
void release(std::int64_t handle);

template <typename Kind>
Kind objectAt(const Json& reference) {
    return std::get<Kind>(heldAt(reference));
}

Operand readOperand(const Json& value);  // a whole buffer reads as its region
Expr readExpr(const Json& value);
Exprs readExprs(const Json& values);
Shape readShape(const Json& values, std::string_view what);
DType readType(const Json& name);  // an encoded type reads as its wide one
Scope readScope(const Json& name);
LoopKind readLoopKind(const Json& name);
Op readOp(const Json& name);
Attrs readAttrs(const Json& object);  // null and false leave an attribute out
LayoutRef readLayout(const Json& reference);

/// [name, type, shape, strides]. Strides that are the row-major ones are dropped.
BufferNode readBufferNode(const Json& fields);

Json write(const Expr& expr);
Json write(const Exprs& exprs);  // with integer constants as plain numbers
Json write(const Buffer& buffer);
Json write(Layout layout);

}  // namespace tilescope::frontend
