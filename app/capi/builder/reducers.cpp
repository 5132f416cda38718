#include "app/capi/builder/reducers.h"

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/layouts/combine.h"

namespace tilescope::frontend {
namespace {

Combiner combinerOf(const Buffer& reducer, const std::string& kind) {
    return Combiner(makeCall({}, Op::Reduce, {wholeRegion(reducer), wholeRegion(reducer)}, {{"kind", kind}}));
}

bool isFinalize(const Stmt& stmt) {
    return isCall(stmt, Op::Reduce) && stmt->attrs.flag("finalize");
}

/// Sends the updates of each reducer to partial results, from the fill that starts it until it is finalised.
class UpdateRewriter : public Rewriter {
public:
    explicit UpdateRewriter(const std::unordered_map<Buffer, std::string>& reducers) : m_reducers(reducers) {}

    std::unordered_map<Buffer, std::vector<Buffer>> partials;

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isCall(stmt, Op::Fill) && m_reducers.contains(stmt->args[0]->buffer)) {
            m_collecting.insert(stmt->args[0]->buffer);
        } else if (isFinalize(stmt)) {
            m_collecting.erase(stmt->args[0]->buffer);
        } else if (stmt->kind == StmtKind::Store && m_collecting.contains(stmt->args[0]->buffer)) {
            out.push_back(redirect(stmt));
            return;
        } else if (isLoop(stmt, LoopKind::Parallel)) {
            m_loop = stmt;
        }
        Rewriter::rewriteStmt(stmt, out);
        m_loop = m_loop == stmt ? nullptr : m_loop;
    }

private:
    /// The partial results have the reducer's dimensions, then one for each loop variable that is not among its
    /// indices.
    Stmt redirect(const Stmt& store) {
        const Expr& target = store->args[0];
        const Buffer& reducer = target->buffer;
        if (!m_loop || !asShape(m_loop->args)) {
            fail("unsupported", store->origin.span,
                 "the reducer '{}' can only be updated inside a parallel loop of constant extents", reducer->name);
        }
        Exprs indices = target->args;
        Shape shape = shapeOf(reducer);
        for (std::size_t dim = 0; dim < m_loop->vars.size(); ++dim) {
            if (std::ranges::count(target->args, m_loop->vars[dim]) == 0) {
                indices.push_back(m_loop->vars[dim]);
                shape.push_back(*asInt(m_loop->args[dim]));
            }
        }
        const Buffer partial =
            makeBuffer(reducer->name + "_partial", reducer->type, Scope::Fragment, shape, reducer->span);
        partials[reducer].push_back(partial);
        const Expr value = mapExprs(store->args[1], [&](const Expr& part) {
            if (part->buffer == reducer && !same(part, target)) {
                fail("unsupported", store->origin.span, "the reducer '{}' is read before it is finalised",
                     reducer->name);
            }
            return part->buffer == reducer ? load(partial, indices) : part;
        });
        return makeStore(store->origin, partial, indices, value);
    }

    const std::unordered_map<Buffer, std::string>& m_reducers;
    std::unordered_set<Buffer> m_collecting;
    Stmt m_loop;
};

/// Reduces the extra dimensions of `partial` one by one, the last of them into `reducer`.
void reduceInto(const Origin& origin, Buffer partial, const Buffer& reducer, const std::string& kind, Block& out) {
    const auto rank = std::ssize(reducer->shape);
    if (std::ssize(partial->shape) == rank) {
        std::vector<Var> vars;
        std::ranges::for_each(reducer->shape, [&](const Expr&) { vars.push_back(makeVar("i")); });
        const Expr total = combinerOf(reducer, kind)(load(reducer, vars), load(partial, vars));
        out.push_back(makeParallel(origin, vars, reducer->shape, {makeStore(origin, reducer, vars, total)}));
    }
    for (auto dim = std::ssize(partial->shape) - 1; dim >= rank; --dim) {
        Shape shape = shapeOf(partial);
        shape.pop_back();
        Buffer next = reducer;
        if (dim > rank) {
            next = makeBuffer(partial->name, reducer->type, Scope::Fragment, shape, reducer->span);
            out.push_back(makeAlloc(origin, next));
        }
        const Attrs attrs = Attrs{{"kind", kind}, {"dim", dim}}.withFlag("accumulate", dim == rank);
        out.push_back(makeCall(origin, Op::Reduce, {wholeRegion(partial), wholeRegion(next)}, attrs));
        partial = next;
    }
}

}  // namespace

Stmt makeStart(const Origin& origin, const Buffer& reducer, const std::string& kind) {
    return makeCall(origin, Op::Fill, {wholeRegion(reducer), combinerOf(reducer, kind).identity()});
}

Stmt makeFinalize(const Origin& origin, const Buffer& reducer) {
    return makeCall(origin, Op::Reduce, {wholeRegion(reducer), wholeRegion(reducer)}, Attrs().withFlag("finalize"));
}

Block expandReducers(const Block& body, const std::unordered_map<Buffer, std::string>& reducers) {
    if (reducers.empty()) {
        return body;
    }
    UpdateRewriter updates(reducers);
    return mapStmts(updates.rewriteBlock(body), [&](const Stmt& stmt) {
        const bool isFill = isCall(stmt, Op::Fill);
        const Buffer& buffer = isFill || isFinalize(stmt) ? stmt->args[0]->buffer : stmt->buffer;
        Block out = isFinalize(stmt) ? Block{} : Block{stmt};
        for (const Buffer& partial : updates.partials[buffer]) {
            const std::string& kind = reducers.at(buffer);
            if (isFill) {
                out.push_back(makeStart(stmt->origin, partial, kind));
            } else if (isFinalize(stmt)) {
                reduceInto(stmt->origin, partial, buffer, kind, out);
            } else {
                out.push_back(makeAlloc(stmt->origin, partial));
            }
        }
        return out;
    });
}

}  // namespace tilescope::frontend
