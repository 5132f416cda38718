#pragma once

// Turns a run of element copies into the widest instructions that can be shown to do the same.

#include "core/arith/analyzer.h"

namespace tilescope {

/// `for lane in range(count): if condition: to = from if valid else 0`, where `from` and `to` are Loads of one type.
struct CopyRun {
    Origin origin;
    Var lane;
    std::int64_t count = 1;
    Expr from;
    Expr to;
    Expr condition;
    Expr valid = boolImm(true);
};

class MoveEmitter {
public:
    MoveEmitter(Analyzer& analyzer, bool implicitGuards) : m_analyzer(analyzer), m_implicitGuards(implicitGuards) {}

    /// A view is only as aligned as its offset.
    void noteView(const Buffer& view, const Expr& byteOffset) { m_viewOffsets[view] = byteOffset; }

    /// Moves, or with `asynchronous` CpAsyncs where they can be used. Nothing if only single elements could be moved.
    std::optional<Block> emit(const CopyRun& run, bool asynchronous = false);

    /// The most lanes, in aligned runs, across which none of `exprs` changes.
    std::int64_t lanesSharing(const Exprs& exprs, const Var& lane, std::int64_t count);

private:
    /// The lanes as `chunk * width + lane`.
    struct Chunks {
        Var chunk;
        Var lane;
        VarMap split;
    };

    Chunks splitLanes(const Var& lane, std::int64_t count, std::int64_t width);
    std::optional<Block> emitAtWidth(const CopyRun& run, std::int64_t width, Op op);
    bool isAligned(const Buffer& buffer, std::int64_t bytes) const;

    Analyzer& m_analyzer;
    bool m_implicitGuards;
    std::unordered_map<Buffer, Expr> m_viewOffsets;
};

}  // namespace tilescope
