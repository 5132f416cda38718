#include "passes/layouts/propagation.h"

#include <algorithm>
#include <numeric>

#include "core/ir/diagnostic.h"
#include "core/layout/algebra.h"
#include "core/system/integers.h"
#include "passes/common/views.h"
#include "passes/layouts/free_layout.h"
#include "passes/layouts/ownership.h"

namespace tilescope {
namespace {

/// A fragment may take this many registers a thread, or four times its even share, before shared memory is better.
constexpr std::int64_t freeRegisters = 64;

std::int64_t sizeOf(const Buffer& fragment) {
    return product(shapeOf(fragment));
}

/// The fragment as a grid of the operand's tiles, each in registers of its own.
std::optional<Layout> wholeLayoutFor(const OperandNeed& need) {
    Shape grid = shapeOf(need.stmt->args[need.operand]->buffer);
    const Shape& tile = need.layout.shape();
    std::vector<Digit> digits = need.layout.digits();
    std::int64_t stride = need.layout.extent(Axis::Register);
    for (int dim = static_cast<int>(grid.size()) - 1; dim >= 0; --dim) {
        const std::int64_t tiles = divideUp(grid[dim], tile[dim]);
        digits.push_back({dim, tile[dim], tiles, Axis::Register, stride});
        stride *= tiles;
    }
    return tryLayout(grid, std::move(digits), {}, need.layout.firstThread());
}

class Propagator {
public:
    Propagator(const KernelUses& uses, const Steering& steering) : m_uses(uses), m_steering(steering) {
        m_result.proposals.resize(uses.sites.size());
        m_follows.resize(uses.sites.size());
        m_pushed.resize(uses.sites.size());
    }

    Propagation run() {
        placeSteered();
        placeAnnotated();
        placeNeeded();
        for (std::size_t use = 0; use < m_uses.sites.size(); ++use) {
            if (m_uses.sites[use].kind == UseKind::Loop) {
                m_result.proposals[use] = m_uses.sites[use].fixed;
            }
        }
        spreadOneToOne();
        for (const std::size_t use : m_steering.seeds) {
            seed(use);
            spreadOneToOne();
        }
        placeForPerThreadUses();
        do {
            spreadOneToOne();
        } while (spreadPartially() || seedNext());
        placeRest();
        return std::move(m_result);
    }

private:
    bool isPlaced(const Buffer& fragment) const { return m_result.positions.contains(fragment); }

    FragmentPlacement placementOf(const Buffer& fragment) const { return m_result.placementOf(fragment); }

    void record(FragmentPlan plan) {
        m_result.positions[plan.fragment] = m_result.fragments.size();
        m_result.fragments.push_back(std::move(plan));
    }

    /// Places the fragment and every other name for its storage. False if one of them cannot follow.
    bool place(const FragmentPlan& plan) {
        std::vector<FragmentPlan> family{plan};
        for (const FragmentDeclaration& declared : m_uses.fragments) {
            const Buffer& other = declared.alloc->buffer;
            if (other == plan.fragment || storageOf(other) != storageOf(plan.fragment)) {
                continue;
            }
            FragmentPlacement placement = plan.placement;
            if (placement.layout) {
                const std::optional<Layout> layout =
                    reshape(*placement.layout, shapeOf(other), bytesOf(plan.fragment->type), bytesOf(other->type));
                if (!layout) {
                    return false;
                }
                placement.layout = std::make_shared<const Layout>(*layout);
            }
            family.push_back({other, placement, declared.alloc->origin,
                              fmt::format("it shares the storage of '{}'", plan.fragment->name), plan.fragment});
        }
        for (FragmentPlan& member : family) {
            record(std::move(member));
        }
        return true;
    }

    bool place(const Buffer& fragment, const Layout& layout, const Stmt& cause, std::string reason,
               const Buffer& because = nullptr) {
        return place({fragment, {std::make_shared<const Layout>(layout)}, cause->origin, std::move(reason), because});
    }

    void placeInShared(const FragmentDeclaration& declared, std::string reason) {
        if (!isPlaced(declared.alloc->buffer)) {
            place({declared.alloc->buffer, {.inShared = true}, declared.alloc->origin, std::move(reason)});
        }
    }

    void placeSteered() {
        for (const FragmentDeclaration& declared : m_uses.fragments) {
            const Buffer& fragment = declared.alloc->buffer;
            if (fragment->base && !isPlainView(declared.alloc)) {
                placeInShared(declared, fmt::format("it views only a part of '{}'", fragment->base->name));
            }
            if (m_steering.inShared.contains(fragment)) {
                placeInShared(declared, m_steering.inShared.at(fragment));
            }
        }
        for (const FragmentDeclaration& declared : m_uses.fragments) {
            const Buffer& fragment = declared.alloc->buffer;
            if (!isPlaced(fragment) && m_steering.replicated.contains(fragment)) {
                const Shape shape = shapeOf(fragment);
                const Layout everywhere = compose(replicatedElement(shape.size(), declared.role.size()),
                                                  Layout::rowMajor(shape, Axis::Register));
                place(fragment, withFirstThread(everywhere, declared.role.begin), declared.alloc,
                      m_steering.replicated.at(fragment));
            }
        }
    }

    void placeAnnotated() {
        for (const FragmentDeclaration& declared : m_uses.fragments) {
            const Buffer& fragment = declared.alloc->buffer;
            if (!fragment->layout || isPlaced(fragment)) {
                continue;
            }
            // An annotation counts threads from the start of the role that uses the fragment.
            const int first = fragment->layout->firstThread();
            const Layout shifted = withFirstThread(*fragment->layout, first + declared.role.begin);
            const bool shifts = first < declared.role.begin && isWithin(shifted, declared.role);
            place(fragment, shifts ? shifted : *fragment->layout, declared.alloc, "annotated in the source");
        }
    }

    /// Converting an asynchronous operand would make its gemm wait, and converting an accumulator costs twice.
    void placeNeeded() {
        std::vector<const OperandNeed*> needs;
        for (const OperandNeed& need : m_uses.needs) {
            needs.push_back(&need);
        }
        std::ranges::sort(needs, {}, [](const OperandNeed* need) {
            return std::tuple(!need->stmt->attrs.flag("asynchronous"), !need->written, -product(need->layout.shape()),
                              need);
        });
        for (const OperandNeed* need : needs) {
            const Buffer& fragment = need->stmt->args[need->operand]->buffer;
            if (!isPlaced(fragment)) {
                if (const std::optional<Layout> layout = wholeLayoutFor(*need); layout && meets(*layout, *need)) {
                    place(fragment, *layout, need->stmt, need->reason);
                }
            }
            const LayoutRef layout = placementOf(fragment).layout;
            if (layout && meets(*layout, *need)) {
                for (FragmentPlan& plan : m_result.fragments) {
                    plan.placement.pinned = plan.placement.pinned || storageOf(plan.fragment) == storageOf(fragment);
                }
            }
        }
    }

    void choose(std::size_t use, const Site& site) {
        const LoopChoice choice = chooseLoopLayout(site, [&](const Buffer& fragment) { return placementOf(fragment); });
        m_result.proposals[use] = choice.layout;
        m_follows[use] = choice.follows;
    }

    /// Gives the accessed fragment the layout that suits `loop`, if that is provable and not wasteful.
    bool push(std::size_t use, const FragmentAccess& access, const Layout& loop) {
        const SiteUse& user = m_uses.sites[use];
        const std::optional<Layout> layout = fragmentLayoutFor(access, loop);
        const std::int64_t evenShare = sizeOf(access.fragment) / user.site.role.size();
        if (!layout ||
            (!access.isIdentity && layout->extent(Axis::Register) > std::max(freeRegisters, 4 * evenShare))) {
            return false;
        }
        const Ownership ownership = prove(access, loop, *layout);
        return ownership.owned && (ownership.sameRegister || user.kind == UseKind::PerThread) &&
               place(access.fragment, *layout, user.stmt, reasonFor(use), m_follows[use]);
    }

    std::string reasonFor(std::size_t use) const {
        const SiteUse& user = m_uses.sites[use];
        const std::string where = describe(user.stmt);
        if (user.kind == UseKind::PerThread) {
            return fmt::format("every thread runs {}", where);
        }
        if (m_follows[use]) {
            return fmt::format("{} {} '{}'", where, user.reductionOf ? "takes it from" : "pairs it with",
                               m_follows[use]->name);
        }
        if (user.fixed) {
            return fmt::format("{} has an annotated layout", where);
        }
        return fmt::format("nothing dictates it, so it is chosen for wide, coalesced accesses in {}", where);
    }

    static bool isOneToOne(const Site& site, const FragmentAccess& access) {
        return access.coversSite && product(*site.shape) == sizeOf(access.fragment);
    }

    bool isOpen(std::size_t use) const {
        const SiteUse& user = m_uses.sites[use];
        return user.kind != UseKind::PerThread && user.site.shape && !m_result.proposals[use];
    }

    bool hasUnplaced(const Site& site) const {
        return std::ranges::any_of(site.fragments,
                                   [&](const FragmentAccess& access) { return !isPlaced(access.fragment); });
    }

    /// The layout of a use follows from a fragment that it does not broadcast, or from the source of its reduction.
    void derive(std::size_t use) {
        const SiteUse& user = m_uses.sites[use];
        if (user.reductionOf && m_result.proposals[*user.reductionOf]) {
            const Layout& source = *m_result.proposals[*user.reductionOf];
            const Site& sourceSite = m_uses.sites[*user.reductionOf].site;
            const int dim = sourceSite.reducedDim;
            if (const auto layout = reshape(dim < 0 ? source : reduceDim(source, dim), *user.site.shape)) {
                m_result.proposals[use] = std::make_shared<const Layout>(*layout);
                m_follows[use] = sourceSite.fragments.empty() ? nullptr : sourceSite.fragments[0].fragment;
                return;
            }
        }
        const bool determined = std::ranges::any_of(user.site.fragments, [&](const FragmentAccess& access) {
            return access.coversSite && placementOf(access.fragment).layout;
        });
        if (determined && (hasUnplaced(user.site) || user.site.reducedDim >= 0 || isCall(user.stmt, Op::Reduce))) {
            choose(use, user.site);
        }
    }

    /// Nothing is lost across a one-to-one access, so these go before all others.
    void spreadOneToOne() {
        for (bool changed = true; changed;) {
            changed = false;
            for (std::size_t use = 0; use < m_uses.sites.size(); ++use) {
                if (isOpen(use)) {
                    derive(use);
                }
                if (!m_result.proposals[use] || m_pushed[use] != Pushed::Nothing) {
                    continue;
                }
                m_pushed[use] = Pushed::OneToOne;
                changed = true;
                const Site& site = m_uses.sites[use].site;
                for (const FragmentAccess& access : site.fragments) {
                    if (!isPlaced(access.fragment) && isOneToOne(site, access)) {
                        push(use, access, *m_result.proposals[use]);
                    }
                }
            }
        }
    }

    /// Across one broadcast or slice.
    bool spreadPartially() {
        for (std::size_t use = 0; use < m_uses.sites.size(); ++use) {
            if (m_pushed[use] != Pushed::OneToOne) {
                continue;
            }
            for (const FragmentAccess& access : m_uses.sites[use].site.fragments) {
                if (!isPlaced(access.fragment) && push(use, access, *m_result.proposals[use])) {
                    return true;
                }
            }
            m_pushed[use] = Pushed::All;
        }
        return false;
    }

    /// The widest role goes first, since the narrower ones can then read what it holds.
    void placeForPerThreadUses() {
        std::vector<std::size_t> order(m_uses.sites.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::sort(order, {},
                          [&](std::size_t use) { return std::pair(-m_uses.sites[use].site.role.size(), use); });
        for (const std::size_t use : order) {
            const SiteUse& user = m_uses.sites[use];
            for (const FragmentAccess& access : user.site.fragments) {
                if (user.kind == UseKind::PerThread && !isPlaced(access.fragment)) {
                    push(use, access, *user.fixed);
                }
            }
        }
    }

    /// The choice will spread to every use of the same shape, so it is made with their accesses and reductions in view.
    void seed(std::size_t use) {
        Site site = m_uses.sites[use].site;
        for (const SiteUse& other : m_uses.sites) {
            if (other.site.shape == site.shape && !other.site.fragments.empty() && other.kind != UseKind::PerThread) {
                site.pattern = other.site.pattern.weight > site.pattern.weight ? other.site.pattern : site.pattern;
                site.reducedDim = site.reducedDim < 0 ? other.site.reducedDim : site.reducedDim;
            }
        }
        if (isOpen(use)) {
            choose(use, site);
        }
    }

    /// Large tiles go first, since small ones can follow from them by reduction or broadcast but not the reverse.
    bool seedNext() {
        std::optional<std::size_t> best;
        std::tuple<int, std::int64_t, bool, int> bestRank;
        for (std::size_t use = 0; use < m_uses.sites.size(); ++use) {
            const Site& site = m_uses.sites[use].site;
            const bool feedsUnplaced = use + 1 < m_uses.sites.size() && m_uses.sites[use + 1].reductionOf &&
                                       hasUnplaced(m_uses.sites[use + 1].site);
            if (!isOpen(use) || (!hasUnplaced(site) && !feedsUnplaced)) {
                continue;
            }
            const bool constrained = std::ranges::any_of(site.fragments, [&](const FragmentAccess& access) {
                return placementOf(access.fragment).layout != nullptr;
            });
            const std::tuple rank(-site.role.size(), product(*site.shape), constrained, site.pattern.weight);
            if (!best || rank > bestRank) {
                best = use;
                bestRank = rank;
            }
        }
        if (best) {
            seed(*best);
        }
        return best.has_value();
    }

    void placeRest() {
        for (const FragmentDeclaration& declared : m_uses.fragments) {
            const Buffer& fragment = declared.alloc->buffer;
            if (isPlaced(fragment)) {
                continue;
            }
            Site site{.role = declared.role, .shape = fragment->shape.empty() ? Shape{1} : shapeOf(fragment)};
            site.pattern.dimOrder.resize(site.shape->size());
            std::iota(site.pattern.dimOrder.rbegin(), site.pattern.dimOrder.rend(), 0);
            if (!place(fragment, *reshape(freeLayout(site), shapeOf(fragment)), declared.alloc,
                       "no use implies a layout")) {
                placeInShared(declared, "its views cut its registers unevenly");
            }
        }
    }

    enum class Pushed : std::uint8_t { Nothing, OneToOne, All };

    const KernelUses& m_uses;
    const Steering& m_steering;
    Propagation m_result;
    std::vector<Buffer> m_follows;  // for each use
    std::vector<Pushed> m_pushed;   // likewise
};

}  // namespace

FragmentPlacement Propagation::placementOf(const Buffer& fragment) const {
    const auto found = positions.find(fragment);
    return found == positions.end() ? FragmentPlacement{} : fragments[found->second].placement;
}

Propagation propagate(const KernelUses& uses, const Steering& steering) {
    return Propagator(uses, steering).run();
}

bool meets(const Layout& layout, const OperandNeed& need) {
    return !need.corners.empty() &&
           (layout == need.layout || std::ranges::all_of(need.corners, [&](const Shape& corner) {
                return slice(layout, corner, need.layout.shape()) == need.layout;
            }));
}

std::string describe(const Stmt& stmt) {
    const std::string_view name = stmt->kind == StmtKind::Call       ? infoOf(stmt->op).name
                                  : isLoop(stmt, LoopKind::Parallel) ? "parallel loop"
                                                                     : "statement";
    return fmt::format("the {} on line {}", name, stmt->origin.span.line);
}

}  // namespace tilescope
