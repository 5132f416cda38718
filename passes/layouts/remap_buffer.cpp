#include "passes/layouts/remap_buffer.h"

#include "core/ir/effects.h"
#include "passes/common/tile_loops.h"

namespace tilescope {

std::optional<Block> remapBuffer(const Block& body, const Buffer& buffer, const Buffer& replacement,
                                 const std::function<Exprs(const Exprs&)>& place) {
    // The new indices of an element outside the buffer may well be inside, so copies test the old ones.
    const Block expanded = mapStmts(body, [&](const Stmt& stmt) {
        return isElementwise(stmt) && touches({stmt}, buffer) ? asLoops(stmt, Analyzer(), false) : Block{stmt};
    });
    const auto needsPlacement = [&](const Expr& expr) {
        const bool takesAddress = expr->kind == ExprKind::SharedAddress || expr->kind == ExprKind::MatrixDescriptor;
        return takesAddress ? expr->args[0]->buffer == buffer
                            : expr->kind == ExprKind::Region && expr->buffer == buffer && !tileDims(expr).empty();
    };
    const auto isView = [&](const Stmt& stmt) {
        return stmt->buffer && stmt->buffer->base == buffer && stmt->buffer != replacement;
    };
    if (anyExpr(expanded, needsPlacement) || anyStmt(expanded, isView)) {
        return std::nullopt;
    }
    const Block remapped = mapExprs(expanded, [&](const Expr& expr) {
        if (expr->buffer != buffer) {
            return expr;
        }
        Exprs indices = place(cornerOf(expr));
        return expr->kind == ExprKind::Load ? load(replacement, std::move(indices))
                                            : elementRegion(replacement, std::move(indices));
    });
    return mapStmts(remapped, [&](const Stmt& stmt) {
        return Block{stmt->buffer == buffer ? makeAlloc(stmt->origin, replacement, stmt->attrs) : stmt};
    });
}

}  // namespace tilescope
