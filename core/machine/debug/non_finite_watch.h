#pragma once

#include "core/machine/debug/stepper.h"

namespace tilescope::machine {

/// Ends the launch at the first write of a NaN or an infinity.
class NonFiniteWatch : public Stepper {
public:
    struct Search {
        DebugPosition after;           // writes of that block up to that step do not count
        std::vector<double> intended;  // infinities that the kernel spells out
        std::optional<DebugPosition> found;
        std::string message;
    };

    NonFiniteWatch(ThreadBlock& block, Search& search);

    void blockStarted() override;
    void blockEnded() override;
    void accessed(const Warp& warp, const Access& access) override;
    void landed(const Flight& flight, const Signal& signal) override;
    void phaseCompleted(const Signal& signal) override;
    void retired(const Warp& warp, Engine engine, std::span<const std::uint32_t> times) override;

private:
    /// Its values are looked at once it has landed.
    struct Write {
        const Instruction* instruction;
        const Memory* memory;
        DType type;
        std::vector<std::byte*> addresses;
        int bytes;
        Engine engine;
        const Signal* signal;  // whose next phase follows it
        int issuer;            // a warp
        std::uint32_t time;
        DebugPosition position;
    };

    void aboutToRun(const Warp& warp, const Instruction* previous) override;
    void inspectLanded(const std::function<bool(const Write&)>& hasLanded);
    void inspect(const Write& write);

    Search& m_search;
    std::vector<Write> m_writes;
};

}  // namespace tilescope::machine
