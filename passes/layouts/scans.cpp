#include "passes/layouts/scans.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "passes/common/tile_loops.h"
#include "passes/layouts/combine.h"

namespace tilescope {
namespace {

/// Below this many elements a line does not repay a warp's five shuffles.
constexpr std::int64_t shortestWarpLine = 16;
constexpr std::int64_t longestRun = 8;  // that one lane scans alone

/// A scan between two regions of memory, as lines along the scanned dimension.
class Lines {
public:
    Lines(const Stmt& scan, Expr source, Expr destination, std::size_t along)
        : m_origin(scan->origin),
          m_combine(scan),
          m_reverse(scan->attrs.flag("reverse")),
          m_source(std::move(source)),
          m_destination(std::move(destination)),
          m_along(along) {
        for (const int dim : tileDims(m_source)) {
            m_extents.push_back(extentsOf(m_source)[dim]);
        }
        m_length = m_extents[along];
        m_extents.erase(m_extents.begin() + static_cast<std::ptrdiff_t>(along));
        for (const Expr& extent : m_extents) {
            m_count = m_count * extent;
        }
    }

    /// Threads are better for lines that are short, or many and side by side in memory.
    bool suitWarps() const {
        const bool contiguous = m_along == m_extents.size();
        return asInt(m_length).value_or(shortestWarpLine) >= shortestWarpLine &&
               (contiguous || asInt(m_count).value_or(warpSize) < warpSize);
    }

    Stmt byThreads() const {
        TileSpace space{{}, m_extents, boolImm(true)};
        for (std::size_t dim = 0; dim < m_extents.size(); ++dim) {
            space.vars.push_back(makeVar("line"));
        }
        const Buffer running = makeBuffer("running", m_combine.type(), Scope::Local, {});
        const Var position = makeVar("position");
        const Block step{makeStore(m_origin, running, {}, m_combine(load(running, {}), read(space.vars, position))),
                         write(space.vars, position, load(running, {}))};
        return parallelOver(m_origin, space,
                            {makeAlloc(m_origin, running), makeStore(m_origin, running, {}, m_combine.identity()),
                             makeFor(m_origin, position, m_length, step)});
    }

    Stmt byWarps(const Expr& threadInRole, int warps) const {
        const Var round = makeVar("round");
        const Var line = makeVar("line");
        Exprs index(m_extents.size());
        Expr rest = line;
        for (std::size_t dim = index.size(); dim-- > 0;) {
            index[dim] = dim == 0 ? rest : rest % m_extents[dim];
            rest = rest / m_extents[dim];
        }
        const Block body{makeLet(m_origin, line, round * warps + threadInRole / warpSize),
                         makeIf(m_origin, lt(line, m_count), lineByWarp(index, threadInRole % warpSize))};
        return makeFor(m_origin, round, ceilDiv(m_count, warps), body, LoopKind::Serial,
                       Attrs().withFlag("independent"));
    }

private:
    Exprs indicesOf(const Expr& region, Exprs line, const Expr& position) const {
        line.insert(line.begin() + static_cast<std::ptrdiff_t>(m_along),
                    m_reverse ? m_length - 1 - position : position);
        return indicesAt(region, line);
    }

    Expr read(const Exprs& line, const Expr& position) const {
        return m_combine.term(load(m_source->buffer, indicesOf(m_source, line, position)));
    }

    Stmt write(const Exprs& line, const Expr& position, const Expr& value) const {
        return makeStore(m_origin, m_destination->buffer, indicesOf(m_destination, line, position), value);
    }

    /// The inclusive scan of `running` across the lanes of the warp.
    Stmt scanLanes(const Buffer& running, const Expr& lane) const {
        const Var level = makeVar("level");
        const Var before = makeVar("before", m_combine.type());
        const Expr distance = Expr(1) << level;
        const Expr value = load(running, {});
        const Block doubling{
            makeLet(m_origin, before, shuffleInWarp(ExprKind::ShuffleUp, value, distance)),
            makeIf(m_origin, ge(lane, distance), {makeStore(m_origin, running, {}, m_combine(before, value))})};
        return makeFor(m_origin, level, std::countr_zero(unsigned{warpSize}), doubling, LoopKind::Unrolled);
    }

    /// Each lane scans a run of neighbours, and the warp scans the runs' totals. A carry links one chunk to the next.
    Block lineByWarp(const Exprs& line, const Expr& lane) const {
        const DType type = m_combine.type();
        const std::int64_t width =
            std::gcd(longestRun, std::max<std::int64_t>(asInt(m_length).value_or(1) / warpSize, 1));
        const Buffer carry = makeBuffer("carry", type, Scope::Local, {});
        const Buffer running = makeBuffer("running", type, Scope::Local, {});
        const Buffer run = makeBuffer("run", type, Scope::Local, {width});
        const Var chunk = makeVar("chunk");
        // The run is in the order of memory, so that it can be moved as a vector.
        const auto mirrored = [&](const Expr& index) { return m_reverse ? Expr(width - 1) - index : index; };
        const auto positionOf = [&](const Var& slot) { return (chunk * warpSize + lane) * width + mirrored(slot); };
        const Var in = makeVar("slot");
        const Var k = makeVar("k");
        const Var out = makeVar("slot");
        const Var before = makeVar("before", type);
        const Var start = makeVar("start", type);
        const Expr element = select(lt(positionOf(in), m_length), read(line, positionOf(in)), m_combine.identity());
        const Expr prefix = m_combine(load(run, {mirrored(k)}), load(run, {mirrored(k + 1)}));
        const Stmt result = makeIf(m_origin, lt(positionOf(out), m_length),
                                   {write(line, positionOf(out), m_combine(start, load(run, {out})))});
        const Expr chunkTotal = shuffleInWarp(ExprKind::ShuffleIndex, load(running, {}), warpSize - 1);
        const Block step{
            makeAlloc(m_origin, run),
            makeFor(m_origin, in, width, {makeStore(m_origin, run, {in}, element)}, LoopKind::Vectorized),
            makeFor(m_origin, k, width - 1, {makeStore(m_origin, run, {mirrored(k + 1)}, prefix)}, LoopKind::Unrolled),
            makeAlloc(m_origin, running),
            makeStore(m_origin, running, {}, load(run, {mirrored(width - 1)})),
            scanLanes(running, lane),
            makeLet(m_origin, before, shuffleInWarp(ExprKind::ShuffleUp, load(running, {}), 1)),
            makeLet(m_origin, start, select(eq(lane, 0), load(carry, {}), m_combine(load(carry, {}), before))),
            makeFor(m_origin, out, width, {result}, LoopKind::Vectorized),
            makeStore(m_origin, carry, {}, m_combine(load(carry, {}), chunkTotal))};
        return {makeAlloc(m_origin, carry), makeStore(m_origin, carry, {}, m_combine.identity()),
                makeFor(m_origin, chunk, ceilDiv(m_length, warpSize * width), step)};
    }

    Origin m_origin;
    Combiner m_combine;
    bool m_reverse;
    Expr m_source;
    Expr m_destination;
    std::size_t m_along;  // among the tileDims
    Exprs m_extents;      // of the other tileDims
    Expr m_length;
    Expr m_count = 1;
};

}  // namespace

Block lowerScan(const Stmt& scan, const Kernel& kernel, ThreadRange role, const Analyzer& analyzer,
                Decisions& decisions) {
    const Origin& origin = scan->origin;
    Expr source = scan->args[0];
    Expr destination = scan->args[1];
    const std::vector<int> dims = tileDims(source);
    const auto along = std::ranges::find(dims, scan->attrs.integer("dim"));

    Block out;
    Block after;
    const bool fromFragment = source->buffer->scope == Scope::Fragment;
    const bool toFragment = destination->buffer->scope == Scope::Fragment;
    if (fromFragment || toFragment) {
        const Expr& fragment = fromFragment ? source : destination;
        const DType type = source->type == destination->type ? source->type : Combiner(scan).type();
        const Buffer lines = makeBuffer(destination->buffer->name + "_lines", type, Scope::Shared,
                                        *asShape(tileSpaceOf({fragment}, analyzer).extents), origin.span);
        Exprs extents;
        for (const int dim : dims) {
            extents.push_back(extentsOf(source)[dim]);
        }
        const Expr staged = region(lines, Exprs(extents.size(), 0), extents);
        out.push_back(makeAlloc(origin, lines));
        if (fromFragment) {
            append(out, betweenBarriers(makeCall(origin, Op::Copy, {source, staged}), kernel));
            source = staged;
        }
        if (toFragment) {
            after = betweenBarriers(makeCall(origin, Op::Copy, {staged, destination}), kernel);
            destination = staged;
        }
    }
    if (along == dims.end()) {  // lines of one element
        out.push_back(makeCall(origin, Op::Copy, {source, destination}));
        append(out, after);
        return out;
    }
    const Lines lines(scan, source, destination, along - dims.begin());
    const bool byWarps = lines.suitWarps() && role.begin % warpSize == 0 && role.size() % warpSize == 0;
    out.push_back(byWarps ? lines.byWarps(kernel.threadIndex - role.begin, role.size() / warpSize) : lines.byThreads());
    append(out, after);
    decisions.push_back(
        {origin, scan->args[1]->buffer->name,
         byWarps ? "scanned by one warp for each line, with shuffles" : "scanned by one thread for each line",
         fromFragment || toFragment ? "its fragments pass through shared memory" : ""});
    return out;
}

}  // namespace tilescope
