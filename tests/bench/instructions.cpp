// The instruction models alone, each doing the work of a 1024^3 float16 GEMM on one core.

#include <benchmark/benchmark.h>

#include <functional>

#include "core/machine/isa/matmul.h"
#include "core/machine/isa/tcgen05.h"
#include "core/machine/isa/wgmma.h"

namespace tilescope::isa {
namespace {

constexpr std::int64_t multiplyAdds = std::int64_t{1} << 30;
constexpr std::uint64_t tileDescriptor = std::uint64_t{1024 >> 4} << 32 | std::uint64_t{4096 >> 4} << 16;

struct Memory {
    std::vector<std::byte> shared = std::vector<std::byte>(32768);
    std::vector<std::byte> registers = std::vector<std::byte>(16384);
    std::vector<std::byte> operands = std::vector<std::byte>(512);
};

void repeat(benchmark::State& state, std::int64_t multiplyAddsEach, const std::function<void()>& instruction) {
    for ([[maybe_unused]] const auto iteration : state) {
        for (std::int64_t done = 0; done < multiplyAdds; done += multiplyAddsEach) {
            instruction();
        }
    }
}

void tileProducts(benchmark::State& state) {
    const std::vector<float> operand(128 * 32);
    std::vector<float> sums(128 * 128);
    repeat(state, 128 * 128 * 32, [&] { multiplyAdd(operand.data(), operand.data(), sums.data(), 128, 128, 32); });
}

void mmaSyncs(benchmark::State& state) {
    Memory memory;
    repeat(state, 16 * 8 * 16,
           [&] { mmaSync({}, {memory.operands.data()}, {memory.operands.data()}, {memory.registers.data()}); });
}

void wgmmas(benchmark::State& state) {
    Memory memory;
    const std::uint64_t descriptor = tileDescriptor | std::uint64_t{1} << 62;
    const Wgmma instruction{.n = 128, .transposeB = state.range(0) != 0, .a = descriptor, .b = descriptor};
    repeat(state, 16 * 128 * 16, [&] { wgmma(instruction, 0, memory.shared, {memory.registers.data()}); });
}

void tcMmas(benchmark::State& state) {
    Memory memory;
    TensorMemory tensorMemory;
    const std::uint64_t descriptor = tileDescriptor | std::uint64_t{2} << 61 | std::uint64_t{1} << 46;
    const TcMma instruction{TcKind::F16, *tensorMemory.allocate(128), descriptor, descriptor,
                            1 << 4 | 16 << 17 | 8 << 24};
    repeat(state, 128 * 128 * 16, [&] { tensorMemory.mma(instruction, memory.shared); });
}

BENCHMARK(tileProducts)->Unit(benchmark::kMillisecond);
BENCHMARK(mmaSyncs)->Unit(benchmark::kMillisecond);
BENCHMARK(wgmmas)->ArgName("transposed")->Arg(0)->Arg(1)->Unit(benchmark::kMillisecond);
BENCHMARK(tcMmas)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace tilescope::isa
