#include "core/machine/check/record.h"

#include <algorithm>

#include "core/machine/thread_block.h"

namespace tilescope::machine {
namespace {

constexpr std::int64_t maxBlockId = (1 << 22) - 1;
constexpr std::int64_t maxOuterIteration = (1 << 14) - 1;
constexpr std::int64_t maxInnerIteration = (1 << 10) - 1;

std::string describeThreads(const Program& program, const Record& record) {
    const Instruction& instruction = program.instructions[record.instruction];
    const int thread = record.thread;
    const ThreadRange role = program.roles[instruction.role];
    if (instruction.action == Action::Call && isTileOp(instruction.op) && role.begin == thread) {
        return fmt::format("the {} of threads {} to {}", infoOf(instruction.op).name, role.begin, role.end - 1);
    }
    const std::string who =
        isPerWarp(record.engine) ? fmt::format("warp {}", thread / warpSize) : fmt::format("thread {}", thread);
    return isAsynchronous(record.engine) ? fmt::format("the {} of {}", nameOf(record.engine), who) : who;
}

}  // namespace

std::uint32_t blockIdOf(const ThreadBlock& block) {
    return block.rank() & maxBlockId;
}

Record recordOf(const Warp& warp, Engine engine, Mode mode) {
    const std::vector<Variable>& loops = warp.current->loops;
    const auto iteration = [&](const Variable& loop, std::int64_t limit) {
        return static_cast<std::uint32_t>(std::min(warp.integer(loop.value, 0), limit));
    };
    return {.time = warp.block.now(),
            .instruction = static_cast<std::uint32_t>(warp.current->index),
            .block = blockIdOf(warp.block),
            .engine = engine,
            .mode = mode,
            .innerIteration = loops.empty() ? 0 : iteration(loops.back(), maxInnerIteration),
            .outerIteration = loops.empty() ? 0 : iteration(loops.front(), maxOuterIteration)};
}

std::string describeAuthor(const ThreadBlock& block, const Record& record) {
    std::string text = describeThreads(block.program(), record);
    const Launch& launch = block.launch();
    if (launch.blockCount() > 1) {
        const auto [x, y, z] = record.block == blockIdOf(block) ? block.index() : launch.blockOfRank(record.block);
        text += fmt::format(" in block ({}, {}, {})", x, y, z);
    }
    if (record.isMerged) {
        return text;
    }
    const auto iteration = [](const Variable& loop, std::int64_t value, std::int64_t limit) {
        return fmt::format("{} {} {}", loop.name, value == limit ? ">=" : "=", value);
    };
    const std::vector<Variable>& loops = block.program().instructions[record.instruction].loops;
    if (!loops.empty()) {
        text += " at " + iteration(loops.front(), record.outerIteration, maxOuterIteration);
    }
    if (loops.size() > 1) {
        text += ", " + iteration(loops.back(), record.innerIteration, maxInnerIteration);
    }
    return text;
}

std::string_view nameOf(Engine engine) {
    constexpr std::string_view names[] = {
        "", "", "cp.async", "TMA load", "TMA store", "wgmma", "tcgen05.mma", "tcgen05.ld", "tcgen05.st"};
    return names[static_cast<int>(engine)];
}

}  // namespace tilescope::machine
