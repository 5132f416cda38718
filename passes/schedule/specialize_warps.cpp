// Expects the rings of the pipeline pass. Leaves two roles: the kernel's own threads, which keep their indices and
// no longer issue TMA loads, and after them a producer, which runs nothing but those loads and the control flow that
// leads to them. It runs as far ahead as the rings have slots.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/visit.h"
#include "passes/memory/shared_plan.h"
#include "passes/passes.h"
#include "passes/schedule/occupancy.h"
#include "passes/schedule/slice.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

constexpr int mostBlocksPerSm = 4;  // more would only squeeze the registers
constexpr int producerRegisters = 24;
constexpr int mostConsumerRegisters = 240;

bool fillsRing(const Stmt& stmt) {
    return groupOf(stmt, Step::Fills) != 0 && !isCpAsyncStep(stmt);
}

bool isIssuingRole(const Stmt& stmt) {
    return roleOf(stmt) && roleOf(stmt)->size() == 1 && anyStmt(stmt->body, fillsRing);
}

/// How the producer joins the block.
struct Crew {
    int producerThreads = warpSize;
    int blocks = 1;     // on each SM
    int registers = 0;  // for each consumer
};

/// A crew that the kernel cannot run with gives its consumers no registers.
Crew crewOf(const Kernel& kernel, int producerThreads, int blocks, const Target& target) {
    const int threads = kernel.threads + producerThreads;
    const int atLaunch = registersAvailable(threads, blocks);
    if (threads > maxThreadsPerBlock || threads * blocks > target.threadsPerSm ||
        atLaunch < registersNeededAtLaunch(kernel)) {
        return {producerThreads, blocks};
    }
    if (producerThreads == warpSize) {
        return {producerThreads, blocks, atLaunch};
    }
    // setmaxnreg moves registers between whole warpgroups, within what the block got at launch.
    const int pool = kernel.threads % warpgroupSize == 0 ? atLaunch * threads - producerRegisters * warpgroupSize : 0;
    return {producerThreads, blocks, std::min(pool / kernel.threads / 8 * 8, mostConsumerRegisters)};
}

/// The crew that puts most blocks on an SM while each consumer has `needed` registers, or else gives them most.
Crew chooseCrew(const Kernel& kernel, int needed, int blocksInSharedMemory, const Target& target) {
    const auto fewestBlocks = static_cast<int>(kernel.attrs.integer("min_blocks", 1));
    for (int blocks = std::min(blocksInSharedMemory, mostBlocksPerSm); blocks > fewestBlocks; --blocks) {
        for (const int producerThreads : {warpSize, warpgroupSize}) {
            if (const Crew crew = crewOf(kernel, producerThreads, blocks, target); crew.registers >= needed) {
                return crew;
            }
        }
    }
    // With no further block to make room for, nothing is lost by taking more registers than the estimate.
    const Crew warp = crewOf(kernel, warpSize, fewestBlocks, target);
    const Crew warpgroup = crewOf(kernel, warpgroupSize, fewestBlocks, target);
    return warp.registers >= std::min(needed * 3 / 2, warpgroup.registers) ? warp : warpgroup;
}

std::string obstacleInKernel(const Module& module, const Kernel& kernel) {
    if (module.options.flag("disable_warp_specialization")) {
        return "the source turns warp specialisation off";
    }
    if (kernel.threads % warpSize != 0 || kernel.threads + warpSize > maxThreadsPerBlock) {
        return fmt::format("a block of {} threads has no place for one more whole warp", kernel.threads);
    }
    std::string obstacle;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const bool schedulesWarps = (roleOf(stmt) && !isIssuingRole(stmt) && roleOf(stmt)->size() > 1 &&
                                     (!stmt->orElse.empty() || anyStmt(stmt->body, fillsRing))) ||
                                    isCall(stmt, Op::BarrierSync) || isCall(stmt, Op::BarrierArrive) ||
                                    isCall(stmt, Op::SetMaxRegisters) || isCall(stmt, Op::SyncGrid);
        if (schedulesWarps && obstacle.empty()) {
            obstacle = fmt::format("line {} counts on the threads that the source asks for", stmt->origin.span.line);
        }
    });
    return obstacle;
}

/// The producer starts with the kernel and never waits for the consumers' results.
std::string obstacleInProducer(const Slice& producer, const Kernel& kernel) {
    const bool inRole = anyStmt(producer.code, [](const Stmt& s) { return roleOf(s) && !isIssuingRole(s); });
    return inRole ? "the loads depend on the thread index" : obstacleToProducer(producer, kernel);
}

/// Takes out of `body` what both roles use: the rings, and the statements that start their counters.
Block takeRings(Block& body) {
    Block rings;
    body = mapStmts(body, [&](const Stmt& stmt) {
        const bool startsCounter = stmt->kind == StmtKind::Store && !rings.empty() &&
                                   stmt->args[0]->buffer == rings.back()->buffer && isInt(stmt->args[1], 0);
        if (!startsCounter && !(stmt->kind == StmtKind::Alloc && stmt->attrs.flag("ring"))) {
            return Block{stmt};
        }
        rings.push_back(stmt);
        return Block{};
    });
    std::ranges::stable_partition(rings, [](const Stmt& stmt) { return stmt->attrs.has("stages"); });
    return rings;
}

struct Split {
    Origin origin;
    Block rings;
    Block consumer;
    Block producer;
};

Kernel assemble(Kernel kernel, Split split, const Crew& crew) {
    const Origin& origin = split.origin;
    const ThreadRange issuer{kernel.threads, kernel.threads + 1};
    Stmt producer = makeRole(origin, issuer, std::move(split.producer));
    if (crew.producerThreads == warpgroupSize) {
        split.consumer.insert(split.consumer.begin(),
                              makeCall(origin, Op::SetMaxRegisters, {crew.registers}, {{"increase", 1}}));
        producer = makeRole(origin, {issuer.begin, issuer.begin + warpgroupSize},
                            {makeCall(origin, Op::SetMaxRegisters, {producerRegisters}), producer});
    }
    kernel.body = std::move(split.rings);
    kernel.body.push_back(makeRole(origin, {0, kernel.threads}, std::move(split.consumer), {producer}));
    kernel.threads += crew.producerThreads;
    kernel.attrs = kernel.attrs.with("min_blocks", crew.blocks).with("producer_thread", issuer.begin);
    return kernel;
}

Decision describe(const Origin& origin, const Crew& crew, int needed) {
    const std::string blocks = fmt::format("{} block{} per SM", crew.blocks, crew.blocks == 1 ? "" : "s");
    if (crew.producerThreads == warpSize) {
        return {origin, "producer", fmt::format("one more warp issues the TMA loads; {}", blocks),
                fmt::format("the other threads need about {} registers each, and get {}", needed, crew.registers)};
    }
    return {origin, "producer", fmt::format("one more warpgroup issues the TMA loads; {}", blocks),
            fmt::format("the other threads need about {} registers each, and a whole warpgroup can give up its own, "
                        "so that they get {}",
                        needed, crew.registers)};
}

Kernel specialize(const Module& module, const Kernel& kernel, Decisions& decisions) {
    Stmt firstLoop;  // that has a ring; loads outside loops get one only beside such a loop
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (!firstLoop && isStagedLoop(stmt) && anyStmt(stmt->body, fillsRing)) {
            firstLoop = stmt;
        }
    });
    if (!firstLoop) {
        return kernel;
    }
    Split split{firstLoop->origin};
    const auto decline = [&](std::string reason) {
        decisions.push_back(
            {split.origin, "producer", "none: the first thread issues the TMA loads", std::move(reason)});
        return kernel;
    };
    if (std::string obstacle = obstacleInKernel(module, kernel); !obstacle.empty()) {
        return decline(std::move(obstacle));
    }
    Block body = kernel.body;
    split.rings = takeRings(body);
    const Slice slice = sliceOf(body, fillsRing);
    if (std::string obstacle = obstacleInProducer(slice, kernel); !obstacle.empty()) {
        return decline(std::move(obstacle));
    }
    split.consumer = withoutStatements(body, fillsRing);
    split.producer =
        duplicate(mapStmts(slice.code, [](const Stmt& stmt) { return roleOf(stmt) ? stmt->body : Block{stmt}; }));

    const Target& target = targetOf(module.arch);
    const int blocks = blocksPerSm(estimateSharedBytes(assemble(kernel, split, {})), target);
    if (blocks == 0) {
        return decline("its slots could share no space with earlier buffers, and shared memory is too small for both");
    }
    const int needed = estimateRegisters(kernel);
    const Crew crew = chooseCrew(kernel, needed, blocks, target);
    if (crew.registers < std::min({needed, mostConsumerRegisters, registersAvailable(kernel.threads, crew.blocks)})) {
        return decline(
            fmt::format("each thread needs about {} registers, and more threads would leave it too few", needed));
    }
    decisions.push_back(describe(split.origin, crew, needed));
    return assemble(kernel, std::move(split), crew);
}

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) { return specialize(module, kernel, decisions); });
}

}  // namespace

const Pass specializeWarpsPass{"specialize-warps",
                               "Moves the TMA loads of pipelines to a producer warp, which runs ahead of the others.",
                               run, true};

}  // namespace tilescope
