#include "passes/layouts/access_pattern.h"

#include <algorithm>
#include <numeric>

#include "core/ir/layout.h"
#include "core/target/multiprocessor.h"
#include "passes/layouts/lanes.h"

namespace tilescope {
namespace {

constexpr std::int64_t unknownStride = 1 << 20;
constexpr std::int64_t mostPackedElements = 8;

/// How far in memory, in elements, `steps` iterations along `var` move the access.
std::int64_t distanceAlong(const Expr& element, const Var& var, std::int64_t steps) {
    const Buffer& buffer = element->buffer;
    const Exprs strides = stridesOf(buffer);
    Shape moved(element->args.size());
    std::int64_t distance = 0;
    for (std::size_t dim = 0; dim < moved.size(); ++dim) {
        const Expr& index = element->args[dim];
        if (usesVar(index, var)) {
            moved[dim] = std::abs(probe(index, {{var, steps}}) - probe(index, {}));
            distance += moved[dim] * asInt(strides[dim]).value_or(unknownStride);
        }
    }
    return buffer->layout ? buffer->layout->coordinate(Axis::Offset, moved) : distance;
}

/// A badly strided store wastes more than a load, which the caches forgive, and either more than shared memory.
/// A broadcast is read many times over from the cache.
int weightOf(const MemoryAccess& access) {
    return (access.element->buffer->scope != Scope::Global ? 1 : access.writes ? 5 : 4) * (access.broadcast ? 1 : 8);
}

/// The most elements along `var` that one access of `element` can take.
std::int64_t widestAccess(const Expr& element, const Var& var, const Analyzer& analyzer) {
    const Var lane = makeVar("lane", var->type);
    for (std::int64_t width = maxVectorBytes / bytesOf(element->type); width > 1; width /= 2) {
        if (Lanes(lane, width, analyzer).widen(substitute(element, {{var, var * width + lane}}), false)) {
            return width;
        }
    }
    return 1;
}

/// Finds the dimension, among `dims`, along which the access moves least, and votes for it if that is within a vector.
void vote(MemoryAccess& access, const std::vector<Var>& vars, const std::vector<int>& dims, std::vector<int>& votes) {
    int best = -1;
    std::int64_t least = maxVectorBytes + 1;
    for (const int dim : dims) {
        access.broadcast = access.broadcast || !usesVar(access.element, vars[dim]);
        std::int64_t steps = 1;
        std::int64_t distance = distanceAlong(access.element, vars[dim], steps);
        while (distance == 0 && steps < mostPackedElements && usesVar(access.element, vars[dim])) {
            distance = distanceAlong(access.element, vars[dim], steps *= 2);
        }
        if (distance != 0 && distance < least) {
            least = distance;
            best = dim;
            access.packed = steps > 1;
        }
    }
    access.contiguousDim = least == 1 ? best : -1;
    if (best >= 0) {
        votes[best] += weightOf(access);
    }
}

}  // namespace

AccessPattern patternOf(std::vector<MemoryAccess>& accesses, const std::vector<Var>& vars,
                        const std::optional<Shape>& shape, const Analyzer& analyzer) {
    const auto moves = [&](int dim) { return !shape || (*shape)[dim] > 1; };
    AccessPattern pattern{.dimOrder = std::vector<int>(vars.size())};
    std::iota(pattern.dimOrder.rbegin(), pattern.dimOrder.rend(), 0);
    std::vector<int> moving;
    std::ranges::copy_if(pattern.dimOrder, std::back_inserter(moving), moves);
    std::vector<int> votes(vars.size());
    for (MemoryAccess& access : accesses) {
        vote(access, vars, moving, votes);
    }
    std::ranges::sort(pattern.dimOrder, std::greater{},
                      [&](int dim) { return std::tuple(moves(dim), votes[dim], dim); });
    const int fastest = pattern.dimOrder[0];
    pattern.weight = votes[fastest];

    // The widest elements set the width, so that no access leaves holes in a warp's sectors.
    std::tuple<bool, bool, int> leader{false, false, 0};
    for (MemoryAccess& access : accesses) {
        if (access.contiguousDim != fastest || access.packed) {
            continue;
        }
        const bool global = access.element->buffer->scope == Scope::Global;
        const std::tuple standing(!access.broadcast || access.scalar, global, bytesOf(access.element->type));
        access.widest = access.scalar ? 1 : widestAccess(access.element, vars[fastest], analyzer);
        if (standing > leader || (standing == leader && (access.scalar || access.widest > pattern.width))) {
            leader = standing;
            pattern.width = access.widest;
            pattern.global = global;
            pattern.elementBytes = bytesOf(access.element->type);
        }
    }
    return pattern;
}

std::int64_t probe(const Expr& index, const Bindings& bindings) {
    const Expr closed = mapExprs(index, [&](const Expr& part) {
        // A size that stands for 0 here may be a divisor, as where a block finds its tile in a dynamic grid.
        if (isIntegerDivision(part->kind) && evaluate(part->args[1]) == 0) {
            return constant(part->type, 0);
        }
        if (part->kind != ExprKind::Variable && part->kind != ExprKind::Load) {
            return part;
        }
        const auto found = bindings.find(part);
        return constant(part->type, found == bindings.end() ? 0 : static_cast<double>(found->second));
    });
    return evaluate(closed).value_or(0);
}

}  // namespace tilescope
