#include "passes/layouts/loop_layout.h"

#include <algorithm>
#include <limits>

#include "core/layout/algebra.h"
#include "core/system/lists.h"
#include "core/target/multiprocessor.h"
#include "passes/layouts/free_layout.h"
#include "passes/layouts/ownership.h"

namespace tilescope {
namespace {

constexpr double sharedAccessCost = 4;

bool contains(const std::vector<Buffer>& buffers, const Buffer& buffer) {
    return std::ranges::find(buffers, buffer) != buffers.end();
}

bool anyAccessTo(const Site& site, const Buffer& fragment, bool FragmentAccess::* kind) {
    return std::ranges::any_of(site.fragments, [&](const FragmentAccess& access) {
        return storageOf(access.fragment) == storageOf(fragment) && access.*kind;
    });
}

/// How many more cache lines a warp's global accesses touch than they need to, as a multiple.
double scatterOf(const Site& site, const Layout& layout) {
    const AccessPattern& pattern = site.pattern;
    if (!pattern.global) {
        return 0;
    }
    std::int64_t run = 1;
    for (const Digit& digit : layout.digits()) {
        if (digit.dim == pattern.dimOrder[0] && digit.divisor == run) {
            const bool inOneAccess = digit.axis == Axis::Thread ? digit.stride < warpSize : run == 1;
            run *= !inOneAccess ? 1 : digit.axis == Axis::Thread ? digit.radix : std::min(digit.radix, pattern.width);
        }
    }
    const std::int64_t line =
        std::min<std::int64_t>(lineBytes / pattern.elementBytes, layout.shape()[pattern.dimOrder[0]]);
    return std::clamp(static_cast<double>(line) / static_cast<double>(run) - 1, 0.0, 7.0);
}

void addCosts(const Site& site, LoopChoice& choice) {
    for (const Buffer& fragment : choice.misfits) {
        choice.cost +=
            transferCost(fragment, site.role) * (anyAccessTo(site, fragment, &FragmentAccess::writes) ? 3 : 2);
    }
    for (const Buffer& fragment : choice.spilled) {
        choice.cost += transferCost(fragment, site.role) * 1.5;
    }
}

/// Replicas serve to update the replicas of a fragment. Only the first writes memory, so the others must not be
/// reading what it writes.
bool needsAndAllowsReplicas(const Site& site, const LoopChoice& choice, const PlacementOf& placementOf) {
    bool needed = site.reducedDim >= 0;
    for (const FragmentAccess& access : site.fragments) {
        const FragmentPlacement placement = placementOf(access.fragment);
        const bool inMemory = placement.inShared || contains(choice.misfits, access.fragment);
        if (access.writes && inMemory && anyAccessTo(site, access.fragment, &FragmentAccess::reads)) {
            return false;
        }
        needed = needed || (!inMemory && (access.writes || !placement.layout));
    }
    return needed && !site.mustRunOnce;
}

/// `layout` without the replicas that lie outside `role`, where its highest thread digit allows that.
Layout trimmedTo(const Layout& layout, ThreadRange role) {
    const std::vector<Digit> threadDigits = digitsOn(layout, Axis::Thread);
    if (isWithin(layout, role) || threadDigits.empty() || threadDigits.back().dim != replicaDim) {
        return layout;
    }
    std::vector<Digit> digits = layout.digits();
    Digit& highest = *std::ranges::find(digits, threadDigits.back());
    std::int64_t first = layout.firstThread();
    for (; highest.radix > 1 && first < role.begin; --highest.radix) {
        first += highest.stride;
    }
    highest.radix = std::clamp<std::int64_t>((role.end - first) / highest.stride, 1, highest.radix);
    return {layout.shape(), std::move(digits), {}, static_cast<int>(first)};
}

}  // namespace

FragmentPlacement declaredPlacement(const Buffer& fragment) {
    return {.layout = fragment->layout, .settled = true};
}

double transferCost(const Buffer& fragment, ThreadRange role) {
    return barrierCost + sharedAccessCost * static_cast<double>(product(shapeOf(fragment))) / role.size();
}

LoopChoice assessAsItIs(const Site& site, const Layout& layout, const PlacementOf& placementOf) {
    LoopChoice choice{.layout = std::make_shared<const Layout>(layout)};
    for (const FragmentAccess& access : site.fragments) {
        const FragmentPlacement placement = placementOf(access.fragment);
        if (!placement.layout || contains(choice.misfits, access.fragment)) {
            continue;
        }
        const Ownership ownership = prove(access, layout, *placement.layout);
        if (!ownership.owned || (placement.pinned && !ownership.constantRegister)) {
            choice.misfits.push_back(access.fragment);
            std::erase(choice.spilled, access.fragment);
            choice.cost += placement.settled ? std::numeric_limits<double>::infinity() : 0;
        } else if (!ownership.constantRegister) {
            addOnce(choice.spilled, access.fragment);
        }
    }
    choice.cost += static_cast<double>(layout.extent(Axis::Register)) * (1 + scatterOf(site, layout) / 2);
    addCosts(site, choice);
    return choice;
}

LoopChoice assessLoopLayout(const Site& site, const Layout& layout, const PlacementOf& placementOf) {
    LoopChoice choice = assessAsItIs(site, layout, placementOf);
    if (layout.replicas() == 1 || needsAndAllowsReplicas(site, choice, placementOf)) {
        return choice;
    }
    return assessAsItIs(site, withoutReplicas(layout), placementOf);
}

LoopChoice chooseLoopLayout(const Site& site, const PlacementOf& placementOf, const LayoutRef& proposal) {
    LoopChoice best;
    if (!site.shape) {
        for (const FragmentAccess& access : site.fragments) {
            if (placementOf(access.fragment).layout) {
                addOnce(best.misfits, access.fragment);
            }
        }
        addCosts(site, best);
        return best;
    }
    // True if the candidate is as good as any can be: it fits, and takes no more steps than its fragment has registers.
    const auto consider = [&](const std::optional<Layout>& candidate, const FragmentAccess* source) {
        const std::optional<Layout> layout = candidate ? std::optional(trimmedTo(*candidate, site.role)) : std::nullopt;
        if (!layout || !isWithin(*layout, site.role)) {
            return false;
        }
        LoopChoice choice = assessLoopLayout(site, *layout, placementOf);
        choice.follows = source != nullptr ? source->fragment : nullptr;
        const bool ideal = choice.misfits.empty() && choice.spilled.empty() && source != nullptr && source->isIdentity;
        if (!best.layout || choice.cost < best.cost) {
            best = std::move(choice);
        }
        return ideal;
    };
    // Writes come first, so that a tie converts what is only read.
    for (const bool writes : {true, false}) {
        for (const FragmentAccess& access : site.fragments) {
            const LayoutRef layout = placementOf(access.fragment).layout;
            if (!layout || access.writes != writes) {
                continue;
            }
            if (consider(loopLayoutFor(site, access, *layout, false), &access)) {
                return best;
            }
            if (!writes && layout->replicas() > 1) {
                consider(loopLayoutFor(site, access, *layout, true), &access);
            }
        }
    }
    if (proposal) {
        consider(*proposal, nullptr);
    }
    consider(freeLayout(site), nullptr);
    return best;
}

}  // namespace tilescope
