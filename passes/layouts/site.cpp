#include "passes/layouts/site.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/system/lists.h"
#include "passes/common/tile_loops.h"

namespace tilescope {
namespace {

constexpr std::int64_t longestUnrolledLoop = 128;
constexpr std::int64_t mostPointsInGroup = 1 << 18;

std::vector<Var> variablesOf(const Expr& expr) {
    std::vector<Var> vars;
    forEachExpr(expr, [&](const Expr& part) {
        if (part->kind == ExprKind::Variable) {
            addOnce(vars, part);
        }
    });
    return vars;
}

/// Dimensions that are tied together by the variables of their indices.
struct Cluster {
    std::vector<Var> vars;
    std::vector<int> dims;
};

void join(std::vector<Cluster>& clusters, Cluster added) {
    std::erase_if(clusters, [&](const Cluster& cluster) {
        if (std::ranges::find_first_of(cluster.vars, added.vars) == cluster.vars.end()) {
            return false;
        }
        for (const Var& var : cluster.vars) {
            addOnce(added.vars, var);
        }
        added.dims.insert(added.dims.end(), cluster.dims.begin(), cluster.dims.end());
        return true;
    });
    clusters.push_back(std::move(added));
}

std::optional<IndexGroup> makeGroup(const Site& site, const Cluster& cluster, const Exprs& indices,
                                    const Analyzer& analyzer) {
    IndexGroup group{.fragmentDims = cluster.dims};
    std::vector<Var> inputs;
    for (int dim = 0; dim < std::ssize(site.vars); ++dim) {
        if (std::ranges::find(cluster.vars, site.vars[dim]) != cluster.vars.end()) {
            inputs.push_back(site.vars[dim]);
            group.siteDims.push_back(dim);
            group.first.push_back(0);
            group.extents.push_back((*site.shape)[dim]);
        }
    }
    for (const Var& var : cluster.vars) {
        if (std::ranges::find(inputs, var) == inputs.end()) {
            const Interval range = analyzer.boundsOf(var);
            if (!range.within(-mostPointsInGroup, mostPointsInGroup) || product(group.extents) > mostPointsInGroup) {
                return std::nullopt;
            }
            inputs.push_back(var);
            group.first.push_back(range.min);
            group.extents.push_back(std::max<std::int64_t>(range.max - range.min + 1, 1));
        }
    }
    for (const int dim : cluster.dims) {
        std::optional<IndexFunction> function = IndexFunction::compile(indices[dim], inputs);
        if (!function || product(group.extents) > mostPointsInGroup) {
            return std::nullopt;
        }
        group.indices.push_back(std::move(*function));
    }
    return group;
}

void groupIndices(const Site& site, FragmentAccess& access, const Exprs& extents, const Analyzer& analyzer) {
    std::vector<Cluster> clusters;
    for (int dim = 0; dim < std::ssize(access.indices); ++dim) {
        if (isPure(access.indices[dim]) && isInt(extents[dim], 1)) {
            join(clusters, {variablesOf(access.indices[dim]), {dim}});
        } else {
            access.opaqueDims.push_back(dim);
        }
    }
    std::vector<bool> grouped(site.vars.size());
    for (const Cluster& cluster : clusters) {
        if (std::optional<IndexGroup> group = makeGroup(site, cluster, access.indices, analyzer)) {
            for (const int dim : group->siteDims) {
                grouped[dim] = true;
            }
            access.groups.push_back(std::move(*group));
        } else {
            access.opaqueDims.insert(access.opaqueDims.end(), cluster.dims.begin(), cluster.dims.end());
        }
    }
    access.coversSite = true;
    for (int dim = 0; dim < std::ssize(site.vars); ++dim) {
        if (!grouped[dim]) {
            access.groups.push_back({{dim}, {0}, {(*site.shape)[dim]}, {}, {}});
            access.coversSite = access.coversSite && (*site.shape)[dim] == 1;
        }
    }
}

bool isIdentity(const Site& site, const FragmentAccess& access) {
    std::vector<std::pair<Expr, std::int64_t>> ofSite;
    std::vector<std::pair<Expr, std::int64_t>> ofFragment;
    Exprs zeros;
    for (std::size_t dim = 0; dim < site.vars.size(); ++dim) {
        if ((*site.shape)[dim] == 1) {
            zeros.push_back(site.vars[dim]);
        } else {
            ofSite.emplace_back(site.vars[dim], (*site.shape)[dim]);
        }
    }
    const Shape shape = shapeOf(access.fragment);
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
        const Expr& index = access.indices[dim];
        if (shape[dim] != 1 || !(isInt(index, 0) || std::ranges::count(zeros, index) != 0)) {
            ofFragment.emplace_back(index, shape[dim]);
        }
    }
    return ofSite == ofFragment;
}

bool usesWhatItWrites(const Block& body, const Aliases& aliases) {
    const std::vector<Access> accesses = accessesIn(body);
    return std::ranges::any_of(accesses, [&](const Access& read) {
        if (!read.reads || !isInMemory(read.buffer())) {
            return false;
        }
        bool written = false;
        bool feedsOnlyItsWrite = false;
        for (const Access& write : accesses) {
            if (write.writes && aliases.mayOverlap(write.buffer(), read.buffer())) {
                written = true;
                feedsOnlyItsWrite = feedsOnlyItsWrite || write.stmt == read.stmt;
            }
        }
        const bool returnsPrevious = isCall(read.stmt, Op::Atomic) && read.stmt->args.size() > 2;
        return written && (!feedsOnlyItsWrite || returnsPrevious);
    });
}

/// True if each thread keeps something from one of its iterations to the next, such as a sum or a generator's state.
bool carriesLocal(const Block& body) {
    std::unordered_set<Buffer> written;
    std::unordered_set<Buffer> readFirst;
    for (const Access& access : accessesIn(body)) {
        const Buffer& storage = storageOf(access.buffer());
        if (storage->scope == Scope::Local && access.reads && !written.contains(storage)) {
            readFirst.insert(storage);
        }
        if (access.writes) {
            written.insert(storage);
        }
    }
    return std::ranges::any_of(readFirst, [&](const Buffer& local) { return written.contains(local); });
}

}  // namespace

void addFragmentAccess(Site& site, FragmentAccess access) {
    for (FragmentAccess& known : site.fragments) {
        if (known.fragment == access.fragment && same(known.indices, access.indices) &&
            known.opaqueDims == access.opaqueDims) {
            known.reads = known.reads || access.reads;
            known.writes = known.writes || access.writes;
            return;
        }
    }
    site.fragments.push_back(std::move(access));
}

SiteRewriter::SiteRewriter(const Module& module, const Kernel& kernel)
    : AnalyzingRewriter(module, kernel), m_aliases(module) {
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const bool unrolled = isLoop(stmt, LoopKind::Unrolled) || isLoop(stmt, LoopKind::Vectorized);
        if ((unrolled || isLoop(stmt, LoopKind::Serial)) && asInt(stmt->args[0]) &&
            (unrolled || stmt->args[0]->intValue <= longestUnrolledLoop)) {
            m_unrollable.insert(stmt->vars[0]);
        }
    });
}

Site SiteRewriter::describeLoop(const Stmt& parallelLoop) {
    Site site{.role = m_role, .vars = parallelLoop->vars, .shape = asShape(parallelLoop->args)};
    if (site.shape && std::ranges::any_of(*site.shape, [](std::int64_t extent) { return extent < 1; })) {
        site.shape.reset();
    }
    for (std::size_t dim = 0; dim < site.vars.size(); ++dim) {
        m_analyzer.bindLoop(site.vars[dim], parallelLoop->args[dim]);
    }
    addAccesses(site, parallelLoop->body, false);
    site.pattern = patternOf(site.memory, site.vars, site.shape, m_analyzer);
    site.pattern.width = m_module.options.flag("disable_vectorize") ? 1 : site.pattern.width;
    site.mustRunOnce = !site.fragments.empty() &&
                       (usesWhatItWrites(parallelLoop->body, m_aliases) || carriesLocal(parallelLoop->body));
    return site;
}

Site SiteRewriter::describeTile(const Expr& region, bool writes) {
    const TileSpace space = tileSpaceOf({region}, m_analyzer);
    const Expr element = load(region->buffer, indicesAt(region, space.vars));
    const Stmt access = writes ? makeStore({}, region->buffer, element->args, constant(region->type, 0))
                               : makeLet({}, makeVar("value", region->type), element);
    return describeLoop(parallelOver({}, space, {access}));
}

Site SiteRewriter::describeReduction(const Stmt& reduce) {
    Site site = describeTile(reduce->args[0], false);
    const std::vector<int> dims = tileDims(reduce->args[0]);
    if (const auto found = std::ranges::find(dims, reduce->attrs.integer("dim")); found != dims.end()) {
        site.reducedDim = static_cast<int>(found - dims.begin());
    }
    return site;
}

Site SiteRewriter::threadSite() const {
    return {.role = m_role, .vars = {m_threadVar}, .shape = Shape{m_role.size()}, .pattern = {{0}}};
}

FragmentAccess SiteRewriter::describeAccess(const Site& site, const Expr& place) const {
    FragmentAccess access{.fragment = place->buffer};
    const auto isFixed = [&](const Var& var) {
        return canUnroll(var) || std::ranges::find(site.vars, var) != site.vars.end();
    };
    for (const Expr& index : cornerOf(place)) {
        Expr expanded = m_analyzer.expandLets(index);
        if (site.vars == std::vector{m_threadVar}) {
            expanded = substitute(expanded, {{m_kernel.threadIndex, m_threadVar + site.role.begin}});
        }
        if (!isPure(expanded) || !std::ranges::all_of(variablesOf(expanded), isFixed)) {
            access.runTimeDims.push_back(static_cast<int>(access.indices.size()));
        }
        access.indices.push_back(expanded);
    }
    if (site.shape) {
        groupIndices(site, access, extentsOf(place), m_analyzer);
        access.isIdentity = access.opaqueDims.empty() && isIdentity(site, access);
    }
    return access;
}

void SiteRewriter::addAccesses(Site& site, const Block& block, bool inSerialLoop) {
    for (const Stmt& stmt : block) {
        for (const Access& own : ownAccesses(stmt)) {
            if (own.buffer()->scope == Scope::Fragment) {
                FragmentAccess access = describeAccess(site, own.place);
                access.reads = own.reads;
                access.writes = own.writes;
                addFragmentAccess(site, std::move(access));
            } else if (isInMemory(own.buffer()) && own.place->type != DType::MBarrier) {
                site.memory.push_back({m_analyzer.expandLets(load(own.buffer(), cornerOf(own.place))), own.writes,
                                       inSerialLoop || own.place->kind == ExprKind::Region});
            }
        }
        if (stmt->kind == StmtKind::Let) {
            m_analyzer.bindValue(stmt->vars[0], stmt->args[0]);
        } else if (stmt->kind == StmtKind::For) {
            m_analyzer.bindLoop(stmt->vars[0], stmt->args[0]);
        }
        const bool loops = isLoop(stmt);
        addAccesses(site, stmt->body, inSerialLoop || loops);
        addAccesses(site, stmt->orElse, inSerialLoop);
    }
}

}  // namespace tilescope
