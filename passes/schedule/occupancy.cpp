#include "passes/schedule/occupancy.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "core/layout/layout.h"
#include "passes/instructions/gemm_parts.h"
#include "passes/memory/shared_plan.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

constexpr int bytesPerRegister = 4;
constexpr int registersForAddresses = 32;
constexpr int registersForArithmetic = 24;

std::int64_t registersTouchedBy(const Stmt& stmt) {
    std::unordered_set<Buffer> counted;
    std::int64_t bytes = 0;
    for (const Access& access : accessesIn({stmt})) {
        const Buffer& buffer = storageOf(access.buffer());
        if (!counted.insert(buffer).second) {
            continue;
        }
        if (buffer->scope == Scope::Local) {
            bytes += storageBytes(buffer);
        } else if (buffer->scope == Scope::Fragment && buffer->layout) {
            bytes += buffer->layout->extent(Axis::Register) * bytesOf(buffer->type);
        }
    }
    return bytes / bytesPerRegister;
}

/// Only wgmma and tcgen05 work without passing their operands through registers.
bool computesInRegisters(const Stmt& stmt) {
    const std::string instruction = stmt->attrs.text("instruction");
    return isLoop(stmt, LoopKind::Parallel) ||
           (isTileOp(stmt) && groupOf(stmt, Step::Fills) == 0 && instruction != "wgmma" && instruction != "tcgen05");
}

}  // namespace

std::int64_t estimateSharedBytes(const Kernel& kernel) {
    constexpr std::int64_t forBarriers = 128;
    constexpr std::int64_t forReductions = 2048;
    const bool reduces =
        anyStmt(kernel.body, [](const Stmt& s) { return isCall(s, Op::Reduce) || isCall(s, Op::Scan); });
    return planSharedMemory(kernel).leastBytes + forBarriers + (reduces ? forReductions : 0);
}

int estimateRegisters(const Kernel& kernel) {
    std::int64_t most = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (isStagedLoop(stmt)) {
            most = std::max(most, registersTouchedBy(stmt) +
                                      (anyStmt(stmt->body, computesInRegisters) ? registersForArithmetic : 0));
        } else if (isLoop(stmt, LoopKind::Parallel) || isCall(stmt, Op::Gemm)) {
            most = std::max(most, registersTouchedBy(stmt));
        }
    });
    return static_cast<int>(most + registersForAddresses);
}

int registersNeededAtLaunch(const Kernel& kernel) {
    std::int64_t most = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (isCall(stmt, Op::Gemm) && stmt->attrs.text("instruction") == "wgmma") {
            const GemmParts gemm(stmt);
            const std::int64_t accumulatorBytes = wgmmaRows * wgmmaColumns(gemm) * bytesOf(gemm.c->buffer->type);
            most = std::max(most, accumulatorBytes / warpgroupSize / bytesPerRegister);
        }
    });
    return static_cast<int>(most + registersForAddresses);
}

int registersAvailable(int threads, int blocks) {
    // Each quarter of an SM holds whole warps in its own registers, which it hands out in steps of 8.
    constexpr int quarters = 4;
    const int warps = (threads + warpSize - 1) / warpSize * blocks;
    const int inFullestQuarter = (warps + quarters - 1) / quarters;
    return std::min(registersPerSm / quarters / warpSize / inFullestQuarter / 8 * 8, maxRegistersPerThread);
}

int registersOfConsumers(const Kernel& kernel) {
    std::int64_t registers =
        registersAvailable(kernel.threads, static_cast<int>(kernel.attrs.integer("min_blocks", 1)));
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (isCall(stmt, Op::SetMaxRegisters) && stmt->attrs.flag("increase")) {
            registers = asInt(stmt->args[0]).value_or(registers);
        }
    });
    return static_cast<int>(registers);
}

}  // namespace tilescope
