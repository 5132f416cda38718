#include "passes/instructions/fragment_groups.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"

namespace tilescope {

FragmentGroups::FragmentGroups(const Kernel& kernel) {
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (!isTileOp(stmt) && !isLoop(stmt, LoopKind::Parallel)) {
            return;
        }
        Buffer first;
        for (const Access& access : accessesIn({stmt})) {
            if (access.buffer()->scope != Scope::Fragment && access.buffer()->scope != Scope::Tensor) {
                continue;
            }
            const Buffer group = groupOf(access.buffer());
            if (!first) {
                first = group;
            } else if (group != first) {
                m_parents[group] = first;
            }
            if (storageOf(access.buffer()) != first) {
                m_parents[storageOf(access.buffer())] = first;  // which keeps the chains short
            }
        }
        const bool gemm = isCall(stmt, Op::Gemm);
        if (gemm) {
            m_inGemms.insert(stmt->args[2]->buffer);
        }
        if ((gemm && !stmt->attrs.flag("transpose_a")) || isCall(stmt, Op::Reduce)) {
            m_usedByRow.insert(stmt->args[0]->buffer);
        }
    });
    for (auto& [member, parent] : m_parents) {
        parent = groupOf(parent);
    }
}

Buffer FragmentGroups::groupOf(const Buffer& fragment) const {
    Buffer member = storageOf(fragment);
    for (auto parent = m_parents.find(member); parent != m_parents.end(); parent = m_parents.find(member)) {
        member = parent->second;
    }
    return member;
}

bool FragmentGroups::followsGemm(const Buffer& buffer) const {
    return buffer->scope == Scope::Fragment && anyInGroup(m_inGemms, buffer);
}

bool FragmentGroups::wantsWholeRows(const Buffer& fragment) const {
    return anyInGroup(m_usedByRow, fragment);
}

bool FragmentGroups::anyInGroup(const std::unordered_set<Buffer>& fragments, const Buffer& member) const {
    const Buffer group = groupOf(member);
    return std::ranges::any_of(fragments, [&](const Buffer& fragment) { return groupOf(fragment) == group; });
}

}  // namespace tilescope
