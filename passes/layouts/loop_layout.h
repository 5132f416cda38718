#pragma once

// Chooses which threads run a site's iterations, given the layouts of its fragments.

#include <functional>

#include "passes/layouts/site.h"

namespace tilescope {

/// Where a fragment lives, as far as is known.
struct FragmentPlacement {
    LayoutRef layout;       // null if it is not chosen yet, or the fragment is in shared memory
    bool inShared = false;  // for good
    bool settled = false;   // inference is over, so it can no longer be converted
    bool pinned = false;    // an instruction names its registers, so it must not be indexed at run time
};

using PlacementOf = std::function<FragmentPlacement(const Buffer&)>;

/// For passes after inference, where each fragment has its layout.
FragmentPlacement declaredPlacement(const Buffer& fragment);

struct LoopChoice {
    LayoutRef layout;             // null for a site of run-time extent
    Buffer follows;               // the fragment that it was taken from, if any
    std::vector<Buffer> misfits;  // fragments that its threads do not hold, and must reach through shared memory
    std::vector<Buffer> spilled;  // fragments that it indexes at run time, which keeps them in local memory
    double cost = 0;              // in instructions a thread, roughly
};

/// What running `site` with exactly `layout` takes.
LoopChoice assessAsItIs(const Site& site, const Layout& layout, const PlacementOf& placementOf);

/// The same, but replicas are dropped where they are useless or would race.
LoopChoice assessLoopLayout(const Site& site, const Layout& layout, const PlacementOf& placementOf);

/// The cheapest of `proposal` (which may be null), the layouts that the site's fragments imply, and the free layout.
LoopChoice chooseLoopLayout(const Site& site, const PlacementOf& placementOf, const LayoutRef& proposal = nullptr);

/// The cost of passing all of a fragment through shared memory one way.
double transferCost(const Buffer& fragment, ThreadRange role);

}  // namespace tilescope
