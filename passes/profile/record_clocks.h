#pragma once

// The pass behind measured timelines. It runs after the last pass, and only when a timeline is asked for.

#include <span>

#include "passes/pass.h"
#include "passes/profile/sites.h"

namespace tilescope::profile {

/// A watched thread of the traced block started a site.
struct ClockRecord {
    int site = 0;            // one past the last site for the thread's end
    std::int64_t cycle = 0;  // from the block's start
};

struct BlockRecord {
    std::int64_t index = 0;  // linear, x fastest
    int sm = 0;
    std::int64_t beginNanoseconds = 0;  // from the first block's start
    std::int64_t endNanoseconds = 0;
};

struct ClockReadings {
    std::vector<std::vector<ClockRecord>> threads;  // for each watched thread
    std::vector<BlockRecord> blocks;
    std::int64_t tracedBlock = 0;
    bool truncated = false;  // a thread ran out of room before its end
};

/// One kernel of a last snapshot, with probes that write the SM's clock to a new scratch tensor, which is the module's
/// last parameter. The middle block of the grid is traced site by site, and every block records its SM, start and end.
class ClockRecording {
public:
    static constexpr std::string_view passName = "record-clocks";

    ClockRecording(const Module& module, std::size_t kernel);

    const Module& module() const { return m_module; }
    const Decisions& decisions() const { return m_decisions; }
    const SiteTable& table() const { return m_table; }
    const std::vector<Watched>& watched() const { return m_watched; }

    /// `words` is the tensor after a launch, and was zero before it.
    ClockReadings read(std::span<const std::uint64_t> words) const;

private:
    Module m_module;
    Decisions m_decisions;
    SiteTable m_table;
    std::vector<Watched> m_watched;
};

}  // namespace tilescope::profile
