// Expects per-thread code, which reaches fragments only through Local views. Leaves no fragments and no layouts:
// shared and local buffers are flat, or scalars. Global buffers keep their dimensions.

#include "core/arith/analyzer.h"
#include "core/ir/diagnostic.h"
#include "core/ir/layout.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool needsFlattening(const Buffer& buffer) {
    const bool onChip = buffer->scope == Scope::Shared || buffer->scope == Scope::Local;
    return onChip && (buffer->shape.size() > 1 || buffer->layout || !buffer->strides.empty());
}

Buffer flattened(const Buffer& buffer) {
    BufferNode node = *buffer;
    node.scope = buffer->scope == Scope::Fragment ? Scope::Local : buffer->scope;
    node.shape = {storageBytes(buffer) / bytesOf(buffer->type)};
    node.strides.clear();
    node.layout = nullptr;
    return makeBuffer(std::move(node));
}

class LayoutApplier : public AnalyzingRewriter {
public:
    using AnalyzingRewriter::AnalyzingRewriter;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const Buffer& buffer = stmt->buffer;
        if (stmt->kind == StmtKind::Alloc && buffer->base && buffer->base->scope == Scope::Fragment) {
            if (buffer->scope == Scope::Fragment) {
                return;  // its own Local view is all that is used
            }
            const Buffer& registers = m_buffers.at(buffer->base);
            if (buffer->type == registers->type && isInt(stmt->args[0], 0) && buffer->shape.size() == 1) {
                m_buffers[buffer] = registers;
                return;
            }
        }
        if (stmt->kind == StmtKind::Alloc && (buffer->scope == Scope::Fragment || needsFlattening(buffer))) {
            m_buffers[buffer] = flattened(buffer);
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

    Expr rewriteExpr(const Expr& expr) override {
        if (!expr->buffer || !needsFlattening(expr->buffer)) {
            ensure(!expr->buffer || expr->buffer->scope != Scope::Fragment, "fragments are reached through registers");
            return AnalyzingRewriter::rewriteExpr(expr);
        }
        const Buffer& flat = m_buffers.at(expr->buffer);
        const Expr offset = m_analyzer.simplify(offsetOf(expr->buffer, rewriteExprs(cornerOf(expr))));
        return expr->kind == ExprKind::Load ? load(flat, {offset}) : region(flat, {offset}, {elementCount(expr)});
    }
};

Module applyLayouts(const Module& module, Decisions& /*decisions*/) {
    return mapKernels(module, [&](const Kernel& kernel) { return LayoutApplier(module, kernel).rewriteKernel(); });
}

}  // namespace

const Pass applyLayoutsPass{"apply-layouts", "Turns logical indices into offsets, and fragments into local arrays.",
                            applyLayouts};

}  // namespace tilescope
