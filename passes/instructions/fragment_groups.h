#pragma once

#include <unordered_map>
#include <unordered_set>

#include "core/ir/module.h"

namespace tilescope {

/// Fragments that meet in one statement, directly or through others, form a group: their layouts have to agree.
class FragmentGroups {
public:
    explicit FragmentGroups(const Kernel& kernel);

    /// The member that stands for the group.
    Buffer groupOf(const Buffer& fragment) const;

    /// Whether `buffer` is a fragment that will take its layout from a gemm.
    bool followsGemm(const Buffer& buffer) const;

    /// Whether the group is reduced or is a gemm's A, so that it is cheapest with each row in one warp.
    bool wantsWholeRows(const Buffer& fragment) const;

private:
    bool anyInGroup(const std::unordered_set<Buffer>& fragments, const Buffer& member) const;

    std::unordered_map<Buffer, Buffer> m_parents;
    std::unordered_set<Buffer> m_inGemms;
    std::unordered_set<Buffer> m_usedByRow;
};

}  // namespace tilescope
