#pragma once

// The pass behind measured timelines. It runs after all others, and only when it is asked for.

#include <span>

#include "passes/pass.h"
#include "passes/profile/probes.h"

namespace tilescope::profile {

/// A watched thread of the traced block came to a site or a mark.
struct ClockRecord {
    int site = 0;
    std::int64_t cycle = 0;    // from the block's start
    std::int32_t operand = 0;  // tells its barrier or slot from the others
};

struct ThreadReadings {
    std::vector<ClockRecord> sites;  // the last only ends the one before it
    std::vector<ClockRecord> marks;
};

struct BlockRecord {
    std::int64_t index = 0;  // linear, x fastest
    int sm = 0;
    std::int64_t beginNanoseconds = 0;  // from the first block's start
    std::int64_t endNanoseconds = 0;

    std::int64_t life() const { return endNanoseconds - beginNanoseconds; }
};

struct ClockReadings {
    std::vector<ThreadReadings> threads;  // for each watched thread
    std::vector<BlockRecord> blocks;
    std::int64_t tracedBlock = 0;
    bool truncated = false;  // a thread ran out of room before its end
};

/// One kernel of a last snapshot, with probes that write the SM's clock to a new scratch tensor, which is the module's
/// last parameter. One block is traced site by site, and every block records its SM, start and end.
class ClockRecording {
public:
    ClockRecording(const Module& module, std::size_t kernel);

    const Module& module() const { return m_module; }
    const Decisions& decisions() const { return m_decisions; }
    const std::vector<Watched>& watched() const { return m_watched; }
    const SiteTable& table() const { return m_probes.table; }

    /// Whether the other blocks run a copy of the code that has no probes.
    bool sparesOtherBlocks() const { return !table().loops.empty(); }

    /// `words` is the tensor after a launch, and was zero before it.
    ClockReadings read(std::span<const std::uint32_t> words) const;

private:
    Module m_module;
    Decisions m_decisions;
    Probes m_probes;
    std::vector<Watched> m_watched;
};

/// A recording of each kernel in turn.
extern const Pass recordClocksPass;

}  // namespace tilescope::profile
