#include "core/machine/check/checked_launch.h"

#include <algorithm>

#include "core/machine/check/phase_checker.h"
#include "core/machine/check/race_detector.h"
#include "core/machine/check/register_hazards.h"

namespace tilescope::machine {
namespace {

/// Tensors that overlap share a shadow, and those that nobody writes need none.
std::deque<Shadow> shadowTensors(Launch& launch) {
    std::vector<int> cellBytes(launch.params.size(), 8);
    for (const View& view : launch.program.views) {
        if (view.scope == Scope::Global) {
            cellBytes[view.storage] = std::min(cellBytes[view.storage], view.elementBytes);
        }
    }
    std::vector<Memory*> tensors;
    for (Memory& memory : launch.params) {
        if (memory.bytes != 0) {
            tensors.push_back(&memory);
        }
    }
    std::ranges::sort(tensors, {}, &Memory::data);

    std::deque<Shadow> shadows;
    for (auto first = tensors.begin(), last = first; first != tensors.end(); first = last) {
        std::byte* end = (*first)->data + 1;
        int smallest = 8;
        for (; last != tensors.end() && (*last)->data < end; ++last) {
            end = std::max(end, (*last)->data + (*last)->bytes);
            smallest = std::min(smallest, cellBytes[*last - launch.params.data()]);
        }
        if (std::ranges::any_of(first, last, &Memory::written)) {
            Shadow& shadow = shadows.emplace_back((*first)->data, end - (*first)->data, smallest);
            for (Memory* memory : std::span(first, last)) {
                memory->shadow = &shadow;
                memory->observed = memory->contended = true;
            }
        }
    }
    return shadows;
}

}  // namespace

bool runCheckedGrid(Launch& launch) {
    std::deque<Shadow> shadows = shadowTensors(launch);
    ReleasedClocks releases;
    launch.gridSynced = [&] { std::ranges::for_each(shadows, &Shadow::clear); };
    launch.makeObservers = [&](ThreadBlock& block) {
        auto races = std::make_unique<RaceDetector>(block, releases);
        Observers observers;
        observers.push_back(std::make_unique<PhaseChecker>(block, *races));
        observers.push_back(std::move(races));
        observers.push_back(std::make_unique<RegisterHazards>(block));
        return observers;
    };
    return runGrid(launch);
}

}  // namespace tilescope::machine
