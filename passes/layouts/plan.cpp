#include "passes/layouts/plan.h"

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/system/lists.h"
#include "passes/layouts/free_layout.h"
#include "passes/layouts/ownership.h"

namespace tilescope {
namespace {

constexpr int mostAttempts = 48;
constexpr double lastResortCost = 1e9;
constexpr std::int64_t largestReplicated = 16;
constexpr std::int64_t largestLocal = 128;

LoopChoice assess(const SiteUse& use, const LayoutRef& proposal, const PlacementOf& placementOf) {
    if (use.kind == UseKind::PerThread) {
        return assessAsItIs(use.site, *use.fixed, placementOf);
    }
    if (use.fixed && isWithin(*use.fixed, use.site.role)) {
        return assessLoopLayout(use.site, *use.fixed, placementOf);
    }
    return chooseLoopLayout(use.site, placementOf, use.kind == UseKind::Loop ? proposal : nullptr);
}

/// Why `fragment` cannot be passed through shared memory just for this use; empty if it can.
std::string obstacleToConversion(const SiteUse& use, const Buffer& fragment, const Layout& layout) {
    const std::string where = describe(use.stmt);
    if (!isWithin(layout, use.site.role)) {
        return fmt::format("{} runs on threads that do not hold it", where);
    }
    const auto declares = [&](const Stmt& stmt) {
        return stmt->buffer && storageOf(stmt->buffer) == storageOf(fragment);
    };
    if (!use.anchor || anyStmt({use.anchor}, declares)) {
        return fmt::format("{} takes other threads' elements at a point where they cannot be exchanged", where);
    }
    for (const Access& access : accessesIn({use.anchor})) {
        if (access.buffer() != fragment && storageOf(access.buffer()) == storageOf(fragment)) {
            return fmt::format("{} takes other threads' elements under two names", where);
        }
    }
    return {};
}

double costInShared(const SiteUse& use, const LoopChoice& choice, const Propagation& propagation) {
    double cost = 0;
    for (const FragmentAccess& access : use.site.fragments) {
        if (propagation.placementOf(access.fragment).inShared) {
            const auto steps = static_cast<double>(choice.layout ? choice.layout->extent(Axis::Register) : 1);
            cost += 2 * steps + (access.writes ? barrierCost : 0);
        }
    }
    return cost;
}

/// Plans with `steering`, adding to it the fragments that nothing but shared memory can serve.
LayoutPlan attempt(const KernelUses& uses, Steering& steering) {
    LayoutPlan plan{propagate(uses, steering), std::vector<LoopChoice>(uses.sites.size())};
    const PlacementOf placementOf = [&](const Buffer& fragment) { return plan.propagation.placementOf(fragment); };
    for (std::size_t i = 0; i < uses.sites.size(); ++i) {
        const SiteUse& use = uses.sites[i];
        if (use.site.fragments.empty()) {
            continue;
        }
        const LoopChoice& choice = plan.sites[i] = assess(use, plan.propagation.proposals[i], placementOf);
        plan.cost += use.weight * (choice.cost + costInShared(use, choice, plan.propagation));
        for (const Buffer& fragment : choice.misfits) {
            if (std::string reason = obstacleToConversion(use, fragment, *placementOf(fragment).layout);
                !reason.empty()) {
                steering.inShared.emplace(fragment, std::move(reason));
                return attempt(uses, steering);
            }
        }
    }
    for (std::size_t i = 0; i < uses.needs.size(); ++i) {
        const OperandNeed& need = uses.needs[i];
        const LayoutRef layout = placementOf(need.stmt->args[need.operand]->buffer).layout;
        if (!layout || !meets(*layout, need)) {
            plan.unmetNeeds.push_back(i);
        }
    }
    // It would bring back the barriers that the source switched off.
    plan.cost += !uses.automaticBarriers && plan.usesSharedMemory() ? lastResortCost : 0;
    return plan;
}

/// Each way to add one choice to `steering` that might remove a conversion, the least drastic first.
std::vector<Steering> remediesFor(const KernelUses& uses, const LayoutPlan& plan, const Steering& steering) {
    std::vector<Steering> remedies;
    std::vector<Buffer> troubled;
    for (std::size_t i = 0; i < uses.sites.size(); ++i) {
        bool hasFreeFragment = false;
        for (const auto* fragments : {&plan.sites[i].misfits, &plan.sites[i].spilled}) {
            for (const Buffer& fragment : *fragments) {
                const bool free = !fragment->layout && !steering.replicated.contains(fragment) &&
                                  !plan.propagation.placementOf(fragment).pinned;
                if (free) {
                    hasFreeFragment = true;
                    addOnce(troubled, fragment);
                }
            }
        }
        if (hasFreeFragment && !uses.sites[i].fixed && std::ranges::count(steering.seeds, i) == 0) {
            remedies.push_back(steering);
            remedies.back().seeds.push_back(i);
        }
    }
    for (const Buffer& fragment : troubled) {
        if (product(shapeOf(fragment)) <= largestReplicated) {
            remedies.push_back(steering);
            remedies.back().replicated.emplace(fragment,
                                               "its uses disagree, and it is small enough for every thread to hold");
        }
    }
    for (const Buffer& fragment : troubled) {
        remedies.push_back(steering);
        remedies.back().inShared.emplace(fragment, "its uses disagree, and converting at each would cost more");
    }
    return remedies;
}

}  // namespace

bool LayoutPlan::usesSharedMemory() const {
    return std::ranges::any_of(sites, [](const LoopChoice& choice) { return !choice.misfits.empty(); }) ||
           std::ranges::any_of(propagation.fragments, [](const FragmentPlan& plan) { return plan.placement.inShared; });
}

LayoutPlan planLayouts(const KernelUses& uses) {
    Steering steering;
    for (const FragmentDeclaration& declared : uses.fragments) {
        if (declared.usedAsLocal && !declared.alloc->buffer->layout &&
            product(shapeOf(declared.alloc->buffer)) <= largestLocal) {
            steering.replicated.emplace(declared.alloc->buffer, "each thread stores values of its own to it");
        }
    }
    LayoutPlan plan = attempt(uses, steering);
    int attempts = plan.unmetNeeds.empty() ? 0 : mostAttempts;  // else the caller plans again anyway
    for (bool improved = true; improved;) {
        improved = false;
        for (Steering& remedy : remediesFor(uses, plan, steering)) {
            if (++attempts > mostAttempts) {
                break;
            }
            if (LayoutPlan other = attempt(uses, remedy); other.unmetNeeds.empty() && other.cost < plan.cost) {
                plan = std::move(other);
                steering = std::move(remedy);
                improved = true;
            }
        }
    }
    for (std::size_t i = 0; i < uses.sites.size(); ++i) {
        if (uses.sites[i].kind == UseKind::Loop && uses.sites[i].site.fragments.empty()) {
            plan.sites[i] = assess(uses.sites[i], nullptr, declaredPlacement);
        }
    }
    return plan;
}

}  // namespace tilescope
