#include "app/session/timeline/thread_lanes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "app/session/timeline/costs.h"
#include "core/ir/visit.h"

namespace tilescope::profile {
namespace {

constexpr double saturatedShare = 0.85;
constexpr double notableShare = 0.15;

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

/// How the threads that compute spend one loop, or the whole block.
struct Usage {
    double cycles = 0;  // summed over those threads
    double tensorFlops = 0;
    int threads = 0;
    int iterations = 0;
    std::map<int, double> bySite;
};

/// By loop; -1 is what lies outside all loops.
std::map<int, Usage> usageOf(const Kernel& kernel, const SiteTable& table, const std::vector<Watched>& watched,
                             const std::vector<Visits>& visits) {
    const bool issuesAlone = anyStmt(kernel.body, [](const Stmt& stmt) { return isCall(stmt, Op::TcMma); });
    std::map<int, Usage> usage;
    for (std::size_t thread = 0; thread < watched.size(); ++thread) {
        std::set<int> entered;
        for (const Visit& visit : watched[thread].isProducer ? std::span<const Visit>() : visits[thread]) {
            const Site& site = table.sites[visit.site];
            Usage& loop = usage[site.loop];
            loop.threads += entered.insert(site.loop).second ? 1 : 0;
            loop.cycles += visit.end - visit.begin;
            loop.tensorFlops += site.work.tensorFlops * (issuesAlone ? 1 : watched[thread].warps);
            loop.iterations = std::max(loop.iterations, visit.iteration + 1);
            loop.bySite[visit.site] += visit.end - visit.begin;
        }
    }
    return usage;
}

/// Whether the loop could have one more stage, as the end of a sentence. Empty if it has no stages.
std::string stageAdvice(const Module& module, const Kernel& kernel, const Stmt& loop, int residentBlocks) {
    const std::int64_t stages = loop->attrs.integer("stages");
    std::int64_t slotBytes = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Alloc && stages > 0 && stmt->attrs.integer("stages") == stages) {
            slotBytes += storageBytes(stmt->buffer) / stages;
        }
    });
    if (slotBytes == 0) {
        return "";
    }
    const Target& target = targetOf(module.arch);
    const std::int64_t needed = kernel.attrs.integer("shared_bytes") + slotBytes;
    if (needed > target.sharedBytesPerBlock) {
        return "; no more stages fit";
    }
    const std::int64_t blocks = target.sharedBytesPerSm / (needed + 1024);
    return blocks >= residentBlocks
               ? "; one more stage fits"
               : fmt::format("; one more stage fits, but then an SM holds {} of these blocks instead of {}", blocks,
                             residentBlocks);
}

struct Share {
    const Site* site = nullptr;
    double fraction = 0;
};

/// Waits for the same thing count as one, and so does work on the same line.
Share largestShare(const SiteTable& table, const Usage& usage, const std::function<bool(const Site&)>& counts) {
    std::map<std::pair<std::string, int>, double> fractions;
    Share largest;
    for (const auto& [index, cycles] : usage.bySite) {
        const Site& site = table.sites[index];
        if (counts(site)) {
            const double fraction = fractions[{site.object, isWait(site.activity) ? 0 : site.origin.span.line}] +=
                cycles / usage.cycles;
            largest = fraction > largest.fraction ? Share{&site, fraction} : largest;
        }
    }
    return largest;
}

}  // namespace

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

void findBottleneck(Timeline& timeline, const Module& module, const Kernel& kernel, const SiteTable& table,
                    const std::vector<Watched>& watched, const std::vector<Visits>& visits, int residentBlocks) {
    const std::map<int, Usage> usages = usageOf(kernel, table, watched, visits);
    const auto longest = std::ranges::max_element(usages, {}, [](const auto& entry) { return entry.second.cycles; });
    if (longest == usages.end() || longest->second.cycles == 0) {
        timeline.summary = "The block does too little to show a bottleneck.";
        return;
    }
    const auto tensorShareOf = [&](const Usage& usage) {
        const double available = costsOf(module.arch).tensorFlopsPerCycle * usage.cycles / usage.threads;
        return std::min(usage.tensorFlops * residentBlocks / available, 1.0);
    };
    for (const auto& [loop, usage] : usages) {
        if (loop >= 0 && (!timeline.mainLoop || usage.cycles / usage.threads > timeline.mainLoop->cycles)) {
            timeline.mainLoop = {nameOfLoop(table.loops[loop]), table.loops[loop]->origin, usage.iterations,
                                 usage.cycles / usage.threads, tensorShareOf(usage)};
        }
    }

    const auto& [loop, usage] = *longest;
    const std::string where = loop >= 0           ? nameOfLoop(table.loops[loop])
                              : usages.size() > 1 ? "their time outside loops"
                                                  : "their time";
    const std::string_view who = watched.front().isProducer ? "Consumers" : "Threads";
    const double tensorShare = tensorShareOf(usage);
    const Share wait = largestShare(table, usage, [](const Site& site) {
        return isWait(site.activity) && site.activity != Activity::AwaitsTensorCores;
    });
    if (tensorShare >= saturatedShare && loop >= 0) {
        timeline.summary =
            fmt::format("The tensor cores are busy for {:.0f}% of {}, so they bound it.", 100 * tensorShare, where);
    } else if (wait.fraction >= notableShare) {
        const bool staged = loop >= 0 && wait.site->activity == Activity::AwaitsData;
        timeline.summary =
            fmt::format("{} wait {:.0f}% of {} for {}{}.", who, 100 * wait.fraction, where, wait.site->object,
                        staged ? stageAdvice(module, kernel, table.loops[loop], residentBlocks) : "");
    } else {
        const Share most = largestShare(table, usage, [](const Site&) { return true; });
        timeline.summary = fmt::format(
            "{} spend {:.0f}% of {} on line {}, which {}{}.", who, 100 * most.fraction, where,
            most.site->origin.span.line, labelOf(*most.site).text,
            tensorShare > 0 ? fmt::format("; the tensor cores are busy for {:.0f}%", 100 * tensorShare) : "");
    }
}

}  // namespace tilescope::profile
