#include "passes/schedule/occupancy.h"

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/layout.h"
#include "core/ir/visit.h"
#include "passes/instructions/gemm_parts.h"
#include "passes/instructions/gemm_rules.h"
#include "passes/memory/shared_plan.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

constexpr int registersForAddresses = 32;
constexpr int registersForArithmetic = 24;

using BufferSet = std::unordered_set<Buffer>;

BufferSet touchedBy(const Stmt& stmt) {
    BufferSet buffers;
    for (const Access& access : accessesIn({stmt})) {
        buffers.insert(storageOf(access.buffer()));
    }
    return buffers;
}

std::int64_t registersOf(const BufferSet& buffers) {
    std::int64_t bytes = 0;
    for (const Buffer& buffer : buffers) {
        if (buffer->scope == Scope::Local) {
            bytes += storageBytes(buffer);
        } else if (buffer->scope == Scope::Fragment && buffer->layout) {
            bytes += buffer->layout->extent(Axis::Register) * bytesOf(buffer->type);
        }
    }
    return bytes / registerBytes;
}

/// Only wgmma and tcgen05 work without passing their operands through registers.
bool computesInRegisters(const Stmt& stmt) {
    const std::string instruction = stmt->attrs.text("instruction");
    return isLoop(stmt, LoopKind::Parallel) ||
           (isTileOp(stmt) && groupOf(stmt, Step::Fills) == 0 && instruction != "wgmma" && instruction != "tcgen05");
}

/// The most registers that `block` has in use at once, while it also keeps `held`.
std::int64_t peakRegisters(const Block& block, const BufferSet& held) {
    std::vector<BufferSet> touched;
    std::unordered_map<Buffer, std::size_t> lastUse;
    for (const Stmt& stmt : block) {
        for (const Buffer& buffer : touched.emplace_back(touchedBy(stmt))) {
            lastUse[buffer] = touched.size() - 1;
        }
    }
    std::int64_t peak = 0;
    BufferSet live = held;
    for (std::size_t i = 0; i < block.size(); ++i) {
        const Stmt& stmt = block[i];
        BufferSet during = live;
        during.insert(touched[i].begin(), touched[i].end());
        if (isStagedLoop(stmt)) {
            // Its gemms may be overlapped, and then all its fragments are in use together.
            const bool computes = anyStmt(stmt->body, computesInRegisters);
            peak = std::max(peak, registersOf(during) + (computes ? registersForArithmetic : 0));
        } else if (!isLoop(stmt, LoopKind::Parallel)) {
            peak = std::max({peak, peakRegisters(stmt->body, live), peakRegisters(stmt->orElse, live)});
        }
        // Element by element, a result can take the registers of an operand that ends there.
        live = std::move(during);
        std::erase_if(live, [&](const Buffer& buffer) { return !held.contains(buffer) && lastUse[buffer] == i; });
        peak = std::max(peak, registersOf(live));
    }
    return peak;
}

}  // namespace

std::int64_t estimateSharedBytes(const Kernel& kernel) {
    constexpr std::int64_t forBarriers = 128;
    constexpr std::int64_t forReductions = 2048;
    const bool reduces =
        anyStmt(kernel.body, [](const Stmt& s) { return isCall(s, Op::Reduce) || isCall(s, Op::Scan); });
    return leastSharedBytes(kernel) + forBarriers + (reduces ? forReductions : 0);
}

std::unordered_map<Buffer, std::int64_t> expectedSharedBytes(const Kernel& kernel) {
    std::unordered_map<Buffer, std::int64_t> bytes;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Shared && !stmt->buffer->base) {
            bytes.emplace(stmt->buffer, storageBytes(stmt->buffer));
        } else if (isCall(stmt, Op::Gemm)) {
            for (const Access& access : ownAccesses(withSharedOperands(stmt, true))) {
                if (access.buffer()->scope == Scope::Shared) {
                    bytes.emplace(storageOf(access.buffer()), storageBytes(storageOf(access.buffer())));
                }
            }
        } else if (isLoop(stmt, LoopKind::Pipelined)) {
            for (const Access& access : accessesIn(stmt->body)) {
                const Buffer storage = storageOf(access.buffer());
                const auto fromGlobal = [](const Access& source) { return source.buffer()->scope == Scope::Global; };
                if (access.writes && storage->scope == Scope::Shared &&
                    std::ranges::any_of(ownAccesses(access.stmt), fromGlobal)) {
                    bytes[storage] =
                        storageBytes(storage) * std::max<std::int64_t>(1, stmt->attrs.integer("num_stages"));
                }
            }
        }
    });
    return bytes;
}

std::int64_t accumulatorRegisters(const Kernel& kernel) {
    BufferSet accumulators;
    std::int64_t bytes = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (isCall(stmt, Op::Gemm) && accumulators.insert(stmt->args[2]->buffer).second) {
            bytes += product(shapeOf(stmt->args[2]->buffer)) * bytesOf(stmt->args[2]->buffer->type);
        }
    });
    return bytes / registerBytes;
}

std::int64_t tensorCoreCycles(const Block& block) {
    constexpr std::int64_t productBytesPerCycle = 4096;  // 2,048 products of 16-bit operands
    std::int64_t bytes = 0;
    forEachStmt(block, [&](const Stmt& stmt) {
        if (isCall(stmt, Op::Gemm)) {
            const GemmParts gemm(stmt);
            bytes += gemm.shape.m * gemm.shape.n * gemm.shape.k * bytesOf(gemm.a.type());
        }
    });
    return bytes / productBytesPerCycle;
}

int estimateRegisters(const Kernel& kernel) {
    return static_cast<int>(peakRegisters(kernel.body, {}) + registersForAddresses);
}

int registersNeededAtLaunch(const Kernel& kernel) {
    std::int64_t most = 0;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (isCall(stmt, Op::Gemm) && stmt->attrs.text("instruction") == "wgmma") {
            const GemmParts gemm(stmt);
            const std::int64_t accumulatorBytes = wgmmaRows * wgmmaColumns(gemm) * bytesOf(gemm.c->buffer->type);
            most = std::max(most, accumulatorBytes / warpgroupSize / registerBytes);
        }
    });
    return static_cast<int>(most + registersForAddresses);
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
