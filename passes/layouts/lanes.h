#pragma once

// How indices and conditions change across the lanes of one vector, and whether an access can take them all at once.

#include "core/arith/analyzer.h"

namespace tilescope {

/// The lanes of a vector are the values of `lane` below `width`, a power of two.
class Lanes {
public:
    Lanes(Var lane, std::int64_t width, const Analyzer& analyzer)
        : m_lane(std::move(lane)), m_width(width), m_analyzer(analyzer) {}

    Expr at(const Expr& expr, std::int64_t lane) const;

    /// The amount by which `expr` grows from each lane to the next, if that is one constant.
    std::optional<std::int64_t> stepOf(const Expr& expr) const;

    /// A condition without the lane that holds only if `condition` holds in every lane. Null if none is found.
    Expr inAllLanes(const Expr& condition) const;

    struct WideAccess {
        Expr region;
        Expr check;  // what is left to test at run time; true if nothing
    };

    /// The elements that `element`, a Load, has across the lanes, as one aligned access. Nothing if they are not
    /// side by side, or if constants already misalign them. With `guarded`, the access is also wholly inside or
    /// wholly outside its buffer.
    std::optional<WideAccess> widen(const Expr& element, bool guarded) const;

private:
    std::optional<std::int64_t> stepOfDivision(const Expr& expr, const Expr& divisor, bool remainder) const;
    std::optional<std::int64_t> stepOfBits(const Expr& expr) const;
    std::optional<std::int64_t> stepOfComparison(const Expr& expr) const;
    bool startsAligned(const Expr& expr, std::int64_t step) const;
    bool mayBeAligned(const Expr& index) const;
    Expr alignmentCheck(const Buffer& buffer, const Exprs& corner, int dim) const;
    Expr boundsCheck(const Buffer& buffer, const Exprs& corner, int dim) const;

    Var m_lane;
    std::int64_t m_width;
    const Analyzer& m_analyzer;
};

}  // namespace tilescope
