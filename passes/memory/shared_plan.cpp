#include "passes/memory/shared_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/system/integers.h"
#include "passes/memory/shared_accesses.h"

namespace tilescope {
namespace {

struct Lifetime {
    Stmt alloc;
    std::size_t depth = 0;               // how many loops and role chains enclose the Alloc
    std::set<int> statements;            // that touch it
    std::set<int> spans;                 // the loops and branches that it lives through, by their number
    std::map<int, std::set<int>> roles;  // for each chain of roles, those that touch it
    int first = 0;
    int last = 0;
};

class LifetimeFinder {
public:
    explicit LifetimeFinder(const Kernel& kernel) : m_kernel(kernel), m_accesses(kernel) {
        walk(kernel.body);
        for (const SharedAccess& access : m_accesses.neverEnded()) {
            touchAlways(m_lifetimes[storageOf(access.buffer())]);
        }
        for (const Buffer& buffer : m_declared) {
            Lifetime& lifetime = m_lifetimes[buffer];
            if (lifetime.statements.empty()) {
                continue;
            }
            if (buffer->type == DType::MBarrier || !kernel.implicitOrdering) {
                touchAlways(lifetime);
            }
            lifetimes.push_back(resolved(lifetime));
        }
    }

    std::vector<Lifetime> lifetimes;
    std::vector<Origin> statements;

private:
    struct Enclosing {
        int number;
        int role = -1;  // its position in a chain of roles; -1 for a loop
    };

    int lastNumber() const { return static_cast<int>(statements.size()) - 1; }

    void walk(const Block& block) {
        for (const Stmt& stmt : block) {
            statements.push_back(stmt->origin);
            const int number = lastNumber();
            if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Shared && !stmt->buffer->base) {
                m_declared.push_back(stmt->buffer);
                m_lifetimes[stmt->buffer].alloc = stmt;
                m_lifetimes[stmt->buffer].depth = m_enclosing.size();
            }
            const std::size_t touchedBefore = m_touched.size();
            walkParts(stmt, number);
            m_ends[number] = lastNumber();
            const std::span touched = std::span(m_touched).subspan(touchedBefore);
            if (std::ranges::adjacent_find(touched, std::not_equal_to()) != touched.end() && holdsNoBarrier(stmt)) {
                std::ranges::for_each(touched, [&](Lifetime* lifetime) { lifetime->spans.insert(number); });
            }
        }
    }

    /// True for a branch or a loop that only some threads may take. No barrier can part two buffers within it.
    bool holdsNoBarrier(const Stmt& stmt) {
        if ((stmt->kind != StmtKind::If && !isLoop(stmt)) || roleOf(stmt) || isLoop(stmt, LoopKind::Parallel)) {
            return false;
        }
        const auto needsAllThreads = [](const Stmt& part) {
            return isCollective(part) || roleOf(part) || part->attrs.flag("independent");
        };
        const Expr& condition = stmt->args[0];
        if (asInt(condition) || (!usesVar(condition, m_kernel.threadIndex) && anyStmt({stmt}, needsAllThreads))) {
            return false;
        }
        if (!m_uniformity) {
            m_uniformity.emplace(m_kernel);
        }
        return !m_uniformity->isUniform(condition);
    }

    void walkParts(const Stmt& stmt, int number) {
        const std::size_t depth = m_enclosing.size();
        if (isLoop(stmt)) {
            m_enclosing.push_back({number});
        }
        std::ranges::for_each(m_accesses.startedBy(stmt), [&](const SharedAccess& access) { touch(access, false); });
        std::ranges::for_each(m_accesses.endedBy(stmt), [&](const SharedAccess& access) { touch(access, true); });
        if (const std::vector<Stmt> chain = roleChain(stmt); !chain.empty() && !stmt->orElse.empty()) {
            m_enclosing.push_back({number, 0});
            for (const Stmt& role : chain) {
                walk(role->body);
                ++m_enclosing.back().role;
            }
            walk(chain.back()->orElse);
        } else {
            walk(stmt->body);
            walk(stmt->orElse);
        }
        m_enclosing.resize(depth);
    }

    void touch(const SharedAccess& access, bool ending) {
        Lifetime& lifetime = m_lifetimes[storageOf(access.buffer())];
        // A producer may fill a ring from the moment that it starts, but its consumers wait for every fill:
        // the ring is free once they are done with it.
        const bool fillsRing =
            !ending && access.unit == AccessUnit::TmaLoad && m_accesses.attrsOf(access.buffer()).flag("ring");
        if (!fillsRing && !access.isBarrier()) {
            m_touched.push_back(&lifetime);
        }
        int number = lastNumber();
        for (std::size_t level = 0; level < m_enclosing.size(); ++level) {
            const Enclosing& enclosing = m_enclosing[level];
            if (enclosing.role < 0) {
                if (level >= lifetime.depth) {
                    lifetime.spans.insert(enclosing.number);
                }
            } else if (fillsRing && level >= lifetime.depth) {
                number = enclosing.number;
                break;
            } else {
                lifetime.roles[enclosing.number].insert(enclosing.role);
            }
        }
        lifetime.statements.insert(number);
    }

    void touchAlways(Lifetime& lifetime) const { lifetime.statements.insert({0, lastNumber()}); }

    Lifetime resolved(Lifetime lifetime) const {
        for (const int span : lifetime.spans) {
            lifetime.statements.insert({span, m_ends.at(span)});
        }
        for (const auto& [chain, roles] : lifetime.roles) {
            if (roles.size() > 1) {
                lifetime.statements.insert({chain, m_ends.at(chain)});
            }
        }
        lifetime.first = *lifetime.statements.begin();
        lifetime.last = *lifetime.statements.rbegin();
        return lifetime;
    }

    const Kernel& m_kernel;
    SharedAccesses m_accesses;
    std::optional<Uniformity> m_uniformity;  // few kernels need it
    std::vector<Lifetime*> m_touched;        // by each access so far
    std::vector<Buffer> m_declared;
    std::unordered_map<Buffer, Lifetime> m_lifetimes;
    std::vector<Enclosing> m_enclosing;
    std::unordered_map<int, int> m_ends;  // the last statement within each
};

bool liveTogether(const Lifetime& a, const Lifetime& b) {
    return (a.first <= b.last && b.first <= a.last) || std::ranges::any_of(a.roles, [&](const auto& chain) {
               const auto other = b.roles.find(chain.first);
               return other != b.roles.end() && other->second != chain.second;
           });
}

std::int64_t lowestFreeOffset(const SharedAllocation& wanted, std::vector<const SharedAllocation*> taken) {
    std::ranges::sort(taken, {}, &SharedAllocation::offset);
    const std::int64_t alignment = wanted.buffer->alignment;
    std::int64_t offset = 0;
    for (const SharedAllocation* other : taken) {
        if (offset + wanted.bytes <= other->offset) {
            break;
        }
        offset = std::max(offset, roundUp(other->offset + other->bytes, alignment));
    }
    return offset;
}

/// Places the buffers in `order`, each as low as it can go. Those of fewer than `smallestShared` bytes stay apart.
SharedPlan placed(SharedPlan plan, const std::vector<Lifetime>& lifetimes, const std::vector<std::size_t>& order,
                  std::int64_t smallestShared) {
    for (auto next = order.begin(); next != order.end(); ++next) {
        SharedAllocation& allocation = plan.allocations[*next];
        std::vector<const SharedAllocation*> taken;
        for (auto earlier = order.begin(); earlier != next; ++earlier) {
            const SharedAllocation& other = plan.allocations[*earlier];
            if (std::max(allocation.bytes, other.bytes) < smallestShared ||
                liveTogether(lifetimes[*next], lifetimes[*earlier])) {
                taken.push_back(&other);
            }
        }
        allocation.offset = lowestFreeOffset(allocation, std::move(taken));
        plan.bytes = std::max(plan.bytes, allocation.offset + allocation.bytes);
    }
    return plan;
}

/// Strictly aligned buffers go first, so that padding is rare. Neither size nor length of life is always the better
/// second key, so both are tried.
SharedPlan packed(const SharedPlan& unplaced, const std::vector<Lifetime>& lifetimes, std::int64_t smallestShared) {
    std::vector<std::size_t> order(lifetimes.size());
    std::iota(order.begin(), order.end(), 0);
    const auto placedBy = [&](const auto& key) {
        std::ranges::stable_sort(order, std::greater{}, [&](std::size_t index) {
            const SharedAllocation& allocation = unplaced.allocations[index];
            return std::pair(allocation.buffer->alignment, key(allocation));
        });
        return placed(unplaced, lifetimes, order, smallestShared);
    };
    SharedPlan bySize = placedBy([](const SharedAllocation& allocation) { return allocation.bytes; });
    SharedPlan byLife = placedBy([](const SharedAllocation& allocation) { return allocation.last - allocation.first; });
    return byLife.bytes < bySize.bytes ? byLife : bySize;
}

SharedPlan unplacedPlan(const LifetimeFinder& finder) {
    SharedPlan unplaced;
    for (const Lifetime& lifetime : finder.lifetimes) {
        unplaced.allocations.push_back({.buffer = lifetime.alloc->buffer,
                                        .origin = lifetime.alloc->origin,
                                        .bytes = storageBytes(lifetime.alloc->buffer),
                                        .stages = lifetime.alloc->attrs.integer("stages", 1),
                                        .first = lifetime.first,
                                        .last = lifetime.last});
    }
    return unplaced;
}

bool costsNoBlock(std::int64_t bytes, std::int64_t leastBytes) {
    constexpr int enoughBlocks = 8;
    return std::ranges::all_of(allTargets(),
                               [&](const Target& target) {
                                   return blocksPerSm(bytes, target) >=
                                          std::min(blocksPerSm(leastBytes, target), enoughBlocks);
                               }) &&
           std::ranges::any_of(allTargets(), [&](const Target& target) { return blocksPerSm(bytes, target) > 0; });
}

}  // namespace

std::int64_t leastSharedBytes(const Kernel& kernel) {
    const LifetimeFinder finder(kernel);
    return packed(unplacedPlan(finder), finder.lifetimes, 0).bytes;
}

SharedPlan planSharedMemory(const Kernel& kernel) {
    const LifetimeFinder finder(kernel);
    SharedPlan unplaced = unplacedPlan(finder);
    unplaced.statements = finder.statements;
    SharedPlan tightest = packed(unplaced, finder.lifetimes, 0);

    // Sharing space costs a barrier, so first no buffers share, and then only large ones.
    constexpr std::int64_t large = 4096;
    for (const std::int64_t smallestShared : {INT64_MAX, large}) {
        SharedPlan plan = packed(unplaced, finder.lifetimes, smallestShared);
        if (costsNoBlock(plan.bytes, tightest.bytes)) {
            return plan;
        }
    }
    return tightest;
}

std::string describeBytes(std::int64_t bytes) {
    if (bytes < 1024) {
        return fmt::format("{} B", bytes);
    }
    return fmt::format("{:.{}f} KB", static_cast<double>(bytes) / 1024, bytes % 1024 == 0 ? 0 : 1);
}

}  // namespace tilescope
