#include "app/session/timeline/roofline.h"

#include <fmt/format.h>

#include <map>
#include <mutex>

#include "core/ir/visit.h"
#include "core/launch/gpu.h"

namespace tilescope::profile {
namespace {

constexpr int peakThreads = 256;
constexpr int peakIterations = 2000;
constexpr std::int64_t copiedBytes = std::int64_t{1} << 29;

/// An iteration of either kernel gives each warp as much work as one wgmma of n = 256.
constexpr double flopsPerIteration = 2.0 * 16 * 256 * 16 * peakThreads / warpSize;

constexpr std::string_view wgmmaLoop = R"(    tile = shared(float16, (8192,), alignment=1024)
    for i in range(4):
        move(X[(i * 256 + tid) * 8:+8], tile[(i * 256 + tid) * 8:+8])
    fence_proxy_async()
    sync_threads()
    for k in range({}):
        fence_registers(sums)
        wgmma_fence()
        wgmma(matrix_descriptor(tile[4096], 16, 256, 196608), matrix_descriptor(tile[0], 16, 256, 196608), sums, True, n=256, a_type="float16", b_type="float16")
        wgmma_commit()
        wgmma_wait(1)
    wgmma_wait(0)
    fence_registers(sums)
)";

constexpr std::string_view mmaLoop = R"(    operands = local(float16, (16,))
    move(X[tid * 16:+8], operands[0:+8])
    move(X[tid * 16 + 8:+8], operands[8:+8])
    for k in range({}):
        for i in unrolled(32):
            mma(operands[0:+8], operands[8 + i % 2 * 4:+4], sums[i * 4:+4], m=16, n=8, k=16)
)";

std::optional<Timing> timeOf(const Module& module, const Settings& settings, const Job& job) {
    return benchKernel(compile(module), {}, settings, job).timing;
}

}  // namespace

Module tensorPeakKernel(Arch arch, int blocks, int iterations) {
    return parseModule(
        fmt::format(R"(module(name="tensor_peak", arch="{0}", next_pass="done", outputs=[1])
X = tensor(float16, (8192,))
Y = tensor(float32, ({1}, 256))

@kernel(grid=({1}, 1, 1), threads=256)
def main(bx, by, bz, tid):
    sums = local(float32, (128,))
    for i in unrolled(128):
        sums[i] = float32(i)
{2}    for i in unrolled(127):
        sums[0] = sums[0] + sums[i + 1]
    Y[bx, tid] = sums[0]
)",
                    targetOf(arch).name, blocks,
                    fmt::format(fmt::runtime(targetOf(arch).hasWgmma ? wgmmaLoop : mmaLoop), iterations)));
}

Module copyPeakKernel(Arch arch, std::int64_t bytes) {
    return parseModule(fmt::format(R"(module(name="copy_peak", arch="{0}", next_pass="done")
X = scratch(uint32, ({1},))
Y = scratch(uint32, ({1},))

@kernel(grid=({1} // 1024, 1, 1), threads=256)
def main(bx, by, bz, tid):
    move(X[bx * 1024 + tid * 4:+4], Y[bx * 1024 + tid * 4:+4])
)",
                                   targetOf(arch).name, bytes / 4));
}

std::optional<Peaks> measurePeaks(const Settings& settings, const Job& job) {
    static std::mutex mutex;
    static std::map<int, std::optional<Peaks>> knownByGpu;
    const std::scoped_lock lock(mutex);
    const Gpu* gpu = findGpu();
    if (gpu == nullptr || !gpu->bestArch()) {
        return std::nullopt;
    }
    std::optional<Peaks>& known = knownByGpu[gpu->ordinal];
    if (known) {
        return known;
    }
    const auto multiplying = timeOf(tensorPeakKernel(*gpu->bestArch(), gpu->smCount, peakIterations), settings, job);
    const auto copying = timeOf(copyPeakKernel(*gpu->bestArch(), copiedBytes), settings, job);
    if (multiplying && copying) {
        known = {flopsPerIteration * peakIterations * gpu->smCount / multiplying->microseconds * 1e-6,
                 2.0 * copiedBytes / copying->microseconds * 1e-3};
    }
    return known;
}

Roofline rooflineOf(const Module& source, const Timing& timing, Peaks peaks) {
    int operandBytes = 0;
    for (const Kernel& kernel : source.kernels) {
        forEachStmt(kernel.body, [&](const Stmt& stmt) {
            operandBytes = isCall(stmt, Op::Gemm) ? std::max(operandBytes, bytesOf(stmt->args[1]->type)) : operandBytes;
        });
    }
    peaks.teraflopsPerSecond *= operandBytes > 0 ? 2.0 / operandBytes : 1;
    return {timing, peaks};
}

std::string Roofline::describe() const {
    const std::string memory =
        fmt::format("{:.0f} GB/s is {:.0f}% of the {:.0f} GB/s that a copy reached", timing.gigabytesPerSecond(),
                    100 * timing.gigabytesPerSecond() / peaks.gigabytesPerSecond, peaks.gigabytesPerSecond);
    if (timing.flops == 0) {
        return fmt::format("Its {}.", memory);
    }
    if (flopsPerByte() < ridgeFlopsPerByte()) {
        return fmt::format("At {:.3g} FLOP a byte, memory is its roof: {}.", flopsPerByte(), memory);
    }
    return fmt::format(
        "At {:.0f} FLOP a byte, the tensor cores are its roof: {:.0f} TFLOP/s is {:.0f}% of the {:.0f} TFLOP/s that "
        "they reached alone.",
        flopsPerByte(), timing.teraflopsPerSecond(), 100 * timing.teraflopsPerSecond() / peaks.teraflopsPerSecond,
        peaks.teraflopsPerSecond);
}

}  // namespace tilescope::profile
