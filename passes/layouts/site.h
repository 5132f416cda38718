#pragma once

// A site is one statement as layouts see it: a box of iterations to share among threads, and what each iteration
// touches. Parallel loops, copies, the two sides of a reduction and per-thread statements are all described this way.

#include <unordered_set>

#include "core/arith/analyzer.h"
#include "core/arith/evaluate.h"
#include "core/ir/layout.h"
#include "passes/layouts/access_pattern.h"
#include "passes/layouts/aliases.h"

namespace tilescope {

/// Dimensions of a fragment and the variables that their indices use, apart from all others. A layout is a sum over
/// dimensions, so each group can be checked alone: 128 + 128 points instead of 128 x 128.
struct IndexGroup {
    std::vector<int> siteDims;
    Shape first;    // of each variable: the site's, then any others, such as those of serial loops
    Shape extents;  // likewise
    std::vector<int> fragmentDims;
    std::vector<IndexFunction> indices;  // one for each of fragmentDims
};

struct FragmentAccess {
    Buffer fragment;
    Exprs indices;  // with Lets expanded
    bool reads = false;
    bool writes = false;
    std::vector<IndexGroup> groups;  // every dimension of the site is in one
    std::vector<int> opaqueDims;     // whose index cannot be enumerated
    std::vector<int> runTimeDims;    // whose index is not a constant even with serial loops unrolled
    bool isIdentity = false;         // the site is the fragment, but for dimensions of extent 1
    bool coversSite = false;         // every variable of the site is in the indices: it is no broadcast
};

struct Site {
    ThreadRange role;
    std::vector<Var> vars;
    std::optional<Shape> shape;  // nothing if an extent is known only at run time
    std::vector<FragmentAccess> fragments;
    std::vector<MemoryAccess> memory;
    AccessPattern pattern;
    int reducedDim = -1;

    /// An iteration uses what it or an earlier one writes, so replicas of it would race, or count it several times.
    bool mustRunOnce = false;
};

/// A rewriter that can describe the statement it has reached as a site.
class SiteRewriter : public AnalyzingRewriter {
public:
    SiteRewriter(const Module& module, const Kernel& kernel);

protected:
    Site describeLoop(const Stmt& parallelLoop);

    /// A loop over the tileDims of `region` that reads or writes each element.
    Site describeTile(const Expr& region, bool writes);

    /// The site that reads the source of a Reduce.
    Site describeReduction(const Stmt& reduce);

    /// `place`, a Load or a Region of a fragment, as an iteration of `site` accesses it.
    FragmentAccess describeAccess(const Site& site, const Expr& place) const;

    /// A site with one iteration for each thread of the role, and no accesses yet. describeAccess puts its variable
    /// in place of the thread index.
    Site threadSite() const;

    bool canUnroll(const Var& var) const { return m_unrollable.contains(var); }

private:
    void addAccesses(Site& site, const Block& block, bool inSerialLoop);

    Aliases m_aliases;
    std::unordered_set<Var> m_unrollable;
    Var m_threadVar = makeVar("thread");
};

/// Adds `access` to the site's, or merges it into one at the same indices.
void addFragmentAccess(Site& site, FragmentAccess access);

}  // namespace tilescope
