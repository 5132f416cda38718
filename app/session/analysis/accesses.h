#pragma once

// The addresses that the lanes of a warp use at each shared or global access, worked out without running the kernel.

#include <array>

#include "core/arith/evaluate.h"
#include "passes/pipeline.h"

namespace tilescope {

/// Stands in for sizes and scalar arguments, which are known only at launch.
constexpr std::int64_t assumedSize = 4096;

enum class AccessKind : std::uint8_t { Plain, Matrix, AsyncCopy, Atomic };

struct LoopRange {
    Var var;
    std::int64_t extent = 1;
};

/// One load or store of the program, in block 0. Its expressions use only `thread` and the variables of `loops`.
struct AccessSite {
    Origin origin;
    std::size_t kernel = 0;
    Buffer buffer;
    AccessKind kind = AccessKind::Plain;
    bool write = false;
    int bytes = 4;         // for each lane
    int lanes = warpSize;  // that give an address: ldmatrix.x1 has 8
    Exprs indices;
    Expr viewOffset;  // bytes from the start of the storage to that of `buffer`
    Expr active;      // the condition under which a thread takes part
    Var thread;
    ThreadRange role;
    std::vector<LoopRange> loops;
    bool dependsOnData = false;  // the lanes' addresses come from memory, so nothing can be said of them
};

/// The accesses of the snapshot in which widths are chosen and indices are still logical, in program order.
std::vector<AccessSite> accessSitesOf(const Lowering& lowering);

/// "ldmatrix.x4", "16-byte store", "8-byte cp.async".
std::string instructionOf(const AccessSite& site);

struct WarpAccess {
    int warp = 0;
    Shape iteration;  // one value for each of the site's loops
    std::uint32_t activeLanes = 0;
    std::array<std::int64_t, warpSize> offsets{};  // bytes from the start of the storage

    bool isActive(int lane) const { return (activeLanes >> lane & 1) != 0; }
};

class AccessSampler {
public:
    /// With a `layout`, addresses are those that the site's buffer would have under it.
    explicit AccessSampler(const AccessSite& site, const LayoutRef& layout = nullptr);

    WarpAccess at(int warp, const Shape& iteration) const;

    /// Every warp of the role, at every iteration or, in long loops, at a spread of them. Idle warps are left out.
    std::vector<WarpAccess> samples() const;

private:
    const AccessSite& m_site;
    std::optional<IndexFunction> m_offset;
    std::optional<IndexFunction> m_active;
};

}  // namespace tilescope
