#include "core/machine/debug/non_finite_watch.h"

#include <algorithm>
#include <cmath>

#include "core/machine/naming.h"

namespace tilescope::machine {

NonFiniteWatch::NonFiniteWatch(ThreadBlock& block, Search& search) : Stepper(block), m_search(search) {
    for (Memory& memory : block.memories()) {
        memory.observed = memory.storage->space != Space::Tensor;
    }
}

void NonFiniteWatch::blockStarted() {
    Stepper::blockStarted();
    m_writes.clear();
}

void NonFiniteWatch::blockEnded() {
    if (std::ranges::all_of(m_block.warps(), &Warp::ended)) {
        inspectLanded(
            [](const Write& write) { return write.engine <= Engine::WholeWarp || write.engine == Engine::TmaStore; });
    }
}

void NonFiniteWatch::accessed(const Warp& warp, const Access& access) {
    const DebugPosition position = positionOf(warp);
    const DebugPosition& after = m_search.after;
    const bool isEarly =
        linearIndex(m_block.launch().grid, position.block) < linearIndex(m_block.launch().grid, after.block) ||
        (position.block == after.block && position.step <= after.step);
    if ((access.mode != Mode::Write && access.mode != Mode::Atomic) || isEarly) {
        return;
    }
    const View* view = viewFor(m_block, *warp.current, access.memory, access.mode);
    const DType type = view != nullptr ? view->type : access.memory.type;
    if (isFloat(type)) {
        const int issuer = (access.thread == Access::eachLane ? warp.firstThread : access.thread) / warpSize;
        m_writes.push_back({warp.current,
                            &access.memory,
                            type,
                            {access.addresses.begin(), access.addresses.end()},
                            access.bytes,
                            access.engine,
                            access.signal,
                            issuer,
                            m_block.now(),
                            position});
    }
}

void NonFiniteWatch::landed(const Flight& flight, const Signal& signal) {
    for (Write& write : m_writes) {
        if (write.signal == nullptr && write.engine == flight.engine && write.issuer == flight.firstThread / warpSize &&
            write.time < flight.time) {
            write.signal = &signal;
        }
    }
}

void NonFiniteWatch::phaseCompleted(const Signal& signal) {
    inspectLanded([&](const Write& write) { return write.signal == &signal; });
}

void NonFiniteWatch::retired(const Warp& warp, Engine engine, std::span<const std::uint32_t> times) {
    inspectLanded([&](const Write& write) {
        return write.engine == engine && write.issuer == warp.firstThread / warpSize &&
               write.time < times[warp.firstLane()];
    });
}

void NonFiniteWatch::aboutToRun(const Warp& /*warp*/, const Instruction* /*previous*/) {
    inspectLanded([](const Write& write) { return write.engine <= Engine::WholeWarp; });
    if (m_search.found) {
        throw BlockAborted{};
    }
}

void NonFiniteWatch::inspectLanded(const std::function<bool(const Write&)>& hasLanded) {
    std::erase_if(m_writes, [&](const Write& write) {
        const bool isDue = hasLanded(write);
        if (isDue && !m_search.found) {
            inspect(write);
        }
        return isDue;
    });
}

void NonFiniteWatch::inspect(const Write& write) {
    const int bytes = tilescope::bytesOf(write.type);
    for (const std::byte* start : write.addresses) {
        for (int offset = 0; start != nullptr && offset + bytes <= write.bytes; offset += bytes) {
            const double value = readNumber(write.type, start + offset);
            if (!std::isfinite(value) && std::ranges::count(m_search.intended, value) == 0) {
                m_search.found = write.position;
                m_search.message =
                    fmt::format("this statement writes {} to {}",
                                std::isnan(value) ? "NaN"
                                : value > 0       ? "infinity"
                                                  : "minus infinity",
                                describeElement(m_block, *write.memory, start + offset, {write.instruction}));
                return;
            }
        }
    }
}

}  // namespace tilescope::machine
