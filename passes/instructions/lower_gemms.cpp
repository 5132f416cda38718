// Turns gemms into tensor-core instructions. Expects [instruction] on each, and fragments with the layouts that
// fragmentNeeds asked for. Leaves no Gemm and no buffer in tensor memory.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "passes/common/building.h"
#include "passes/instructions/gemm_rules.h"
#include "passes/instructions/instruction_rewriter.h"
#include "passes/instructions/matrix_copy.h"
#include "passes/instructions/tensor_memory.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

constexpr int warpsPerGroup = warpgroupSize / warpSize;
constexpr int mmaAccumulators = mmaRows * mmaColumns / warpSize;  // in each thread

using BufferSet = std::unordered_set<Buffer>;

/// The accumulators of the asynchronous gemms in `block`.
BufferSet lateAccumulatorsIn(const Block& block) {
    BufferSet late;
    forEachStmt(block, [&](const Stmt& stmt) {
        if (isCall(stmt, Op::Gemm) && stmt->attrs.flag("asynchronous")) {
            late.insert(stmt->args[2]->buffer);
        }
    });
    return late;
}

class GemmLowering : public InstructionRewriter {
public:
    GemmLowering(const Module& module, const Kernel& kernel, Decisions& decisions)
        : InstructionRewriter(module, kernel), m_decisions(decisions), m_late(lateAccumulatorsIn(kernel.body)) {}

    Block rewriteBlock(const Block& block) override {
        const std::size_t visible = m_fragments.size();
        Block lowered = InstructionRewriter::rewriteBlock(block);
        m_fragments.resize(visible);
        return lowered;
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (isCall(stmt, Op::Gemm)) {
            const std::string instruction = stmt->attrs.text("instruction");
            ensure(instruction == "wgmma" || instruction == "mma", "every gemm has its instruction chosen");
            append(out, instruction == "wgmma" ? lowerWgmma(stmt) : lowerMma(stmt));
            return;
        }
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Fragment) {
            m_fragments.push_back(stmt->buffer);
        }
        // ptxas serialises wgmma if what sets an accumulator sinks into a loop that leaves it in flight.
        if (isLoop(stmt)) {
            fenceAccumulators(stmt->origin, lateAccumulatorsIn(stmt->body), out);
        }
        InstructionRewriter::rewriteStmt(stmt, out);
        // The CUDA compiler does not know that a wait is what makes the accumulators valid.
        if (isCall(stmt, Op::WgmmaWait)) {
            fenceAccumulators(stmt->origin, m_late, out);
        }
    }

private:
    /// `count` registers of a fragment, from the one that holds the element at `indices`.
    Expr registersAt(const Buffer& fragment, const Exprs& indices, std::int64_t count) {
        const Buffer registers = registersOf(fragment);
        return elementRegion(registers,
                             {m_analyzer.simplify(fragment->layout->coordinateExpr(Axis::Register, indices))}, count);
    }

    Expr accumulatorsOf(const GemmParts& gemm, const Expr& rowTile, const Expr& column, std::int64_t columns) {
        return registersAt(gemm.c->buffer, gemm.accumulatorIndices(rowTile * (mmaRows * gemm.warps.rows), column),
                           columns / mmaColumns * mmaAccumulators);
    }

    Expr leftRegistersOf(const GemmParts& gemm, const Expr& rowTile, const Expr& step) {
        return registersAt(gemm.a.buffer(),
                           gemm.a.indices(rowTile * (mmaRows * gemm.warps.rows), step * gemm.a.stepLength()),
                           mmaRows * gemm.a.stepLength() / warpSize);
    }

    Block loop(const Origin& origin, const std::string& name, std::int64_t extent,
               const std::function<Block(const Expr&)>& body) {
        return unrolled(origin, name, extent, [&](const Expr& index) {
            if (extent > 1) {
                m_analyzer.bindLoop(index, extent);
            }
            return body(index);
        });
    }

    /// Those of `late` that this role holds.
    void fenceAccumulators(const Origin& origin, const BufferSet& late, Block& out) {
        for (const Buffer& fragment : m_fragments) {
            const int firstThread = fragment->layout ? fragment->layout->firstThread() : -1;
            if (firstThread >= m_role.begin && firstThread < m_role.end && late.contains(fragment)) {
                fenceRegisters(origin, fragment, out);
            }
        }
    }

    /// Over the 16x8 tiles of a warp.
    Block forEachTile(const Origin& origin, const GemmParts& gemm,
                      const std::function<Block(const Expr&, const Expr&)>& body) {
        return loop(origin, "mi", gemm.rowTiles(), [&](const Expr& rowTile) {
            return loop(origin, "ni", gemm.bandColumns() / mmaColumns,
                        [&](const Expr& columnTile) { return body(rowTile, columnTile); });
        });
    }

    Block zeroAccumulator(const Origin& origin, const GemmParts& gemm) {
        return loop(origin, "mi", gemm.rowTiles(), [&](const Expr& rowTile) {
            const Expr band = accumulatorsOf(gemm, rowTile, 0, gemm.bandColumns());
            return loop(origin, "i", elementCount(band), [&](const Expr& i) {
                return Block{makeStore(origin, band->buffer, {cornerOf(band).front() + i}, constant(band->type, 0))};
            });
        });
    }

    /// True for the first gemm of a loop to multiply registers that the next iteration may multiply again. Before
    /// CUDA 13.3, ptxas can lose sight of that once the gemm is over, and give them to another operand.
    bool mustRedefineA(const Stmt& gemm) const {
        const auto loop = std::find_if_not(m_loops.rbegin(), m_loops.rend(),
                                           [](const Stmt& outer) { return isLoop(outer, LoopKind::Unrolled); });
        if (loop == m_loops.rend()) {
            return false;
        }
        const Block& body = (*loop)->body;
        const Buffer& a = gemm->args[0]->buffer;
        const auto setsA = [&](const Stmt& stmt) { return stmt->kind != StmtKind::If && writes({stmt}, a); };
        const auto drains = [](const Stmt& stmt) { return isCall(stmt, Op::WgmmaWait) && isInt(stmt->args[0], 0); };
        Stmt first;
        forEachStmt(body, [&](const Stmt& stmt) {
            first = !first && isCall(stmt, Op::Gemm) && touches({stmt}, a) ? stmt : first;
        });
        return first == gemm && std::ranges::none_of(body, setsA) &&
               (!gemm->attrs.flag("asynchronous") || anyStmt(body, drains));
    }

    Block lowerWgmma(const Stmt& stmt) {
        const GemmParts gemm(stmt);
        const Origin& origin = stmt->origin;
        const std::int64_t columns = wgmmaColumns(gemm);
        const int groupRows = gemm.warps.rows / warpsPerGroup;
        Block out;
        const Expr accumulate = named(origin, "accumulate", m_analyzer.simplify(negate(gemm.clear)), out);
        const Expr group =
            m_role.size() == warpgroupSize ? 0 : named(origin, "warpgroup", threadInRole() / warpgroupSize, out);
        if (group->kind == ExprKind::Variable) {
            m_analyzer.bindRange(group, {0, m_role.size() / warpgroupSize - 1});
        }
        const Expr firstRow = m_analyzer.simplify(group % groupRows * wgmmaRows);
        const Expr firstColumn = m_analyzer.simplify(group / groupRows % gemm.warps.columns * gemm.bandColumns());

        const Attrs attrs = Attrs{{"n", columns},
                                  {"a_type", std::string(nameOf(gemm.a.type()))},
                                  {"b_type", std::string(nameOf(gemm.b.type()))}}
                                .withFlag("transpose_a", !gemm.a.isKMajor())
                                .withFlag("transpose_b", !gemm.b.isKMajor());
        const auto instruction = [&](const Expr& step, const Expr& rowTile, const Expr& columnTile) {
            const Expr k = step * gemm.a.stepLength();
            const Expr a = gemm.a.inRegisters() ? leftRegistersOf(gemm, rowTile, step)
                                                : descriptorOf(gemm.a, rowTile * (wgmmaRows * groupRows) + firstRow, k,
                                                               DescriptorFormat::Wgmma);
            const Expr b = descriptorOf(gemm.b, firstColumn + columnTile * columns, k, DescriptorFormat::Wgmma);
            return Block{makeCall(
                origin, Op::Wgmma,
                {a, b, accumulatorsOf(gemm, rowTile, columnTile * columns, columns), either(accumulate, gt(step, 0))},
                attrs)};
        };

        // ptxas drops these stores, and learns from them that it need not keep the old values until here.
        if (isInt(accumulate, 0)) {
            append(out, zeroAccumulator(origin, gemm));
        }
        if (gemm.a.inRegisters()) {
            fenceRegisters(origin, gemm.a.buffer(), out, Attrs().withFlag("redefine", mustRedefineA(stmt)));
        }
        fenceRegisters(origin, gemm.c->buffer, out);
        out.push_back(makeCall(origin, Op::WgmmaFence));
        append(out, loop(origin, "ki", gemm.steps(), [&](const Expr& step) {
                   return loop(origin, "mi", gemm.rowTiles(), [&](const Expr& rowTile) {
                       return loop(origin, "ni", gemm.bandColumns() / columns,
                                   [&](const Expr& columnTile) { return instruction(step, rowTile, columnTile); });
                   });
               }));
        out.push_back(makeCall(origin, Op::WgmmaCommit));
        if (!stmt->attrs.flag("asynchronous")) {
            out.push_back(makeCall(origin, Op::WgmmaWait, {0}));
            fenceRegisters(origin, gemm.c->buffer, out);
        }
        return out;
    }

    Block lowerMma(const Stmt& stmt) {
        const GemmParts gemm(stmt);
        const Origin& origin = stmt->origin;
        const std::int64_t depth = gemm.a.stepLength();
        const auto multiply = [&](const Expr& step) {
            Block block;
            const Buffer a = gemm.a.inRegisters() ? nullptr : loadOperand(origin, gemm, gemm.a, step, block);
            const Buffer b = loadOperand(origin, gemm, gemm.b, step, block);
            const std::int64_t aCount = mmaRows * depth / warpSize;
            const std::int64_t bCount = mmaColumns * depth / warpSize;
            append(block, forEachTile(origin, gemm, [&](const Expr& rowTile, const Expr& columnTile) {
                       return Block{makeCall(
                           origin, Op::Mma,
                           {a ? elementRegion(a, {rowTile * aCount}, aCount) : leftRegistersOf(gemm, rowTile, step),
                            elementRegion(b, {columnTile * bCount}, bCount),
                            accumulatorsOf(gemm, rowTile, columnTile * mmaColumns, mmaColumns)},
                           {{"m", mmaRows}, {"n", mmaColumns}, {"k", depth}})};
                   }));
            return block;
        };
        Block out = guardedBy(origin, gemm.clear, zeroAccumulator(origin, gemm));
        append(out, loop(origin, "ki", gemm.steps(), multiply));
        return out;
    }

    /// Loads one step of K of a shared operand into new registers.
    Buffer loadOperand(const Origin& origin, const GemmParts& gemm, const GemmOperand& operand, const Expr& step,
                       Block& out) {
        Shape extents = *asShape(extentsOf(operand.region));
        extents[operand.kDim] = operand.stepLength();
        const GemmOperand slice{
            region(operand.buffer(), operand.indices(0, step * operand.stepLength()), toExprs(extents)),
            operand.outerDim, operand.kDim};
        const Layout layout = &operand == &gemm.a ? leftOperandLayout(slice, gemm.warps, m_role)
                                                  : rightOperandLayout(slice, gemm.warps, m_role);
        const RegisterCopy copy{origin, slice.region, true, layout, Exprs(extents.size(), 0), extents};
        const std::string& name = operand.buffer()->name;
        Buffer registers =
            makeBuffer(name + "_regs", operand.type(), Scope::Local, {layout.extent(Axis::Register)}, origin.span);
        out.push_back(makeAlloc(origin, registers));
        if (const std::optional<MatrixPattern> pattern = matrixPatternOf(copy, m_kernel, m_analyzer)) {
            append(out, copyMatrices(copy, *pattern, registers, m_kernel.threadIndex, m_analyzer));
            m_decisions.push_back(
                {origin, name,
                 fmt::format("read by ldmatrix.x{}{}", pattern->matrices, pattern->transposed ? ".trans" : "")});
        } else {
            append(out, loadElements(copy, registers, m_kernel.threadIndex, m_analyzer));
            m_decisions.push_back({origin, name, "read element by element",
                                   operand.isKMajor() || bytesOf(operand.type()) == 2
                                       ? "ldmatrix needs aligned rows of 16 bytes"
                                       : "ldmatrix transposes only 16-bit elements, and K is not the last dimension"});
        }
        return registers;
    }

    Decisions& m_decisions;
    BufferSet m_late;
    std::vector<Buffer> m_fragments;  // those in scope
};

Module lowerGemms(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](const Kernel& kernel) {
        const Kernel inRegisters = lowerTensorMemory(module, kernel, decisions);
        return GemmLowering(module, inRegisters, decisions).lowerKernel();
    });
}

}  // namespace

const Pass lowerGemmsPass{"lower-gemms", "Turns gemms into wgmma, mma.sync or tcgen05 instructions.", lowerGemms};

}  // namespace tilescope
