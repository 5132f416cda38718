#pragma once

#include "core/machine/debug/sources.h"
#include "core/machine/debug/stepper.h"

namespace tilescope::machine {

/// One value whose making a replay is to explain.
struct Inquiry {
    HistoryEntry entry;                 // the tracer adds the statement
    std::vector<HistoryEntry> sources;  // and these, with only their elements, values and references
};

/// Numbers a block's writes, and explains those that the inquiries name. An inquiry that names none gets the
/// number of the element's last write and its final value instead.
class ElementTracer : public Stepper {
public:
    ElementTracer(ThreadBlock& block, std::span<Inquiry> inquiries, int sourcesPerEntry);

    void blockStarted() override;
    void blockEnded() override;
    void accessed(const Warp& warp, const Access& access) override;
    void shuffled(const Warp& warp, int lane, int source) override;
    void offered(const Warp& warp, const std::function<void()>& perform) override;

private:
    /// What one statement read the last time that a warp ran it.
    struct Reads {
        std::vector<KeptAccess> accesses;
        std::array<LaneMask, warpSize> shuffledFrom{};
    };

    void aboutToRun(const Warp& warp, const Instruction* previous) override;
    Reads& readsOf(const Warp& warp, int step) { return m_reads[{warp.index, step}]; }
    std::vector<const KeptAccess*> ownReads(const Warp& warp);
    std::uint32_t& lastWrite(const Memory& memory, const std::byte* address);
    void markWritten(const KeptAccess& write, std::uint32_t number);
    std::byte* addressOf(const Inquiry& inquiry) const;

    void explain(const Warp& warp, const Access& access, Inquiry& inquiry);
    std::vector<Source> laneSources(const Warp& warp, int lane, int offset, int bytes);
    void answer(Inquiry& inquiry, const std::vector<Source>& sources);
    HistoryEntry entryFor(const Source& source, const HistoryEntry::Reference& from);
    void landMatrixWork();

    std::span<Inquiry> m_inquiries;
    int m_sourcesPerEntry;
    bool m_isTraced = false;
    std::uint32_t m_writeCount = 0;
    std::int64_t m_lastWanted = 0;
    std::map<std::pair<int, int>, Reads> m_reads;
    LazyArray<std::uint32_t> m_onChipWrites;
    std::map<const std::byte*, LazyArray<std::uint32_t>> m_otherWrites;

    // Of the hardware instruction in progress, which is explained when it is offered.
    std::vector<KeptAccess> m_heldWrites;
    std::vector<Inquiry*> m_heldInquiries;
};

}  // namespace tilescope::machine
