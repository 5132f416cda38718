#include "core/ir/limits.h"

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

/// As a double, which does not overflow. An extent that is not yet known counts as 1, and so does 0, since the
/// strides beside it are computed all the same.
double knownElements(const Exprs& extents) {
    double elements = 1;
    for (const Expr& extent : extents) {
        elements *= static_cast<double>(std::max<std::int64_t>(asInt(extent).value_or(1), 1));
    }
    return elements;
}

void checkRank(std::string_view what, const Exprs& extents, const SourceSpan& span) {
    if (std::ssize(extents) > limits::rank) {
        fail("limit", span, "{} has {} dimensions, and the limit is {}", what, extents.size(), limits::rank);
    }
}

void checkTile(std::string_view what, const Exprs& extents, std::int64_t limit, const SourceSpan& span = {}) {
    checkRank(what, extents, span);
    if (knownElements(extents) > static_cast<double>(limit)) {
        fail("limit", span, "{} has the shape {}, and the limit for one block is {} elements", what, toString(extents),
             limit);
    }
}

void checkTensor(const Buffer& tensor, const Exprs& shape) {
    checkRank("'" + tensor->name + "'", shape, tensor->span);
    double span = knownElements(shape);
    for (std::size_t dim = 0; dim < tensor->strides.size(); ++dim) {
        span = std::max(span, knownElements({shape[dim], tensor->strides[dim]}));
    }
    if (span * bytesOf(tensor->type) > static_cast<double>(limits::tensorBytes)) {
        fail("limit", tensor->span, "'{}', of shape {}, spans more than {} TiB, which is the limit", tensor->name,
             toString(shape), limits::tensorBytes >> 40);
    }
}

void checkBuffer(const Buffer& buffer) {
    if (buffer->scope == Scope::Global) {
        checkTensor(buffer, buffer->shape);
    } else if (buffer->scope == Scope::Shared) {
        checkRank("'" + buffer->name + "'", buffer->shape, buffer->span);  // the target's limit says more of its size
    } else {
        checkTile("'" + buffer->name + "'", buffer->shape, limits::tileElements, buffer->span);
    }
}

void checkExpr(const Expr& expr, int depth, std::int64_t& nodes) {
    if (depth > limits::exprDepth) {
        fail("limit", {},
             "this expression is more than {} operations deep, which is the limit; keep a part of it in "
             "a variable, or use a loop",
             limits::exprDepth);
    }
    if (++nodes > limits::exprNodes) {
        fail("limit", {},
             "written out, this expression has more than {} parts, which is the limit; keep those that "
             "repeat in variables",
             limits::exprNodes);
    }
    for (const Expr& arg : expr->args) {
        checkExpr(arg, depth + 1, nodes);
    }
}

class StatementChecker {
public:
    /// Passes add statements and levels, so only the source is held to those two limits.
    explicit StatementChecker(bool isSource) : m_isSource(isSource) {}

    void checkBlock(const Block& block, int depth, double copies) {
        for (const Stmt& stmt : block) {
            try {
                checkStmt(stmt, depth, copies);
            } catch (const CompileError& error) {
                throw error.placedAt(stmt->origin.span);
            }
        }
    }

private:
    void checkStmt(const Stmt& stmt, int depth, double copies) {
        if (m_isSource) {
            checkStatementLimits(++m_statements, depth);
        }
        for (const Expr& arg : stmt->args) {
            checkLimits(arg);
            if (arg->kind == ExprKind::Region && arg->buffer->scope == Scope::Global) {
                checkTile("this part of '" + arg->buffer->name + "'", extentsOf(arg), limits::loopElements);
            }
        }
        if (stmt->kind == StmtKind::Alloc) {
            checkBuffer(stmt->buffer);
        } else if (isLoop(stmt, LoopKind::Parallel)) {
            checkTile("this parallel loop", stmt->args, limits::loopElements);
        } else if (isLoop(stmt, LoopKind::Unrolled) || isLoop(stmt, LoopKind::Vectorized)) {
            copies *= knownElements(stmt->args);
            if (copies > limits::unrolledCopies) {
                fail("limit", {}, "unrolling makes {:.0f} copies of this in each thread, and the limit is {}; {}",
                     copies, limits::unrolledCopies,
                     m_isSource ? "use a serial loop" : "use smaller tiles or more threads");
            }
        }
        checkBlock(stmt->body, depth + 1, copies);
        checkBlock(stmt->orElse, depth + 1, copies);
    }

    bool m_isSource;
    std::int64_t m_statements = 0;
};

}  // namespace

void checkLimits(const Module& module) {
    for (const Param& param : module.params) {
        if (param.buffer) {
            checkBuffer(param.buffer);
        }
    }
    StatementChecker checker(module.nextPass.empty());
    for (const Kernel& kernel : module.kernels) {
        checker.checkBlock(kernel.body, 1, 1);
    }
}

void checkLimits(const Expr& expr) {
    std::int64_t nodes = 0;
    checkExpr(expr, 1, nodes);
}

void checkStatementLimits(std::int64_t statements, std::int64_t depth) {
    if (statements > limits::statements) {
        fail("limit", {},
             "the function has more than {} statements, which is the limit; a loop that Python runs "
             "repeats its statements, and a serial loop does not",
             limits::statements);
    }
    if (depth > limits::blockDepth) {
        fail("limit", {}, "statements are nested more than {} deep here, which is the limit", limits::blockDepth);
    }
}

void checkTensorSize(const Buffer& tensor, const Shape& shape) {
    checkTensor(tensor, toExprs(shape));
}

}  // namespace tilescope
