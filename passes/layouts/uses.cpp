#include "passes/layouts/uses.h"

#include <algorithm>
#include <utility>

#include "core/ir/effects.h"
#include "core/ir/jumps.h"
#include "core/layout/algebra.h"
#include "passes/common/tile_loops.h"
#include "passes/instructions/fragment_needs.h"

namespace tilescope {
namespace {

constexpr double assumedTripCount = 16;

bool isFragment(const Access& access) {
    return access.buffer()->scope == Scope::Fragment;
}

bool leavesEarly(const Stmt& stmt) {
    return jumpsOut(stmt) || jumpsOut(stmt, StmtKind::Return);
}

bool isAllPerThread(const Stmt& stmt) {
    return !anyStmt({stmt}, [](const Stmt& inner) { return isCollective(inner) || roleOf(inner); });
}

class UseCollector : public SiteRewriter {
public:
    UseCollector(const Module& module, const Kernel& kernel) : SiteRewriter(module, kernel), m_uniformity(kernel) {}

    KernelUses collect() {
        rewriteKernel();
        m_uses.automaticBarriers = m_kernel.implicitOrdering;
        return std::move(m_uses);
    }

private:
    /// What holds for the statements being visited.
    struct Context {
        double weight = 1;
        Stmt perThreadRoot;  // the outermost statement around them with nothing collective in it
        bool divergent = false;
    };

    Expr rewriteExpr(const Expr& expr) override { return expr; }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const Context outer = m_context;
        if (!m_context.perThreadRoot && isAllPerThread(stmt)) {
            m_context.perThreadRoot = stmt;
        }
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Fragment) {
            m_uses.fragments.push_back({stmt, m_role});
        }
        addPerThreadUses(stmt);
        if (isLoop(stmt, LoopKind::Parallel)) {
            add({stmt, UseKind::Loop, describeLoop(stmt), inRole(stmt->layout)}, stmt);
            out.push_back(stmt);
        } else {
            if (isTileOp(stmt)) {
                addTileUses(stmt);
            }
            enter(stmt);
            SiteRewriter::rewriteStmt(stmt, out);
        }
        m_context = outer;
    }

    void enter(const Stmt& stmt) {
        const bool loops = isLoop(stmt);
        if (loops) {
            const auto trips = stmt->kind == StmtKind::For ? asInt(stmt->args[0]) : std::nullopt;
            m_context.weight *= trips ? static_cast<double>(*trips) : assumedTripCount;
        }
        if (m_context.perThreadRoot && (loops || stmt->kind == StmtKind::If)) {
            const auto leavesSome = [&](const Stmt& inner) {
                return inner->kind == StmtKind::If && !m_uniformity.isUniform(inner->args[0]) && leavesEarly(inner);
            };
            m_context.divergent = m_context.divergent || !m_uniformity.isUniform(stmt->args[0]) ||
                                  (loops && anyStmt(stmt->body, leavesSome));
        }
    }

    /// An annotation counts threads from the start of the role, unless it already names threads in it.
    LayoutRef inRole(const LayoutRef& layout) const {
        if (!layout || layout->firstThread() >= m_role.begin) {
            return layout;
        }
        return std::make_shared<const Layout>(withFirstThread(*layout, layout->firstThread() + m_role.begin));
    }

    void narrowRole(const Buffer& fragment) {
        for (FragmentDeclaration& declared : m_uses.fragments) {
            if (storageOf(declared.alloc->buffer) == storageOf(fragment) && m_role.size() < declared.role.size()) {
                declared.role = m_role;
            }
        }
    }

    void add(SiteUse use, const Stmt& anchor) {
        use.weight = m_context.weight;
        use.anchor = anchor;
        for (const FragmentAccess& access : use.site.fragments) {
            narrowRole(access.fragment);
        }
        m_uses.sites.push_back(std::move(use));
    }

    /// The elements in the statement's own operands. A tile operation's regions are not among them.
    void addPerThreadUses(const Stmt& stmt) {
        const auto isUniform = [&](const Expr& expr) { return m_uniformity.isUniform(expr); };
        Site each = threadSite();
        Site all = each;
        all.shape = Shape{1};
        const bool reachedByAll = stmt->kind == StmtKind::Store && !m_context.divergent;
        for (const Access& own : ownAccesses(stmt)) {
            if (!isFragment(own) || (isTileOp(stmt) && own.place->kind == ExprKind::Region)) {
                continue;
            }
            const bool toEveryCopy = own.writes && std::ranges::all_of(own.place->args, isUniform);
            Site& site = toEveryCopy ? all : each;
            for (FragmentDeclaration& declared : m_uses.fragments) {
                declared.usedAsLocal = declared.usedAsLocal || (declared.alloc->buffer == own.buffer() && toEveryCopy &&
                                                                (!reachedByAll || !isUniform(stmt->args[1])));
            }
            FragmentAccess access = describeAccess(site, own.place);
            access.reads = own.reads;
            access.writes = own.writes;
            addFragmentAccess(site, std::move(access));
        }
        const auto addSite = [&](Site site, const Layout& threads, bool sameInAllThreads) {
            if (!site.fragments.empty()) {
                const Stmt& root = m_context.perThreadRoot;
                add({.stmt = stmt,
                     .kind = UseKind::PerThread,
                     .site = std::move(site),
                     .fixed = std::make_shared<const Layout>(withFirstThread(threads, m_role.begin)),
                     .sameInAllThreads = sameInAllThreads},
                    root && !leavesEarly(root) ? root : nullptr);
            }
        };
        if (!each.fragments.empty() || !all.fragments.empty()) {
            addSite(std::move(each), Layout::rowMajor({m_role.size()}, Axis::Thread), false);
            addSite(std::move(all), replicatedElement(1, m_role.size()), reachedByAll);
        }
    }

    void addTileUses(const Stmt& stmt) {
        const std::vector<Access> accesses = ownAccesses(stmt);
        if (std::ranges::none_of(accesses, isFragment)) {
            return;
        }
        if (isElementwise(stmt)) {
            add({stmt, UseKind::Tile, describeLoop(asLoops(stmt, m_analyzer, m_kernel.implicitGuards)[0])}, stmt);
        } else if (stmt->op == Op::Reduce) {
            add({stmt, UseKind::Tile, describeReduction(stmt)}, stmt);
            add({.stmt = stmt,
                 .kind = UseKind::Tile,
                 .site = describeTile(stmt->args[1], true),
                 .reductionOf = m_uses.sites.size() - 1},
                stmt);
        } else if (stmt->op == Op::Scan) {
            add({stmt, UseKind::Tile, describeTile(stmt->args[0], false)}, stmt);
            add({stmt, UseKind::Tile, describeTile(stmt->args[1], true)}, stmt);
        } else {
            for (FragmentNeed& need : fragmentNeeds(stmt, m_role)) {
                const Expr& region = stmt->args[need.operand];
                const Use use = useOf(stmt->op, need.operand);
                narrowRole(region->buffer);
                m_uses.needs.push_back({stmt, need.operand, std::move(need.layout), std::move(need.reason),
                                        cornersOf(region), use == Use::Write || use == Use::ReadWrite});
            }
        }
    }

    std::vector<Shape> cornersOf(const Expr& region) const {
        const Exprs corner = cornerOf(region);
        if (const std::optional<Shape> only = asShape(corner)) {
            return {*only};
        }
        Site once = threadSite();
        once.shape = Shape{1};
        const FragmentAccess access = describeAccess(once, load(region->buffer, corner));
        if (!access.opaqueDims.empty() || !access.runTimeDims.empty()) {
            return {};
        }
        std::vector<Shape> corners{Shape(corner.size())};
        for (const IndexGroup& group : access.groups) {
            std::vector<Shape> extended;
            Shape point(group.extents.size());
            Shape inputs(point.size());
            do {
                std::ranges::transform(point, group.first, inputs.begin(), std::plus{});
                for (Shape known : corners) {
                    for (std::size_t i = 0; i < group.indices.size(); ++i) {
                        known[group.fragmentDims[i]] = group.indices[i](inputs);
                    }
                    extended.push_back(std::move(known));
                }
            } while (nextIndex(point, group.extents));
            corners = std::move(extended);
        }
        return corners;
    }

    Uniformity m_uniformity;
    Context m_context;
    KernelUses m_uses;
};

}  // namespace

KernelUses collectUses(const Module& module, const Kernel& kernel) {
    return UseCollector(module, kernel).collect();
}

}  // namespace tilescope
