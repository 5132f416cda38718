// The operands and attributes that each operation accepts.

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/ir/verify.h"

namespace tilescope {
namespace {

void verifyOperandKinds(const Stmt& call) {
    const OpInfo& info = infoOf(call->op);
    if (std::ssize(call->args) < info.required || (!info.variadic && call->args.size() > info.operands.size())) {
        fail("type", {}, "'{}' takes {} operands, not {}", info.name, info.required, call->args.size());
    }
    for (std::size_t i = 0; i < call->args.size(); ++i) {
        const Expr& arg = call->args[i];
        const Use use = useOf(call->op, i);
        const bool isRegion = arg->kind == ExprKind::Region;
        const bool isBarrier = arg->type == DType::MBarrier;
        if (use == Use::Barrier ? !isRegion || !isBarrier || !tileDims(arg).empty()
                                : isBarrier || (use != Use::ValueOrRead && isRegion == (use == Use::Value))) {
            fail("type", {}, "operand {} of '{}' must be {}, not {}", i + 1, info.name,
                 use == Use::Barrier ? "one mbarrier"
                 : use == Use::Value ? "a value"
                                     : "part of a buffer",
                 toString(arg));
        }
    }
}

void requireScope(const Stmt& call, std::size_t operand, std::initializer_list<Scope> scopes) {
    const Buffer& buffer = call->args[operand]->buffer;
    if (std::ranges::find(scopes, buffer->scope) == scopes.end()) {
        fail("type", {}, "operand {} of '{}' cannot be the {} buffer '{}'", operand + 1, infoOf(call->op).name,
             nameOf(buffer->scope), buffer->name);
    }
}

void requireOneOf(const Stmt& call, std::string_view attr, std::initializer_list<std::string_view> values) {
    const std::string value = call->attrs.text(attr);
    if (std::ranges::find(values, value) == values.end()) {
        fail("unsupported", {}, "'{}' has no {} '{}'", infoOf(call->op).name, attr, value);
    }
}

Exprs withoutOnes(Exprs extents) {
    std::erase_if(extents, [](const Expr& extent) { return isInt(extent, 1); });
    return extents;
}

/// Sizes known only at run time are taken on trust.
bool mayBeEqual(const Exprs& a, const Exprs& b) {
    return std::ranges::equal(withoutOnes(a), withoutOnes(b), [](const Expr& x, const Expr& y) {
        return !asInt(x) || !asInt(y) || asInt(x) == asInt(y);
    });
}

void requireExtents(const Stmt& call, const Exprs& produced) {
    const Expr& destination = call->args[1];
    if (!mayBeEqual(produced, extentsOf(destination))) {
        fail("shape", {}, "'{}' of '{}' gives the shape {}, but its destination '{}' has the shape {}",
             infoOf(call->op).name, call->args[0]->buffer->name, toString(produced), destination->buffer->name,
             toString(extentsOf(destination)));
    }
}

std::int64_t checkedDim(const Stmt& call) {
    const Buffer& source = call->args[0]->buffer;
    const std::int64_t dim = call->attrs.integer("dim");
    if (dim < 0 || dim >= std::ssize(source->shape)) {
        fail("shape", {}, "'{}' has the shape {}, so it has no dimension {}", source->name, toString(source->shape),
             dim);
    }
    return dim;
}

void verifyReduce(const Stmt& call) {
    requireOneOf(call, "kind", {"sum", "max", "min", "abssum", "absmax", "bitand", "bitor", "bitxor"});
    Exprs extents = extentsOf(call->args[0]);
    extents.erase(extents.begin() + checkedDim(call));
    requireExtents(call, extents);
}

std::array<std::int64_t, 2> matrixExtents(const Expr& region) {
    const auto extents = asShape(extentsOf(region));
    if (!extents || extents->size() < 2 || tileDims(region).size() > 2) {
        fail("shape", {}, "an operand of gemm must be a matrix of constant size, but '{}' has the shape {}",
             region->buffer->name, toString(extentsOf(region)));
    }
    const auto [rows, columns] = matrixDims(region);
    return {(*extents)[rows], (*extents)[columns]};
}

void verifyGemm(const Stmt& call) {
    requireScope(call, 2, {Scope::Fragment, Scope::Tensor, Scope::Shared});
    if (call->attrs.has("policy")) {
        requireOneOf(call, "policy", {"square", "full_row", "full_col"});
    }
    const GemmShape shape = gemmShape(call);
    const auto b = matrixExtents(call->args[1]);
    const auto c = matrixExtents(call->args[2]);
    const bool transposeB = call->attrs.flag("transpose_b");
    const auto name = [&](int operand) { return call->args[operand]->buffer->name; };
    if (b[transposeB ? 1 : 0] != shape.k) {
        fail("shape", {},
             "gemm's inner dimensions disagree: '{}' gives M = {} and K = {}, but '{}' gives K = {} and N = {}{}",
             name(0), shape.m, shape.k, name(1), b[transposeB ? 1 : 0], shape.n,
             shape.n == shape.k ? "; is transpose_B right?" : "");
    }
    if (c[0] != shape.m || c[1] != shape.n) {
        fail("shape", {}, "the product of '{}' and '{}' has the shape ({}, {}), but '{}' has ({}, {})", name(0),
             name(1), shape.m, shape.n, name(2), c[0], c[1]);
    }
}

void verifyTransfer(const Stmt& call, std::int64_t minBytes) {
    const Expr& source = call->args[0];
    const Expr& destination = call->args[1];
    const std::int64_t bytes = elementCount(source) * bytesOf(source->type);
    if (bytes != elementCount(destination) * bytesOf(destination->type) || bytes < minBytes || bytes > 16 ||
        !std::has_single_bit(static_cast<std::uint64_t>(bytes))) {
        fail("shape", {}, "'{}' moves a power of two from {} to 16 bytes, which {} and {} are not",
             infoOf(call->op).name, minBytes, toString(source), toString(destination));
    }
}

void verifyAtomic(const Stmt& call) {
    requireOneOf(call, "kind",
                 {"add", "max", "min", "and", "or", "xor", "exchange", "compare_exchange", "load", "store"});
    requireOneOf(call, "order", {"", "relaxed", "acquire", "release", "acq_rel", "seq_cst"});
    requireScope(call, 0, {Scope::Global, Scope::Shared});
    const Exprs& args = call->args;
    const bool returnsPrevious = args.size() > 2;
    if (!tileDims(args[0]).empty() || (returnsPrevious && !tileDims(args[2]).empty())) {
        fail("shape", {}, "an atomic works on one element; for a tile, use a copy with atomic=");
    }
    if (returnsPrevious && args[2]->type != args[0]->type) {
        fail("type", {}, "an atomic on {} cannot return {}", nameOf(args[0]->type), nameOf(args[2]->type));
    }
    if (call->attrs.text("kind") == "compare_exchange" && args.size() < 4) {
        fail("type", {}, "an atomic compare_exchange needs the value that it expects");
    }
}

void verifyOperands(const Stmt& call) {
    switch (call->op) {
        case Op::Copy:
        case Op::AsyncCopy:
        case Op::TmaCopy:
            requireOneOf(call, "atomic", {"", "add", "max", "min"});
            requireExtents(call, extentsOf(call->args[0]));
            break;
        case Op::Gemm: verifyGemm(call); break;
        case Op::Reduce: verifyReduce(call); break;
        case Op::Scan:
            requireOneOf(call, "kind", {"sum", "max"});
            checkedDim(call);
            requireExtents(call, extentsOf(call->args[0]));
            break;
        case Op::Atomic: verifyAtomic(call); break;
        case Op::Move: verifyTransfer(call, 1); break;
        case Op::CpAsync:
            requireScope(call, 0, {Scope::Global});
            requireScope(call, 1, {Scope::Shared});
            verifyTransfer(call, 4);
            break;
        case Op::Ldmatrix:
        case Op::Stmatrix:
            requireScope(call, call->op == Op::Ldmatrix ? 0 : 1, {Scope::Shared});
            requireScope(call, call->op == Op::Ldmatrix ? 1 : 0, {Scope::Local});
            break;
        case Op::TmaLoad:
        case Op::TmaStore:
            requireScope(call, 0, {Scope::Shared});
            if (call->args[call->op == Op::TmaLoad ? 2 : 1]->type != DType::TensorMap) {
                fail("type", {}, "'{}' needs a tensor map", infoOf(call->op).name);
            }
            break;
        case Op::CpAsyncWait:
        case Op::TmaWait:
        case Op::WgmmaWait:
        case Op::SetMaxRegisters:
            if (!asInt(call->args[0])) {
                fail("type", {}, "'{}' needs a constant, not {}", infoOf(call->op).name, toString(call->args[0]));
            }
            break;
        default: break;
    }
}

}  // namespace

void verifyCall(const Stmt& call) {
    try {
        verifyOperandKinds(call);
        verifyOperands(call);
    } catch (const CompileError& error) {
        throw error.placedAt(call->origin.span);
    }
}

std::array<int, 2> matrixDims(const Expr& region) {
    const std::vector<int> dims = tileDims(region);
    const int rank = static_cast<int>(region->buffer->shape.size());
    if (dims.size() >= 2) {
        return {dims[dims.size() - 2], dims.back()};
    }
    return {dims.empty() ? rank - 2 : std::min(dims[0], rank - 2), rank - 1};
}

GemmShape gemmShape(const Stmt& gemm) {
    const auto a = matrixExtents(gemm->args[0]);
    const auto b = matrixExtents(gemm->args[1]);
    const int m = gemm->attrs.flag("transpose_a") ? 1 : 0;
    return {a[m], b[gemm->attrs.flag("transpose_b") ? 0 : 1], a[1 - m]};
}

}  // namespace tilescope
