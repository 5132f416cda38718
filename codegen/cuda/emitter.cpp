#include "codegen/cuda/emitter.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/cuda/calls.h"
#include "codegen/cuda/names.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/jumps.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace cuda {
namespace {

constexpr std::size_t columnLimit = 120;
constexpr std::string_view indentation = "    ";

/// Tensors that a call allocates itself, and which therefore share memory with no other.
std::vector<bool> freshParams(const Module& module) {
    std::vector<bool> fresh;
    for (const Param& param : module.params) {
        fresh.push_back(param.kind != ParamKind::Argument);
    }
    for (const std::size_t output : outputParams(module)) {
        fresh[output] = true;
    }
    return fresh;
}

/// The largest shared buffer lives in the launch's dynamic shared memory, if the launch has any.
Buffer dynamicSharedBuffer(const Kernel& kernel) {
    Buffer largest;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Alloc && stmt->buffer->scope == Scope::Shared && !stmt->buffer->base &&
            (!largest || storageBytes(stmt->buffer) > storageBytes(largest))) {
            largest = stmt->buffer;
        }
    });
    return kernel.attrs.integer("shared_bytes") > 0 ? largest : nullptr;
}

bool hasCall(const Block& block, std::initializer_list<Op> ops) {
    return anyStmt(block, [&](const Stmt& stmt) {
        return stmt->kind == StmtKind::Call && std::ranges::find(ops, stmt->op) != ops.end();
    });
}

bool needsExactTarget(const Kernel& kernel) {
    return anyStmt(kernel.body, [](const Stmt& stmt) {
        return stmt->kind == StmtKind::Call && stmt->op >= Op::Wgmma && stmt->op != Op::FenceRegisters;
    });
}

/// What the kernel before this one could notice or change, and an exit, by which a thread would never wait for it.
bool reachesOutsideBlock(const Stmt& stmt) {
    return hasCall({stmt}, {Op::TmaLoad, Op::TmaStore, Op::Print, Op::Assert, Op::SyncGrid}) ||
           jumpsOut(stmt, StmtKind::Return) ||
           anyExpr({stmt}, [](const Expr& expr) { return expr->buffer && expr->buffer->scope == Scope::Global; });
}

/// A loop that only narrows floats, of which one instruction makes two. Left to pack two halves by itself, under a
/// condition, ptxas serialises the wgmmas that they come from.
bool convertsPairs(const Stmt& loop, const Target& target, const Analyzer& analyzer) {
    if (loop->loop != LoopKind::Unrolled || asInt(loop->args[0]).value_or(1) % 2 != 0 || loop->body.size() != 1 ||
        loop->body[0]->kind != StmtKind::Store) {
        return false;
    }
    const Expr& element = loop->body[0]->args[0];
    const Expr& value = loop->body[0]->args[1];
    const Buffer& result = element->buffer;
    if (!isNarrowFloat(result->type) || (isFp8(result->type) && !target.hasFp8) || result->scope != Scope::Local ||
        value->kind != ExprKind::Cast || value->args[0]->type != DType::Float32) {
        return false;
    }
    const Expr start = analyzer.simplify(analyzer.expandLets(offsetOf(result, element->args)) - loop->vars[0]);
    return !usesVar(start, loop->vars[0]) && analyzer.isMultipleOf(start, 2) && !involvesOtherLanes(value) &&
           !reads(loop->body, result);
}

/// True for the role by which the first thread of whole warps claims a slot ahead and loads it, and does nothing else.
bool refillsRing(const Stmt& stmt, ThreadRange outer, const Kernel& kernel) {
    const auto doesMore = [](const Stmt& part) {
        return part->kind != StmtKind::Let && !isLoop(part, LoopKind::Unrolled) && !isCall(part, Op::TmaLoad) &&
               !isCall(part, Op::MbarrierArriveExpectTx);
    };
    return roleOf(stmt) == ThreadRange{outer.begin, outer.begin + 1} && outer.begin % warpSize == 0 &&
           outer.size() >= warpSize && stmt->orElse.empty() && stmt->body.size() > 1 &&
           isCall(stmt->body.front(), Op::MbarrierWait) && stmt->body.front()->attrs.has("prefetches") &&
           !anyStmt({stmt->body.begin() + 1, stmt->body.end()}, doesMore) &&
           !anyExpr(stmt->body, [&](const Expr& expr) {
               return expr == kernel.threadIndex ||
                      (expr->kind == ExprKind::Load && expr->buffer->scope != Scope::Global);
           });
}

/// An array stays in registers only if unrolling makes all its indices constant.
bool walksRegisters(const Stmt& loop) {
    const auto trips = asInt(loop->args[0]);
    std::unordered_set<Var> dependent{loop->vars[0]};
    const auto varies = [&](const Expr& expr) {
        return anyExpr(expr, [&](const Expr& part) { return dependent.contains(part); });
    };
    forEachStmt(loop->body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Let && varies(stmt->args[0])) {
            dependent.insert(stmt->vars[0]);
        }
    });
    return trips && anyExpr(loop->body, [&](const Expr& expr) {
               return expr->buffer && expr->buffer->scope == Scope::Local && *trips <= product(shapeOf(expr->buffer)) &&
                      storageBytes(expr->buffer) <= 4 * (maxRegistersPerThread + 1) && varies(expr);
           });
}

class KernelPrinter {
public:
    KernelPrinter(const Module& module, const Kernel& kernel, Helpers& helpers, Listing& listing)
        : m_module(module),
          m_kernel(kernel),
          m_helpers(helpers),
          m_listing(listing),
          m_exprs(module, kernel, helpers),
          m_dynamicShared(dynamicSharedBuffer(kernel)),
          m_role{0, kernel.threads},
          m_origin(kernel.origin) {}

    void print(const std::string& name) {
        printLaunchComment();
        line(fmt::format("extern \"C\" __global__ void {}__launch_bounds__({})", clusterDims(), launchBounds()));
        printList(name, parameters(), " {");
        ++m_depth;
        if (needsExactTarget(m_kernel)) {
            line("require_exact_target();");
        }
        printIndices();
        const Block& body = m_kernel.body;
        const auto firstOutside = std::ranges::find_if(body, reachesOutsideBlock);
        printStatements({body.begin(), firstOutside});
        if (startsEarly()) {
            line("wait_for_previous_kernel();");
        }
        printStatements({firstOutside, body.end()});
        --m_depth;
        line("}");
    }

private:
    bool startsEarly() const { return m_kernel.attrs.flag("starts_early"); }

    void line(const std::string& text) {
        std::string indented;
        for (int level = 0; level < m_depth; ++level) {
            indented += indentation;
        }
        m_helpers.useMentioned(text);
        m_listing.add(indented + text, m_origin);
    }

    /// `head(items)tail`, on one line if that fits, and else with a line for each item.
    void printList(const std::string& head, const std::vector<std::string>& items, std::string_view tail) {
        const std::string whole = fmt::format("{}({}){}", head, fmt::join(items, ", "), tail);
        if (m_depth * indentation.size() + whole.size() <= columnLimit || items.size() < 2) {
            return line(whole);
        }
        line(head + "(");
        for (const std::string& item : items) {
            line(fmt::format("{}{}{}", indentation, item, &item == &items.back() ? fmt::format("){}", tail) : ","));
        }
    }

    void printLaunchComment() {
        line(fmt::format("// Launch with a grid of {}, {} threads and {} bytes of dynamic shared memory.",
                         oneLine(toString(Exprs(m_kernel.grid.begin(), m_kernel.grid.end()))), m_kernel.threads,
                         m_kernel.attrs.integer("shared_bytes")));
        if (startsEarly()) {
            line("// It may be launched with programmatic stream serialization.");
        }
        for (const std::size_t index : inputsOf(m_module, m_kernel).tensorMaps) {
            const TensorMap& map = m_module.tensorMaps[index];
            line(oneLine(fmt::format(
                "// {} tiles {}, as {} of shape {}, in boxes of {} with {}.", map.var->name, map.tensor->name,
                nameOf(map.type), toString(map.shape), toString(map.box),
                map.swizzleBytes == 0 ? "no swizzle" : fmt::format("a {}-byte swizzle", map.swizzleBytes))));
        }
    }

    static std::string oneLine(std::string_view text) {
        const std::string literal = stringLiteral(text);
        return literal.substr(1, literal.size() - 2);
    }

    std::string clusterDims() const {
        if (!hasClusters(m_kernel)) {
            return "";
        }
        if (const Target& target = targetOf(m_module.arch); !target.hasTma) {
            fail("unsupported", m_kernel.origin.span, "{} has no clusters", target.name);  // both came with Hopper
        }
        return fmt::format("__cluster_dims__({}, 1, 1) ", blocksPerCluster);
    }

    /// With no second bound, ptxas trades registers for occupancy as it sees fit, and ignores setmaxnreg.
    std::string launchBounds() const {
        const bool bounded =
            m_kernel.attrs.has("min_blocks") || hasCall(m_kernel.body, {Op::Mma, Op::Wgmma, Op::SetMaxRegisters});
        return bounded ? fmt::format("{}, {}", m_kernel.threads, m_kernel.attrs.integer("min_blocks", 1))
                       : std::to_string(m_kernel.threads);
    }

    /// A caller may pass one tensor twice, so a pointer is __restrict__ only if no write can reach its memory.
    /// The CUDA compiler may move a load through such a pointer above the wait for the previous kernel.
    std::vector<std::string> parameters() {
        Module alone = m_module;
        alone.kernels = {m_kernel};
        const std::vector<ParamUse> uses = paramUses(alone);
        const std::vector<bool> fresh = freshParams(m_module);
        bool writesCallersMemory = false;
        for (std::size_t index = 0; index < uses.size(); ++index) {
            writesCallersMemory = writesCallersMemory || (uses[index].written && !fresh[index]);
        }
        const KernelInputs inputs = inputsOf(m_module, m_kernel);
        std::vector<std::string> declarations;
        for (const std::size_t index : inputs.params) {
            const Param& param = m_module.params[index];
            if (!param.buffer) {
                declarations.push_back(fmt::format("{} {}", typeName(param.var->type), m_exprs.declare(param.var)));
                continue;
            }
            if (!uses[index].written) {
                m_readOnly.insert(param.buffer);
            }
            const bool restricted = !startsEarly() && !uses[index].written && (fresh[index] || !writesCallersMemory);
            declarations.push_back(fmt::format("{} {}{}", pointerType(param.buffer), restricted ? "__restrict__ " : "",
                                               m_exprs.declare(param.buffer)));
        }
        for (const std::size_t index : inputs.tensorMaps) {
            declarations.push_back("const __grid_constant__ TensorMap " +
                                   m_exprs.declare(m_module.tensorMaps[index].var));
        }
        return declarations;
    }

    std::string pointerType(const Buffer& buffer, std::string_view element = "") const {
        return fmt::format("{}{}*", m_readOnly.contains(storageOf(buffer)) ? "const " : "",
                           element.empty() ? typeName(buffer->type) : element);
    }

    void printIndices() {
        const auto declare = [&](const Var& var, std::string_view value) {
            line(fmt::format("const {} {} = {};", typeName(var->type), m_exprs.declare(var), value));
        };
        for (std::size_t axis = 0; axis < m_kernel.blockIndex.size(); ++axis) {
            if (usesVar(m_kernel.body, m_kernel.blockIndex[axis])) {
                declare(m_kernel.blockIndex[axis], fmt::format("blockIdx.{}", "xyz"[axis]));
            }
        }
        declare(m_kernel.threadIndex, "threadIdx.x");
        // Launch bounds do not tell the optimiser this, and without it every guard of an unrolled loop stays a branch.
        line(fmt::format("__builtin_assume(threadIdx.x < {});", m_kernel.threads));
        if (m_kernel.threads % warpSize == 0 && hasCall(m_kernel.body, {Op::Wgmma, Op::TcMma})) {
            declare(m_exprs.useWarpIndex(), "warp_index()");  // their descriptors go in uniform registers
        }
    }

    void printStatements(const Block& block) {
        const Origin outer = m_origin;
        for (const Stmt& stmt : block) {
            m_origin = stmt->origin;
            try {
                printStatement(stmt);
            } catch (const CompileError& error) {
                throw error.placedAt(stmt->origin.span);
            }
        }
        m_origin = outer;
    }

    void printBody(const Block& block) {
        ++m_depth;
        m_exprs.names().enterScope();
        printStatements(block);
        m_exprs.names().leaveScope();
        --m_depth;
    }

    void printBodyWhere(const Expr& condition, const Block& block) {
        const Analyzer::Scope facts(m_exprs.ranges());
        if (isPure(condition)) {
            m_exprs.ranges().assume(condition);
        }
        printBody(block);
    }

    void printStatement(const Stmt& stmt) {
        switch (stmt->kind) {
            case StmtKind::Let: return printLet(stmt->vars[0], stmt->args[0]);
            case StmtKind::Store:
                return line(fmt::format("{} = {};", m_exprs.element(stmt->args[0]), m_exprs.text(stmt->args[1])));
            case StmtKind::Alloc: return printAlloc(stmt);
            case StmtKind::Call: return printCallStatement(stmt);
            case StmtKind::If: return printIf(stmt, "if");
            case StmtKind::For: return printFor(stmt);
            case StmtKind::While:
                line(fmt::format("while ({}) {{", m_exprs.text(stmt->args[0])));
                printBody(stmt->body);
                return line("}");
            case StmtKind::Break: return line("break;");
            case StmtKind::Continue: return line("continue;");
            case StmtKind::Return: return line("return;");
        }
    }

    void printLet(const Var& var, const Expr& value) {
        const std::string text = m_exprs.text(value);
        line(fmt::format("const {} {} = {};", typeName(var->type), m_exprs.declare(var), text));
        m_exprs.ranges().bindValue(var, value);
    }

    void printCallStatement(const Stmt& call) {
        if (call->op == Op::SyncThreads && m_role.size() != m_kernel.threads) {
            fail("unsupported", {}, "this barrier of a role has not been lowered to a named barrier");
        }
        for (const CallCode& code : printCall(call, targetOf(m_module.arch), m_exprs, m_helpers)) {
            printList(code.function, code.arguments, ";");
        }
    }

    void printAlloc(const Stmt& alloc) {
        const Buffer& buffer = alloc->buffer;
        const Scope scope = storageOf(buffer)->scope;
        if (scope == Scope::Fragment || scope == Scope::Tensor || (scope == Scope::Global && !buffer->base) ||
            alloc->attrs.has("arrivals")) {
            fail("unsupported", {}, "the {} buffer '{}' has not been lowered", nameOf(scope), buffer->name);
        }
        if (buffer->base) {
            return printView(buffer, alloc->args[0]);
        }
        const std::string declarator = fmt::format("{} {}", typeName(buffer->type), m_exprs.declare(buffer));
        const std::int64_t count = storageBytes(buffer) / bytesOf(buffer->type);
        if (buffer == m_dynamicShared) {
            line(fmt::format("extern __shared__ __align__({}) {}[];", buffer->alignment, declarator));
        } else if (scope == Scope::Shared) {
            line(fmt::format("__shared__ __align__({}) {}[{}];", buffer->alignment, declarator, count));
        } else if (buffer->shape.empty()) {
            line(declarator + ";");
        } else {
            line(fmt::format("__align__({}) {}[{}];", buffer->alignment, declarator, count));
        }
    }

    void printView(const Buffer& view, const Expr& byteOffset) {
        std::string start = m_exprs.start(view->base);
        if (!isInt(byteOffset, 0)) {
            if (bytesOf(view->base->type) != 1) {
                start = fmt::format("reinterpret_cast<{}>({})", pointerType(view, "char"), start);
            }
            start = fmt::format("&{}[{}]", start, m_exprs.text(byteOffset));
        }
        line(fmt::format("{0} const {1} = reinterpret_cast<{0}>({2});", pointerType(view), m_exprs.declare(view),
                         start));
    }

    /// Any lane can refill a ring. If one lane alone waited for the slot, ptxas would take the loop around it to be
    /// divergent, and keep its descriptors out of uniform registers.
    void printRefill(const Stmt& role) {
        const int first = roleOf(role)->begin;
        line(fmt::format("if ({}) {{", m_exprs.text(intrinsic(ExprKind::InThreads, {first, first + warpSize}))));
        printBody({role->body.front()});
        m_origin = role->origin;
        ++m_depth;
        line("if (elect_one()) {");
        printBody({role->body.begin() + 1, role->body.end()});
        line("}");
        --m_depth;
        line("}");
    }

    void printIf(const Stmt& stmt, std::string_view keyword) {
        if (keyword == "if" && refillsRing(stmt, m_role, m_kernel)) {
            return printRefill(stmt);
        }
        line(fmt::format("{} ({}) {{", keyword, m_exprs.text(stmt->args[0])));
        const ThreadRange outer = std::exchange(m_role, roleOf(stmt).value_or(m_role));
        const Var& thread = m_kernel.threadIndex;
        printBodyWhere(roleOf(stmt) ? both(ge(thread, m_role.begin), lt(thread, m_role.end)) : stmt->args[0],
                       stmt->body);
        m_role = outer;
        if (stmt->orElse.size() == 1 && stmt->orElse[0]->kind == StmtKind::If) {
            m_origin = stmt->orElse[0]->origin;
            return printIf(stmt->orElse[0], "} else if");
        }
        if (!stmt->orElse.empty()) {
            line("} else {");
            printBody(stmt->orElse);
        }
        line("}");
    }

    void printFor(const Stmt& loop) {
        if (loop->loop == LoopKind::Parallel) {
            fail("unsupported", {}, "this parallel loop has not been shared among the threads");
        }
        const Var& var = loop->vars[0];
        const Expr& extent = loop->args[0];
        m_exprs.names().enterScope();
        const std::string& name = m_exprs.declare(var);
        std::string start = fmt::format("{} {} = 0", typeName(var->type), name);
        const Expr end = isPure(extent) ? extent : makeVar(var->name + "_end", var->type);
        if (end != extent) {
            start += fmt::format(", {} = {}", m_exprs.declare(end), m_exprs.text(extent));
        }
        if (loop->loop == LoopKind::Unrolled || loop->loop == LoopKind::Vectorized || walksRegisters(loop)) {
            line("#pragma unroll");
            m_exprs.markUnrolled(var);
        } else if (hasCall(loop->body, {Op::MbarrierWait, Op::CpAsyncWait, Op::WgmmaWait})) {
            line("#pragma unroll 1");  // copies of a pipeline's body only make it slower to compile
        }
        const std::string condition = m_exprs.text(lt(var, end));
        const bool inPairs = convertsPairs(loop, targetOf(m_module.arch), m_exprs.ranges());
        line(fmt::format("for ({}; {}; {}) {{", start, condition, inPairs ? name + " += 2" : "++" + name));
        m_exprs.ranges().bindLoop(var, extent);
        if (inPairs) {
            printPair(loop->body[0], var);
        } else {
            printBody(loop->body);
        }
        m_exprs.names().leaveScope();
        line("}");
    }

    void printPair(const Stmt& store, const Var& var) {
        const Expr& value = store->args[1]->args[0];
        m_helpers.use(fmt::format("convert_pair_{}", nameOf(store->args[0]->type)));
        ++m_depth;
        printList(
            "convert_pair",
            {m_exprs.text(value), m_exprs.text(substitute(value, {{var, var + 1}})), m_exprs.address(store->args[0])},
            ";");
        --m_depth;
    }

    const Module& m_module;
    const Kernel& m_kernel;
    Helpers& m_helpers;
    Listing& m_listing;
    ExprPrinter m_exprs;
    Buffer m_dynamicShared;
    std::unordered_set<Buffer> m_readOnly;
    ThreadRange m_role;
    Origin m_origin;  // of the lines being printed
    int m_depth = 0;
};

/// The suffix keeps an extern "C" name clear of the C library's.
std::string kernelName(const Module& module, const Kernel& kernel) {
    const std::string& name = kernel.name == "main" && !module.name.empty() ? module.name : kernel.name;
    return safeName(name.find("kernel") == std::string::npos ? name + "_kernel" : name);
}

}  // namespace
}  // namespace cuda

CudaSource emitCuda(const Module& module) {
    CudaSource source;
    cuda::Helpers helpers;
    NameTable names;
    Listing kernels;
    for (const Kernel& kernel : module.kernels) {
        if (!kernels.lines.empty()) {
            kernels.add("");
        }
        source.kernelNames.push_back(names.declare(&kernel, cuda::kernelName(module, kernel)));
        cuda::KernelPrinter(module, kernel, helpers, kernels).print(source.kernelNames.back());
    }
    source.listing.add(
        fmt::format("// {} for {}, generated by Tilescope.", cuda::safeName(module.name), targetOf(module.arch).name));
    source.listing.add("");
    helpers.appendTo(source.listing);
    for (std::size_t i = 0; i < kernels.lines.size(); ++i) {
        source.listing.add(std::move(kernels.lines[i]), kernels.origins[i]);
    }
    return source;
}

}  // namespace tilescope
