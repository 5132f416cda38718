#pragma once

// Expressions and buffers: immutable, shared between snapshots, and free of side effects.
//
// Arithmetic, for the simplifier, the simulator and the emitter alike:
//  - Both operands of an operation have one type; the factories insert the casts (see promote).
//  - Unsigned, 8-bit and 16-bit integers wrap. int32 and int64 wrap when run, but the simplifier may
//    assume that they do not overflow.
//  - FloorDiv and FloorMod round as Python does, TruncDiv and TruncMod as C does.
//  - Arithmetic on floats narrower than float32 is done in float32 and rounded once, to nearest even.
//  - Min and Max of floats return the operand that is not NaN.
//  - Float to integer truncates and saturates, with NaN giving 0. Conversion to FP8 saturates.
//  - Select, And and Or evaluate only the operands that they need.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/ir/dtype.h"
#include "core/ir/origin.h"
#include "core/ir/shape.h"

namespace tilescope {

class Layout;
struct ExprNode;
struct BufferNode;

/// A handle to a node. `==` compares identity; `same` compares structure.
class Expr {
public:
    Expr() = default;
    Expr(int value);           // literals read best bare
    Expr(std::int64_t value);  // int32 when it fits, else int64
    explicit Expr(std::shared_ptr<const ExprNode> node) : m_node(std::move(node)) {}

    const ExprNode* operator->() const { return m_node.get(); }
    const ExprNode* get() const { return m_node.get(); }
    explicit operator bool() const { return m_node != nullptr; }
    bool operator==(const Expr&) const = default;

private:
    std::shared_ptr<const ExprNode> m_node;
};

using Exprs = std::vector<Expr>;
using Var = Expr;  // an expression of kind Variable: it has identity, and its name is only for printing
using Buffer = std::shared_ptr<const BufferNode>;  // has identity, like a variable
using LayoutRef = std::shared_ptr<const Layout>;

enum class Scope : std::uint8_t {
    Global,
    Shared,
    Fragment,  // one logical tile spread over the registers of a role's threads
    Local,     // private to each thread; of rank 0, a mutable variable
    Tensor,    // Blackwell's tensor memory
};

struct BufferNode {
    std::string name;
    DType type = DType::Float32;
    Scope scope = Scope::Global;
    Exprs shape;    // constants, except in global buffers
    Exprs strides;  // in elements; empty means row-major. Only for global buffers and views

    /// Where each element lives. Null in shared memory means row-major, and in a fragment, not yet inferred.
    LayoutRef layout;

    /// Set in a view, which is another name for its base's storage. A view never has a view as its base.
    /// With no layouts, it reinterprets the base's elements in row-major order; with layouts, each side is
    /// addressed through its own. A Local view of a Fragment is the thread's own registers.
    Buffer base;

    Expr safeValue;      // what a guarded read outside a global buffer gives; null means 0
    int alignment = 16;  // of the first element, in bytes
    SourceSpan span;     // where it was declared
};

enum class ExprKind : std::uint8_t {
    IntImm,    // intValue; bools too
    FloatImm,  // floatValue, already rounded to the type
    Variable,  // name
    Load,      // buffer[args...]
    Region,    // a box of `buffer`: args holds the corner, then the extents. Only an operand of a Call

    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    FloorMod,
    TruncDiv,
    TruncMod,
    Min,
    Max,  // Div is for floats
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,  // a shift has the type of its left operand
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    And,
    Or,
    Neg,
    Not,
    BitNot,
    Select,       // (condition, then, otherwise)
    Cast,         // by value
    Reinterpret,  // by bits, between types of one size
    Math,         // name(args...), a function of math.h

    // Every lane named in the mask must evaluate these together, so no pass moves or repeats them.
    ShuffleIndex,
    ShuffleUp,
    ShuffleDown,
    ShuffleXor,  // (mask, value, lane, width)
    Ballot,
    VoteAny,
    VoteAll,  // (mask, predicate)
    ActiveMask,

    InThreads,  // (begin, end): true in those threads. Only the whole condition of an If; see Role
    GridDim,    // (axis)
    SmCount,    // known at launch, so it may size a grid
    SmId,
    Clock,             // uint64 cycles of this SM
    GlobalTimer,       // uint64 nanoseconds
    SharedAddress,     // (Load): the uint32 address of that element of shared memory
    MatrixDescriptor,  // (Load, leading bytes, stride bytes, mode): the uint64 that wgmma and tcgen05 take,
                       // (address >> 4 & 0x3fff) | leading >> 4 << 16 | stride >> 4 << 32 | mode << 46
};

struct ExprNode {
    ExprKind kind = ExprKind::IntImm;
    DType type = DType::Int32;
    Exprs args;
    Buffer buffer;
    std::string name;
    std::int64_t intValue = 0;
    double floatValue = 0;
};

// Factories. They check types (throwing a CompileError with no place) and fold integer constants and
// identities such as x + 0 and x * 1. Everything cleverer is in core/arith.

Expr intImm(DType type, std::int64_t value);
Expr floatImm(DType type, double value);
Expr boolImm(bool value);
Expr constant(DType type, double value);  // of any type
Expr lowestValue(DType type);             // minus infinity where the type has it
Expr highestValue(DType type);
Var makeVar(std::string name, DType type = DType::Int32);
Expr load(Buffer buffer, Exprs indices);
Expr region(Buffer buffer, Exprs corner, Exprs extents);
Expr wholeRegion(const Buffer& buffer);
Expr elementRegion(Buffer buffer, Exprs indices, std::int64_t lastExtent = 1);  // a run along the last dimension
Expr binary(ExprKind kind, Expr a, Expr b);
Expr unary(ExprKind kind, Expr a);
Expr select(Expr condition, Expr then, Expr otherwise);
Expr cast(DType type, Expr value);
Expr reinterpret(DType type, Expr value);
Expr math(std::string_view name, Exprs args);
Expr intrinsic(ExprKind kind, Exprs args = {});  // ShuffleIndex and all after it

/// `expr` with other operands (and another buffer), through its factory. Returns `expr` when nothing differs.
Expr withArgs(const Expr& expr, Exprs args, const Buffer& buffer = nullptr);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);  // FloorDiv on integers, Div on floats
Expr operator%(const Expr& a, const Expr& b);  // FloorMod
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);
Expr ceilDiv(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr eq(const Expr& a, const Expr& b);
Expr ne(const Expr& a, const Expr& b);
Expr lt(const Expr& a, const Expr& b);
Expr le(const Expr& a, const Expr& b);
Expr gt(const Expr& a, const Expr& b);
Expr ge(const Expr& a, const Expr& b);
Expr both(const Expr& a, const Expr& b);
Expr either(const Expr& a, const Expr& b);
Expr negate(const Expr& condition);

// Queries.

bool same(const Expr& a, const Expr& b);  // variables and buffers by identity
bool same(const Exprs& a, const Exprs& b);
std::optional<std::int64_t> asInt(const Expr& expr);
bool isInt(const Expr& expr, std::int64_t value);
bool isPlainZero(const Expr& value);  // a constant with no bit set, which -0.0 is not
bool isBinary(ExprKind kind);
bool isIntegerDivision(ExprKind kind);  // a quotient or a remainder
bool isComparison(ExprKind kind);
bool isWarpCollective(ExprKind kind);

Exprs cornerOf(const Expr& regionOrLoad);
Exprs extentsOf(const Expr& regionOrLoad);
bool isWholeRegion(const Expr& expr);
std::optional<Shape> asShape(const Exprs& extents);  // if all are constant
Exprs toExprs(const Shape& shape);
std::int64_t elementCount(const Expr& region);  // the extents must be constant

/// The dimensions of a region whose extent is not the constant 1. Tile operations pair these in order.
std::vector<int> tileDims(const Expr& region);

/// The buffer indices of the element at `offsets`, one for each of tileDims(region).
Exprs indicesAt(const Expr& region, const Exprs& offsets);

Buffer makeBuffer(BufferNode node);
Buffer makeBuffer(std::string name, DType type, Scope scope, const Shape& shape, const SourceSpan& span = {});
Buffer withLayout(const Buffer& buffer, Layout layout);
/// The result lives as long as `buffer`.
inline const Buffer& storageOf(const Buffer& buffer) {
    return buffer->base ? buffer->base : buffer;  // NOLINT(bugprone-return-const-ref-from-parameter)
}
/// Global or shared, so that other threads see what is written to it.
inline bool isInMemory(const Buffer& buffer) {
    return buffer->scope == Scope::Global || buffer->scope == Scope::Shared;
}
/// A mutable variable of each thread.
inline bool isScalarVariable(const Buffer& buffer) {
    return buffer->scope == Scope::Local && buffer->shape.empty() && !buffer->base;
}
Expr safeValueOf(const Buffer& buffer);  // of the buffer's type, and never null
Shape shapeOf(const Buffer& buffer);     // the shape must be constant
Exprs stridesOf(const Buffer& buffer);   // declared or row-major

/// Elements from the start of a global, shared or local buffer to buffer[indices], through its layout or strides.
/// Computed in `indexType`.
Expr offsetOf(const Buffer& buffer, const Exprs& indices, DType indexType = DType::Int32);

/// The storage that a shared or local buffer spans, padding included.
std::int64_t storageBytes(const Buffer& buffer);

std::string_view nameOf(Scope scope);

}  // namespace tilescope

template <>
struct std::hash<tilescope::Expr> {
    std::size_t operator()(const tilescope::Expr& expr) const { return std::hash<const void*>{}(expr.get()); }
};
