#include "tests/lowering/random_kernel.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "tests/lowering/kernel_writer.h"

namespace tilescope {
namespace {

using namespace writing;

/// Back into the range of tiles, by a step that any wrong operand changes.
std::string wrapped(const std::string& value) {
    return format("int32({}) % 13 - 6", value);
}

class Generator : KernelWriter {
public:
    explicit Generator(std::uint64_t seed) : KernelWriter(seed) {
        m_withGemm = oneIn(3);
        m_threads = m_withGemm ? pick({64, 128, 128, 256}) : pick({32, 64, 72, 96, 128, 128, 192, 256, 384, 576});
        m_rows = m_withGemm ? pick({32, 64, 64, 128}) : pick({1, 3, 4, 8, 12, 16, 24, 37, 64, 72});
        m_columns = m_withGemm ? pick({16, 32, 48, 64}) : pick({2, 7, 8, 16, 32, 40, 48, 64, 72, 96, 128});
        m_columns = !m_withGemm && m_rows <= 8 && oneIn(3) ? pick({192, 256, 576}) : m_columns;
    }

    RandomKernel generate() {
        m_withGemm ? multiply() : static_cast<void>(load({m_rows, m_columns}));
        for (int steps = 2 + below(4); steps > 0; --steps) {
            step();
        }
        for (const RandomTile& tile : m_tiles) {
            if (&tile == &m_tiles.back() || !oneIn(3)) {
                store(tile);
            }
        }
        return finish();
    }

private:
    std::string anyType() { return pick({"float32", "float32", "float16", "int32", "int8", "bfloat16", "int64"}); }
    std::string anyScope() { return oneIn(4) ? "shared" : "fragment"; }
    RandomTile anyTile() { return oneIn(2) ? m_tiles.back() : m_tiles[below(m_tiles.size())]; }

    Extents anyShape() {
        return pick<Extents>({{m_rows, m_columns},
                              {m_rows, m_columns},
                              {m_rows, m_columns},
                              {m_columns, m_rows},
                              {m_rows},
                              {m_columns},
                              {1},
                              {2, m_rows, std::min(m_columns, 16)}});
    }

    /// The block's tile of a tensor. `shift` moves it along `dim`.
    static std::string window(const std::string& tensor, const Extents& shape, std::size_t dim = 0,
                              const std::string& shift = "0") {
        Strings parts{"bx"};
        for (std::size_t i = 0; i < shape.size(); ++i) {
            parts.push_back(format("{}:+{}", i == dim ? shift : "0", shape[i]));
        }
        return format("{}[{}]", tensor, joined(parts));
    }

    RandomTile load(const Extents& shape) {
        const RandomTile tile = declare(anyScope(), anyType(), shape);
        const std::string source = tensor("In", oneIn(3) ? anyType() : tile.type, shape);
        if (oneIn(8)) {
            line(format("fill({}, {})", tile.name, below(13) - 6));
        } else if (oneIn(4)) {
            parallel(shape, [&](const Strings& at) {
                line(format("{0}[{1}] = {2}[bx, {1}]", tile.name, joined(at), source));
            });
        } else {
            line(format("copy({}, {})",
                        window(source, shape, shape.size() - 1, pick({"0", "0", "0", "-1", "bx * 4", "bx"})),
                        tile.name));
        }
        m_tiles.push_back(tile);
        return tile;
    }

    void store(const RandomTile& tile) {
        const std::string target = tensor("Out", oneIn(3) ? anyType() : tile.type, tile.shape);
        if (oneIn(4)) {
            parallel(
                tile.shape,
                [&](const Strings& at) {
                    maybeGuarded(at, tile.shape,
                                 [&] { line(format("{0}[bx, {1}] = {2}[{1}]", target, joined(at), tile.name)); });
                },
                true);
        } else {
            line(format("copy({}, {})", tile.name, window(target, tile.shape)));
        }
    }

    std::string condition(const Strings& vars, const Extents& shape) {
        const int dim = below(vars.size());
        const int limit = below(shape[dim] + 1);
        return pick({format("{} < {}", vars[dim], limit), format("{} >= {}", vars[dim], limit / 8 * 8),
                     format("{} % 3 != bx", vars[dim]), format("{} <= {} + bx", vars.front(), vars.back())});
    }

    void maybeGuarded(const Strings& vars, const Extents& shape, const std::function<void()>& body) {
        oneIn(3) ? nested("if " + condition(vars, shape), body) : body();
    }

    /// An index below `extent`: mostly a loop variable of that extent, as real kernels have it.
    std::string indexBelow(int extent, const Strings& vars, const Extents& shape, std::vector<bool>& taken) {
        for (std::size_t dim = 0; dim < vars.size(); ++dim) {
            if (shape[dim] == extent && !taken[dim] && !oneIn(6)) {
                taken[dim] = true;
                return vars[dim];
            }
        }
        const std::string& var = vars[below(vars.size())];
        return format(
            "({}) % {}",
            pick({var, var, var + " // 2", var + " // 8", var + " * 2 + 1", var + " + 8", "-1 - " + var, var + " ^ 1",
                  std::to_string(below(extent)), var + " + bx", m_counter, var + " + " + m_counter}),
            extent);
    }

    std::string elementOf(const RandomTile& tile, const Strings& vars, const Extents& shape) {
        std::vector<bool> taken(vars.size());
        Strings indices;
        for (const int extent : tile.shape) {
            indices.push_back(indexBelow(extent, vars, shape, taken));
        }
        return format("int32({}[{}])", tile.name, joined(indices));
    }

    /// A value for an iteration, from tiles other than `written`.
    std::string value(const Strings& vars, const Extents& shape, const RandomTile& written) {
        std::string sum = pick<std::string>({vars.front(), "bx", "1", vars.back() + " * 3"});
        for (int terms = 1 + below(2); terms > 0; --terms) {
            const RandomTile tile = anyTile();
            if (tile.storage == written.storage) {
                continue;
            }
            std::string term = elementOf(tile, vars, shape);
            if (tile.shape.size() == 1 && oneIn(4)) {
                term = format("int32({}[{} % {}])", tile.name, term, tile.shape[0]);
            }
            sum += oneIn(6) ? format(" + ({} if {} else 2)", term, condition(vars, shape))
                            : format(" + {} * {}", term, 1 + below(3));
        }
        return sum;
    }

    void compute() {
        const RandomTile tile = declare(anyScope(), anyType(), oneIn(2) ? anyTile().shape : anyShape());
        parallel(
            tile.shape,
            [&](const Strings& at) {
                line(format("{}[{}] = {}", tile.name, joined(at), wrapped(value(at, tile.shape, tile))));
            },
            tile.scope == "shared");
        m_tiles.push_back(tile);
    }

    /// In place, on all of a tile or on a box of it, and sometimes with a serial loop or an atomic in each iteration.
    void update() {
        const RandomTile tile = anyTile();
        Extents box = tile.shape;
        const int dim = below(box.size());
        box[dim] = oneIn(3) ? std::max(1, pick({box[dim] / 2, 1 + below(box[dim])})) : box[dim];
        const int start = oneIn(2) ? tile.shape[dim] - box[dim] : 0;
        parallel(box, [&](const Strings& vars) {
            Strings at = vars;
            at[dim] += start == 0 ? "" : format(" + {}", start);
            const std::string element = format("{}[{}]", tile.name, joined(at));
            const auto assign = [&] {
                line(format("{} = {}", element, wrapped(format("int32({}) + {}", element, value(vars, box, tile)))));
            };
            maybeGuarded(vars, box, [&] { oneIn(5) ? repeat(assign) : assign(); });
            if (oneIn(5)) {
                line(format("atomic({}[bx, {} // 2], int32({}), kind=\"add\")", tensor("Sum", "int32", {box[0]}),
                            vars[0], element));
            } else if (oneIn(8)) {
                const std::string cell = format("{}[bx, {}]", tensor("Both", "int32", box), joined(vars));
                line(format("{} = {}", element, wrapped(format("int32({}) + {}", element, cell))));
                line(format("{0} = {0} + int32({1})", cell, element));
            }
        });
    }

    void repeat(const std::function<void()>& body) {
        const std::string outer = std::exchange(m_counter, fresh("k"));
        nested(format("for {} in range({})", m_counter, pick({"2", "3", "bx + 1"})), body);
        m_counter = outer;
    }

    void wrapInPlace(const RandomTile& tile) {
        parallel(tile.shape, [&](const Strings& at) {
            const std::string element = format("{}[{}]", tile.name, joined(at));
            line(format("{} = {}", element, wrapped(element)));
        });
    }

    static std::string boxOf(const RandomTile& tile, const Extents& corner, const Extents& extents) {
        Strings parts;
        for (std::size_t dim = 0; dim < corner.size(); ++dim) {
            parts.push_back(format("{}:+{}", corner[dim], extents[dim]));
        }
        return format("{}[{}]", tile.name, joined(parts));
    }

    /// All of `tile`, or a box of it, whose extents are left in `extents`.
    std::string partOf(const RandomTile& tile, Extents& extents, int wholeOdds) {
        extents = tile.shape;
        Extents corner(extents.size());
        if (oneIn(wholeOdds)) {
            const int dim = below(extents.size());
            extents[dim] = std::max(1, pick({extents[dim] / 2, 1 + below(extents[dim])}));
            corner[dim] = pick({0, tile.shape[dim] - extents[dim]});
        }
        return boxOf(tile, corner, extents);
    }

    void reduce() {
        const RandomTile source = anyTile();
        Extents shape;
        const std::string part = partOf(source, shape, 5);
        const int dim = below(shape.size());
        if (shape.size() == 1 || oneIn(4)) {
            shape[dim] = 1;
        } else {
            shape.erase(shape.begin() + dim);
        }
        const std::string kind =
            pick({"sum", "sum", "sum", "max", "min", "abssum", "absmax", "bitand", "bitor", "bitxor"});
        const RandomTile result = declare(anyScope(), kind.starts_with("bit") || oneIn(3) ? "int32" : "float32", shape);
        const bool accumulates = oneIn(3);
        if (accumulates) {
            line(format("copy({}, {})", window(tensor("In", result.type, shape), shape), result.name));
        }
        line(format("reduce({}, {}, kind=\"{}\", dim={}, accumulate={:d})", part, result.name, kind, dim, accumulates));
        wrapInPlace(result);
        m_tiles.push_back(result);
    }

    void scan() {
        const RandomTile source = anyTile();
        const bool inPlace = source.type.ends_with("32") && oneIn(2);
        const RandomTile result = inPlace ? source : declare(anyScope(), pick({"float32", "int32"}), source.shape);
        line(format("scan({}, {}, kind=\"{}\", dim={}, reverse={})", source.name, result.name,
                    pick({"sum", "sum", "max"}), below(source.shape.size()), below(2)));
        wrapInPlace(result);
        m_tiles.push_back(result);
    }

    void copyPart() {
        const RandomTile source = anyTile();
        Extents shape;
        const std::string part = partOf(source, shape, 2);
        const RandomTile result = declare(anyScope(), anyType(), shape);
        line(format("copy({}, {})", part, result.name));
        m_tiles.push_back(result);
    }

    void view() {
        RandomTile tile = anyTile();
        const int last = tile.shape.back();
        const int group = std::gcd(last, pick({2, 4, 8, 12, 32}));
        if (tile.shape.size() > 1 && oneIn(3)) {
            tile.shape.pop_back();
            tile.shape.back() *= last;
        } else {
            tile.shape.back() /= group;
            tile.shape.push_back(group);
        }
        tile.name = fresh("v");
        m_declarations += format("    {} = {}({}, {}, base={})\n", tile.name, tile.scope, tile.type,
                                 tupleOf(tile.shape), tile.storage);
        m_tiles.push_back(tile);
    }

    /// Code outside Parallel loops, under conditions on the thread.
    void perThread() {
        const RandomTile tile = anyTile();
        Strings at;
        Strings fixed;
        for (const int extent : tile.shape) {
            at.push_back(format("{} % {}", pick({"tid", "tid // 4", "bx", "1"}), extent));
            fixed.push_back(std::to_string(below(extent)));
        }
        const std::string element = format("{}[{}]", tile.name, joined(fixed));
        const std::string bump = format("{} = {}", element, wrapped(element + " + 2"));
        if (oneIn(2)) {
            nested(format("if tid >= {}", pick({0, 5, 32})), [&] {
                line(format("{}[bx, tid] = {}[{}]", tensor("Out", "float32", {m_threads}), tile.name, joined(at)));
            });
        } else if (oneIn(2) &&
                   tile.shape.back() > 1) {  // else the index is one constant, and names the thread's own copy
            fixed.back() = "tid";
            nested(format("if tid < {}", tile.shape.back()),
                   [&] { line(format("{}[{}] = {}", tile.name, joined(fixed), wrapped("tid + bx"))); });
        } else if (tile.scope == "fragment") {
            line(bump);
        } else {
            nested(format("if tid == {}", below(m_threads)), [&] { line(bump); });
        }
    }

    /// A loop or a copy whose extent is known only at run time.
    void partlyAtRunTime() {
        const RandomTile tile = anyTile();
        Strings extents;
        Strings vars;
        for (const int extent : tile.shape) {
            extents.push_back(oneIn(2) ? format("max({} - bx * {}, 0)", extent, 1 + below(5)) : std::to_string(extent));
            vars.push_back(fresh("i"));
        }
        const std::string box = format("0:+{}", fmt::join(extents, ", 0:+"));
        if (oneIn(3)) {
            line(format("copy({}[bx, {}], {}[{}])", tensor("In", tile.type, tile.shape), box, tile.name, box));
        } else if (oneIn(2)) {
            line(format("copy({}[{}], {}[bx, {}])", tile.name, box, tensor("Out", tile.type, tile.shape), box));
        } else {
            nested(format("for {} in parallel({})", joined(vars), joined(extents)), [&] {
                line(format("{}[bx, {}] = {}", tensor("Out", anyType(), tile.shape), joined(vars),
                            wrapped(value(vars, tile.shape, {}))));
            });
        }
    }

    /// From tensors straight to tensors, in a Parallel loop or in each thread's own vectorized one.
    void stream() {
        const auto statements = [&](const Strings& at, const Extents& shape) {
            for (int count = 1 + below(2); count > 0; --count) {
                Strings from = at;
                from.back() += pick({"", "", "", " // 2", " + 8", " - 2", " + bx"});
                const std::string source = format("{}[bx, {}]", tensor("In", anyType(), shape), joined(from));
                const std::string target = format("{}[bx, {}]", tensor("Out", anyType(), shape), joined(at));
                const std::string result = pick({source, format("{} if {} else 0", source, condition(at, shape)),
                                                 wrapped(format("int32({}) + int32({})", source, target))});
                maybeGuarded(at, shape, [&] { line(format("{} = {}", target, result)); });
            }
        };
        if (oneIn(2)) {
            const Extents shape = anyShape();
            parallel(shape, [&](const Strings& at) { statements(at, shape); }, true);
            return;
        }
        const int width = pick({2, 4, 6, 8, 16});
        const std::string lane = fresh("i");
        nested(format("for {} in vectorized({})", lane, width), [&] {
            const std::string position = fresh("p");
            line(format("{}: int32 = tid * {} + {}", position, width, lane));
            statements({position}, {m_threads * width});
        });
    }

    void inRole() {
        const int begin = 32 * below(m_threads / 32);
        nested(format("if threads({}, {})", begin, pick({begin + 32, m_threads})), [&] { update(); });
    }

    /// Loads a stage in each iteration, and folds it into a tile.
    void pipeline() {
        const RandomTile total = anyTile();
        const RandomTile stage = declare("shared", anyType(), total.shape);
        Extents whole = total.shape;
        whole.back() *= 4;
        const std::string source = tensor("In", stage.type, whole);
        const std::string k = fresh("k");
        nested(format("for {} in pipelined({}, num_stages={})", k, pick({"1", "4", "bx * 3", "bx + 2"}), below(4)),
               [&] {
                   line(format("copy({}, {})",
                               window(source, total.shape, whole.size() - 1, format("{} * {}", k, total.shape.back())),
                               stage.name));
                   parallel(total.shape, [&](const Strings& at) {
                       const std::string element = format("{}[{}]", total.name, joined(at));
                       line(format("{} = {}", element,
                                   wrapped(format("int32({}) * 2 + {}", element, elementOf(stage, at, total.shape)))));
                   });
               });
    }

    std::string policy() { return format("policy=\"{}\"", pick({"square", "full_row", "full_row", "full_col"})); }

    /// Operands from global memory, over a pipelined loop.
    void multiply() {
        const int depth = pick({16, 32, 64});
        const std::string type = pick({"float16", "float16", "bfloat16"});
        const bool transposeA = oneIn(4);
        const bool transposeB = oneIn(2);
        const RandomTile a = declare(oneIn(4) ? "fragment" : "shared", type,
                                     transposeA ? Extents{depth, m_rows} : Extents{m_rows, depth});
        const RandomTile b =
            declare("shared", type, transposeB ? Extents{m_columns, depth} : Extents{depth, m_columns});
        const RandomTile c = declare("fragment", "float32", {m_rows, m_columns});
        const std::string k = fresh("k");
        const auto loadOperand = [&](const RandomTile& operand, std::size_t along) {
            Extents whole = operand.shape;
            whole[along] *= 3;
            line(format("copy({}, {})",
                        window(tensor("In", type, whole), operand.shape, along, format("{} * {}", k, depth)),
                        operand.name));
        };
        line(format("fill({}, 1)", c.name));
        nested(format("for {} in pipelined({}, num_stages={})", k, pick({"1", "3", "bx + 1"}), below(4)), [&] {
            loadOperand(a, transposeA ? 0 : 1);
            loadOperand(b, transposeB ? 1 : 0);
            line(format("gemm({}, {}, {}, {}, transpose_a={:d}, transpose_b={:d}, {})", a.name, b.name, c.name,
                        oneIn(3) ? k + " == 0" : "False", transposeA, transposeB, policy()));
        });
        wrapInPlace(c);
        m_tiles.push_back(c);
    }

    /// Sixteen of the inner dimension at a time, or sixteen columns of the result.
    void multiplyInSlices(const RandomTile& a, const RandomTile& b, const RandomTile& c, bool clears) {
        const std::string k = fresh("k");
        const std::string rows = format("0:+{}, {} * 16:+16", m_rows, k);
        nested(format("for {} in range({})", k, m_columns / 16), [&] {
            if (oneIn(2)) {
                line(format("gemm({}[{}], {}[{} * 16:+16, 0:+{}], {}, {}, {})", a.name, rows, b.name, k, m_columns,
                            c.name, clears ? k + " == 0" : "False", policy()));
            } else {
                line(format("gemm({}, {}[0:+{}, {} * 16:+16], {}[{}], {}, {})", a.name, b.name, m_columns, k, c.name,
                            rows, clears ? "True" : "False", policy()));
            }
        });
    }

    /// A tile that is already there as the first operand, and sometimes one as the accumulator.
    void multiplyAgain() {
        const RandomTile source = anyTile();
        if (source.shape != Extents{m_rows, m_columns}) {
            return;
        }
        const RandomTile a = source.type == "float16" ? source : declare(anyScope(), "float16", source.shape);
        if (a.name != source.name) {
            line(format("copy({}, {})", source.name, a.name));
        }
        const RandomTile b = declare("shared", "float16", {m_columns, m_columns});
        line(format("copy({}, {})", window(tensor("In", b.type, b.shape), b.shape), b.name));
        const bool accumulates = source.type == "float32" && source.scope == "fragment" && oneIn(2);
        const RandomTile c = accumulates ? source : declare("fragment", "float32", source.shape);
        if (oneIn(2)) {
            line(format("gemm({}, {}, {}, {}, {})", a.name, b.name, c.name, accumulates ? "False" : "True", policy()));
        } else {
            multiplyInSlices(a, b, c, !accumulates);
        }
        wrapInPlace(c);
        m_tiles.push_back(c);
    }

    void step() {
        switch (below(m_withGemm ? 20 : 17)) {
            case 0: load(anyShape()); break;
            case 1:
            case 2:
            case 3: compute(); break;
            case 4:
            case 5: update(); break;
            case 6:
            case 7: reduce(); break;
            case 8: scan(); break;
            case 9: copyPart(); break;
            case 10: view(); break;
            case 11: perThread(); break;
            case 12: oneIn(2) ? inRole() : repeat([&] { update(); }); break;
            case 13: pipeline(); break;
            case 14: partlyAtRunTime(); break;
            case 15:
            case 16: stream(); break;
            default: multiplyAgain();
        }
    }

    bool m_withGemm = false;
    int m_rows = 0;
    int m_columns = 0;
    std::string m_counter = "0";  // the variable of the innermost serial loop
    std::vector<RandomTile> m_tiles;
};

}  // namespace

RandomKernel randomKernel(std::uint64_t seed) {
    return Generator(seed).generate();
}

}  // namespace tilescope
