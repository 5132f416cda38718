#include "passes/layouts/wide_moves.h"

#include <numeric>

#include "core/target/multiprocessor.h"
#include "passes/common/building.h"
#include "passes/layouts/lanes.h"

namespace tilescope {
namespace {

/// cp.async pads with zeros, and only goes one way.
bool suitsCpAsync(const CopyRun& run) {
    const Buffer& source = run.from->buffer;
    return source->scope == Scope::Global && run.to->buffer->scope == Scope::Shared && isPlainZero(safeValueOf(source));
}

}  // namespace

std::optional<Block> MoveEmitter::emit(const CopyRun& run, bool asynchronous) {
    const int bytes = bytesOf(run.from->type);
    const std::int64_t widest = std::gcd<std::int64_t>(run.count, maxVectorBytes / bytes);
    if (asynchronous && suitsCpAsync(run)) {
        for (std::int64_t width = widest; width * bytes >= minCpAsyncBytes; width /= 2) {
            if (std::optional<Block> copies = emitAtWidth(run, width, Op::CpAsync)) {
                return copies;
            }
        }
    }
    for (std::int64_t width = widest; width > 1 && isInt(run.valid, 1); width /= 2) {
        if (std::optional<Block> moves = emitAtWidth(run, width, Op::Move)) {
            return moves;
        }
    }
    return std::nullopt;
}

std::int64_t MoveEmitter::lanesSharing(const Exprs& exprs, const Var& lane, std::int64_t count) {
    std::int64_t sharing = 1;
    for (; count % (2 * sharing) == 0; sharing *= 2) {
        const Chunks chunks = splitLanes(lane, count, 2 * sharing);
        const Lanes lanes(chunks.lane, 2 * sharing, m_analyzer);
        for (const Expr& expr : exprs) {
            if (lanes.stepOf(substitute(expr, chunks.split)) != 0) {
                return sharing;
            }
        }
    }
    return sharing;
}

MoveEmitter::Chunks MoveEmitter::splitLanes(const Var& lane, std::int64_t count, std::int64_t width) {
    m_analyzer.bindLoop(lane, count);
    Chunks chunks{makeVar("part", lane->type), makeVar(lane->name, lane->type), {}};
    m_analyzer.bindLoop(chunks.chunk, count / width);
    m_analyzer.bindLoop(chunks.lane, width);
    chunks.split[lane] = count == width ? chunks.lane : chunks.chunk * width + chunks.lane;
    return chunks;
}

bool MoveEmitter::isAligned(const Buffer& buffer, std::int64_t bytes) const {
    const auto view = m_viewOffsets.find(buffer);
    return view == m_viewOffsets.end() ||
           (buffer->base->alignment >= bytes && m_analyzer.isMultipleOf(view->second, bytes));
}

std::optional<Block> MoveEmitter::emitAtWidth(const CopyRun& run, std::int64_t width, Op op) {
    const Origin& origin = run.origin;
    const Chunks chunks = splitLanes(run.lane, run.count, width);
    const Lanes lanes(chunks.lane, width, m_analyzer);
    const auto split = [&](const Expr& expr) { return substitute(expr, chunks.split); };
    const auto widen = [&](const Expr& element) {
        const bool guarded = m_implicitGuards && element->buffer->scope == Scope::Global;
        return isAligned(element->buffer, width * bytesOf(element->type)) ? lanes.widen(split(element), guarded)
                                                                          : std::nullopt;
    };
    const auto from = widen(run.from);
    const auto to = from ? widen(run.to) : std::nullopt;
    const Expr condition = split(run.condition);
    const Expr valid = split(run.valid);
    const bool uniformCondition = lanes.stepOf(condition) == 0;
    const bool uniformValid = lanes.stepOf(valid) == 0;
    const Expr inAllLanes = lanes.inAllLanes(condition);
    const Expr validInAllLanes = lanes.inAllLanes(valid);
    if (!to || !inAllLanes || !validInAllLanes) {
        return std::nullopt;
    }

    Exprs operands{from->region, to->region};
    if (uniformValid && !isInt(valid, 1)) {
        operands.push_back(m_analyzer.simplify(validInAllLanes));
    }
    const Expr yes = boolImm(true);
    const Expr laneTests = both(uniformCondition ? yes : inAllLanes, uniformValid ? yes : validInAllLanes);
    const Expr check = m_analyzer.simplify(both(laneTests, both(from->check, to->check)));
    if (isInt(check, 0)) {
        return std::nullopt;
    }
    Block body{makeCall(origin, op, std::move(operands))};
    if (!isInt(check, 1)) {
        const Expr target = split(run.to);
        const Stmt single =
            makeStore(origin, target->buffer, target->args, select(valid, split(run.from), constant(target->type, 0)));
        const Stmt singles =
            makeFor(origin, chunks.lane, width, guardedBy(origin, uniformCondition ? yes : condition, {single}),
                    LoopKind::Unrolled);
        body = {makeIf(origin, check, std::move(body), {singles})};
    }
    body = guardedBy(origin, uniformCondition ? m_analyzer.simplify(inAllLanes) : yes, std::move(body));
    if (width < run.count) {
        body = {makeFor(origin, chunks.chunk, run.count / width, std::move(body), LoopKind::Unrolled)};
    }
    return body;
}

}  // namespace tilescope
