#pragma once

#include <array>
#include <functional>

#include "core/machine/program.h"

namespace tilescope::machine {

/// One warp's asynchronous work of one kind, which each lane commits in groups. Nothing happens until a wait.
class AsyncQueue {
public:
    using Work = std::function<void(LaneMask lanes)>;

    void issue(const Instruction& instruction, LaneMask lanes, std::uint32_t time, Work work);
    void commit(LaneMask lanes, std::uint32_t time);

    /// Performs all but the newest `pendingGroups` groups of each lane.
    void wait(LaneMask lanes, std::int64_t pendingGroups);

    /// Performs what the lanes issued before `time`, committed or not.
    void landBefore(LaneMask lanes, std::uint32_t time);

    /// For each lane, the time of the last commit that it has waited for.
    const std::array<std::uint32_t, warpSize>& retired() const { return m_retired; }

    /// The instruction of the oldest work that has not landed, if there is any.
    const Instruction* oldest() const;

private:
    struct Entry {
        const Instruction* instruction;  // null in a commit
        LaneMask lanes;
        std::uint32_t time;
        Work work;
        LaneMask due = 0;
    };
    void landDue();

    std::vector<Entry> m_entries;
    std::array<std::uint32_t, warpSize> m_retired{};
};

}  // namespace tilescope::machine
