// Rewrites Parallel loops that move a box to or from global memory as copies, which the later passes can stage and
// give to TMA. A loop that computes on a gemm's result as it stores it becomes that arithmetic, and then a copy.
// Other loops stay: the threads would make their copies in just the same way.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "passes/instructions/fragment_groups.h"
#include "passes/instructions/tma_rules.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

/// A store, or an atomic that a copy can make too.
bool writesOneElement(const Stmt& stmt) {
    const std::string kind = stmt->attrs.text("kind");
    return stmt->kind == StmtKind::Store ||
           (isCall(stmt, Op::Atomic) && stmt->args.size() == 2 && tileDims(stmt->args[0]).empty() &&
            (kind == "add" || kind == "max" || kind == "min"));
}

bool isPureLet(const Stmt& stmt) {
    return stmt->kind == StmtKind::Let && isPure(stmt->args[0]);
}

class CopyFinder : public AnalyzingRewriter {
public:
    CopyFinder(const Module& module, const Kernel& kernel, Decisions& decisions)
        : AnalyzingRewriter(module, kernel), m_groups(kernel), m_uniformity(kernel), m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isLoop(stmt, LoopKind::Parallel)) {
            append(out, rewriteLoop(stmt));
            return;
        }
        m_loops += isLoop(stmt) ? 1 : 0;
        AnalyzingRewriter::rewriteStmt(stmt, out);
        m_loops -= isLoop(stmt) ? 1 : 0;
    }

private:
    Block rewriteLoop(const Stmt& loop) {
        const Block& body = loop->body;
        if (loop->layout || !loop->attrs.entries().empty() || !asShape(loop->args) || body.empty() ||
            !writesOneElement(body.back()) || !std::all_of(body.begin(), body.end() - 1, isPureLet)) {
            return {loop};
        }
        for (std::size_t i = 0; i < loop->vars.size(); ++i) {
            m_analyzer.bindLoop(loop->vars[i], loop->args[i]);
        }
        std::for_each(body.begin(), body.end() - 1,
                      [&](const Stmt& let) { m_analyzer.bindValue(let->vars[0], let->args[0]); });

        const Stmt& write = body.back();
        const Expr destination = boxOf(load(write->args[0]->buffer, cornerOf(write->args[0])), loop);
        if (!destination) {
            return {loop};
        }
        const Attrs attrs = isCall(write, Op::Atomic) ? Attrs{{"atomic", write->attrs.text("kind")}} : Attrs{};
        const auto copyFrom = [&](const Expr& from) {
            return makeCall(write->origin, Op::Copy, {from, destination}, attrs);
        };
        const Expr& value = write->args[1];
        const bool converts = value->kind == ExprKind::Cast && value->type == destination->buffer->type;
        if (const Expr source = boxOf(converts ? value->args[0] : value, loop); source && gains(copyFrom(source))) {
            report(loop, destination, "its loop does nothing else");
            return {copyFrom(source)};
        }
        if (!finishesGemm(loop, destination)) {
            return {loop};
        }
        const Buffer result = makeBuffer(destination->buffer->name + "_result", destination->buffer->type,
                                         Scope::Fragment, *asShape(loop->args), write->origin.span);
        Block computation = body;
        computation.back() = makeStore(write->origin, result, loop->vars, value);
        report(loop, destination, fmt::format("its values are first computed into {}", result->name));
        return {makeAlloc(write->origin, result), withBody(loop, std::move(computation)),
                copyFrom(wholeRegion(result))};
    }

    /// The region that `element` runs over, if each variable of the loop walks one of its dimensions, in order.
    Expr boxOf(const Expr& element, const Stmt& loop) const {
        if (element->kind != ExprKind::Load || element->buffer->scope == Scope::Local) {
            return {};
        }
        const Buffer& buffer = element->buffer;
        Exprs corner;
        Exprs extents;
        std::size_t walked = 0;
        for (const Expr& written : element->args) {
            Expr index = m_analyzer.simplify(m_analyzer.expandLets(written));
            Expr extent = 1;
            if (walked < loop->vars.size() && usesVar(index, loop->vars[walked])) {
                index = m_analyzer.simplify(index - loop->vars[walked]);
                extent = loop->args[walked++];
            }
            // A copy would skip what lies outside a buffer on the chip, where the loop has a bug to be found.
            const bool inside =
                buffer->scope == Scope::Global ||
                m_analyzer.canProve(both(ge(index, 0), le(index + extent, buffer->shape[corner.size()])));
            if (!inside || !isCorner(index, loop)) {
                return {};
            }
            corner.push_back(index);
            extents.push_back(extent);
        }
        const Expr box = region(buffer, std::move(corner), std::move(extents));
        return tileDims(box).size() == loop->vars.size() ? box : Expr();
    }

    /// Known outside the loop, and the same in every thread.
    bool isCorner(const Expr& index, const Stmt& loop) const {
        const auto changes = [&](const Expr& part) {
            const auto declaresIt = [&](const Stmt& stmt) { return std::ranges::count(stmt->vars, part) > 0; };
            return anyStmt({loop}, declaresIt) ||
                   (part->kind == ExprKind::Load &&
                    (part->buffer->scope == Scope::Fragment || writes({loop}, part->buffer)));
        };
        return !anyExpr(index, changes) && m_uniformity.isUniform(index);
    }

    bool gains(const Stmt& copy) const {
        if (Transfer::of(copy)) {
            return tensorMapObstacle(copy, m_module, m_kernel, m_analyzer).empty();
        }
        return copy->args[1]->buffer->scope == Scope::Global && tileDims(copy->args[0]).size() == 2 &&
               m_groups.followsGemm(copy->args[0]->buffer);
    }

    /// Within a loop the accumulator may still be needed, and the result would take registers beside it.
    bool finishesGemm(const Stmt& loop, const Expr& destination) const {
        const Expr& value = loop->body.back()->args[1];
        const auto isResult = [&](const Expr& part) {
            return part->kind == ExprKind::Load && m_groups.followsGemm(part->buffer) && same(part->args, loop->vars) &&
                   same(part->buffer->shape, loop->args);
        };
        const auto readsDestination = [&](const Expr& part) {
            return part->buffer && storageOf(part->buffer) == storageOf(destination->buffer);
        };
        return m_loops == 0 && destination->buffer->scope == Scope::Global && loop->vars.size() == 2 &&
               anyExpr(value, isResult) && !anyExpr(value, readsDestination);
    }

    void report(const Stmt& loop, const Expr& destination, std::string reason) {
        m_decisions.push_back({loop->origin, destination->buffer->name,
                               fmt::format("written by a copy of {}", toString(*asShape(loop->args))),
                               std::move(reason)});
    }

    FragmentGroups m_groups;
    Uniformity m_uniformity;
    int m_loops = 0;
    Decisions& m_decisions;
};

Module findCopies(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) {
        // A kernel that orders its accesses itself counts on which thread makes each.
        const bool multiplies = anyStmt(kernel.body, [](const Stmt& stmt) { return isCall(stmt, Op::Gemm); });
        return multiplies && kernel.implicitOrdering && !mayWaitForOtherBlocks(kernel)
                   ? CopyFinder(module, kernel, decisions).rewriteKernel()
                   : kernel;
    });
}

}  // namespace

const Pass findCopiesPass{"find-copies", "Rewrites the parallel loops that move a whole tile as copies, for TMA.",
                          findCopies, true};

}  // namespace tilescope
