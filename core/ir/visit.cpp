#include "core/ir/visit.h"

#include <algorithm>

#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

class Replacer : public Rewriter {
public:
    Replacer(VarMap vars, BufferMap buffers) {
        m_vars = std::move(vars);
        m_buffers = std::move(buffers);
    }
};

class Duplicator : public Replacer {
public:
    explicit Duplicator(VarMap vars) : Replacer(std::move(vars), {}) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        for (const Var& var : stmt->vars) {
            m_vars[var] = makeVar(var->name, var->type);
        }
        if (stmt->kind == StmtKind::Alloc) {
            m_buffers[stmt->buffer] = makeBuffer(*stmt->buffer);
        }
        StmtNode node = *rewriteParts(stmt);
        node.vars = rewriteExprs(stmt->vars);
        out.push_back(makeStmt(std::move(node)));
    }
};

class ExprMapper : public Rewriter {
public:
    explicit ExprMapper(const std::function<Expr(const Expr&)>& transform) : m_transform(transform) {}

    Expr rewriteExpr(const Expr& expr) override { return m_transform(Rewriter::rewriteExpr(expr)); }

private:
    const std::function<Expr(const Expr&)>& m_transform;
};

/// What a view of a tensor may compute in the kernel, besides its offset. Empty for any other statement.
Exprs partsOfView(const Stmt& stmt) {
    const Buffer& view = stmt->buffer;
    if (!view || view->scope != Scope::Global) {
        return {};
    }
    Exprs parts = view->shape;
    parts.insert(parts.end(), view->strides.begin(), view->strides.end());
    if (view->safeValue) {
        parts.push_back(view->safeValue);
    }
    return parts;
}

Buffer substituteInView(const Buffer& view, const VarMap& values) {
    BufferNode node = *view;
    for (Exprs* sizes : {&node.shape, &node.strides}) {
        for (Expr& size : *sizes) {
            size = substitute(size, values);
        }
    }
    node.safeValue = node.safeValue ? substitute(node.safeValue, values) : Expr();
    const bool changed =
        node.shape != view->shape || node.strides != view->strides || node.safeValue != view->safeValue;
    return changed ? makeBuffer(std::move(node)) : view;
}

}  // namespace

void forEachExpr(const Expr& expr, const ExprVisitor& visit) {
    visit(expr);
    for (const Expr& arg : expr->args) {
        forEachExpr(arg, visit);
    }
}

void forEachExpr(const Block& block, const ExprVisitor& visit) {
    forEachStmt(block, [&](const Stmt& stmt) {
        for (const Expr& arg : stmt->args) {
            forEachExpr(arg, visit);
        }
        for (const Expr& part : partsOfView(stmt)) {
            forEachExpr(part, visit);
        }
    });
}

void forEachStmt(const Block& block, const StmtVisitor& visit) {
    for (const Stmt& stmt : block) {
        visit(stmt);
        forEachStmt(stmt->body, visit);
        forEachStmt(stmt->orElse, visit);
    }
}

bool anyExpr(const Expr& expr, const std::function<bool(const Expr&)>& test) {
    return test(expr) || std::ranges::any_of(expr->args, [&](const Expr& arg) { return anyExpr(arg, test); });
}

bool anyExpr(const Block& block, const std::function<bool(const Expr&)>& test) {
    const auto holdsOne = [&](const Expr& expr) { return anyExpr(expr, test); };
    return anyStmt(block, [&](const Stmt& stmt) {
        return std::ranges::any_of(stmt->args, holdsOne) || std::ranges::any_of(partsOfView(stmt), holdsOne);
    });
}

bool anyStmt(const Block& block, const std::function<bool(const Stmt&)>& test) {
    return std::ranges::any_of(block, [&](const Stmt& stmt) {
        return test(stmt) || anyStmt(stmt->body, test) || anyStmt(stmt->orElse, test);
    });
}

bool usesVar(const Expr& expr, const Var& var) {
    return anyExpr(expr, [&](const Expr& part) { return part == var; });
}

bool usesVar(const Block& block, const Var& var) {
    return anyExpr(block, [&](const Expr& part) { return part == var; });
}

bool isPure(const Expr& expr) {
    using enum ExprKind;
    const ExprKind kind = expr->kind;
    if (kind == SharedAddress || kind == MatrixDescriptor) {
        return false;  // they stand for the read that the instruction will make
    }
    const bool impure = kind == Load || kind == Region || isWarpCollective(kind) || kind == InThreads || kind == SmId ||
                        kind == Clock || kind == GlobalTimer;
    return !impure && std::ranges::all_of(expr->args, isPure);
}

bool involvesOtherLanes(const Expr& expr) {
    return anyExpr(expr, [](const Expr& part) { return isWarpCollective(part->kind); });
}

Expr Rewriter::rewriteExpr(const Expr& expr) {
    if (expr->kind == ExprKind::Variable) {
        const auto found = m_vars.find(expr);
        return found == m_vars.end() ? expr : found->second;
    }
    if (expr->args.empty() && !expr->buffer) {
        return expr;
    }
    const auto found = expr->buffer ? m_buffers.find(expr->buffer) : m_buffers.end();
    return withArgs(expr, rewriteExprs(expr->args), found == m_buffers.end() ? nullptr : found->second);
}

Exprs Rewriter::rewriteExprs(const Exprs& exprs) {
    Exprs result;
    result.reserve(exprs.size());
    for (const Expr& expr : exprs) {
        result.push_back(rewriteExpr(expr));
    }
    return result;
}

void Rewriter::rewriteStmt(const Stmt& stmt, Block& out) {
    out.push_back(rewriteParts(stmt));
}

Block Rewriter::rewriteBlock(const Block& block) {
    Block out;
    out.reserve(block.size());
    for (const Stmt& stmt : block) {
        try {
            rewriteStmt(stmt, out);
        } catch (const CompileError& error) {
            throw error.placedAt(stmt->origin.span);
        }
    }
    return out;
}

Stmt Rewriter::rewriteParts(const Stmt& stmt) {
    Buffer buffer = stmt->buffer;
    if (buffer) {
        if (const auto found = m_buffers.find(buffer); found != m_buffers.end()) {
            buffer = found->second;
        }
        if (const auto base = m_buffers.find(buffer->base); base != m_buffers.end()) {
            BufferNode view = *buffer;
            view.base = storageOf(base->second);
            buffer = m_buffers[stmt->buffer] = makeBuffer(std::move(view));
        }
        if (const Buffer view = buffer->scope == Scope::Global ? substituteInView(buffer, m_vars) : buffer;
            view != buffer) {
            buffer = m_buffers[stmt->buffer] = view;
        }
    }
    Exprs args = rewriteExprs(stmt->args);
    Block body = stmt->body.empty() ? Block{} : rewriteBlock(stmt->body);
    Block orElse = stmt->orElse.empty() ? Block{} : rewriteBlock(stmt->orElse);
    if (buffer == stmt->buffer && args == stmt->args && body == stmt->body && orElse == stmt->orElse) {
        return stmt;
    }
    StmtNode node = *stmt;
    node.buffer = std::move(buffer);
    node.args = std::move(args);
    node.body = std::move(body);
    node.orElse = std::move(orElse);
    return makeStmt(std::move(node));
}

Expr substitute(const Expr& expr, const VarMap& values) {
    if (expr->kind == ExprKind::Variable) {
        const auto found = values.find(expr);
        return found == values.end() ? expr : found->second;
    }
    Exprs args;  // copied only once one differs
    for (std::size_t i = 0; i < expr->args.size(); ++i) {
        if (Expr arg = substitute(expr->args[i], values); arg != expr->args[i]) {
            if (args.empty()) {
                args = expr->args;
            }
            args[i] = std::move(arg);
        }
    }
    return args.empty() ? expr : withArgs(expr, std::move(args));
}

Block substitute(const Block& block, const VarMap& values) {
    return Replacer(values, {}).rewriteBlock(block);
}

Block replaceBuffers(const Block& block, const BufferMap& buffers) {
    return Replacer({}, buffers).rewriteBlock(block);
}

Block duplicate(const Block& block, const VarMap& values) {
    return Duplicator(values).rewriteBlock(block);
}

Expr mapExprs(const Expr& expr, const std::function<Expr(const Expr&)>& transform) {
    return ExprMapper(transform).rewriteExpr(expr);
}

Block mapExprs(const Block& block, const std::function<Expr(const Expr&)>& transform) {
    return ExprMapper(transform).rewriteBlock(block);
}

Block mapStmts(const Block& block, const std::function<Block(const Stmt&)>& transform) {
    Block out;
    for (const Stmt& stmt : block) {
        Block body = mapStmts(stmt->body, transform);
        Block orElse = mapStmts(stmt->orElse, transform);
        append(out, transform(withBodies(stmt, std::move(body), std::move(orElse))));
    }
    return out;
}

}  // namespace tilescope
