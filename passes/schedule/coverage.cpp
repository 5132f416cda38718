#include "passes/schedule/coverage.h"

#include <algorithm>

#include "core/arith/analyzer.h"
#include "core/ir/effects.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

struct Box {
    Exprs corner;
    Exprs extents;
};

using Boxes = std::vector<Box>;

class Coverage {
public:
    explicit Coverage(Buffer buffer) : m_buffer(std::move(buffer)) {}

    /// Adds what `block` is sure to write to `written`, unless it first finds a read outside that.
    Stmt scan(std::span<const Stmt> block, Boxes& written) {
        for (const Stmt& stmt : block) {
            if (stmt->kind == StmtKind::Let) {
                m_analyzer.bindValue(stmt->vars[0], stmt->args[0]);
            }
            if (!touches({stmt}, m_buffer)) {
                continue;
            }
            if (const Stmt read = scanOwn(stmt, written)) {
                return read;
            }
            if (const Stmt read = stmt->kind == StmtKind::If ? scanBranches(stmt, written) : scanLoop(stmt, written)) {
                return read;
            }
        }
        return nullptr;
    }

    /// A box around each write in `block`. Nothing if two of them may meet.
    std::optional<Boxes> disjointWrites(const Block& block) {
        Boxes all;
        for (const Stmt& stmt : block) {
            const std::optional<Boxes> boxes = disjointWritesOf(stmt);
            if (!boxes || std::ranges::any_of(*boxes, [&](const Box& box) { return meets(all, box); })) {
                return std::nullopt;
            }
            all.insert(all.end(), boxes->begin(), boxes->end());
        }
        return all;
    }

private:
    std::optional<Boxes> disjointWritesOf(const Stmt& stmt) {
        if (stmt->kind == StmtKind::Let) {
            m_analyzer.bindValue(stmt->vars[0], stmt->args[0]);
        }
        std::optional<Boxes> boxes = disjointWrites(stmt->body);
        const std::optional<Boxes> otherwise = disjointWrites(stmt->orElse);
        if (!boxes || !otherwise) {
            return std::nullopt;
        }
        boxes->insert(boxes->end(), otherwise->begin(), otherwise->end());
        for (const Access& access : ownAccesses(stmt)) {
            if (access.writes && access.buffer() == m_buffer) {
                boxes->push_back(boxOf(access.place));
            }
        }
        if (stmt->kind != StmtKind::For || boxes->empty()) {
            return boxes;
        }
        Boxes swept;
        for (Box box : *boxes) {
            const Exprs extents = box.extents;
            const bool tiles = sweepAll(box, stmt) && (isInt(stmt->args[0], 1) || !same(extents, box.extents));
            if (stmt->loop != LoopKind::Parallel && (!tiles || meets(swept, box))) {
                return std::nullopt;
            }
            swept.push_back(tiles ? box : boxOf(wholeRegion(m_buffer)));
        }
        return swept;
    }

    bool meets(const Boxes& boxes, const Box& box) const {
        return std::ranges::any_of(boxes, [&](const Box& other) {
            for (std::size_t dim = 0; dim < box.corner.size(); ++dim) {
                if (m_analyzer.canProve(le(box.corner[dim] + box.extents[dim], other.corner[dim])) ||
                    m_analyzer.canProve(le(other.corner[dim] + other.extents[dim], box.corner[dim]))) {
                    return false;
                }
            }
            return true;
        });
    }

    Stmt scanOwn(const Stmt& stmt, Boxes& written) const {
        const std::vector<Access> accesses = ownAccesses(stmt);
        for (const Access& access : accesses) {
            if (access.reads && storageOf(access.buffer()) == m_buffer &&
                !covers(written, access.buffer() == m_buffer ? boxOf(access.place) : boxOf(wholeRegion(m_buffer)))) {
                return stmt;
            }
        }
        for (const Access& access : accesses) {
            if (access.writes && access.buffer() == m_buffer) {
                add(written, boxOf(access.place));
            }
        }
        return nullptr;
    }

    Stmt scanBranches(const Stmt& branch, Boxes& written) {
        Boxes taken = written;
        Boxes other = written;
        if (const Stmt read = scan(branch->body, taken)) {
            return read;
        }
        if (const Stmt read = scan(branch->orElse, other)) {
            return read;
        }
        for (const Box& box : taken) {
            if (covers(other, box)) {
                add(written, box);
            }
        }
        return nullptr;
    }

    Stmt scanLoop(const Stmt& loop, Boxes& written) {
        if (loop->body.empty()) {
            return nullptr;
        }
        for (std::size_t i = 0; i < loop->vars.size(); ++i) {
            m_analyzer.bindLoop(loop->vars[i], loop->args[i]);
        }
        Boxes inIteration = written;
        if (const Stmt read = scan(loop->body, inIteration)) {
            return read;
        }
        if (loop->kind == StmtKind::For &&
            std::ranges::none_of(loop->body, [](const Stmt& s) { return jumpsOut(s); })) {
            for (Box& box : inIteration) {
                if (sweepAll(box, loop)) {
                    add(written, box);
                }
            }
        }
        return nullptr;
    }

    /// Widens `box` to what all iterations of `loop` cover, if that is a box.
    bool sweepAll(Box& box, const Stmt& loop) const {
        for (std::size_t i = loop->vars.size(); i-- > 0;) {
            const std::optional<std::int64_t> count = asInt(loop->args[i]);
            if (!count || *count <= 0 || !sweep(box, loop->vars[i], *count)) {
                return false;
            }
        }
        return true;
    }

    bool sweep(Box& box, const Var& var, std::int64_t count) const {
        const auto moves = [&](const Expr& index) { return usesVar(index, var); };
        const auto moving = std::ranges::find_if(box.corner, moves);
        if (moving == box.corner.end()) {
            return true;
        }
        Expr& extent = box.extents[moving - box.corner.begin()];
        *moving = m_analyzer.simplify(*moving - var * extent);
        extent = extent * count;
        return std::ranges::none_of(box.corner, moves);
    }

    Box boxOf(const Expr& place) const {
        Box box{cornerOf(place), extentsOf(place)};
        for (Expr& index : box.corner) {
            index = m_analyzer.simplify(m_analyzer.expandLets(index));
        }
        return box;
    }

    bool coversDim(const Box& outer, const Box& inner, std::size_t dim) const {
        const Expr before = inner.corner[dim] - outer.corner[dim];
        return (isInt(outer.corner[dim], 0) && same(outer.extents[dim], m_buffer->shape[dim])) ||
               (m_analyzer.canProve(ge(before, 0)) &&
                m_analyzer.canProve(le(before + inner.extents[dim], outer.extents[dim])));
    }

    bool covers(const Boxes& boxes, const Box& inner) const {
        return std::ranges::any_of(boxes, [&](const Box& outer) {
            for (std::size_t dim = 0; dim < inner.corner.size(); ++dim) {
                if (!coversDim(outer, inner, dim)) {
                    return false;
                }
            }
            return true;
        });
    }

    /// The one box that `first` and `second` make when they lie end to end.
    std::optional<Box> joined(Box first, const Box& second) const {
        int joins = 0;
        for (std::size_t dim = 0; dim < first.corner.size(); ++dim) {
            if (same(first.corner[dim], second.corner[dim]) && same(first.extents[dim], second.extents[dim])) {
                continue;
            }
            if (++joins > 1 || !m_analyzer.canProve(eq(first.corner[dim] + first.extents[dim], second.corner[dim]))) {
                return std::nullopt;
            }
            first.extents[dim] = first.extents[dim] + second.extents[dim];
        }
        return first;
    }

    void add(Boxes& boxes, const Box& box) const {
        if (!std::ranges::all_of(box.corner, isPure) || covers(boxes, box)) {
            return;
        }
        for (const Box& other : boxes) {
            for (const std::optional<Box>& whole : {joined(other, box), joined(box, other)}) {
                if (whole) {
                    add(boxes, *whole);
                    return;
                }
            }
        }
        boxes.push_back(box);
    }

    Buffer m_buffer;
    Analyzer m_analyzer;
};

}  // namespace

Stmt firstReadOfOldValue(std::span<const Stmt> statements, const Buffer& buffer) {
    Boxes written;
    return Coverage(buffer).scan(statements, written);
}

bool mayWriteTwice(const Block& statements, const Buffer& buffer) {
    return !Coverage(buffer).disjointWrites(statements);
}

}  // namespace tilescope
