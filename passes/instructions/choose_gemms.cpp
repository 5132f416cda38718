#include "passes/instructions/choose_gemms.h"

#include <algorithm>
#include <tuple>

#include "core/ir/diagnostic.h"
#include "passes/common/tile_loops.h"
#include "passes/instructions/fragment_groups.h"
#include "passes/instructions/gemm_rules.h"

namespace tilescope {
namespace {

/// One way to share a gemm among warps.
struct Tiling {
    WarpGrid warps;
    DescriptorFit wgmma;

    bool usesWgmma() const { return wgmma.obstacle.empty(); }
};

/// A gemm on mma.sync or wgmma. Its tiling is chosen once all of the kernel's gemms are known.
struct Candidate {
    Stmt gemm;
    Block emptyGroup;             // to follow it if it does not get wgmma
    std::vector<Tiling> tilings;  // the best first
    Tiling chosen;
    Buffer follows;  // the accumulator whose warps this one took in place of its own best

    const Buffer& accumulator() const { return gemm->args[2]->buffer; }
    bool hasPolicy() const { return gemm->attrs.text("policy", "square") != "square"; }
};

/// What one warp reads from shared memory for each k.
std::int64_t operandTraffic(const GemmShape& shape, const Tiling& tiling) {
    const std::int64_t rows = shape.m / tiling.warps.rows;
    const std::int64_t columns = shape.n / tiling.warps.columns;
    return tiling.usesWgmma() ? rows * (wgmmaRows + columns) / wgmmaRows : rows + columns;
}

void sortTilings(std::vector<Tiling>& tilings, const GemmShape& shape, const std::string& policy) {
    std::ranges::sort(tilings, {}, [&](const Tiling& tiling) {
        const std::int64_t cost = policy == "full_row"   ? tiling.warps.columns
                                  : policy == "full_col" ? tiling.warps.rows
                                                         : operandTraffic(shape, tiling);
        return std::tuple(!tiling.usesWgmma(), -tiling.warps.size(), cost, tiling.warps.columns);
    });
}

/// The tensor cores ignore the low 13 bits of a float32.
Expr asTensorCoreInput(const Expr& value) {
    if (value->type != DType::Float32) {
        return value;
    }
    return reinterpret(DType::Float32, reinterpret(DType::UInt32, value) & intImm(DType::UInt32, 0xffffe000));
}

Stmt multiplyAddLoop(const Stmt& stmt) {
    const GemmParts gemm(stmt);
    const Origin& origin = stmt->origin;
    const Buffer& c = gemm.c->buffer;
    const DType type = promote(c->type, isFloat(c->type) || isFloat(gemm.a.type()) ? DType::Float32 : DType::Int32);
    const Buffer sum = makeBuffer("sum", type, Scope::Local, {}, origin.span);
    const Var row = makeVar("i");
    const Var column = makeVar("j");
    const Var k = makeVar("k");
    const auto factor = [&](const GemmOperand& operand, const Var& outer) {
        return cast(type, asTensorCoreInput(load(operand.buffer(), operand.indices(outer, k))));
    };
    const Exprs element = gemm.accumulatorIndices(row, column);
    const Stmt step = makeStore(origin, sum, {}, load(sum, {}) + factor(gemm.a, row) * factor(gemm.b, column));
    return makeParallel(
        origin, {row, column}, {gemm.shape.m, gemm.shape.n},
        {makeAlloc(origin, sum),
         makeStore(origin, sum, {}, select(gemm.clear, constant(type, 0), cast(type, load(c, element)))),
         makeFor(origin, k, gemm.shape.k, {step}), makeStore(origin, c, element, load(sum, {}))});
}

class GemmChooser : public AnalyzingRewriter {
public:
    GemmChooser(const Module& module, const Kernel& kernel, SwizzleChooser& swizzles, Decisions& decisions)
        : AnalyzingRewriter(module, kernel),
          m_target(targetOf(module.arch)),
          m_groups(kernel),
          m_swizzles(swizzles),
          m_decisions(decisions) {}

    Kernel run() {
        Kernel kernel = rewriteKernel();
        agreeOnTilings();
        std::unordered_map<Stmt, Block> tiled;
        for (const Candidate& candidate : m_candidates) {
            tiled[candidate.gemm] = applyTiling(candidate);
        }
        kernel.body = mapStmts(kernel.body, [&](const Stmt& stmt) {
            const auto found = tiled.find(stmt);
            return found == tiled.end() ? Block{stmt} : found->second;
        });
        return kernel;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isCall(stmt, Op::Gemm)) {
            chooseFor(stmt, out);
        } else if (!isCall(stmt, Op::WgmmaWait) || m_target.hasWgmma) {
            AnalyzingRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    void chooseFor(const Stmt& stmt, Block& out) {
        const Buffer& accumulator = stmt->args[2]->buffer;
        if (accumulator->scope == Scope::Tensor) {
            const Stmt staged = stageOperands(stmt, false, out);
            out.push_back(useTcgen05(staged));
        } else if (const Obstacle obstacle = mmaObstacle(GemmParts(stmt), m_role, m_target); !obstacle.empty()) {
            const Stmt staged = stageOperands(stmt, false, out);
            out.push_back(multiplyAddLoop(staged));
            append(out, emptyGroupFor(stmt));
            m_decisions.push_back({stmt->origin, accumulator->name, "fma, without tensor cores", obstacle});
        } else {
            const Stmt staged = stageOperands(stmt, true, out);
            m_candidates.push_back({staged, emptyGroupFor(stmt), tilingsOf(staged)});
            out.push_back(staged);
        }
    }

    Stmt stageOperands(const Stmt& gemm, bool keepA, Block& out) {
        Stmt staged = withSharedOperands(gemm, keepA);
        for (const int operand : {0, 1}) {
            const Expr& source = gemm->args[operand];
            if (const Expr& copy = staged->args[operand]; copy != source) {
                out.push_back(makeAlloc(gemm->origin, copy->buffer));
                append(out, betweenBarriers(makeCall(gemm->origin, Op::Copy, {source, copy}), m_kernel));
                m_decisions.push_back({gemm->origin, source->buffer->name, "staged through shared memory",
                                       storageOf(source->buffer) == storageOf(gemm->args[2]->buffer)
                                           ? "the gemm overwrites it"
                                       : keepA ? "only an A that is not transposed can come from registers"
                                               : "this gemm reads both operands from shared memory"});
            }
        }
        // The source's waits know nothing of the new buffers, which the next iteration overwrites.
        return staged == gemm ? gemm : withAttrs(staged, staged->attrs.without("asynchronous"));
    }

    /// An asynchronous gemm that runs at once must still count as a group for the waits that follow.
    Block emptyGroupFor(const Stmt& gemm) const {
        if (gemm->attrs.flag("asynchronous") && m_target.hasWgmma && m_role.size() % warpgroupSize == 0) {
            return {makeCall(gemm->origin, Op::WgmmaCommit)};
        }
        return {};
    }

    Stmt useTcgen05(const Stmt& stmt) {
        const GemmParts gemm(stmt);
        const DescriptorFit fit = fitTcgen05(gemm, m_swizzles, m_analyzer);
        if (!m_target.hasTensorMemory || !fit.obstacle.empty()) {
            fail("unsupported", stmt->origin.span, "this gemm cannot accumulate in tensor memory on {}", m_target.name);
        }
        requireSwizzles(stmt, fit, "tcgen05");
        m_decisions.push_back({stmt->origin, gemm.c->buffer->name,
                               fmt::format("tcgen05 m128n{}k{}", tcgen05Columns(gemm), gemm.a.stepLength())});
        return withAttrs(stmt, stmt->attrs.with("instruction", "tcgen05"));
    }

    std::vector<Tiling> tilingsOf(const Stmt& stmt) const {
        GemmParts gemm(stmt);
        const int warps = m_role.size() / warpSize;
        std::vector<Tiling> tilings;
        for (int rows = 1; rows <= warps; ++rows) {
            for (int columns = 1; rows * columns <= warps; ++columns) {
                if (warps % (rows * columns) == 0 && gemm.shape.m % (mmaRows * rows) == 0 &&
                    gemm.shape.n % (mmaColumns * columns) == 0) {
                    gemm.warps = {rows, columns};
                    tilings.push_back({gemm.warps, wgmmaFit(gemm)});
                }
            }
        }
        const std::string policy = stmt->attrs.text("policy", "square");
        sortTilings(tilings, gemm.shape,
                    policy == "square" && m_groups.wantsWholeRows(gemm.c->buffer) ? "full_row" : policy);
        return tilings;
    }

    DescriptorFit wgmmaFit(const GemmParts& gemm) const {
        if (!m_target.hasWgmma) {
            return {.obstacle = fmt::format("{} has no wgmma", m_target.name)};
        }
        if (m_module.options.flag("disable_wgmma")) {
            return {.obstacle = "the kernel's options disable wgmma"};
        }
        return fitWgmma(gemm, m_role, m_swizzles, m_analyzer);
    }

    /// Gemms whose fragments meet take the same warps where they can, so that no layout has to be converted.
    /// Those with a policy of their own choose first, then those that can use wgmma.
    void agreeOnTilings() {
        std::vector<Candidate*> order;
        order.reserve(m_candidates.size());
        for (Candidate& candidate : m_candidates) {
            order.push_back(&candidate);
        }
        std::ranges::stable_sort(order, {}, [](const Candidate* candidate) {
            return std::pair(!candidate->hasPolicy(), !candidate->tilings.front().usesWgmma());
        });
        for (std::size_t next = 0; next < order.size(); ++next) {
            Candidate& candidate = *order[next];
            candidate.chosen = candidate.tilings.front();
            const auto earlier = std::span(order).first(next);
            const auto followed = [&](bool sameAccumulator) {
                return std::ranges::any_of(
                    earlier, [&](const Candidate* leader) { return follow(candidate, *leader, sameAccumulator); });
            };
            if (!followed(true) && !candidate.hasPolicy()) {
                followed(false);
            }
        }
    }

    bool follow(Candidate& candidate, const Candidate& leader, bool sameAccumulator) const {
        const Buffer& own = candidate.accumulator();
        const bool related = sameAccumulator ? own == leader.accumulator()
                                             : m_groups.groupOf(own) == m_groups.groupOf(leader.accumulator());
        const auto tiling = std::ranges::find(candidate.tilings, leader.chosen.warps, &Tiling::warps);
        if (!related || tiling == candidate.tilings.end() ||
            (!sameAccumulator && tiling->warps.size() < candidate.chosen.warps.size())) {
            return false;
        }
        if (tiling != candidate.tilings.begin()) {
            candidate.chosen = *tiling;
            candidate.follows = leader.accumulator();
        }
        return true;
    }

    Block applyTiling(const Candidate& candidate) {
        const Tiling& tiling = candidate.chosen;
        const Attrs attrs = candidate.gemm->attrs.with("warps", Shape{tiling.warps.rows, tiling.warps.columns});
        const Stmt gemm =
            withAttrs(candidate.gemm, tiling.usesWgmma() ? attrs.with("instruction", "wgmma")
                                                         : attrs.with("instruction", "mma").without("asynchronous"));
        m_decisions.push_back({gemm->origin, candidate.accumulator()->name,
                               describeTiling(GemmParts(gemm), tiling.usesWgmma()), reasonFor(candidate),
                               candidate.follows ? candidate.follows->name : ""});
        if (tiling.usesWgmma()) {
            requireSwizzles(gemm, tiling.wgmma, "wgmma");
            return {gemm};
        }
        for (const Buffer& operand : {gemm->args[0]->buffer, gemm->args[1]->buffer}) {
            if (m_swizzles.isOpen(operand)) {
                m_swizzles.require(operand, widestSwizzle(operand), gemm->origin,
                                   "so that the loads for mma.sync have no bank conflicts");
            }
        }
        Block block{gemm};
        append(block, candidate.emptyGroup);
        return block;
    }

    static std::string reasonFor(const Candidate& candidate) {
        if (candidate.follows) {
            return fmt::format("the same warps as {}, so that no layout is converted", candidate.follows->name);
        }
        if (candidate.chosen.usesWgmma() && isFp8(candidate.gemm->args[0]->type)) {
            return "with FP8 operands it keeps only about 14 bits of each sum";
        }
        if (candidate.chosen.usesWgmma()) {
            return candidate.hasPolicy() ? "policy " + candidate.gemm->attrs.text("policy") : "";
        }
        // A tiling of whole warpgroups tells what is really in the way.
        const auto closest = std::ranges::find_if(
            candidate.tilings, [](const Tiling& tiling) { return tiling.warps.rows * warpSize % warpgroupSize == 0; });
        return (closest == candidate.tilings.end() ? candidate.chosen : *closest).wgmma.obstacle;
    }

    void requireSwizzles(const Stmt& gemm, const DescriptorFit& fit, std::string_view instruction) {
        const std::string reason = fmt::format("{} reads it through a descriptor", instruction);
        if (fit.swizzleA != 0) {
            m_swizzles.require(gemm->args[0]->buffer, fit.swizzleA, gemm->origin, reason);
        }
        m_swizzles.require(gemm->args[1]->buffer, fit.swizzleB, gemm->origin, reason);
    }

    const Target& m_target;
    FragmentGroups m_groups;
    SwizzleChooser& m_swizzles;
    Decisions& m_decisions;
    std::vector<Candidate> m_candidates;
};

}  // namespace

Kernel chooseGemms(const Module& module, const Kernel& kernel, SwizzleChooser& swizzles, Decisions& decisions) {
    return GemmChooser(module, kernel, swizzles, decisions).run();
}

}  // namespace tilescope
