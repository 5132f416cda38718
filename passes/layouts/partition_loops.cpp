// Expects a layout on every fragment, and on every Parallel loop that touches one. Leaves per-thread code: each
// Parallel loop is a nest of loops over the thread's own iterations, marked [independent], and fragments are reached
// only through Local views of their registers.

#include <algorithm>
#include <utility>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/layout/algebra.h"
#include "core/layout/inverse.h"
#include "core/target/multiprocessor.h"
#include "passes/common/building.h"
#include "passes/layouts/ownership.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

/// A loop without fragments is unrolled this far: enough accesses in flight to cover the latency of memory.
constexpr std::int64_t mostUnrolledSteps = 16;
constexpr std::int64_t mostUnrolledSingles = 64;  // where each step takes one element

/// What is seen outside the thread, and so must happen once however many replicas run an iteration.
bool hasSharedEffect(const Stmt& stmt) {
    return isCall(stmt, Op::Print) || std::ranges::any_of(ownAccesses(stmt), [](const Access& access) {
               return access.writes && isInMemory(access.buffer());
           });
}

/// Says what keeps an access to global memory from being wide and coalesced.
void reportSlowAccesses(const Stmt& loop, const Site& site, Decisions& decisions) {
    const int fastest = site.pattern.dimOrder[0];
    std::unordered_set<Buffer> reported;
    for (const MemoryAccess& access : site.memory) {
        const Buffer& buffer = access.element->buffer;
        if (buffer->scope != Scope::Global || access.broadcast || access.packed || access.contiguousDim < 0 ||
            reported.contains(buffer)) {
            continue;
        }
        const std::int64_t bytes = access.widest * bytesOf(buffer->type);
        const std::size_t count = decisions.size();
        if (access.contiguousDim != fastest) {
            decisions.push_back({loop->origin, buffer->name, "strided accesses",
                                 fmt::format("it is contiguous along '{}', and the loop's other accesses along '{}'",
                                             site.vars[access.contiguousDim]->name, site.vars[fastest]->name)});
        } else if (!access.scalar && bytes < maxVectorBytes &&
                   (!site.shape || (*site.shape)[fastest] >= 2 * access.widest)) {
            decisions.push_back(
                {loop->origin, buffer->name, fmt::format("accesses of at most {} bytes", bytes),
                 fmt::format("its rows or its offset cannot be shown to be aligned to {} bytes", 2 * bytes)});
        }
        if (decisions.size() != count) {
            reported.insert(buffer);
        }
    }
}

/// One loop of a thread's nest.
struct Level {
    Var var;
    Expr extent;
    LoopKind kind = LoopKind::Unrolled;
};

class Partitioner : public SiteRewriter {
public:
    Partitioner(const Module& module, const Kernel& kernel, Decisions& decisions)
        : SiteRewriter(module, kernel), m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isLoop(stmt, LoopKind::Parallel)) {
            const Site site = describeLoop(stmt);
            ensure(stmt->layout || site.fragments.empty(), "a parallel loop over a fragment has a layout");
            reportSlowAccesses(stmt, site, m_decisions);
            append(out, stmt->layout ? partitionByLayout(stmt, site) : partitionAtRunTime(stmt, site));
            return;
        }
        if (repeatsRegisterView(stmt)) {
            m_buffers[stmt->buffer] = m_registers.at(stmt->buffer->base);
            return;
        }
        SiteRewriter::rewriteStmt(stmt, out);
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Fragment) {
            out.push_back(makeView(stmt->origin, m_registers[stmt->buffer] = makeRegisterView(stmt->buffer)));
        } else if (isLoop(stmt, LoopKind::Serial) && canUnroll(stmt->vars[0]) &&
                   m_registerVars.contains(stmt->vars[0])) {
            StmtNode node = *out.back();
            node.loop = LoopKind::Unrolled;
            out.back() = makeStmt(std::move(node));
        }
    }

    Expr rewriteExpr(const Expr& expr) override {
        Expr result = expr->buffer && expr->buffer->scope == Scope::Fragment ? inRegisters(expr)
                                                                             : SiteRewriter::rewriteExpr(expr);
        if (result->buffer && storageOf(result->buffer)->scope == Scope::Fragment) {
            forEachExpr(m_analyzer.expandLets(result->args[0]), [&](const Expr& part) {
                if (part->kind == ExprKind::Variable) {
                    m_registerVars.insert(part);
                }
            });
        }
        return result;
    }

private:
    /// The loop being partitioned, or the role's threads outside any.
    struct Iterations {
        Site site;
        Layout layout;
        VarMap onFirstThread;  // the site's variables where the layout's first thread runs them
    };

    /// Earlier passes declare views of their own, and one name for a fragment's registers reads better.
    bool repeatsRegisterView(const Stmt& stmt) const {
        const Buffer& view = stmt->buffer;
        const auto own = view && view->scope == Scope::Local ? m_registers.find(view->base) : m_registers.end();
        return own != m_registers.end() && view->type == own->second->type && same(view->shape, own->second->shape) &&
               isInt(stmt->args[0], 0);
    }

    Iterations threadIterations() const {
        const Site site = threadSite();
        return {site, withFirstThread(Layout::rowMajor(*site.shape, Axis::Thread), m_role.begin), {{site.vars[0], 0}}};
    }

    Expr inRegisters(const Expr& place) {
        const std::optional<Iterations> outside = m_loop ? std::nullopt : std::optional(threadIterations());
        const Iterations& iterations = m_loop ? *m_loop : *outside;
        const Layout& layout = *place->buffer->layout;
        const FragmentAccess access = describeAccess(iterations.site, place);
        // Naming the first thread's register leaves the thread index out, so that unrolling gives a constant.
        const Expr reg =
            prove(access, iterations.layout, layout).sameRegister
                ? substitute(layout.coordinateExpr(Axis::Register, access.indices), iterations.onFirstThread)
                : layout.coordinateExpr(Axis::Register, rewriteExprs(cornerOf(place)));
        const Buffer& registers = m_registers.at(place->buffer);
        return place->kind == ExprKind::Load ? load(registers, {m_analyzer.simplify(reg)})
                                             : region(registers, {m_analyzer.simplify(reg)}, {elementCount(place)});
    }

    /// One loop for each register digit, outermost first, with the one that is contiguous in memory innermost.
    /// `values` gets their variables in the order of the digits.
    std::vector<Level> levelsOf(const Stmt& loop, const Site& site, Exprs& values) {
        std::vector<Level> levels;
        bool vectorized = false;
        std::int64_t steps = 1;
        for (const Digit& digit : digitsOn(*loop->layout, Axis::Register)) {
            const bool isVector =
                site.pattern.weight > 0 && digit.dim == site.pattern.dimOrder[0] && digit.divisor == 1;
            Level level{makeVar(loop->vars[digit.dim]->name + (digit.divisor == 1 ? "_inner" : "_outer")), digit.radix};
            m_analyzer.bindLoop(level.var, level.extent);
            values.push_back(level.var);
            steps *= isVector ? 1 : digit.radix;
            if (isVector) {
                level.kind = LoopKind::Vectorized;
            } else if (site.fragments.empty() && steps > (vectorized ? mostUnrolledSteps : mostUnrolledSingles)) {
                level.kind = LoopKind::Serial;
            }
            levels.insert(isVector ? levels.end() : levels.begin(), level);
            vectorized = vectorized || isVector;
        }
        // Even a single element is a cp.async only if vectorize sees it.
        if (!vectorized && loop->attrs.flag("asynchronous")) {
            levels.push_back({makeVar("single"), 1, LoopKind::Vectorized});
        }
        if (levels.empty()) {
            levels.push_back({makeVar("once"), 1});
        }
        return levels;
    }

    /// One flat loop over the registers, if the iterations only pair up elements of fragments with the loop's layout.
    Stmt overRegisters(const Stmt& loop, const Site& site) {
        const Layout& layout = *loop->layout;
        const auto alike = [&](const FragmentAccess& access) {
            return isAlike(access, layout, *access.fragment->layout);
        };
        const bool fillsAll =
            layout.extent(Axis::Register) * m_role.size() == product(layout.shape()) * layout.replicas();
        if (!fillsAll || !site.memory.empty() || site.fragments.empty() ||
            !std::ranges::all_of(site.fragments, alike) ||
            anyStmt(loop->body, [](const Stmt& stmt) { return stmt->kind == StmtKind::Call; })) {
            return nullptr;
        }
        const Var reg = makeVar("r");
        const Block body = mapExprs(loop->body, [&](const Expr& expr) {
            return m_registers.contains(expr->buffer) ? load(m_registers.at(expr->buffer), {reg}) : expr;
        });
        if (std::ranges::any_of(loop->vars, [&](const Var& var) { return usesVar(body, var); })) {
            return nullptr;
        }
        return makeFor(loop->origin, reg, layout.extent(Axis::Register), rewriteBlock(body), LoopKind::Unrolled,
                       Attrs().withFlag("independent"));
    }

    Block partitionByLayout(const Stmt& loop, const Site& site) {
        if (const Stmt flat = overRegisters(loop, site)) {
            return {flat};
        }
        const Layout& layout = *loop->layout;
        Exprs digitValues;
        const std::vector<Level> levels = levelsOf(loop, site, digitValues);
        const HeldElement held = heldElementByDigits(layout, m_kernel.threadIndex, digitValues);
        const HeldElement first = heldElementByDigits(layout, layout.firstThread(), digitValues);
        m_loop.emplace(Iterations{site, layout, {}});
        for (std::size_t dim = 0; dim < loop->vars.size(); ++dim) {
            m_loop->onFirstThread[loop->vars[dim]] = cast(loop->vars[dim]->type, first.index[dim]);
        }
        Block body = rewriteBlock(loop->body);
        m_loop.reset();
        if (layout.replicas() > 1) {
            const Expr isFirstReplica = m_analyzer.simplify(eq(held.replica, 0));
            body = mapStmts(body, [&](const Stmt& stmt) {
                return hasSharedEffect(stmt) ? guardedBy(stmt->origin, isFirstReplica, {stmt}) : Block{stmt};
            });
        }
        return {nest(loop, levels, held.index, held.valid, std::move(body))};
    }

    /// Threads take vectors in turn from the flattened iterations.
    Block partitionAtRunTime(const Stmt& loop, const Site& site) {
        Block out;
        const std::vector<int>& order = site.pattern.dimOrder;
        const std::int64_t width = site.pattern.width;
        Exprs extents = rewriteExprs(loop->args);
        Exprs counts(extents.size());
        Expr total = 1;
        for (const int dim : order) {
            if (!isPure(extents[dim])) {
                const Var extent = makeVar(loop->vars[dim]->name + "_extent", extents[dim]->type);
                out.push_back(makeLet(loop->origin, extent, std::exchange(extents[dim], extent)));
            }
            counts[dim] = m_analyzer.simplify(ceilDiv(maximum(extents[dim], 0), dim == order[0] ? width : 1));
            total = total * counts[dim];
        }
        if (isInt(total, 0)) {
            return {};
        }
        const Level step{makeVar("step", total->type), ceilDiv(total, m_role.size()), LoopKind::Serial};
        const Level lane{makeVar(loop->vars[order[0]]->name + "_inner"), width, LoopKind::Vectorized};
        m_analyzer.bindLoop(step.var, step.extent);
        m_analyzer.bindLoop(lane.var, lane.extent);
        const Expr item = step.var * m_role.size() + threadInRole();
        Exprs index(extents.size());
        Expr rest = item;
        for (const int dim : order) {
            // The indices are computed before the test that says whether there is an iteration at all.
            const Expr count = maximum(counts[dim], 1);
            index[dim] = dim == order.back() ? rest : rest % count;
            rest = rest / count;
        }
        index[order[0]] = index[order[0]] * width + lane.var;
        Expr valid = order.size() > 1 ? lt(item, total) : boolImm(true);
        valid = both(valid, lt(index[order[0]], extents[order[0]]));
        out.push_back(nest(loop, {step, lane}, index, valid, rewriteBlock(loop->body)));
        return out;
    }

    /// Each of the loop's variables is bound, and each part of `valid` tested, as far out as it can be.
    Stmt nest(const Stmt& loop, const std::vector<Level>& levels, Exprs index, const Expr& valid, Block body) {
        Exprs tests;
        for (Expr rest = valid; rest;) {
            const bool splits = rest->kind == ExprKind::And;
            if (const Expr& test = splits ? rest->args[1] : rest; !m_analyzer.canProve(test)) {
                tests.insert(tests.begin(), m_analyzer.simplify(test));
            }
            rest = splits ? Expr(rest->args[0]) : Expr();
        }
        const auto depthOf = [&](const Expr& expr) {
            std::size_t depth = levels.size() - 1;
            while (depth > 0 && !usesVar(expr, levels[depth].var)) {
                --depth;
            }
            return depth;
        };
        std::vector<bool> used;
        for (std::size_t dim = 0; dim < index.size(); ++dim) {
            used.push_back(usesVar(body, loop->vars[dim]));
            index[dim] = used[dim] ? m_analyzer.simplify(index[dim]) : index[dim];
        }
        for (std::size_t depth = levels.size(); depth-- > 0;) {
            Block inner;
            for (std::size_t dim = 0; dim < index.size(); ++dim) {
                if (used[dim] && depthOf(index[dim]) == depth) {
                    inner.push_back(makeLet(loop->origin, loop->vars[dim], index[dim]));
                }
            }
            append(inner, body);
            Expr condition = boolImm(true);
            for (const Expr& test : tests) {
                condition = depthOf(test) == depth ? both(condition, test) : condition;
            }
            const Level& level = levels[depth];
            const bool asynchronous = level.kind == LoopKind::Vectorized && loop->attrs.flag("asynchronous");
            body = {makeFor(loop->origin, level.var, level.extent, guardedBy(loop->origin, condition, std::move(inner)),
                            level.kind,
                            Attrs().withFlag("independent", depth == 0).withFlag("asynchronous", asynchronous))};
        }
        return body[0];
    }

    Decisions& m_decisions;
    std::optional<Iterations> m_loop;
    BufferMap m_registers;
    std::unordered_set<Var> m_registerVars;  // those that pick a register, whose loops must be unrolled
};

Module partitionLoops(const Module& module, Decisions& decisions) {
    return mapKernels(module,
                      [&](const Kernel& kernel) { return Partitioner(module, kernel, decisions).rewriteKernel(); });
}

}  // namespace

const Pass partitionLoopsPass{"partition-loops", "Gives each thread its own iterations and its own registers.",
                              partitionLoops};

}  // namespace tilescope
