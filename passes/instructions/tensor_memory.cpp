#include "passes/instructions/tensor_memory.h"

#include <bit>
#include <numeric>

#include "core/ir/diagnostic.h"
#include "passes/common/building.h"
#include "passes/instructions/gemm_rules.h"
#include "passes/instructions/instruction_rewriter.h"

namespace tilescope {
namespace {

constexpr std::int64_t minAllocation = 32;    // columns
constexpr std::int64_t transferColumns = 32;  // of one tcgen05.ld or tcgen05.st, at most

std::string kindOf(DType type) {
    switch (type) {
        case DType::Float16:
        case DType::BFloat16: return "f16";
        case DType::Float32: return "tf32";
        case DType::Int8:
        case DType::UInt8: return "i8";
        default: return "f8f6f4";
    }
}

/// The number that stands for an operand's type within its kind.
std::int64_t formatOf(DType type) {
    switch (type) {
        case DType::BFloat16:
        case DType::Float8E5M2:
        case DType::Int8: return 1;
        case DType::Float32: return 2;
        default: return 0;
    }
}

Expr instructionDescriptor(const GemmParts& gemm, std::int64_t columns) {
    const std::int64_t accumulatorFormat = gemm.c->buffer->type == DType::Int32 ? 2 : 1;
    const std::int64_t transposes = (gemm.a.isKMajor() ? 0 : 1) | (gemm.b.isKMajor() ? 0 : 2);
    return intImm(DType::UInt32, accumulatorFormat << 4 | formatOf(gemm.a.type()) << 7 | formatOf(gemm.b.type()) << 10 |
                                     transposes << 15 | columns / 8 << 17 | tensorLanes / 16 << 24);
}

bool isTensorAlloc(const Stmt& stmt) {
    return stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Tensor;
}

class TensorMemoryLowering : public InstructionRewriter {
public:
    using InstructionRewriter::InstructionRewriter;

    Kernel run(Decisions& decisions) {
        Kernel kernel = lowerKernel();
        const Origin& origin = kernel.origin;
        const auto columns =
            static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::max(m_columns, minAllocation)));
        const Buffer slot = makeBuffer("tmem_slot", DType::UInt32, Scope::Shared, {1}, origin.span);
        const Expr firstWarp = lt(kernel.threadIndex, warpSize);
        Block body{makeAlloc(origin, slot), makeIf(origin, firstWarp,
                                                   {makeCall(origin, Op::TmemAlloc, {load(slot, {0}), columns}),
                                                    makeCall(origin, Op::TmemRelinquish)})};
        append(body, synchronize(origin));
        body.push_back(makeLet(origin, m_base, load(slot, {0})));
        append(body, kernel.body);
        append(body, synchronize(origin));
        body.push_back(makeIf(origin, firstWarp, {makeCall(origin, Op::TmemDealloc, {m_base, columns})}));
        kernel.body = std::move(body);
        decisions.push_back({origin, "tensor memory", fmt::format("{} columns allocated", columns),
                             columns == m_columns
                                 ? ""
                                 : fmt::format("{} are used, and a power of two from 32 is the rule", m_columns)});
        return kernel;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isTensorAlloc(stmt)) {
            const Buffer& buffer = stmt->buffer;
            ensure(buffer->layout != nullptr, "move-accumulators lays out what stays in tensor memory");
            m_addresses[buffer] = makeVar(buffer->name, DType::UInt32);
            out.push_back(makeLet(stmt->origin, m_addresses[buffer], m_base + intImm(DType::UInt32, m_columns)));
            m_columns += buffer->layout->extent(Axis::Column);
        } else if (stmt->kind != StmtKind::Call || stmt->attrs.text("instruction") != "tcgen05") {
            InstructionRewriter::rewriteStmt(stmt, out);
        } else if (isCall(stmt, Op::Gemm)) {
            lowerGemm(stmt, out);
        } else {
            lowerCopy(stmt, out);
        }
    }

private:
    /// Orders the tensor-memory accesses of all the role's threads.
    Block synchronize(const Origin& origin) const {
        Block block{makeCall(origin, Op::TcFenceBefore)};
        if (m_role.size() > 1) {
            block.push_back(makeCall(origin, Op::SyncThreads));
        }
        block.push_back(makeCall(origin, Op::TcFenceAfter));
        return block;
    }

    Expr addressOf(const Buffer& buffer, const Exprs& indices, const Expr& lane = 0) const {
        const Expr column = buffer->layout->coordinateExpr(Axis::Column, indices);
        return m_addresses.at(buffer) + cast(DType::UInt32, m_analyzer.simplify(lane * (1 << 16) + column));
    }

    void lowerGemm(const Stmt& stmt, Block& out) {
        const GemmParts gemm(stmt);
        const Origin& origin = stmt->origin;
        const std::int64_t columns = tcgen05Columns(gemm);
        const Expr accumulate = named(origin, "accumulate", m_analyzer.simplify(negate(gemm.clear)), out);
        const auto instruction = [&](const Expr& step, const Expr& row, const Expr& column) {
            const Expr k = step * gemm.a.stepLength();
            return Block{makeCall(origin, Op::TcMma,
                                  {addressOf(gemm.c->buffer, gemm.accumulatorIndices(row, column)),
                                   descriptorOf(gemm.a, row, k, DescriptorFormat::Tcgen05),
                                   descriptorOf(gemm.b, column, k, DescriptorFormat::Tcgen05),
                                   instructionDescriptor(gemm, columns), either(accumulate, gt(step, 0))},
                                  {{"kind", kindOf(gemm.a.type())}})};
        };
        Block issue = unrolled(origin, "ki", gemm.steps(), [&](const Expr& step) {
            return unrolled(origin, "mi", gemm.shape.m / tensorLanes, [&](const Expr& rowTile) {
                return unrolled(origin, "ni", gemm.shape.n / columns, [&](const Expr& columnTile) {
                    return instruction(step, rowTile * tensorLanes, columnTile * columns);
                });
            });
        });
        if (gemm.barrier) {
            issue.push_back(makeCall(origin, Op::TcCommit, {gemm.barrier}));
        }
        Signal done;
        if (!stmt->attrs.flag("asynchronous")) {
            done = makeSignal(origin, gemm.c->buffer->name + "_done", 1);
            issue.push_back(makeCall(origin, Op::TcCommit, {done.barrier}));
        }
        // The barrier also keeps the first thread from completing a phase while others still wait for the last one.
        append(out, synchronize(origin));
        append(out, byFirstThread(origin, std::move(issue)));
        append(out, done.wait);
    }

    void lowerCopy(const Stmt& stmt, Block& out) {
        const Origin& origin = stmt->origin;
        const bool loads = stmt->args[0]->buffer->scope == Scope::Tensor;
        const Expr& stored = stmt->args[loads ? 0 : 1];
        const Expr& held = stmt->args[loads ? 1 : 0];
        const Buffer registers = registersOf(held->buffer);
        const Shape extents = *asShape(extentsOf(stored));
        const std::int64_t bands = tensorTransferBands(extents.back(), m_role);
        const std::int64_t band = extents.back() / bands;
        const std::int64_t count = std::gcd(band, transferColumns);

        // A warp reaches only the 32 lanes that its place in the warpgroup gives it.
        const Expr lane = threadInRole() / warpSize % (tensorLanes / warpSize) * warpSize;
        const Expr firstColumn = threadInRole() / warpgroupSize % bands * band;
        const auto transfer = [&](const Expr& row, const Expr& column) {
            const Expr first = held->buffer->layout->coordinateExpr(Axis::Register, indicesAt(held, {row, column}));
            const Expr address = addressOf(stored->buffer, indicesAt(stored, {row, firstColumn + column}), lane);
            const Expr part = elementRegion(registers, {m_analyzer.simplify(first)}, count);
            return Block{loads ? makeCall(origin, Op::TcLoad, {address, part})
                               : makeCall(origin, Op::TcStore, {part, address})};
        };
        append(out, loads ? Block{makeCall(origin, Op::TcFenceAfter)} : synchronize(origin));
        append(out, unrolled(origin, "mi", extents[extents.size() - 2] / tensorLanes, [&](const Expr& rowTile) {
                   return unrolled(origin, "ni", band / count, [&](const Expr& part) {
                       if (band > count) {
                           m_analyzer.bindLoop(part, band / count);
                       }
                       return transfer(rowTile * tensorLanes, part * count);
                   });
               }));
        if (loads) {
            out.push_back(makeCall(origin, Op::TcWaitLoad));
            fenceRegisters(origin, held->buffer, out);
            out.push_back(makeCall(origin, Op::TcFenceBefore));
        } else {
            out.push_back(makeCall(origin, Op::TcWaitStore));
            append(out, synchronize(origin));
        }
    }

    Var m_base = makeVar("tmem_base", DType::UInt32);
    std::int64_t m_columns = 0;
    std::unordered_map<Buffer, Var> m_addresses;
};

}  // namespace

Kernel lowerTensorMemory(const Module& module, const Kernel& kernel, Decisions& decisions) {
    return anyStmt(kernel.body, isTensorAlloc) ? TensorMemoryLowering(module, kernel).run(decisions) : kernel;
}

}  // namespace tilescope
