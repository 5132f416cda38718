// Picks the instruction of every gemm and copy, and gives shared memory the layouts that those need.
// Expects tile operations as the source has them. Leaves [instruction] on each Gemm and Copy.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/target/multiprocessor.h"
#include "passes/common/views.h"
#include "passes/instructions/choose_gemms.h"
#include "passes/instructions/fold_clears.h"
#include "passes/instructions/fragment_groups.h"
#include "passes/instructions/tma_rules.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr std::int64_t maxBoxes = 32;       // one thread issues them one by one
constexpr std::int64_t minTmaBytes = 1024;  // outside a pipeline, threads finish a smaller tile sooner

bool isCopy(const Stmt& stmt) {
    return isCall(stmt, Op::Copy) || isCall(stmt, Op::TmaCopy);
}

Stmt withInstruction(const Stmt& copy, const std::string& instruction) {
    return withAttrs(copy, copy->attrs.with("instruction", instruction));
}

/// Swizzles the tiles that are exchanged with a gemm's fragments, and narrows swizzles to what TMA needs of a slice.
class SwizzleCollector : public AnalyzingRewriter {
public:
    SwizzleCollector(const Module& module, const Kernel& kernel, SwizzleChooser& swizzles)
        : AnalyzingRewriter(module, kernel), m_groups(kernel), m_swizzles(swizzles) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isCall(stmt, Op::Copy) || isLoop(stmt, LoopKind::Parallel)) {
            swizzleBesideFragments(stmt);
        }
        if (isCopy(stmt) && Transfer::of(stmt)) {
            swizzleForTma(stmt);
        }
        AnalyzingRewriter::rewriteStmt(stmt, out);
    }

private:
    void swizzleBesideFragments(const Stmt& stmt) {
        const std::vector<Access> accesses = accessesIn({stmt});
        const auto fragment = std::ranges::find_if(accesses, [&](const Access& access) {
            return access.buffer()->shape.size() > 1 && m_groups.followsGemm(access.buffer());
        });
        for (const Access& access : accesses) {
            const Buffer& buffer = access.buffer();
            const int width = m_swizzles.isOpen(buffer) ? widestSwizzle(buffer) : 0;
            if (fragment != accesses.end() && width != 0) {
                m_swizzles.require(
                    buffer, width, stmt->origin,
                    fmt::format("the threads of {} would otherwise meet in the same banks", fragment->buffer()->name));
            }
        }
    }

    void swizzleForTma(const Stmt& copy) {
        const Expr shared = Transfer::of(copy)->shared;
        if (!tensorMapObstacle(copy, m_module, m_kernel, m_analyzer).empty()) {
            return;
        }
        const SwizzleChooser::Fit fit =
            m_swizzles.fit(shared, [&](const Expr& placed) { return tmaBoxObstacle(placed, m_analyzer); });
        if (!fit.obstacle.empty() || !m_swizzles.isOpen(shared->buffer)) {
            return;
        }
        if (fit.swizzleBytes < widestSwizzle(shared->buffer)) {
            m_swizzles.require(shared->buffer, fit.swizzleBytes, copy->origin,
                               "TMA copies a slice of it in whole panels");
        } else if (fit.swizzleBytes != 0 && tmaBoxCount(shared) > maxBoxes) {
            m_swizzles.require(shared->buffer, fit.swizzleBytes, copy->origin, "its rows are longer than a box of TMA");
        }
    }

    FragmentGroups m_groups;
    SwizzleChooser& m_swizzles;
};

class CopyChooser : public AnalyzingRewriter {
public:
    CopyChooser(const Module& module, const Kernel& kernel, SwizzleChooser& alignments, Decisions& decisions)
        : AnalyzingRewriter(module, kernel),
          m_target(targetOf(module.arch)),
          m_usesTensorCores(anyStmt(kernel.body, [](const Stmt& stmt) { return isCall(stmt, Op::Gemm); })),
          m_alignments(alignments),
          m_decisions(decisions) {}

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isCopy(stmt)) {
            append(out, chooseFor(stmt));
        } else if (m_target.hasTma || !(isCall(stmt, Op::TmaWait) || isCall(stmt, Op::TmaCommit))) {
            const int pipelined = isLoop(stmt, LoopKind::Pipelined) && stmt->attrs.integer("num_stages") > 0 ? 1 : 0;
            m_pipelineDepth += pipelined;
            AnalyzingRewriter::rewriteStmt(stmt, out);
            m_pipelineDepth -= pipelined;
        }
    }

private:
    Block chooseFor(const Stmt& copy) {
        const Scope from = copy->args[0]->buffer->scope;
        const Scope to = copy->args[1]->buffer->scope;
        const bool requested = isCall(copy, Op::TmaCopy);
        const std::optional<Transfer> transfer = requested ? Transfer::forTma(copy) : Transfer::of(copy);
        if (!transfer) {
            return {withInstruction(copy, from == Scope::Tensor || to == Scope::Tensor ? "tcgen05" : "threads")};
        }
        const bool pipelined = !requested && transfer->loads && m_pipelineDepth > 0;
        Obstacle obstacle = tmaObstacle(copy);
        if (obstacle.empty() && !requested) {
            obstacle = tmaDrawback(copy, *transfer, pipelined);
        }
        if (obstacle.empty()) {
            return byTma(copy, *transfer);
        }
        if (pipelined) {
            const Obstacle second = cpAsyncObstacle(copy, *transfer);
            if (second.empty()) {
                decide(copy, "cp.async", obstacle);
                return {withInstruction(copy, "cp_async")};
            }
            obstacle = second;
        }
        decide(copy, "the threads", obstacle);
        return byThreads(copy);
    }

    /// In place of a TmaCopy, the threads copy at once. A load's barrier then expects no bytes, and whichever thread
    /// arrives on it does so after all have written. A store still counts as a group.
    Block byThreads(const Stmt& copy) const {
        if (isCall(copy, Op::Copy)) {
            return {withInstruction(copy, "threads")};
        }
        Block block = byThreads(makeCall(copy->origin, Op::Copy, {copy->args[0], copy->args[1]}, copy->attrs));
        if (m_role.size() > 1) {
            block.push_back(makeCall(copy->origin, Op::SyncThreads));
        }
        if (!Transfer::of(copy)->loads && m_target.hasTma) {
            block.push_back(makeCall(copy->origin, Op::TmaCommit));
        }
        return block;
    }

    Obstacle tmaObstacle(const Stmt& copy) const {
        Obstacle obstacle = tensorMapObstacle(copy, m_module, m_kernel, m_analyzer);
        const Expr shared = Transfer::of(copy)->shared;
        if (obstacle.empty() && isShiftedView(shared->buffer, m_kernel)) {
            return fmt::format("{} is a view with an offset", shared->buffer->name);
        }
        if (obstacle.empty()) {
            obstacle = overhangObstacle(shared, m_analyzer);
        }
        return obstacle.empty() ? tmaBoxObstacle(shared, m_analyzer) : obstacle;
    }

    /// Why TMA, though it could make the copy, is not worth it.
    Obstacle tmaDrawback(const Stmt& copy, const Transfer& transfer, bool pipelined) const {
        const Buffer& buffer = transfer.shared->buffer;
        if (const std::int64_t boxes = tmaBoxCount(transfer.shared); boxes > maxBoxes) {
            return fmt::format("TMA would need {} boxes", boxes);
        }
        if (pipelined) {
            const std::int64_t alignment = std::max<std::int64_t>(wavefrontBytes, buffer->alignment);
            return storageBytes(buffer) % alignment == 0
                       ? ""
                       : fmt::format("its stages would not be aligned to {} bytes", alignment);
        }
        if (!m_usesTensorCores && !copy->attrs.has("atomic")) {
            return "no pipeline or gemm would overlap with TMA";
        }
        return elementCount(transfer.shared) * bytesOf(buffer->type) < minTmaBytes
                   ? "the tile is too small for TMA to pay"
                   : "";
    }

    Obstacle cpAsyncObstacle(const Stmt& copy, const Transfer& transfer) const {
        const Buffer& tensor = transfer.global->buffer;
        if (tensor->type != transfer.shared->buffer->type || copy->attrs.has("atomic")) {
            return "the copy changes the values";
        }
        const std::int64_t bytes = std::max<std::int64_t>(minCpAsyncBytes, bytesOf(tensor->type));
        if (bytes > bytesOf(tensor->type)) {
            // Rows whose length the call decides are tested as they are copied.
            const bool tested = !asShape(stridesOf(tensor)) || !asInt(tensor->shape.back());
            const std::int64_t proven = tested ? bytesOf(tensor->type) : bytes;
            if (Obstacle rows = rowAlignmentObstacle(transfer.global, proven, m_kernel, m_analyzer); !rows.empty()) {
                return rows;
            }
            if (!m_analyzer.isMultipleOf(tensor->shape.back(), proven / bytesOf(tensor->type)) ||
                !hasRunsOf(transfer.shared, tileDims(transfer.shared).back(), bytes, m_analyzer)) {
                return "cp.async needs whole, aligned runs of 4 bytes";
            }
        }
        return safeValueObstacle(tensor);
    }

    Block byTma(const Stmt& copy, const Transfer& transfer) {
        const Buffer& buffer = transfer.shared->buffer;
        m_alignments.require(buffer, hardwareSwizzleOf(buffer).value_or(0), copy->origin, "");
        const std::int64_t boxes = tmaBoxCount(transfer.shared);
        std::string box;
        for (const std::int64_t extent : tmaBoxOf(transfer.shared)) {
            box += fmt::format("{}{}", box.empty() ? "" : "x", extent);
        }
        const Expr condition = tmaCondition(transfer, m_analyzer);
        const bool always = isInt(condition, 1);
        decide(copy, fmt::format("TMA, {} {} of {}", boxes, boxes == 1 ? "box" : "boxes", box),
               always ? ""
                      : "a TMA store cannot start before the tensor, so the threads take over unless " +
                            toString(condition));
        const Stmt tma = withInstruction(copy, "tma");
        return {always ? tma : makeIf(copy->origin, condition, {tma}, byThreads(copy))};
    }

    void decide(const Stmt& copy, const std::string& means, const Obstacle& obstacle) {
        const Transfer transfer = *Transfer::of(copy);
        const std::string_view verb = transfer.loads              ? "loaded from"
                                      : copy->attrs.has("atomic") ? "reduced into"
                                                                  : "stored to";
        m_decisions.push_back({copy->origin, transfer.shared->buffer->name,
                               fmt::format("{} {} by {}", verb, transfer.global->buffer->name, means), obstacle});
    }

    const Target& m_target;
    bool m_usesTensorCores;
    int m_pipelineDepth = 0;
    SwizzleChooser& m_alignments;
    Decisions& m_decisions;
};

Kernel chooseInstructions(const Module& module, const Kernel& source, Decisions& decisions) {
    Kernel kernel = spreadLayoutsToViews(source);
    if (!anyStmt(kernel.body, [](const Stmt& stmt) { return isTileOp(stmt); })) {
        return kernel;
    }
    SwizzleChooser swizzles(kernel);
    Kernel tiled = chooseGemms(module, kernel, swizzles, decisions);
    tiled.body = foldClears(tiled.body, decisions);
    SwizzleCollector(module, tiled, swizzles).rewriteKernel();
    const Kernel swizzled = swizzles.apply(tiled, decisions);

    SwizzleChooser alignments(swizzled);
    Kernel chosen = CopyChooser(module, swizzled, alignments, decisions).rewriteKernel();
    return alignments.apply(std::move(chosen), decisions);
}

}  // namespace

const Pass chooseInstructionsPass{
    "choose-instructions", "Picks the instruction for each gemm and copy, and swizzles shared memory to suit it.",
    [](const Module& module, Decisions& decisions) {
        return mapKernels(module, [&](const Kernel& kernel) { return chooseInstructions(module, kernel, decisions); });
    }};

}  // namespace tilescope
