// Takes per-thread code with implicit guards. Leaves a bounds check on each global access that might fall outside
// its tensor, and none on those that provably stay inside.

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/arith/analyzer.h"
#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "passes/common/building.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool isGlobal(const Expr& expr) {
    return expr->buffer && expr->buffer->scope == Scope::Global;
}

Stmt fillRun(const Origin& origin, const Expr& run, const Expr& value) {
    const std::vector<int> dims = tileDims(run);
    Exprs offsets;
    std::generate_n(std::back_inserter(offsets), dims.size(), [] { return makeVar("element"); });
    Stmt fill = makeStore(origin, run->buffer, indicesAt(run, offsets), value);
    for (std::size_t i = 0; i < dims.size(); ++i) {
        fill = makeFor(origin, offsets[i], extentsOf(run)[dims[i]], {fill}, LoopKind::Unrolled,
                       Attrs().withFlag("independent"));
    }
    return fill;
}

class Guarder : public AnalyzingRewriter {
public:
    Guarder(const Module& module, const Kernel& kernel, Decisions& decisions)
        : AnalyzingRewriter(module, kernel), m_decisions(decisions) {}

    Expr rewriteExpr(const Expr& expr) override {
        const ExprKind kind = expr->kind;
        if (kind == ExprKind::Select || kind == ExprKind::And || kind == ExprKind::Or) {
            return rewriteLazy(expr);
        }
        Expr result = AnalyzingRewriter::rewriteExpr(expr);
        if (kind != ExprKind::Load || !isGlobal(expr)) {
            return result;
        }
        const Expr inside = guardFor(result);
        return isInt(inside, 1) ? result : select(inside, result, safeValueOf(result->buffer));
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        m_origin = stmt->origin;
        m_lets = stmt->kind == StmtKind::While ? nullptr : &out;  // a loop's condition is evaluated anew each time
        if (stmt->kind == StmtKind::Store && isGlobal(stmt->args[0])) {
            guardStore(stmt, out);
        } else if (isCall(stmt, Op::Move) || isCall(stmt, Op::CpAsync)) {
            guardTransfer(stmt, out);
        } else if (isCall(stmt, Op::Atomic)) {
            guardAtomic(stmt, out);
        } else {
            AnalyzingRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    /// The later operands are evaluated only where the first allows, so they may rely on it and must stay under it.
    Expr rewriteLazy(const Expr& expr) {
        Exprs args{rewriteExpr(expr->args[0])};
        Block* const lets = std::exchange(m_lets, nullptr);
        for (std::size_t i = 1; i < expr->args.size(); ++i) {
            const Analyzer::Scope scope(m_analyzer);
            m_analyzer.assume(i == 2 || expr->kind == ExprKind::Or ? negate(args[0]) : args[0]);
            args.push_back(rewriteExpr(expr->args[i]));
        }
        m_lets = lets;
        return withArgs(expr, std::move(args));
    }

    /// Evaluates `value` once, ahead of the statement, where that is possible.
    Expr named(const Expr& value, const std::string& name) {
        if (m_lets == nullptr) {
            if (involvesOtherLanes(value)) {
                fail("unsupported", m_origin.span, "the index {} needs a bounds check; give it a name first",
                     toString(value));
            }
            return value;
        }
        Var var = makeVar(name, value->type);
        m_lets->push_back(makeLet(m_origin, var, value));
        m_analyzer.bindValue(var, value);
        return var;
    }

    /// The condition that `place` is inside its tensor. Indices that it repeats and that read memory get names.
    Expr guardFor(Expr& place) {
        Expr inside = boolImm(true);
        if (!isGlobal(place)) {
            return inside;
        }
        Exprs args = place->args;
        for (std::size_t dim = 0; dim < place->buffer->shape.size(); ++dim) {
            const Expr& extent = place->buffer->shape[dim];
            const bool aboveStart = m_analyzer.canProve(ge(args[dim], 0));
            const bool belowEnd = m_analyzer.canProve(lt(args[dim], extent));
            if (!(aboveStart && belowEnd) && !isPure(args[dim])) {
                args[dim] = named(args[dim], place->buffer->name + "_index");
            }
            inside = aboveStart ? inside : both(inside, ge(args[dim], 0));
            inside = belowEnd ? inside : both(inside, lt(args[dim], extent));
        }
        place = withArgs(place, std::move(args));
        if (!isInt(inside, 1)) {
            report(place->buffer, inside);
        }
        return inside;
    }

    void report(const Buffer& buffer, const Expr& inside) {
        if (m_reported.emplace(buffer->name, m_origin.span.line, m_origin.span.column).second) {
            m_decisions.push_back({m_origin, buffer->name, "checked at run time",
                                   fmt::format("{} does not always hold", toString(inside))});
        }
    }

    static Stmt guarded(const Expr& inside, const Stmt& stmt, Block otherwise = {}) {
        return isInt(inside, 1) ? stmt : makeIf(stmt->origin, inside, {stmt}, std::move(otherwise));
    }

    void guardStore(const Stmt& store, Block& out) {
        Expr target = withArgs(store->args[0], rewriteExprs(store->args[0]->args));
        const Expr inside = guardFor(target);
        const Expr& value = store->args[1];
        if (involvesOtherLanes(value)) {  // all lanes take part in a shuffle, also those whose store is skipped
            const Expr shuffled = named(rewriteExpr(value), "value");
            out.push_back(guarded(inside, withArgs(store, {target, shuffled})));
            return;
        }
        // The value's own loads often need no check beyond the store's, so the names that they get stand under it too.
        const Analyzer::Scope scope(m_analyzer);
        m_analyzer.assume(inside);
        Block checked;
        m_lets = &checked;
        checked.push_back(withArgs(store, {target, rewriteExpr(value)}));
        m_lets = nullptr;
        append(out, guardedBy(store->origin, inside, std::move(checked)));
    }

    void guardAtomic(const Stmt& atomic, Block& out) {
        Exprs args = rewriteExprs(atomic->args);
        const Expr inside = guardFor(args[0]);
        Block otherwise;
        if (!isInt(inside, 1)) {
            args[1] = involvesOtherLanes(args[1]) ? named(args[1], "value") : args[1];
            if (args.size() > 2) {
                otherwise.push_back(fillRun(atomic->origin, args[2], safeValueOf(args[0]->buffer)));
            }
        }
        out.push_back(guarded(inside, withArgs(atomic, std::move(args)), std::move(otherwise)));
    }

    /// vectorize has made sure that a run lies wholly inside its tensor or wholly outside.
    void guardTransfer(const Stmt& transfer, Block& out) {
        Exprs args = rewriteExprs(transfer->args);
        const Expr readable = guardFor(args[0]);
        const Expr writable = guardFor(args[1]);
        const Buffer source = args[0]->buffer;
        if (transfer->op == Op::CpAsync && !source->safeValue && !isInt(readable, 1)) {
            args = {args[0], args[1], args.size() > 2 ? both(args[2], readable) : readable};
            out.push_back(withArgs(transfer, std::move(args)));
            return;
        }
        const Stmt padding = fillRun(transfer->origin, args[1], safeValueOf(source));
        out.push_back(guarded(writable, guarded(readable, withArgs(transfer, std::move(args)), {padding})));
    }

    Decisions& m_decisions;
    std::set<std::tuple<std::string, int, int>> m_reported;  // a tensor, a line and a column
    Origin m_origin;
    Block* m_lets = nullptr;  // where a Let may go; null where it would be evaluated too early
};

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) {
        Kernel result = kernel.implicitGuards ? Guarder(module, kernel, decisions).rewriteKernel() : kernel;
        result.implicitGuards = false;
        return result;
    });
}

}  // namespace

const Pass guardAccessesPass{"guard-accesses",
                             "Adds a bounds check to each global access that might fall outside its tensor.", run};

}  // namespace tilescope
