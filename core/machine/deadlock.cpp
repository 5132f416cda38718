#include "core/machine/deadlock.h"

#include <algorithm>

#include "core/machine/naming.h"

namespace tilescope::machine {
namespace {

/// Neighbouring warps that are in the same state.
struct Group {
    const Warp* warp;
    ThreadRange threads;
};

std::vector<Group> groupWarps(const ThreadBlock& block) {
    std::vector<Group> groups;
    for (const Warp& warp : block.warps()) {
        const LaneMask lanes = warp.ended ? warp.lanes : warp.active;
        if (lanes == 0) {
            continue;
        }
        const ThreadRange threads{warp.firstThread + std::countr_zero(lanes),
                                  warp.firstThread + static_cast<int>(std::bit_width(lanes))};
        const auto continues = [&](const Group& group) {
            const Warp& other = *group.warp;
            return group.threads.end == threads.begin && other.ended == warp.ended &&
                   (warp.ended || (other.current == warp.current && other.wait.signal == warp.wait.signal));
        };
        if (!groups.empty() && continues(groups.back())) {
            groups.back().threads.end = threads.end;
        } else {
            groups.push_back({&warp, threads});
        }
    }
    return groups;
}

std::string describeGroup(const Group& group) {
    const ThreadRange threads = group.threads;
    const bool several = threads.size() > 1;
    const std::string who = several ? fmt::format("threads {} to {}", threads.begin, threads.end - 1)
                                    : fmt::format("thread {}", threads.begin);
    const Warp& warp = *group.warp;
    if (warp.ended) {
        return fmt::format("{} {} reached the end of the kernel", who, several ? "have" : "has");
    }
    return fmt::format("{}{} {} {}", who, describeWhereabouts(warp), several ? "wait" : "waits", describeWait(warp));
}

bool signals(const Instruction& instruction, const Mbarrier& barrier) {
    if (instruction.action != Action::Call || instruction.op == Op::MbarrierWait ||
        instruction.op == Op::MbarrierInit) {
        return false;
    }
    return std::ranges::any_of(instruction.places, [&](const Place& place) {
        if (place.view != barrier.view) {
            return false;
        }
        const bool constant = place.dimensions.size() == 1 && place.dimensions[0].index.spread == Spread::Constant;
        return !constant || barrier.name == fmt::format("{}[{}]", place.view->name, place.dimensions[0].index.bits);
    });
}

void noteSignallers(const ThreadBlock& block, const Warp& waiter, std::vector<Note>& notes) {
    const auto& barrier = static_cast<const Mbarrier&>(*waiter.wait.signal);
    bool found = false;
    for (const Instruction& instruction : block.program().instructions) {
        if (signals(instruction, barrier)) {
            const ThreadRange role = block.program().roles[instruction.role];
            Note note{instruction.origin.span,
                      fmt::format("{} is signalled here, by {} in threads {} to {}", barrier.name,
                                  infoOf(instruction.op).name, role.begin, role.end - 1)};
            const auto same = [&](const Note& other) {
                return other.span == note.span && other.message == note.message;
            };
            if (std::ranges::none_of(notes, same)) {
                notes.push_back(std::move(note));
            }
            found = true;
        }
    }
    if (!found) {
        notes.push_back({waiter.current->origin.span, fmt::format("nothing in the kernel signals {}", barrier.name)});
    }
}

}  // namespace

std::string describeWait(const Warp& warp) {
    const Launch& launch = warp.block.launch();
    switch (warp.wait.kind) {
        case WaitKind::Mbarrier: {
            const auto& barrier = static_cast<const Mbarrier&>(*warp.wait.signal);
            std::string text = fmt::format("for phase {} (parity {}) of {}, which has {} of {} arrivals", barrier.phase,
                                           barrier.phase % 2, barrier.name, barrier.arrivals, barrier.expectedArrivals);
            if (barrier.expectedBytes != 0 || barrier.bytes != 0) {
                text += fmt::format(" and {} of {} bytes", barrier.bytes, barrier.expectedBytes);
            }
            return text;
        }
        case WaitKind::NamedBarrier: {
            const auto& barrier = static_cast<const NamedBarrier&>(*warp.wait.signal);
            return fmt::format("at barrier {}, which {} of {} threads have reached",
                               &barrier - warp.block.namedBarriers().data(), barrier.arrived, barrier.expected);
        }
        case WaitKind::Cluster: return "for the other block of the cluster to reach a sync_cluster";
        case WaitKind::Grid:
            return fmt::format("for the grid, of which {} of {} blocks have arrived", launch.gridArrivals,
                               launch.blockCount());
        case WaitKind::TensorMemory: return "for tensor memory that nobody frees";
        default: return "for the other threads to reach this statement";
    }
}

Diagnostic describeDeadlock(const ThreadBlock& block) {
    std::vector<Group> groups = groupWarps(block);
    // Those who wait for a signal are the cause; those who wait for them, and those who are done, follow.
    const auto distanceFromCause = [](const Group& group) {
        const WaitKind kind = group.warp->wait.kind;
        const bool waitsForThreads = kind == WaitKind::Collective || kind == WaitKind::NamedBarrier;
        return group.warp->ended ? 2 : waitsForThreads ? 1 : 0;
    };
    std::ranges::stable_sort(groups, {}, distanceFromCause);

    const Group& first = groups.front();
    Diagnostic finding{distanceFromCause(first) == 0 ? "deadlock" : "divergent-barrier",
                       first.warp->current->origin.span, describeGroup(first)};
    for (const Group& group : std::span(groups).subspan(1)) {
        finding.notes.push_back(
            {group.warp->ended ? block.program().span : group.warp->current->origin.span, describeGroup(group)});
    }
    for (const Group& group : groups) {
        if (group.warp->wait.kind == WaitKind::Mbarrier) {
            noteSignallers(block, *group.warp, finding.notes);
        }
    }
    return finding;
}

}  // namespace tilescope::machine
