#pragma once

#include "core/machine/debug/results.h"
#include "core/machine/thread_block.h"

namespace tilescope::machine {

/// Counts the statements that a block's warps begin, and knows where each warp is.
class Stepper : public Observer {
public:
    explicit Stepper(ThreadBlock& block) : m_block(block) {}

    void blockStarted() override;
    void stepped(const Warp& warp) final;

protected:
    struct Whereabouts {
        const Instruction* step = nullptr;
        LaneMask lanes = 0;
        std::int64_t count = -1;
    };

    /// `previous` is the Step that the warp came from, if any.
    virtual void aboutToRun(const Warp& warp, const Instruction* previous) = 0;

    const Whereabouts& whereIs(const Warp& warp) const { return m_warps[warp.index]; }
    DebugPosition positionOf(const Warp& warp) const;
    std::int64_t stepsTaken() const { return m_steps; }

    /// The block, with the names that are in scope in one warp.
    BlockState capture(const Warp& focus) const;

    ThreadBlock& m_block;

private:
    std::vector<Whereabouts> m_warps;
    std::int64_t m_steps = 0;
};

}  // namespace tilescope::machine
