#pragma once

#include "core/machine/check/happens_before.h"
#include "core/machine/check/record.h"

namespace tilescope::machine {

/// A wait at an mbarrier names only a parity, so it must come after the phase before its own has completed, and before
/// the phase after it does. This finds the waits that nothing holds between the two, in whatever order the warps ran.
class PhaseChecker : public Observer {
public:
    /// Must hear of each event before `order` does.
    PhaseChecker(ThreadBlock& block, HappensBefore& order) : m_block(block), m_order(order) {}

    void blockStarted() override { m_lastWaits.clear(); }
    void passed(const Warp& warp, const Signal& signal) override;
    void phaseCompleted(const Signal& signal) override;

private:
    struct PassedWait {
        Record record{};
        std::int64_t completed = -1;  // phases of the barrier, when it passed
    };

    void reportEarly(const PassedWait& wait, const Mbarrier& barrier);
    void reportLate(const PassedWait& wait, const Mbarrier& barrier);

    ThreadBlock& m_block;
    HappensBefore& m_order;
    std::unordered_map<const Signal*, std::vector<PassedWait>> m_lastWaits;  // of each warp
};

}  // namespace tilescope::machine
