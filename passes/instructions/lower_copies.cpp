// Turns the copies that have hardware of their own into instructions: TMA, ldmatrix and stmatrix.
// Expects fragments with layouts. Leaves the other copies, and those of tensor memory for lower-gemms.

#include <algorithm>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "passes/instructions/instruction_rewriter.h"
#include "passes/instructions/matrix_copy.h"
#include "passes/instructions/tma_rules.h"
#include "passes/passes.h"

namespace tilescope {
namespace {

bool isTmaCopy(const Stmt& stmt) {
    return isCall(stmt, Op::Copy) && stmt->attrs.text("instruction") == "tma";
}

bool isSynchronousLoad(const Stmt& stmt) {
    return isTmaCopy(stmt) && Transfer::forTma(stmt).loads;
}

bool isAsynchronousLoad(const Stmt& stmt) {
    return isCall(stmt, Op::TmaCopy) && Transfer::forTma(stmt).loads;
}

std::int64_t bytesMovedBy(const Block& copies) {
    std::int64_t bytes = 0;
    for (const Stmt& copy : copies) {
        const Expr shared = Transfer::of(copy)->shared;
        bytes += elementCount(shared) * bytesOf(shared->buffer->type);
    }
    return bytes;
}

bool sameMap(const TensorMap& a, const TensorMap& b) {
    return a.tensor == b.tensor && a.type == b.type && same(a.shape, b.shape) && same(a.strides, b.strides) &&
           a.box == b.box && a.swizzleBytes == b.swizzleBytes;
}

class CopyLowering : public InstructionRewriter {
public:
    CopyLowering(const Module& module, const Kernel& kernel, std::vector<TensorMap>& maps, Decisions& decisions)
        : InstructionRewriter(module, kernel), m_maps(maps), m_decisions(decisions) {}

    Kernel run() {
        Kernel kernel = lowerKernel();
        if (!m_prefetches.empty()) {
            kernel.body.insert(kernel.body.begin(), makeIf(kernel.origin, eq(kernel.threadIndex, 0), m_prefetches));
        }
        return kernel;
    }

    /// Loads that stand together share one barrier, or one update of it. The last of them lowers all.
    Block rewriteBlock(const Block& block) override {
        for (auto first = block.begin(); first != block.end();) {
            const auto end = endOfBatch(first, block.end());
            for (auto member = first; member != end && end - first > 1; ++member) {
                m_batches[*member] = member + 1 == end ? Block(first, end) : Block{};
            }
            first = end;
        }
        return InstructionRewriter::rewriteBlock(block);
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        if (const auto batch = m_batches.extract(stmt)) {
            lowerLoads(batch.mapped(), out);
        } else if (isSynchronousLoad(stmt) || isAsynchronousLoad(stmt)) {
            lowerLoads({stmt}, out);
        } else if (isTmaCopy(stmt) || isCall(stmt, Op::TmaCopy)) {
            lowerStore(stmt, out);
        } else if (!isCall(stmt, Op::Copy) || !lowerMatrixCopy(stmt, out)) {
            InstructionRewriter::rewriteStmt(stmt, out);
        }
    }

private:
    using Position = Block::const_iterator;

    Position endOfBatch(Position first, Position end) const {
        auto next = first + 1;
        if (isSynchronousLoad(*first)) {
            const auto independent = [&](const Stmt& copy) {
                return std::none_of(first, next,
                                    [&](const Stmt& earlier) { return touches({copy}, earlier->args[1]->buffer); });
            };
            while (next != end && isSynchronousLoad(*next) && independent(*next)) {
                ++next;
            }
        } else if (isAsynchronousLoad(*first)) {
            const Exprs barrier = barrierOf(*first);
            while (next != end && isAsynchronousLoad(*next) && same(barrierOf(*next), barrier)) {
                ++next;
            }
            if (next != end && m_role.size() == 1 && isCall(*next, Op::MbarrierArrive) &&
                same((*next)->args, barrier)) {
                ++next;
            }
        }
        return next;
    }

    static Exprs barrierOf(const Stmt& load) {
        if (load->args.size() < 3) {
            fail("unsupported", load->origin.span, "a TMA load into {} needs a barrier", load->args[1]->buffer->name);
        }
        return {load->args[2]};
    }

    void lowerLoads(Block copies, Block& out) {
        if (copies.empty()) {
            return;
        }
        const Origin origin = copies.front()->origin;
        const bool arrives = isCall(copies.back(), Op::MbarrierArrive);
        if (arrives) {
            copies.pop_back();
        }
        // Every thread arrives on a barrier of our own, so none can fall a whole phase behind.
        const bool waits = isSynchronousLoad(copies.front());
        const Signal signal = waits
                                  ? makeSignal(origin, copies.front()->args[1]->buffer->name + "_loaded", m_role.size())
                                  : Signal{barrierOf(copies.front()).front(), {}};
        Block issue{makeCall(origin, arrives ? Op::MbarrierArriveExpectTx : Op::MbarrierExpectTx,
                             {signal.barrier, bytesMovedBy(copies)})};
        for (const Stmt& copy : copies) {
            append(issue, moveBoxes(copy, signal.barrier));
        }
        append(out, byFirstThread(origin, std::move(issue)));
        if (waits) {
            out.push_back(makeCall(origin, Op::MbarrierArrive, {signal.barrier}));
            append(out, signal.wait);
        }
    }

    void lowerStore(const Stmt& copy, Block& out) {
        Block issue = moveBoxes(copy, {});
        issue.push_back(makeCall(copy->origin, Op::TmaCommit));
        if (isCall(copy, Op::Copy)) {
            issue.push_back(makeCall(copy->origin, Op::TmaWait, {0}, Attrs().withFlag("read", !isRevisited(copy))));
        }
        append(out, byFirstThread(copy->origin, std::move(issue)));
    }

    /// Whether this block or another may come back to what a store writes, so that it must wait until that has landed.
    bool isRevisited(const Stmt& store) const {
        const Expr& tile = store->args[1];
        const auto other = [&](const Expr& place) {
            return place->buffer && place != tile && storageOf(place->buffer) == storageOf(tile->buffer);
        };
        const auto staysPut = [&](const Stmt& loop) { return repeatsCorner(loop, tile); };
        return anyExpr(m_kernel.body, other) || mayWaitForOtherBlocks(m_kernel) ||
               (!store->attrs.has("atomic") && std::ranges::any_of(m_loops, staysPut));
    }

    /// Whether two of the first iterations of `loop` can be seen to give `tile` one corner, as with `k // 2`.
    bool repeatsCorner(const Stmt& loop, const Expr& tile) const {
        constexpr std::int64_t mostTried = 16;
        if (loop->vars.empty()) {
            return true;
        }
        const Var& counter = loop->vars.front();
        std::vector<Exprs> corners;
        for (std::int64_t i = 0; i < std::min(asInt(loop->args[0]).value_or(mostTried), mostTried); ++i) {
            Exprs corner = cornerOf(tile);
            for (Expr& index : corner) {
                index = substitute(m_analyzer.expandLets(index), {{counter, intImm(counter->type, i)}});
            }
            if (std::ranges::any_of(corners, [&](const Exprs& earlier) { return same(earlier, corner); })) {
                return true;
            }
            corners.push_back(std::move(corner));
        }
        return false;
    }

    Block moveBoxes(const Stmt& copy, const Expr& barrier) {
        const Transfer transfer = *Transfer::of(copy);
        const Shape box = tmaBoxOf(transfer.shared);
        const Shape extents = *asShape(extentsOf(transfer.shared));
        const std::vector<int> dims = tileDims(transfer.shared);
        std::vector<std::pair<Var, std::int64_t>> loops;
        Exprs offsets;
        for (std::size_t position = 0; position < box.size(); ++position) {
            const std::int64_t count = extents[dims[position]] / box[position];
            if (count > 1) {
                loops.emplace_back(makeVar(position + 1 == box.size() ? "panel" : "part"), count);
            }
            offsets.push_back(count > 1 ? loops.back().first * box[position] : 0);
        }

        Exprs args{
            region(transfer.shared->buffer, indicesAt(transfer.shared, offsets), toExprs(boxIn(transfer.shared, box)))};
        if (transfer.loads) {
            args.push_back(barrier);
        }
        args.push_back(mapFor(copy, transfer, box));
        for (const Expr& index : indicesAt(transfer.global, offsets)) {
            args.push_back(cast(DType::Int32, index));
        }
        const Attrs attrs = copy->attrs.has("atomic") ? Attrs{{"atomic", copy->attrs.text("atomic")}} : Attrs{};
        Stmt move = makeCall(copy->origin, transfer.loads ? Op::TmaLoad : Op::TmaStore, std::move(args), attrs);
        std::ranges::reverse(loops);
        for (const auto& [index, count] : loops) {
            move = makeFor(copy->origin, index, count, {move}, LoopKind::Unrolled, Attrs().withFlag("independent"));
        }
        return {move};
    }

    /// `box`, with an extent of 1 for each dimension in which `tile` is a point.
    static Shape boxIn(const Expr& tile, const Shape& box) {
        Shape extents(tile->buffer->shape.size(), 1);
        const std::vector<int> dims = tileDims(tile);
        for (std::size_t position = 0; position < dims.size(); ++position) {
            extents[dims[position]] = box[position];
        }
        return extents;
    }

    Var mapFor(const Stmt& copy, const Transfer& transfer, const Shape& box) {
        const Buffer& tensor = transfer.global->buffer;
        const TensorMap wanted{.var = makeVar(tensor->name + "_map", DType::TensorMap),
                               .tensor = storageOf(tensor),
                               .type = tensor->type,
                               .shape = tensor->shape,
                               .strides = stridesOf(tensor),
                               .box = boxIn(transfer.global, box),
                               .swizzleBytes = hardwareSwizzleOf(transfer.shared->buffer).value_or(0)};
        const auto known = std::ranges::find_if(m_maps, [&](const TensorMap& map) { return sameMap(map, wanted); });
        Var map = known == m_maps.end() ? m_maps.emplace_back(wanted).var : known->var;
        if (!usesVar(m_prefetches, map)) {
            m_prefetches.push_back(makeCall(copy->origin, Op::PrefetchTensorMap, {map}));
        }
        return map;
    }

    bool lowerMatrixCopy(const Stmt& stmt, Block& out) {
        const bool loads = stmt->args[0]->buffer->scope == Scope::Shared;
        const Expr& shared = stmt->args[loads ? 0 : 1];
        const Expr& held = stmt->args[loads ? 1 : 0];
        const Buffer& fragment = held->buffer;
        const std::optional<Shape> extents = asShape(extentsOf(held));
        if (shared->buffer->scope != Scope::Shared || fragment->scope != Scope::Fragment || !fragment->layout ||
            !extents || stmt->attrs.has("atomic") || !(loads || targetOf(m_module.arch).hasTma) ||
            m_role.begin % warpSize != 0 || !overhangObstacle(shared, m_analyzer).empty() ||
            !overhangObstacle(held, m_analyzer).empty()) {
            return false;
        }
        const RegisterCopy copy{stmt->origin, shared, loads, *fragment->layout, cornerOf(held), *extents};
        const std::optional<MatrixPattern> pattern = matrixPatternOf(copy, m_kernel, m_analyzer);
        if (!pattern) {
            return false;
        }
        append(out, copyMatrices(copy, *pattern, registersOf(fragment), m_kernel.threadIndex, m_analyzer));
        m_decisions.push_back(
            {stmt->origin, fragment->name,
             fmt::format("{} {} by {}.x{}{}", loads ? "loaded from" : "stored to", shared->buffer->name,
                         loads ? "ldmatrix" : "stmatrix", pattern->matrices, pattern->transposed ? ".trans" : "")});
        return true;
    }

    std::vector<TensorMap>& m_maps;
    Decisions& m_decisions;
    std::unordered_map<Stmt, Block> m_batches;
    Block m_prefetches;
};

Module lowerCopies(const Module& module, Decisions& decisions) {
    std::vector<TensorMap> maps = module.tensorMaps;
    Module lowered =
        mapKernels(module, [&](const Kernel& kernel) { return CopyLowering(module, kernel, maps, decisions).run(); });
    lowered.tensorMaps = std::move(maps);
    return lowered;
}

}  // namespace

const Pass lowerCopiesPass{"lower-copies", "Turns tile copies into TMA, ldmatrix and stmatrix instructions.",
                           lowerCopies};

}  // namespace tilescope
