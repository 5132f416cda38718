// Shares a block's tiles among more threads when its fragments would not fit their registers. Tile operations and
// Parallel loops mean the same for any number of threads, so this is safe in a kernel that is made of nothing else.
// Runs before any instruction or layout is chosen.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/instructions/gemm_parts.h"
#include "passes/passes.h"
#include "passes/pipeline.h"
#include "passes/schedule/occupancy.h"

namespace tilescope {
namespace {

/// Beyond this, each further thread takes its registers from the others.
constexpr int mostUsefulThreads = registersPerSm / (maxRegistersPerThread + 1);

bool isOwnedByThread(const Expr& expr, const Kernel& kernel) {
    return expr == kernel.threadIndex || expr->kind == ExprKind::InThreads || involvesOtherLanes(expr);
}

/// A thread's variable that a Parallel loop changes depends on which iterations that thread had.
bool carriesVariables(const Stmt& loop) {
    std::unordered_set<Buffer> own;
    forEachStmt(loop->body, [&](const Stmt& stmt) { own.insert(stmt->buffer); });
    return std::ranges::any_of(accessesIn(loop->body), [&](const Access& access) {
        return access.writes && access.buffer()->scope == Scope::Local && !own.contains(storageOf(access.buffer()));
    });
}

/// For a statement outside all Parallel loops, which every thread runs.
bool countsThreads(const Stmt& stmt) {
    switch (stmt->kind) {
        case StmtKind::Alloc:
            return stmt->attrs.has("arrivals") || (stmt->buffer->scope == Scope::Fragment && stmt->buffer->layout);
        case StmtKind::Store: return stmt->args[0]->buffer->scope != Scope::Local;
        case StmtKind::Call: return !isTileOp(stmt) && stmt->op != Op::SyncThreads && stmt->op != Op::Assume;
        default: return isLoop(stmt, LoopKind::Parallel) && (stmt->layout || carriesVariables(stmt));
    }
}

/// The first statement whose meaning may depend on the number of threads.
Stmt findDependence(const Block& block, const Kernel& kernel, bool inParallel = false) {
    for (const Stmt& stmt : block) {
        const bool mentionsThreads = std::ranges::any_of(stmt->args, [&](const Expr& arg) {
            return anyExpr(arg, [&](const Expr& expr) { return isOwnedByThread(expr, kernel); });
        });
        if (mentionsThreads || (!inParallel && countsThreads(stmt))) {
            return stmt;
        }
        for (const Block* body : {&stmt->body, &stmt->orElse}) {
            if (Stmt found = findDependence(*body, kernel, inParallel || isLoop(stmt, LoopKind::Parallel))) {
                return found;
            }
        }
    }
    return nullptr;
}

/// Spares most kernels the trials: even with all their fragments in use at once, they have room.
bool maySpill(const Kernel& kernel) {
    constexpr int registersForFragments = 192;
    std::int64_t bytes = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Fragment && !stmt->buffer->base) {
            bytes += product(shapeOf(stmt->buffer)) * bytesOf(stmt->buffer->type);
        }
    });
    return bytes / kernel.threads > registersForFragments * registerBytes;
}

/// What the passes that give out registers would make of a kernel.
struct Trial {
    int registers = 0;
    int conversions = 0;  // copies, of which those passes add one for each trip through shared memory
    std::vector<std::string> gemmInstructions;
};

/// Runs the passes from here to infer-layouts, without those that a user could turn off.
std::optional<Trial> tryLayouts(Module module, const Kernel& kernel) {
    module.kernels = {kernel};
    const std::span<const Pass* const> passes = pipeline();
    const auto first = std::ranges::find(passes, &addWarpsPass) + 1;
    try {
        Decisions ignored;
        for (const Pass* pass : std::span(first, std::find(first, passes.end(), &inferLayoutsPass) + 1)) {
            module = pass->optional ? module : pass->run(module, ignored);
        }
    } catch (const CompileError&) {
        return std::nullopt;  // if the kernel stays so, that pass will report it
    }
    Trial trial{.registers = estimateRegisters(module.kernels.front())};
    forEachStmt(module.kernels.front().body, [&](const Stmt& stmt) {
        trial.conversions += isCall(stmt, Op::Copy) ? 1 : 0;
        if (isCall(stmt, Op::Gemm)) {
            trial.gemmInstructions.push_back(stmt->attrs.text("instruction"));
        }
    });
    return trial;
}

Kernel addWarps(const Module& module, const Kernel& kernel, Decisions& decisions) {
    if (kernel.threads * 2 > mostUsefulThreads || kernel.attrs.has("min_blocks") || !maySpill(kernel)) {
        return kernel;
    }
    const std::optional<Trial> stated = tryLayouts(module, kernel);
    if (!stated || stated->registers <= maxRegistersPerThread) {
        return kernel;
    }
    const std::string shortage = fmt::format("each of {} threads would need about {} registers, and has {}",
                                             kernel.threads, stated->registers, maxRegistersPerThread);
    const auto keep = [&](const Origin& origin, std::string_view why) {
        decisions.push_back({origin, "threads", "as stated, and they spill", fmt::format("{}; {}", shortage, why)});
        return kernel;
    };
    if (const Stmt dependence = findDependence(kernel.body, kernel)) {
        return keep(dependence->origin, fmt::format("line {} depends on their number", dependence->origin.span.line));
    }

    Kernel best = kernel;
    int registers = stated->registers;
    for (Kernel wider = kernel; registers > maxRegistersPerThread && wider.threads * 2 <= mostUsefulThreads;) {
        wider.threads *= 2;
        const std::optional<Trial> trial = tryLayouts(module, wider);
        if (trial && trial->registers < registers && trial->conversions <= stated->conversions &&
            trial->gemmInstructions == stated->gemmInstructions) {
            best = wider;
            registers = trial->registers;
        }
    }
    if (best.threads == kernel.threads) {
        return keep(kernel.origin, "its tiles do not divide among more");
    }
    decisions.push_back(
        {kernel.origin, "threads", fmt::format("{}, with about {} registers each", best.threads, registers), shortage});
    return best;
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) { return addWarps(module, kernel, decisions); });
}

}  // namespace

const Pass addWarpsPass{"add-warps", "Shares the tiles among more threads when they would spill from registers.", run,
                        true};

}  // namespace tilescope
