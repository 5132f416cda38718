#pragma once

// What the modelled timeline replays: the sites that each warp of one block goes through, as the simulator runs it.

#include <span>

#include "passes/profile/sites.h"

namespace tilescope::profile {

struct WarpEvent {
    int site = 0;
    int lanes = 0;  // that took part

    /// The shared address of the mbarrier, or a named barrier's id. For cp.async, the address that it fills.
    std::int32_t barrier = 0;
    std::int32_t value = 0;  // arrivals, bytes, a parity or a thread count
};

struct BlockEvents {
    std::vector<std::vector<WarpEvent>> warps;
    bool truncated = false;
};

/// One kernel of a last snapshot, alone and for the simulator only. It logs its events to a new scratch tensor, which
/// is the module's last parameter. Only one of its blocks may run.
class EventRecording {
public:
    EventRecording(const Module& module, std::size_t kernel);

    const Module& module() const { return m_module; }
    const SiteTable& table() const { return m_table; }

    /// `words` is the tensor after the run, and was zero before it.
    BlockEvents read(std::span<const std::int32_t> words) const;

private:
    Module m_module;
    SiteTable m_table;
};

}  // namespace tilescope::profile
