// Expects fragments with layouts. Leaves no Reduce or Scan. A reduction has three steps: each thread combines its own
// elements, lanes of a warp combine theirs by shuffles, and what is then still spread out meets in shared memory.

#include <algorithm>
#include <utility>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/layout/algebra.h"
#include "passes/common/building.h"
#include "passes/common/tile_loops.h"
#include "passes/layouts/combine.h"
#include "passes/layouts/free_layout.h"
#include "passes/layouts/loop_layout.h"
#include "passes/layouts/scans.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr std::int64_t mostUnrolledParts = 32;

/// The layout of partial results: `dim` counts the threads that still have one each. Its register digits are gone, and
/// with `shuffled`, the lanes that shuffles combine have become replicas.
Layout partialLayout(const Layout& source, int dim, ThreadRange role, bool shuffled) {
    Shape shape = source.shape();
    shape[dim] = 1;
    std::vector<Digit> digits;
    for (const Digit& digit : source.digits()) {
        if (digit.dim != dim) {
            digits.push_back(digit);
        } else if (digit.axis == Axis::Thread) {
            const std::int64_t lanes = shuffled ? shuffledRadix(source, digit, role) : 1;
            digits.push_back({replicaDim, 1, lanes, Axis::Thread, digit.stride});
            digits.push_back({dim, shape[dim], digit.radix / lanes, Axis::Thread, digit.stride * lanes});
            shape[dim] *= digit.radix / lanes;
        }
    }
    return compactRegisters({shape, std::move(digits), {}, source.firstThread()});
}

class ReductionLowerer : public SiteRewriter {
public:
    ReductionLowerer(const Module& module, const Kernel& kernel, Decisions& decisions)
        : SiteRewriter(module, kernel), m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if ((isCall(stmt, Op::Reduce) || isCall(stmt, Op::Scan)) && isPerThread(stmt)) {
            fail("unsupported", stmt->origin.span, "'{}' works on tiles, not on a thread's local buffer",
                 infoOf(stmt->op).name);
        }
        if (isCall(stmt, Op::Reduce)) {
            lowerReduce(stmt, out);
        } else if (isCall(stmt, Op::Scan)) {
            append(out, lowerScan(stmt, m_kernel, m_role, m_analyzer, m_decisions));
        } else {
            SiteRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    void lowerReduce(const Stmt& reduce, Block& out) {
        const Origin& origin = reduce->origin;
        const Site site = describeReduction(reduce);
        const int dim = site.reducedDim;
        if (dim < 0) {
            lowerSingleElements(reduce, out);
            return;
        }
        const LoopChoice choice = chooseLoopLayout(site, declaredPlacement);
        if (!choice.layout) {
            fail("unsupported", origin.span, "the size of {} must have a bound that is known when compiling",
                 toString(reduce->args[0]));
        }
        ensure(choice.misfits.empty(), "the threads of a reduction hold its source");
        const Layout& layout = *choice.layout;
        const Buffer partial = declare(reduce, "_partial", partialLayout(layout, dim, m_role, false), out);
        const Buffer registers = makeRegisterView(partial);
        const Var reg = makeVar("r");
        out.push_back(makeView(origin, registers));
        out.push_back(forEachRegister(origin, reg, registers,
                                      {makeStore(origin, registers, {reg}, Combiner(reduce).identity())}));
        out.push_back(combineOwnElements(reduce, site, layout, partial));

        const Shape distances = shuffleDistances(layout, dim);
        Buffer totals = partial;
        if (!distances.empty()) {
            totals = declare(reduce, "_warp", partialLayout(layout, dim, m_role, true), out);
            combineLanes(reduce, registers, makeRegisterView(totals), distances, out);
        }
        const bool direct = totals->layout->shape()[dim] == 1 && tryToFinish(reduce, totals, dim, out);
        if (!direct) {
            const Buffer parts = makeBuffer(reduce->args[1]->buffer->name + "_parts", totals->type, Scope::Shared,
                                            shapeOf(totals), origin.span);
            out.push_back(makeAlloc(origin, parts));
            append(out,
                   betweenBarriers(makeCall(origin, Op::Copy, {wholeRegion(totals), wholeRegion(parts)}), m_kernel));
            const bool finished = tryToFinish(reduce, parts, dim, out);
            ensure(finished, "the threads of a reduction hold its destination");
        }
        report(reduce, distances.size(), direct ? 0 : totals->layout->shape()[dim]);
    }

    /// Along a dimension of extent 1 there is nothing to combine, but the two sides may have different layouts.
    void lowerSingleElements(const Stmt& reduce, Block& out) {
        const Expr& source = reduce->args[0];
        const TileSpace space = tileSpaceOf({reduce->args[1]}, m_analyzer);
        const Expr value = Combiner(reduce).term(load(source->buffer, indicesAt(source, space.vars)));
        if (tryLoop(parallelOver(reduce->origin, space, {storeResult(reduce, space, value)}), out)) {
            return;
        }
        const Buffer shared = makeBuffer(source->buffer->name + "_exchange", source->type, Scope::Shared,
                                         shapeOf(source->buffer), reduce->origin.span);
        const Expr staged = region(shared, cornerOf(source), extentsOf(source));
        out.push_back(makeAlloc(reduce->origin, shared));
        append(out, betweenBarriers(makeCall(reduce->origin, Op::Copy, {source, staged}), m_kernel));
        ensure(source->buffer->scope == Scope::Fragment, "the threads of a reduction hold its destination");
        lowerReduce(withArgs(reduce, {staged, reduce->args[1]}), out);
    }

    static Buffer declare(const Stmt& reduce, const std::string& suffix, const Layout& layout, Block& out) {
        const Buffer& destination = reduce->args[1]->buffer;
        const Buffer fragment = withLayout(makeBuffer(destination->name + suffix, Combiner(reduce).type(),
                                                      Scope::Fragment, layout.shape(), reduce->origin.span),
                                           layout);
        out.push_back(makeAlloc(reduce->origin, fragment));
        return fragment;
    }

    static Stmt forEachRegister(const Origin& origin, const Var& reg, const Buffer& registers, Block body) {
        return makeFor(origin, reg, registers->shape[0], std::move(body), LoopKind::Unrolled,
                       Attrs().withFlag("independent"));
    }

    /// A loop over the partial results, with a serial loop inside for each register digit of the reduced dimension.
    Stmt combineOwnElements(const Stmt& reduce, const Site& site, const Layout& layout, const Buffer& partial) {
        const Origin& origin = reduce->origin;
        const Expr& source = reduce->args[0];
        const int dim = site.reducedDim;
        TileSpace space = tileSpaceOf({source}, m_analyzer);
        const Var position = std::exchange(space.vars[dim], makeVar("part"));
        const Expr& part = space.vars[dim];
        Expr value = 0;
        std::int64_t parts = 1;
        std::vector<std::pair<Var, Digit>> steps;
        for (const Digit& digit : layout.digits()) {
            if (digit.dim == dim && digit.axis == Axis::Thread) {
                value = part / parts % digit.radix * digit.divisor + value;
                parts *= digit.radix;
            } else if (digit.dim == dim) {
                steps.emplace_back(makeVar(position->name + (digit.divisor == 1 ? "_inner" : "_outer")), digit);
                value = steps.back().first * digit.divisor + value;
                m_analyzer.bindLoop(steps.back().first, digit.radix);
            }
        }
        m_analyzer.bindLoop(part, parts);
        m_analyzer.bindValue(position, value);
        Exprs index = space.vars;
        index[dim] = position;
        const Combiner combine(reduce);
        const Expr term = combine.term(load(source->buffer, indicesAt(source, index)));
        const Expr isElement = m_analyzer.simplify(lt(position, space.extents[dim]));
        Block body{makeLet(origin, position, m_analyzer.simplify(value))};
        append(body, guardedBy(origin, both(isElement, space.inside),
                               {makeStore(origin, partial, space.vars, combine(load(partial, space.vars), term))}));
        const bool inMemory = source->buffer->scope != Scope::Fragment;
        for (const auto& [var, digit] : steps) {
            // Only the loads are widened: the additions stay in order.
            const LoopKind kind = !inMemory                         ? LoopKind::Unrolled
                                  : digit.divisor == 1              ? LoopKind::Vectorized
                                  : digit.radix > mostUnrolledParts ? LoopKind::Serial
                                                                    : LoopKind::Unrolled;
            body = {makeFor(origin, var, digit.radix, std::move(body), kind)};
        }
        return makeParallel(origin, space.vars, partial->shape, std::move(body), partial->layout);
    }

    Shape shuffleDistances(const Layout& layout, int dim) const {
        Shape distances;
        for (const Digit& digit : digitsOn(layout, Axis::Thread)) {
            for (std::int64_t lanes = 1; digit.dim == dim && lanes < shuffledRadix(layout, digit, m_role); lanes *= 2) {
                distances.push_back(digit.stride * lanes);
            }
        }
        return distances;
    }

    /// Every thread of the role shuffles. Those that hold no element have the identity.
    static void combineLanes(const Stmt& reduce, const Buffer& from, const Buffer& to, const Shape& distances,
                             Block& out) {
        const Origin& origin = reduce->origin;
        const Var reg = makeVar("r");
        const Expr total = load(to, {reg});
        Block body{makeStore(origin, to, {reg}, load(from, {reg}))};
        for (const std::int64_t distance : distances) {
            body.push_back(makeStore(origin, to, {reg},
                                     Combiner(reduce)(total, shuffleInWarp(ExprKind::ShuffleXor, total, distance))));
        }
        out.push_back(makeView(origin, to));
        out.push_back(forEachRegister(origin, reg, to, std::move(body)));
    }

    static Stmt storeResult(const Stmt& reduce, const TileSpace& space, const Expr& value) {
        const Expr& destination = reduce->args[1];
        const Expr old = load(destination->buffer, indicesAt(destination, space.vars));
        return makeStore(reduce->origin, destination->buffer, old->args,
                         reduce->attrs.flag("accumulate") ? Combiner(reduce)(old, value) : value);
    }

    /// Combines `parts` along `dim` into the destination. False if its threads do not hold them.
    bool tryToFinish(const Stmt& reduce, const Buffer& parts, int dim, Block& out) {
        const Origin& origin = reduce->origin;
        const TileSpace space = tileSpaceOf({reduce->args[1]}, m_analyzer);
        const auto partAt = [&](const Expr& part) {
            Exprs index = space.vars;
            index.insert(index.begin() + dim, part);
            return load(parts, std::move(index));
        };
        const std::int64_t count = shapeOf(parts)[dim];
        if (count == 1) {
            return tryLoop(parallelOver(origin, space, {storeResult(reduce, space, partAt(0))}), out);
        }
        const Combiner combine(reduce);
        const Buffer total = makeBuffer("total", combine.type(), Scope::Local, {}, origin.span);
        const Var part = makeVar("part");
        const Stmt add = makeStore(origin, total, {}, combine(load(total, {}), partAt(part)));
        const Block body{
            makeAlloc(origin, total), makeStore(origin, total, {}, combine.identity()),
            makeFor(origin, part, count, {add}, count > mostUnrolledParts ? LoopKind::Serial : LoopKind::Vectorized),
            storeResult(reduce, space, load(total, {}))};
        return tryLoop(parallelOver(origin, space, body), out);
    }

    bool tryLoop(const Stmt& loop, Block& out) {
        const LoopChoice choice = chooseLoopLayout(describeLoop(loop), declaredPlacement);
        if (choice.misfits.empty()) {
            out.push_back(withLoopLayout(loop, choice.layout));
        }
        return choice.misfits.empty();
    }

    void report(const Stmt& reduce, std::size_t shuffles, std::int64_t sharedParts) {
        std::string choice = "reduced in each thread";
        std::string reason;
        if (shuffles > 0) {
            choice += fmt::format(", then by {} shuffle{}", shuffles, shuffles == 1 ? "" : "s");
        }
        if (sharedParts > 0) {
            choice += ", then through shared memory";
            reason = sharedParts > 1
                         ? fmt::format("each result is spread over {} warps or groups of lanes", sharedParts)
                         : "the destination is held by other threads than the source";
        }
        m_decisions.push_back({reduce->origin, reduce->args[1]->buffer->name, choice, reason});
    }

    Decisions& m_decisions;
};

Module lowerReductions(const Module& module, Decisions& decisions) {
    return mapKernels(
        module, [&](const Kernel& kernel) { return ReductionLowerer(module, kernel, decisions).rewriteKernel(); });
}

}  // namespace

const Pass lowerReductionsPass{"lower-reductions", "Turns reductions and scans into loops, shuffles and shared memory.",
                               lowerReductions};

}  // namespace tilescope
