#include "app/session/verify/work.h"

#include <algorithm>
#include <cmath>

#include "core/ir/effects.h"
#include "core/ir/verify.h"
#include "core/ir/visit.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

constexpr std::int64_t mostCountedBlocks = 4096;
constexpr std::int64_t unknownTripCount = 1 << 20;  // taken for a loop whose length depends on the data

Block withGrid(const Block& body, const BlockIndex& grid, int smCount) {
    return mapExprs(body, [&](const Expr& expr) {
        if (expr->kind == ExprKind::GridDim) {
            return intImm(expr->type, grid.at(*asInt(expr->args[0])));
        }
        return expr->kind == ExprKind::SmCount && smCount > 0 ? intImm(expr->type, smCount) : expr;
    });
}

void bindBlock(const Kernel& kernel, const BlockIndex& block, Bindings& bindings) {
    for (std::size_t axis = 0; axis < block.size(); ++axis) {
        bindings[kernel.blockIndex[axis]] = block[axis];
    }
}

void bindLet(const Stmt& let, Bindings& bindings) {
    if (const std::optional<std::int64_t> value = evaluate(let->args[0], bindings)) {
        bindings[let->vars[0]] = *value;
    } else {
        bindings.erase(let->vars[0]);
    }
}

/// Only the gemms, and the statements that decide how often they run.
Block skeletonOf(const Block& body) {
    return mapStmts(body, [](const Stmt& stmt) {
        const bool matters = anyStmt({stmt}, [](const Stmt& inner) { return isCall(inner, Op::Gemm); });
        return matters || stmt->kind == StmtKind::Let ? Block{stmt} : Block{};
    });
}

/// NaN where the count depends on the data.
double flopsOf(const Block& skeleton, Bindings& bindings) {
    double flops = 0;
    for (const Stmt& stmt : skeleton) {
        if (stmt->kind == StmtKind::Let) {
            bindLet(stmt, bindings);
            continue;
        }
        if (isCall(stmt, Op::Gemm)) {
            const auto [m, n, k] = gemmShape(stmt);
            flops += 2 * static_cast<double>(m * n * k);
            continue;
        }
        const std::optional<std::int64_t> value = evaluate(stmt->args[0], bindings);
        if (roleOf(stmt)) {
            flops += flopsOf(stmt->body, bindings) + flopsOf(stmt->orElse, bindings);
        } else if (!value || stmt->kind == StmtKind::While) {
            return NAN;
        } else if (stmt->kind == StmtKind::If) {
            flops += flopsOf(*value != 0 ? stmt->body : stmt->orElse, bindings);
        } else if (anyStmt(stmt->body, [](const Stmt& inner) { return !inner->body.empty(); })) {
            for (std::int64_t step = 0; step < *value && !std::isnan(flops); ++step) {
                bindings[stmt->vars[0]] = step;
                flops += flopsOf(stmt->body, bindings);
            }
        } else {
            flops += static_cast<double>(std::max<std::int64_t>(*value, 0)) * flopsOf(stmt->body, bindings);
        }
    }
    return flops;
}

double flopsOf(const Kernel& kernel, const BlockIndex& grid, int smCount, Bindings bindings) {
    const Block skeleton = skeletonOf(withGrid(kernel.body, grid, smCount));
    const std::vector<BlockIndex> blocks = BlockSampler(grid).take(mostCountedBlocks);
    double flops = 0;
    for (const BlockIndex& block : blocks) {
        bindBlock(kernel, block, bindings);
        flops += flopsOf(skeleton, bindings);
    }
    return blocks.empty() ? 0 : flops / static_cast<double>(blocks.size()) * grid[0] * grid[1] * grid[2];
}

/// schedule-blocks binds the source's block indices, under their own names, once for each tile.
class TileFinder {
public:
    TileFinder(const Kernel& before, Bindings bindings) : m_before(before), m_bindings(std::move(bindings)) {}

    bool find(const Block& block, BlockIndex tile, std::vector<BlockIndex>& tiles) {
        bool located = false;
        for (const Stmt& stmt : block) {
            if (stmt->kind == StmtKind::Let) {
                bindLet(stmt, m_bindings);
                if (const std::optional<std::size_t> axis = axisOf(stmt); axis && m_bindings.contains(stmt->vars[0])) {
                    tile[*axis] = m_bindings[stmt->vars[0]];
                    located = true;
                }
            } else if (!located && anyStmt(stmt->body, [&](const Stmt& inner) { return axisOf(inner).has_value(); })) {
                const bool loops = stmt->kind == StmtKind::For;
                const std::int64_t steps = loops ? evaluate(stmt->args[0], m_bindings).value_or(0) : 1;
                for (std::int64_t step = 0; step < steps; ++step) {
                    m_bindings[loops ? stmt->vars[0] : Var()] = step;
                    find(stmt->body, tile, tiles);
                }
                return true;
            }
        }
        if (located) {
            tiles.push_back(tile);
        }
        return located;
    }

private:
    std::optional<std::size_t> axisOf(const Stmt& stmt) const {
        for (std::size_t axis = 0; axis < m_before.blockIndex.size(); ++axis) {
            if (stmt->kind == StmtKind::Let && stmt->origin.span == m_before.origin.span &&
                stmt->vars[0]->name == m_before.blockIndex[axis]->name) {
                return axis;
            }
        }
        return std::nullopt;
    }

    const Kernel& m_before;
    Bindings m_bindings;
};

/// The variables of a block in its first iterations and thread, and in its last.
using Extremes = std::array<Bindings, 2>;

struct IndexRange {
    std::int64_t begin = INT64_MIN;
    std::int64_t end = INT64_MAX;
};

/// `elements` are sorted.
bool covers(const Expr& place, const Extremes& ends, std::span<const Shape> elements) {
    const Exprs extents = extentsOf(place);
    std::vector<IndexRange> box(extents.size());
    for (std::size_t dim = 0; dim < box.size(); ++dim) {
        const auto first = evaluate(place->args[dim], ends[0]);
        const auto last = evaluate(place->args[dim], ends[1]);
        if (const auto extent = evaluate(extents[dim], ends[1]); first && last && extent) {
            box[dim] = {std::min(*first, *last), std::max(*first, *last) + *extent};
        }
    }
    if (!box.empty()) {
        const auto row = [](const Shape& element) { return element.front(); };
        elements = {std::ranges::lower_bound(elements, box[0].begin, {}, row),
                    std::ranges::lower_bound(elements, box[0].end, {}, row)};
    }
    const auto within = [](std::int64_t index, IndexRange range) { return index >= range.begin && index < range.end; };
    return std::ranges::any_of(elements,
                               [&](const Shape& element) { return std::ranges::equal(element, box, within); });
}

bool mayWrite(const Block& block, const Buffer& tensor, const std::vector<Shape>& elements, Extremes& ends) {
    return std::ranges::any_of(block, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Let) {
            bindLet(stmt, ends[0]);
            bindLet(stmt, ends[1]);
            return false;
        }
        for (std::size_t var = 0; var < stmt->vars.size(); ++var) {
            ends[0][stmt->vars[var]] = 0;
            ends[1][stmt->vars[var]] = evaluate(stmt->args[var], ends[1]).value_or(unknownTripCount) - 1;
        }
        const auto hits = [&](const Access& access) {
            return access.writes && storageOf(access.buffer()) == tensor &&
                   (access.buffer() != tensor || covers(access.place, ends, elements));
        };
        return std::ranges::any_of(ownAccesses(stmt), hits) || mayWrite(stmt->body, tensor, elements, ends) ||
               mayWrite(stmt->orElse, tensor, elements, ends);
    });
}

}  // namespace

std::vector<BlockIndex> blocksWriting(const Module& source, const BoundCall& call, const Buffer& tensor,
                                      std::vector<Shape> elements, std::vector<BlockIndex> candidates) {
    std::ranges::sort(elements);
    const Kernel& kernel = source.kernels.at(0);
    const Block stores = mapStmts(kernel.body, [&](const Stmt& stmt) {
        return stmt->kind == StmtKind::Let || writes({stmt}, tensor) ? Block{stmt} : Block{};
    });
    Extremes ends{scalarBindings(source, call), scalarBindings(source, call)};
    ends[0][kernel.threadIndex] = 0;
    ends[1][kernel.threadIndex] = kernel.threads - 1;
    std::erase_if(candidates, [&](const BlockIndex& block) {
        bindBlock(kernel, block, ends[0]);
        bindBlock(kernel, block, ends[1]);
        return !mayWrite(stores, tensor, elements, ends);
    });
    return candidates;
}

Work workOf(const Module& source, const BoundCall& call) {
    Work work;
    for (std::size_t kernel = 0; kernel < source.kernels.size(); ++kernel) {
        work.flops += flopsOf(source.kernels[kernel], call.grids[kernel], call.smCount, scalarBindings(source, call));
    }
    work.flops = std::isnan(work.flops) ? 0 : work.flops;
    const std::vector<ParamUse> uses = paramUses(source);
    for (std::size_t param = 0; param < uses.size(); ++param) {
        if (const auto* tensor = std::get_if<TensorRef>(&call.values[param])) {
            const std::int64_t bytes = product(tensor->shape) * bytesOf(tensor->type);
            work.bytes += static_cast<double>(bytes * (uses[param].read + uses[param].written));
        }
    }
    return work;
}

std::vector<BlockIndex> sourceBlocksOf(const Kernel& before, const Module& after, std::size_t kernel,
                                       const BoundCall& call, const std::vector<BlockIndex>& launched) {
    const Block body = withGrid(after.kernels[kernel].body, call.grids[kernel], call.smCount);
    std::vector<BlockIndex> tiles;
    for (const BlockIndex& block : launched) {
        Bindings bindings = scalarBindings(after, call);
        bindBlock(after.kernels[kernel], block, bindings);
        if (!TileFinder(before, std::move(bindings)).find(body, block, tiles)) {
            tiles.push_back(block);
        }
    }
    return tiles;
}

Module withSmCount(Module module, int smCount) {
    const auto fix = [&](const Expr& expr) {
        return expr->kind == ExprKind::SmCount ? intImm(expr->type, smCount) : expr;
    };
    for (Kernel& kernel : module.kernels) {
        kernel.body = mapExprs(kernel.body, fix);
        for (Expr& extent : kernel.grid) {
            extent = mapExprs(extent, fix);
        }
    }
    return module;
}

Module withOnlyBlocks(Module source, const BlockIndex& grid, const std::vector<BlockIndex>& blocks) {
    Kernel& kernel = source.kernels.at(0);
    const Var chosen = makeVar("sampled_block");
    Block body;
    for (std::size_t axis = 0; axis < grid.size(); ++axis) {
        Expr index = blocks.front()[axis];
        for (std::int64_t position = 1; position < std::ssize(blocks); ++position) {
            index = select(eq(chosen, position), blocks[position][axis], index);
        }
        body.push_back(makeLet(kernel.origin, kernel.blockIndex[axis], index));
    }
    append(body, withGrid(kernel.body, grid, 0));
    kernel.body = std::move(body);
    kernel.blockIndex = {chosen, makeVar("block_y"), makeVar("block_z")};
    kernel.grid = {std::int64_t{std::ssize(blocks)}, 1, 1};
    return numberStatements(std::move(source), {});
}

}  // namespace tilescope
