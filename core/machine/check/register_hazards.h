#pragma once

#include "core/machine/thread_block.h"

namespace tilescope::machine {

/// Finds uses of registers that wgmma or tcgen05 is still working on, and wgmmas that lack their fence.
class RegisterHazards : public Observer {
public:
    explicit RegisterHazards(ThreadBlock& block);

    void blockStarted() override;
    void accessed(const Warp& warp, const Access& access) override;
    void retired(const Warp& warp, Engine engine, std::span<const std::uint32_t> times) override;
    void performed(const Warp& warp) override;

private:
    /// Bytes of each lane's copy of a storage.
    struct Loan {
        const Storage* storage;
        std::int64_t begin;
        std::int64_t end;
        Mode mode;
        Engine engine;
        std::uint32_t time;
        const Instruction* instruction;
    };

    struct WarpState {
        std::vector<Loan> loans;
        bool everFenced = false;
        std::map<const Storage*, const Instruction*> unfencedWrites;
    };

    void checkFenced(const Warp& warp, const WarpState& state, const Storage& storage);

    ThreadBlock& m_block;
    std::vector<WarpState> m_warps;
};

}  // namespace tilescope::machine
