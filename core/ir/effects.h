#pragma once

// What statements read and write.

#include <unordered_set>

#include "core/ir/module.h"

namespace tilescope {

struct Access {
    Expr place;  // a Load or a Region
    Stmt stmt;   // the innermost statement that makes it
    bool reads = false;
    bool writes = false;

    const Buffer& buffer() const { return place->buffer; }
};

/// The accesses of `stmt` itself, without those of its bodies. An mbarrier operand both reads and writes;
/// the element whose address a descriptor takes counts as read.
std::vector<Access> ownAccesses(const Stmt& stmt);

/// All accesses in program order, those of nested statements included.
std::vector<Access> accessesIn(const Block& block);

// These follow views: they ask about the storage behind `buffer`.
bool reads(const Block& block, const Buffer& buffer);
bool writes(const Block& block, const Buffer& buffer);
bool touches(const Block& block, const Buffer& buffer);

/// Blocks that signal one another count on the order in which they are launched, and in which their stores land.
bool mayWaitForOtherBlocks(const Kernel& kernel);

struct ParamUse {
    bool read = false;
    bool written = false;
};

/// For each of module.params, what its kernels do with it, through views and tensor maps too.
std::vector<ParamUse> paramUses(const Module& module);

/// What a kernel takes from the launch plan, in the module's order: its CUDA parameters are these
/// parameters and then these tensor maps. Both hold indices.
struct KernelInputs {
    std::vector<std::size_t> params;
    std::vector<std::size_t> tensorMaps;
};
KernelInputs inputsOf(const Module& module, const Kernel& kernel);

/// Knows which values may differ among the threads of a kernel.
class Uniformity {
public:
    explicit Uniformity(const Kernel& kernel);
    bool isUniform(const Expr& expr) const;

private:
    bool markVarying(const Block& block, bool divergent);

    std::unordered_set<Var> m_varyingVars;
    std::unordered_set<Buffer> m_varyingLocals;
};

}  // namespace tilescope
