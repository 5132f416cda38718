#pragma once

#include "core/machine/check/happens_before.h"
#include "core/machine/check/shadow.h"

namespace tilescope::machine {

/// Finds accesses to shared, global and tensor memory that conflict and are not ordered.
class RaceDetector : public HappensBefore {
public:
    RaceDetector(ThreadBlock& block, ReleasedClocks& globalReleases);

    void blockStarted() override;
    void accessed(const Warp& warp, const Access& access) override;
    void blockEnded() override;

private:
    /// One thread's part of an access.
    struct Accessor {
        const Warp& warp;
        const Access& access;
        Shadow& shadow;
        Shadow::Cells cells;
        bool isOnChip;
        Record record;
        const ClockRef* clock = nullptr;
        const Times* known = nullptr;
        const Times* writesSeen = nullptr;  // through the proxy that it uses
        Shadow::Stamp stamp = 0;

        bool knows(const Record& earlier, const Times& times) const {
            return earlier.time < times[earlier.agent] && (isOnChip || earlier.block == record.block);
        }
    };

    /// A TMA store over an unordered write, which is harmless if it turns out to change nothing.
    struct Suspect {
        const std::byte* address;
        std::array<std::byte, 8> before;
        int bytes;
        std::pair<int, int> instructions;
    };

    /// When a thread of the other block of the cluster last signalled an mbarrier of this one.
    struct Visit {
        std::uint32_t time;  // of that block
        Record record;
    };

    void become(Accessor& accessor, int thread);
    void become(Accessor& accessor, int thread, const ClockRef& clock);
    bool isBefore(const Record& earlier, const Accessor& accessor) const;
    bool isBeforeForOtherReasons(const Record& earlier, const Accessor& accessor) const;
    void checkList(const Accessor& accessor, Shadow::List list, Modes conflicting, std::size_t cell);
    bool checkEntry(const Accessor& accessor, const Record& earlier, std::size_t cell);

    void readAll(Accessor& accessor);
    void checkRead(const Accessor& accessor, std::size_t cell);
    bool followsEqualWrite(const Accessor& accessor, std::size_t cell) const;
    Shadow::List rememberRead(const Accessor& accessor, const Record& record, LaneMask lanes, Shadow::List list) const;

    void writeAll(Accessor& accessor);
    void write(const Accessor& accessor, const std::byte* address, const std::byte* value);
    static bool keepsValue(const Accessor& accessor, std::size_t cell, const std::byte* value);
    void suspect(const Accessor& accessor, const Record& earlier, std::size_t cell);
    void checkSuspects();

    void visit(Accessor& accessor);
    void checkVisitsAreOver();

    // race_report.cpp
    void report(const Accessor& accessor, const Record& earlier, std::size_t cell, std::string_view advice = {});
    Diagnostic describe(const Accessor& accessor, const Record& earlier, std::size_t cell,
                        std::string_view advice) const;
    std::string adviceFor(const Accessor& accessor, const Record& earlier) const;

    Shadow m_onChip;
    Shadow m_tensor;
    std::map<int, Visit> m_visits;  // by thread
    std::vector<Suspect> m_suspects;
    std::map<std::pair<int, int>, Diagnostic> m_suspectFindings;  // by their instructions
    std::pair<int, int> m_lastReported{-1, -1};
};

}  // namespace tilescope::machine
