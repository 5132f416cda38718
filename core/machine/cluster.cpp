#include "core/machine/cluster.h"

namespace tilescope::machine {

void Cluster::start(std::span<const Ticket> tickets) {
    while (m_blocks.size() < tickets.size()) {
        m_blocks.emplace_back(m_launch);
    }
    m_running.clear();
    for (std::size_t position = 0; position < tickets.size(); ++position) {
        ThreadBlock* peer = tickets.size() > 1 ? &m_blocks[1 - position] : nullptr;
        m_blocks[position].start(tickets[position].rank, tickets[position].index, peer);
        m_running.push_back(&m_blocks[position]);
    }
}

ThreadBlock::State Cluster::run() {
    using enum ThreadBlock::State;
    bool progressed = false;
    for (ThreadBlock* block : m_running) {
        const ThreadBlock::State state = block->run();
        if (state == Failed) {
            publishFindings();
            return Failed;
        }
        progressed = progressed || state != Stalled;
    }
    std::erase_if(m_running, [](const ThreadBlock* block) { return block->hasFinished(); });
    return m_running.empty() ? Finished : progressed ? Yielded : Stalled;
}

void Cluster::failAsDeadlocked() {
    m_running.front()->failAsDeadlocked();
    publishFindings();
}

/// What ends one block may follow from something that the other has found.
void Cluster::publishFindings() {
    for (ThreadBlock* block : m_running) {
        block->publishFindings();
    }
}

}  // namespace tilescope::machine
