#include "core/machine/async_queue.h"

#include <algorithm>

namespace tilescope::machine {

void AsyncQueue::issue(const Instruction& instruction, LaneMask lanes, std::uint32_t time, Work work) {
    m_entries.push_back({&instruction, lanes, time, std::move(work)});
}

void AsyncQueue::commit(LaneMask lanes, std::uint32_t time) {
    m_entries.push_back({nullptr, lanes, time, nullptr});
}

void AsyncQueue::wait(LaneMask lanes, std::int64_t pendingGroups) {
    std::array<std::int64_t, warpSize> groupsSeen{};
    LaneMask due = 0;
    for (auto position = std::ssize(m_entries) - 1; position >= 0; --position) {
        Entry& entry = m_entries[position];
        if (entry.instruction == nullptr) {
            forEachLane(entry.lanes & lanes & ~due, [&](int lane) {
                if (++groupsSeen[lane] > pendingGroups) {
                    due |= 1U << lane;
                    m_retired[lane] = entry.time;
                }
            });
        }
        entry.due = entry.lanes & due;
    }
    landDue();
}

void AsyncQueue::landBefore(LaneMask lanes, std::uint32_t time) {
    for (Entry& entry : m_entries) {
        entry.due = entry.instruction != nullptr && entry.time < time ? entry.lanes & lanes : 0;
    }
    landDue();
}

const Instruction* AsyncQueue::oldest() const {
    const auto found = std::ranges::find_if(m_entries, [](const Entry& entry) { return entry.instruction != nullptr; });
    return found == m_entries.end() ? nullptr : found->instruction;
}

void AsyncQueue::landDue() {
    for (Entry& entry : m_entries) {
        if (entry.due != 0 && entry.work) {
            entry.work(entry.due);
        }
        entry.lanes &= ~entry.due;
    }
    std::erase_if(m_entries, [](const Entry& entry) { return entry.lanes == 0; });
}

}  // namespace tilescope::machine
