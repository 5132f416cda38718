#pragma once

#include "core/machine/check/happens_before.h"
#include "core/machine/check/shadow.h"

namespace tilescope::machine {

/// Finds accesses to shared, global and tensor memory that conflict and are not ordered.
class RaceDetector : public HappensBefore {
public:
    RaceDetector(ThreadBlock& block, ReleasedClocks& globalReleases);

    void accessed(const Warp& warp, const Access& access) override;
    void blockEnded() override;

private:
    /// One thread's part of an access.
    struct Accessor {
        const Warp& warp;
        const Access& access;
        Record record;
        const Clock* clock;
        const Times* writesSeen;  // through the proxy that it uses
    };

    /// A TMA store over an unordered write, which is harmless if it turns out to change nothing.
    struct Suspect {
        const std::byte* address;
        std::array<std::byte, 8> before;
        int bytes;
        std::size_t finding;
    };

    /// When a thread of the other block of the cluster last signalled an mbarrier of this one.
    struct Visit {
        std::uint32_t time;  // of that block
        Record record;
    };

    void visit(Accessor accessor);
    void checkVisitsAreOver();
    bool readPlainly(const Access& access, Record record, const Times& known, const Times& writesSeen);
    void read(const Accessor& accessor, const Shadow::Cells& shadow, const std::byte* address);
    void write(const Accessor& accessor, const Shadow::Cells& shadow, const std::byte* address, const std::byte* value);
    bool isBefore(const Record& earlier, const Accessor& accessor, const Times& known) const;
    bool isBeforeForOtherReasons(const Record& earlier, const Accessor& accessor) const;
    void checkReadAfterWrite(const Accessor& accessor, const Record& written, const std::byte* address);
    void suspect(const Accessor& accessor, const Record& earlier, const std::byte* address, int bytes);
    void report(const Accessor& accessor, const Record& earlier, const std::byte* address,
                std::string_view advice = {});
    Diagnostic describe(const Accessor& accessor, const Record& earlier, const std::byte* address,
                        std::string_view advice) const;
    std::string describeAuthor(const Record& record) const;
    std::string adviceFor(const Accessor& accessor, const Record& earlier) const;

    Shadow m_onChip;
    Shadow m_tensor;
    bool m_hasAtomics;              // on the chip
    std::map<int, Visit> m_visits;  // by thread
    std::vector<Suspect> m_suspects;
    std::map<std::size_t, Diagnostic> m_suspectFindings;  // by the pair of instructions
    std::pair<int, int> m_lastReported{-1, -1};
};

}  // namespace tilescope::machine
