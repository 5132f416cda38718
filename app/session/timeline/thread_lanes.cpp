#include "app/session/timeline/thread_lanes.h"

#include <algorithm>
#include <cmath>

namespace tilescope::profile {

SpanLabel labelOf(const Site& site) {
    if (isWait(site.activity)) {
        return {"waits for " + site.object, SpanKind::Wait, site.origin};
    }
    if (site.activity == Activity::Issues) {
        return {"issues " + site.object, SpanKind::Issue, site.origin};
    }
    if (site.work.loadedBytes > 0 || site.work.storedBytes > 0) {
        const std::string text = site.work.loadedBytes > 0 ? "reads global memory" : "writes global memory";
        return {site.object.empty() ? text : text + " for " + site.object, SpanKind::Compute, site.origin};
    }
    return {site.object.empty() ? "does bookkeeping" : "computes " + site.object, SpanKind::Compute, site.origin};
}

void countIterations(const SiteTable& table, Visits& visits) {
    std::vector<int> iterations(table.loops.size(), -1);
    for (Visit& visit : visits) {
        if (const Site& site = table.sites[visit.site]; site.loop >= 0) {
            iterations[site.loop] += site.startsIteration ? 1 : 0;
            visit.iteration = std::max(iterations[site.loop], 0);
        }
    }
}

void addThreadLanes(Timeline& timeline, const SiteTable& table, const std::vector<Watched>& watched,
                    const std::vector<Visits>& visits) {
    std::vector<int> labels;
    for (const Site& site : table.sites) {
        labels.push_back(timeline.labelFor(labelOf(site)));
    }
    for (std::size_t thread = 0; thread < watched.size(); ++thread) {
        std::vector<Span>& spans = timeline.lanes.emplace_back(Lane{watched[thread].name}).spans;
        for (const Visit& visit : visits[thread]) {
            const Site& site = table.sites[visit.site];
            Span span{visit.begin, visit.end, labels[visit.site], visit.iteration};
            if (std::isinf(visit.end)) {
                span.end = timeline.duration;
                span.label = timeline.labelFor({"waits forever for " + site.object, SpanKind::Stuck, site.origin});
            }
            // Bookkeeping between two pieces of work is part of the first.
            const bool joins =
                !spans.empty() && timeline.labels[spans.back().label].kind != SpanKind::Wait &&
                !isWait(site.activity) && spans.back().ordinal == span.ordinal &&
                (spans.back().label == span.label || (site.object.empty() && site.work.loadedBytes == 0));
            if (joins) {
                spans.back().end = span.end;
            } else if (span.end > span.begin) {
                spans.push_back(span);
            }
        }
    }
}

}  // namespace tilescope::profile
