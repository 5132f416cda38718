#include "passes/layouts/bank_conflicts.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/layout/algebra.h"
#include "core/layout/inverse.h"
#include "core/system/integers.h"
#include "core/target/multiprocessor.h"
#include "passes/common/tile_loops.h"
#include "passes/layouts/loop_layout.h"

namespace tilescope {
namespace {

/// One warp's first access in some loop: enough to compare swizzles, since later ones repeat its pattern.
struct Sample {
    Shape offsets;  // row-major, for each lane; negative for an idle one
    std::int64_t bytes = 0;
};

using Samples = std::unordered_map<Buffer, std::vector<Sample>>;

/// The hardware serves 128 bytes of lanes at a time, and takes a wavefront for each distinct word of a bank.
std::int64_t wavefronts(const Sample& sample, const Swizzle& swizzle, int elementBytes) {
    const std::int64_t lanesAtOnce = std::min<std::int64_t>(warpSize, wavefrontBytes / sample.bytes);
    std::int64_t total = 0;
    for (std::int64_t first = 0; first < warpSize; first += lanesAtOnce) {
        std::array<std::int64_t, warpSize> words{};
        std::size_t distinct = 0;
        std::array<int, bankCount> loads{};
        for (const std::int64_t offset : std::span(sample.offsets).subspan(first, lanesAtOnce)) {
            const std::int64_t flipped = (offset >> swizzle.from & ((1 << swizzle.bits) - 1)) << swizzle.to;
            const std::int64_t word = (offset ^ flipped) * elementBytes / bankBytes;
            if (offset >= 0 && std::ranges::count(std::span(words).first(distinct), word) == 0) {
                words[distinct++] = word;
                ++loads[word % bankCount];
            }
        }
        total += std::ranges::max(loads);
    }
    return total;
}

/// Wavefronts for each byte that a thread moves, so that narrow accesses count as often as they are made.
double conflictCost(const std::vector<Sample>& samples, const Swizzle& swizzle, int elementBytes) {
    return std::accumulate(samples.begin(), samples.end(), 0.0, [&](double sum, const Sample& sample) {
        return sum + static_cast<double>(wavefronts(sample, swizzle, elementBytes)) / static_cast<double>(sample.bytes);
    });
}

/// It keeps the widest access in one piece, and for 16-bit elements the 16-byte rows of ldmatrix and stmatrix.
Swizzle bestSwizzle(const Buffer& buffer, const std::vector<Sample>& samples) {
    const int elementBytes = bytesOf(buffer->type);
    const std::int64_t elements = product(shapeOf(buffer));
    const std::int64_t kept = std::max<std::int64_t>(elementBytes == 2 ? maxVectorBytes : bankBytes,
                                                     std::ranges::max(samples, {}, &Sample::bytes).bytes);
    const int lineBit = highestBit(wavefrontBytes / elementBytes);
    Swizzle best;
    double leastCost = conflictCost(samples, best, elementBytes);
    for (int to = lineBit - 1; to >= highestBit(kept / elementBytes); --to) {
        for (int bits = 1; to + bits <= lineBit && elements % (1 << (to + bits)) == 0; ++bits) {
            for (int from = lineBit; std::int64_t{1} << from < elements; ++from) {
                if (const double cost = conflictCost(samples, {bits, from, to}, elementBytes); cost < leastCost) {
                    leastCost = cost;
                    best = {bits, from, to};
                }
            }
        }
    }
    return best;
}

bool isByThreads(const Stmt& stmt) {
    const std::string instruction = stmt->attrs.text("instruction", "threads");
    return isElementwise(stmt) && !isPerThread(stmt) && (instruction == "threads" || instruction == "cp_async");
}

/// Drops the buffers whose placement something else relies on: instructions, views, addresses, per-thread code.
void dropFixedBuffers(const Block& block, bool inParallel, Samples& samples) {
    for (const Stmt& stmt : block) {
        if (stmt->kind == StmtKind::Alloc) {
            const Buffer& buffer = stmt->buffer;
            samples.erase(buffer->base);
            if (buffer->scope == Scope::Shared && !buffer->layout && !buffer->base && buffer->shape.size() > 1 &&
                buffer->type != DType::MBarrier) {
                samples[buffer];
            }
        }
        const bool byElements = isByThreads(stmt) || isCall(stmt, Op::Reduce) || isCall(stmt, Op::Scan) ||
                                (inParallel && (stmt->kind != StmtKind::Call || stmt->op == Op::Atomic));
        const auto takesAddress = [](const Expr& arg) {
            return anyExpr(arg, [](const Expr& part) { return part->kind >= ExprKind::SharedAddress; });
        };
        if (!byElements || std::ranges::any_of(stmt->args, takesAddress)) {
            for (const Access& access : ownAccesses(stmt)) {
                samples.erase(access.buffer());
            }
        }
        dropFixedBuffers(stmt->body, inParallel || isLoop(stmt, LoopKind::Parallel), samples);
        dropFixedBuffers(stmt->orElse, inParallel, samples);
    }
}

class Sampler : public SiteRewriter {
public:
    Sampler(const Module& module, const Kernel& kernel, Samples& samples)
        : SiteRewriter(module, kernel), m_samples(samples) {}

    Expr rewriteExpr(const Expr& expr) override { return expr; }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        const bool isSite = isLoop(stmt, LoopKind::Parallel) || isByThreads(stmt) || isCall(stmt, Op::Reduce);
        if (!isSite) {
            SiteRewriter::rewriteStmt(stmt, out);
            return;
        }
        out.push_back(stmt);
        if (anyExpr({stmt}, [&](const Expr& expr) { return m_samples.contains(expr->buffer); })) {
            const Site site =
                isCall(stmt, Op::Reduce)
                    ? describeReduction(stmt)
                    : describeLoop(isTileOp(stmt) ? asLoops(stmt, m_analyzer, m_kernel.implicitGuards)[0] : stmt);
            if (const LayoutRef layout =
                    stmt->layout ? stmt->layout : chooseLoopLayout(site, declaredPlacement).layout) {
                addSamples(site, *layout);
            }
        }
    }

private:
    void addSamples(const Site& site, const Layout& layout) {
        const int fastest = site.pattern.dimOrder[0];
        std::int64_t run = 1;
        for (const Digit& digit : digitsOn(layout, Axis::Register)) {
            run = digit.dim == fastest && digit.divisor == 1 ? digit.radix : run;
        }
        for (const MemoryAccess& access : site.memory) {
            const Buffer& buffer = access.element->buffer;
            if (!m_samples.contains(buffer)) {
                continue;
            }
            const Expr offset = offsetOf(buffer, access.element->args);
            const int elementBytes = bytesOf(buffer->type);
            const bool wide = !access.scalar && probe(offset, {{site.vars[fastest], 1}}) == probe(offset, {}) + 1;
            Sample sample{.bytes = wide ? std::gcd<std::int64_t>(run * elementBytes, maxVectorBytes) : elementBytes};
            for (int lane = 0; lane < warpSize; ++lane) {
                const std::optional<Shape> iteration = elementAt(layout, {.thread = layout.firstThread() + lane});
                Bindings bindings;
                for (std::size_t dim = 0; iteration && dim < iteration->size(); ++dim) {
                    bindings[site.vars[dim]] = (*iteration)[dim];
                }
                sample.offsets.push_back(iteration ? probe(offset, bindings) : -1);
            }
            m_samples[buffer].push_back(std::move(sample));
        }
    }

    Samples& m_samples;
};

}  // namespace

Kernel avoidBankConflicts(const Module& module, const Kernel& kernel, Decisions& decisions) {
    Samples samples;
    dropFixedBuffers(kernel.body, false, samples);
    if (samples.empty()) {
        return kernel;
    }
    Sampler(module, kernel, samples).rewriteKernel();
    BufferMap swizzled;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const auto found = samples.find(stmt->buffer);
        if (found == samples.end() || found->second.empty()) {
            return;
        }
        const auto& [buffer, accesses] = *found;
        const Swizzle swizzle = bestSwizzle(buffer, accesses);
        if (swizzle.bits == 0) {
            return;
        }
        const Shape shape = shapeOf(buffer);
        const Layout layout(shape, Layout::rowMajor(shape).digits(), {swizzle});
        const int elementBytes = bytesOf(buffer->type);
        const double gain = conflictCost(accesses, {}, elementBytes) / conflictCost(accesses, swizzle, elementBytes);
        swizzled[buffer] = withLayout(buffer, layout);
        decisions.push_back({stmt->origin, buffer->name, swizzleName(layout, elementBytes),
                             fmt::format("row-major, its accesses would take {:.1f} times the wavefronts", gain)});
    });
    Kernel result = kernel;
    result.body = replaceBuffers(kernel.body, swizzled);
    return result;
}

}  // namespace tilescope
