#include "app/session/timeline/bottleneck.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "app/session/timeline/costs.h"
#include "core/ir/visit.h"
#include "core/target/multiprocessor.h"

namespace tilescope::profile {
namespace {

constexpr double saturatedShare = 0.85;
constexpr double notableShare = 0.15;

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
    const int blocks = blocksPerSm(needed, target);
    if (blocks == 0) {
        return "; no more stages fit";
    }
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
