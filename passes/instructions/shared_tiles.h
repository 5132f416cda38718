#pragma once

// How tiles lie in shared memory, and what the instructions that address it need of them.
//
// A swizzled tile is cut into panels of 32, 64 or 128 bytes of each row. A panel holds its rows one after the other,
// with the 16-byte chunks of each permuted so that any eight rows of one chunk lie in different banks. TMA writes
// this form, wgmma and tcgen05 read it, and ldmatrix reads it without conflicts.

#include <unordered_set>

#include "core/arith/analyzer.h"
#include "core/layout/algebra.h"
#include "passes/pass.h"

namespace tilescope {

constexpr int swizzleRows = 8;  // after which the pattern repeats

/// Why an instruction cannot be used, in words for a Decision. Empty if it can.
using Obstacle = std::string;

/// 128, 64 or 32: the widest panel that divides the rows of a shared buffer. 0 if none does.
int widestSwizzle(const Buffer& buffer);

/// The layout of a shared buffer that has no strides of its own.
Layout placementOf(const Buffer& buffer);

/// The panel width of a buffer whose swizzle is one that the hardware knows, 0 with no swizzle, else nothing.
std::optional<int> hardwareSwizzleOf(const Buffer& buffer);

/// The lowest digit of a dimension: `length` neighbours that lie `stride` elements apart.
struct Run {
    std::int64_t length = 1;
    std::int64_t stride = 0;
    std::int64_t nextStride = 0;  // from one run to the next; 0 if the dimension is a single run
    bool regular = true;          // all runs are that far apart
};
Run runOf(const Layout& layout, int dim);

/// Whether the corner of a shared region is provably a multiple of `bytes` from the start of its buffer, before any
/// swizzle. So are the points that `steps`, one for each dimension and 0 for none, lead to from there.
bool isAligned(const Expr& region, const Shape& steps, std::int64_t bytes, const Analyzer& analyzer);

/// Whether a shared region is made of whole, aligned runs of `bytes` along `dim`.
bool hasRunsOf(const Expr& region, int dim, std::int64_t bytes, const Analyzer& analyzer);

/// Why the hardware cannot copy a region on the chip: it may reach past its buffer, and only the threads skip what
/// lies outside. An index of which nothing is known, such as the slot that a variable holds, is taken on trust.
Obstacle overhangObstacle(const Expr& region, const Analyzer& analyzer);

/// Whether `buffer` is a view that does not start where its base does.
bool isShiftedView(const Buffer& buffer, const Kernel& kernel);

/// Collects what the uses of each shared buffer need, then gives it the widest swizzle that suits them all.
class SwizzleChooser {
public:
    using Test = std::function<Obstacle(const Expr& region)>;

    struct Fit {
        int swizzleBytes = 0;
        Obstacle obstacle;
    };

    explicit SwizzleChooser(const Kernel& kernel);

    /// The widest swizzle with which `region` passes `test`. A buffer whose layout is settled is tested as it is.
    Fit fit(const Expr& region, const Test& test) const;

    /// Swizzles `buffer` if its layout is open, with panels of at most `swizzleBytes`. 0 only aligns it for TMA.
    void require(const Buffer& buffer, int swizzleBytes, const Origin& origin, std::string reason);

    bool isOpen(const Buffer& buffer) const;
    Kernel apply(Kernel kernel, Decisions& decisions) const;

private:
    struct Need {
        Buffer buffer;
        int swizzleBytes;
        Origin origin;
        std::string reason;
    };

    /// The other names of a buffer's storage, each in the layout that follows from `layout`. Nothing if one has none.
    std::optional<BufferMap> aliasesWith(const Buffer& buffer, const Layout& layout) const;
    void noteGemmOperand(const Buffer& operand);

    std::unordered_map<Buffer, std::vector<Buffer>> m_views;  // by base
    std::unordered_map<Buffer, Buffer> m_leaders;  // by storage: the one name that may choose its layout, or null
    std::unordered_set<Buffer> m_shifted;
    std::vector<Need> m_needs;
};

}  // namespace tilescope
