#pragma once

// Blocks that start together and take turns on one core: the two of a cluster, or a block by itself.

#include "core/machine/thread_block.h"

namespace tilescope::machine {

struct Ticket {
    std::int64_t rank;  // in the order in which the launch starts its blocks
    BlockIndex index;
};

class Cluster {
public:
    explicit Cluster(Launch& launch) : m_launch(launch) {}

    void start(std::span<const Ticket> tickets);

    /// Runs each block until it ends or must wait for another.
    ThreadBlock::State run();

    /// For when no block of the launch can go on.
    void failAsDeadlocked();

private:
    void publishFindings();

    Launch& m_launch;
    std::deque<ThreadBlock> m_blocks;  // kept from one start to the next
    std::vector<ThreadBlock*> m_running;
};

}  // namespace tilescope::machine
