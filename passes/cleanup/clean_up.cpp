// Takes fully lowered kernels, and removes what lowering left unused, so that the CUDA holds nothing idle.

#include <unordered_set>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/cleanup/simplify.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool isPlainLocalStore(const Stmt& stmt) {
    return stmt->kind == StmtKind::Store && stmt->args[0]->buffer->scope == Scope::Local &&
           !involvesOtherLanes(stmt->args[1]);
}

/// Drops buffers that nothing reads, with the stores to those in registers.
Block dropUnusedBuffers(const Block& body) {
    std::unordered_set<Buffer> needed;
    std::unordered_set<Buffer> named;
    for (const Access& access : accessesIn(body)) {
        named.insert(access.buffer());
        if (access.reads || !isPlainLocalStore(access.stmt)) {
            needed.insert(storageOf(access.buffer()));
        }
    }
    return mapStmts(body, [&](const Stmt& stmt) {
        const bool deadStore = isPlainLocalStore(stmt) && !needed.contains(storageOf(stmt->args[0]->buffer));
        const bool deadAlloc = stmt->kind == StmtKind::Alloc && (!needed.contains(storageOf(stmt->buffer)) ||
                                                                 (stmt->buffer->base && !named.contains(stmt->buffer)));
        return deadStore || deadAlloc ? Block{} : Block{stmt};
    });
}

Block dropTaskMapping(const Stmt& stmt) {
    if (!stmt->layout || isLoop(stmt, LoopKind::Parallel)) {
        return {stmt};
    }
    StmtNode loop = *stmt;
    loop.layout = nullptr;
    return {makeStmt(std::move(loop))};
}

Module run(const Module& module, Decisions& /*decisions*/) {
    return mapKernels(module, [&](Kernel kernel) {
        kernel.body = mapStmts(dropUnusedBuffers(kernel.body), dropTaskMapping);
        return simplifyKernel(module, kernel);
    });
}

}  // namespace

const Pass cleanUpPass{"clean-up", "Simplifies the final addresses, and removes variables and buffers that are unused.",
                       run, true};

}  // namespace tilescope
