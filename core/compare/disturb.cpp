#include "core/compare/disturb.h"

#include <algorithm>
#include <array>

#include "core/ir/visit.h"

namespace tilescope {
namespace {

constexpr int directedRounds = 2;  // up, then down

/// Below a sixteenth of the typical magnitude, the tolerance already covers a whole step of FP8.
constexpr double directedFactor = 16;
constexpr double largestDirectedMove = 0x1p-5;

/// Whether the steps of the conversion are too coarse for a tolerance.
bool jumps(DType from, DType to) {
    return isFloat(from) && (!isFloat(to) || (bytesOf(to) == 1 && bytesOf(from) > 1));
}

bool isStepFunction(const Expr& expr) {
    constexpr std::array names{"floor", "ceil", "trunc", "round", "nearbyint"};
    return expr->kind == ExprKind::Math && std::ranges::find(names, expr->name) != names.end();
}

bool computes(const Expr& expr) {
    return isFloat(expr->type) && ((expr->kind >= ExprKind::Add && expr->kind <= ExprKind::Div) ||
                                   (expr->kind == ExprKind::Math && !isStepFunction(expr)));
}

class Disturber : public Rewriter {
public:
    Disturber(double roundoff, int round)
        : m_size(round < directedRounds ? std::min(directedFactor * roundoff, largestDirectedMove) : roundoff / 2),
          m_round(round) {}

    Expr rewriteExpr(const Expr& expr) override {
        const Expr result = Rewriter::rewriteExpr(expr);
        const bool isEdge =
            result->kind == ExprKind::Cast ? jumps(result->args[0]->type, result->type) : isStepFunction(result);
        return isEdge && isDirected() ? withArgs(result, {moved(result->args[0])}) : result;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isDirected() && isCall(stmt, Op::Copy) && jumps(stmt->args[0]->type, stmt->args[1]->type)) {
            moveTile(stmt, stmt->args[0], out);
        }
        Rewriter::rewriteStmt(stmt, out);
        if (isDirected()) {
            return;
        }
        if (stmt->kind == StmtKind::Let || stmt->kind == StmtKind::Store) {
            Exprs operands = out.back()->args;
            operands.back() = movedIfComputed(operands.back());
            out.back() = withArgs(out.back(), operands);
        } else if (isCall(stmt, Op::Gemm) && !stmt->attrs.flag("asynchronous")) {
            moveTile(stmt, stmt->args[2], out);
        } else if (isTileOp(stmt) && stmt->attrs.text("kind").ends_with("sum")) {
            moveTile(stmt, stmt->args[1], out);
        }
    }

private:
    bool isDirected() const { return m_round < directedRounds; }

    /// The direction comes from the value's own bits, so equal values stay equal.
    Expr moved(const Expr& value) const {
        const DType type = value->type == DType::Float64 ? DType::Float64 : DType::Float32;
        Expr factor = floatImm(type, m_round == 0 ? 1 + m_size : 1 - m_size);
        if (!isDirected()) {
            const Expr bits = reinterpret(DType::UInt32, cast(DType::Float32, value));
            const Expr hash = bits * intImm(DType::UInt32, (0x9e3779b1U * (2 * m_round + 1)) | 1U);
            factor = select(lt(hash, intImm(DType::UInt32, 1U << 31)), floatImm(type, 1 + m_size), factor);
        }
        return cast(value->type, cast(type, value) * factor);
    }

    Expr movedIfComputed(const Expr& value) const {
        if (value->kind == ExprKind::Cast) {
            return withArgs(value, {movedIfComputed(value->args[0])});
        }
        const bool repeatable = !anyExpr(value, [](const Expr& part) { return isWarpCollective(part->kind); });
        return computes(value) && repeatable ? moved(value) : value;
    }

    void moveTile(const Stmt& stmt, const Expr& tile, Block& out) const {
        const Buffer& buffer = tile->buffer;
        if (!isFloat(buffer->type) || (buffer->scope != Scope::Fragment && buffer->scope != Scope::Shared)) {
            return;
        }
        std::vector<Var> vars;
        Exprs extents;
        for (const int dim : tileDims(tile)) {
            vars.push_back(makeVar("i"));
            extents.push_back(extentsOf(tile)[dim]);
        }
        const Exprs indices = indicesAt(tile, vars);
        if (vars.empty()) {
            vars = {makeVar("i")};
            extents = {1};
        }
        const Stmt store = makeStore(stmt->origin, buffer, indices, moved(load(buffer, indices)));
        out.push_back(makeParallel(stmt->origin, vars, extents, {store}));
    }

    double m_size;
    int m_round;
};

}  // namespace

Module disturb(const Module& source, double roundoff, int round) {
    return mapKernels(source, [&](Kernel kernel) {
        kernel.body = Disturber(roundoff, round).rewriteBlock(kernel.body);
        return kernel;
    });
}

}  // namespace tilescope
