#pragma once

// Walking and rewriting trees. A rewrite that changes nothing returns the very same nodes.

#include <functional>
#include <unordered_map>

#include "core/ir/module.h"

namespace tilescope {

using ExprVisitor = std::function<void(const Expr&)>;
using StmtVisitor = std::function<void(const Stmt&)>;

// Parents before children, in program order.
void forEachExpr(const Expr& expr, const ExprVisitor& visit);
void forEachExpr(const Block& block, const ExprVisitor& visit);
void forEachStmt(const Block& block, const StmtVisitor& visit);
bool anyExpr(const Expr& expr, const std::function<bool(const Expr&)>& test);
bool anyExpr(const Block& block, const std::function<bool(const Expr&)>& test);
bool anyStmt(const Block& block, const std::function<bool(const Stmt&)>& test);
bool usesVar(const Expr& expr, const Var& var);
bool usesVar(const Block& block, const Var& var);

/// True if the value depends on variables alone: it reads no memory, clock or other lane.
bool isPure(const Expr& expr);

/// True if it holds a shuffle or a vote, so that it must be evaluated exactly where it stands.
bool involvesOtherLanes(const Expr& expr);

using VarMap = std::unordered_map<Var, Expr>;
using BufferMap = std::unordered_map<Buffer, Buffer>;

/// Override what you change, and call the base's version to descend.
class Rewriter {
public:
    Rewriter() = default;
    Rewriter(const Rewriter&) = delete;
    Rewriter& operator=(const Rewriter&) = delete;
    virtual ~Rewriter() = default;

    virtual Expr rewriteExpr(const Expr& expr);
    virtual void rewriteStmt(const Stmt& stmt, Block& out);  // appends any number of statements
    virtual Block rewriteBlock(const Block& block);

    Exprs rewriteExprs(const Exprs& exprs);

protected:
    /// `stmt` with its operands and bodies rewritten.
    Stmt rewriteParts(const Stmt& stmt);

    /// Replacements that the base's versions apply. A view of a replaced buffer is replaced too.
    VarMap m_vars;
    BufferMap m_buffers;
};

Expr substitute(const Expr& expr, const VarMap& values);
Block substitute(const Block& block, const VarMap& values);
Block replaceBuffers(const Block& block, const BufferMap& buffers);

/// A copy that declares variables and buffers of its own. Use it to put one block in two places.
Block duplicate(const Block& block, const VarMap& values = {});

/// Children first: `transform` sees each node with its children already transformed.
Expr mapExprs(const Expr& expr, const std::function<Expr(const Expr&)>& transform);
Block mapExprs(const Block& block, const std::function<Expr(const Expr&)>& transform);
Block mapStmts(const Block& block, const std::function<Block(const Stmt&)>& transform);

}  // namespace tilescope
