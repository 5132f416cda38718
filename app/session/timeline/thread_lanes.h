#pragma once

// What modelled and measured timelines share: the lanes of the watched threads.

#include "app/session/timeline/timeline.h"

namespace tilescope::profile {

struct Visit {
    int site = 0;
    double begin = 0;
    double end = 0;  // infinite in a wait that never ends
    int iteration = -1;
};

using Visits = std::vector<Visit>;

/// What a thread does at the site: "waits for A_shared".
SpanLabel labelOf(const Site& site);

/// Sets each visit's iteration.
void countIterations(const SiteTable& table, Visits& visits);

/// Adds one lane for each watched thread to a timeline whose duration is set.
void addThreadLanes(Timeline& timeline, const SiteTable& table, const std::vector<Watched>& watched,
                    const std::vector<Visits>& visits);

}  // namespace tilescope::profile
