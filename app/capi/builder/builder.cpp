#include "app/capi/builder/builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "app/capi/builder/operators.h"
#include "app/capi/builder/per_thread.h"
#include "app/capi/builder/reducers.h"
#include "app/capi/builder/roles.h"
#include "app/capi/builder/signature.h"
#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/layout.h"
#include "core/ir/limits.h"
#include "core/ir/text.h"
#include "core/ir/verify.h"
#include "passes/layouts/role_fragments.h"

namespace tilescope::frontend {
namespace {

/// An integer in a type that index arithmetic can go below zero in.
Expr asIndex(const Expr& value, std::string_view what) {
    const Expr index = asValue(value);
    if (isFloat(index->type)) {
        fail("type", {}, "{} must be an integer, but {} is {}", what, toString(index), nameOf(index->type));
    }
    if (const auto known = asInt(index)) {
        return *known;
    }
    return cast(bytesOf(index->type) == 8 ? DType::Int64 : DType::Int32, index);
}

bool isTrivial(const Expr& value) {
    return value->kind == ExprKind::IntImm || value->kind == ExprKind::FloatImm || value->kind == ExprKind::Variable;
}

/// What may stand outside a kernel: it has no effect, so each kernel can repeat it.
bool isRepeatable(const Stmt& stmt) {
    return stmt->kind == StmtKind::Let || stmt->kind == StmtKind::If || isCall(stmt, Op::Assert) ||
           isCall(stmt, Op::Assume);
}

/// Refuses what no GPU could hold before its size overflows; the passes check the target's real limits.
void requireSane(const Buffer& buffer, const Attrs& attrs) {
    constexpr double maxBytes = 1 << 30;
    constexpr std::int64_t maxArrivals = (1 << 20) - 1;
    double bytes = bytesOf(buffer->type);
    for (const std::int64_t extent : shapeOf(buffer)) {
        bytes *= static_cast<double>(extent);
    }
    if (bytes > maxBytes) {
        fail(buffer->scope == Scope::Shared ? "shared-memory-limit" : "shape", {},
             "a {} buffer of shape {} needs {:.0f} bytes, far more than any GPU has", nameOf(buffer->scope),
             toString(buffer->shape), bytes);
    }
    for (const std::int64_t arrivals : attrs.list("arrivals")) {
        if (arrivals < 1 || arrivals > maxArrivals) {
            fail("shape", {}, "an mbarrier expects 1 to {} arrivals, not {}", maxArrivals, arrivals);
        }
    }
}

/// Parallel loops with only index arithmetic between them are one loop.
StmtNode mergeParallel(StmtNode outer) {
    const Stmt inner = outer.body.back();
    const auto isPureLet = [](const Stmt& stmt) { return stmt->kind == StmtKind::Let && isPure(stmt->args[0]); };
    if (!isLoop(inner, LoopKind::Parallel) || !std::all_of(outer.body.begin(), outer.body.end() - 1, isPureLet)) {
        return outer;
    }
    outer.body.pop_back();
    const auto isOuterVar = [&](const Expr& part) {
        return std::ranges::count(outer.vars, part) != 0 ||
               anyStmt(outer.body, [&](const Stmt& let) { return let->vars[0] == part; });
    };
    if (std::ranges::any_of(inner->args, [&](const Expr& extent) { return anyExpr(extent, isOuterVar); })) {
        fail("unsupported", inner->origin.span, "the extent of a parallel loop cannot depend on the one around it");
    }
    outer.vars.insert(outer.vars.end(), inner->vars.begin(), inner->vars.end());
    outer.args.insert(outer.args.end(), inner->args.begin(), inner->args.end());
    outer.layout = nullptr;
    append(outer.body, inner->body);
    return outer;
}

}  // namespace

Builder::Builder(std::string name, bool tileRules) : m_module{.name = std::move(name)}, m_tileRules(tileRules) {}

// The nodes are made again without const, so that adoptName may write to them.

Var Builder::declareVar(std::string fallback, DType type) {
    return *m_unnamedVars.insert(Expr(std::make_shared<ExprNode>(*makeVar(std::move(fallback), type).get()))).first;
}

Buffer Builder::declareBuffer(BufferNode node) {
    node.span = m_origin.span;
    for (Expr& extent : node.shape) {
        const auto known = m_analyzer.constantValue(asIndex(extent, "an extent"));
        extent = known ? Expr(*known) : extent;
    }
    return *m_unnamedBuffers.insert(std::make_shared<BufferNode>(*makeBuffer(std::move(node)))).first;
}

void Builder::adoptName(const Var& var, const std::string& name) {
    if (name != "_" && m_unnamedVars.erase(var) != 0) {
        const_cast<ExprNode*>(var.get())->name = name;
    }
}

void Builder::adoptName(const Buffer& buffer, const std::string& name) {
    if (name != "_" && m_unnamedBuffers.erase(buffer) != 0) {
        const_cast<BufferNode*>(buffer.get())->name = name;
    }
}

Expr Builder::wrapIndex(const Expr& index, const Expr& extent) const {
    if (!m_tileRules) {
        return index;
    }
    const Interval bounds = m_analyzer.boundsOf(index);
    if (bounds.max < 0) {
        return index + extent;
    }
    return bounds.min < 0 && laneOf(index) ? select(lt(index, 0), index + extent, index) : index;
}

Expr Builder::access(const Buffer& buffer, const std::vector<Subscript>& subscripts) const {
    if (subscripts.size() != buffer->shape.size()) {
        fail("shape", {}, "'{}' has the shape {}, so it needs {} indices, not {}", buffer->name,
             toString(buffer->shape), buffer->shape.size(), subscripts.size());
    }
    Exprs corner;
    Exprs extents;
    for (std::size_t dim = 0; dim < subscripts.size(); ++dim) {
        const auto& [start, stop, isSlice] = subscripts[dim];
        const Expr& size = buffer->shape[dim];
        corner.push_back(start ? wrapIndex(asIndex(start, "an index"), size) : 0);
        if (!isSlice) {
            extents.emplace_back(1);
            continue;
        }
        const Expr end = stop ? wrapIndex(asIndex(stop, "the end of a slice"), size) : size;
        const auto known = m_analyzer.constantValue(end - corner.back());
        if (known && *known < 0) {
            fail("shape", {}, "the slice {}:{} of '{}' ends before it starts", toString(corner.back()), toString(end),
                 buffer->name);
        }
        extents.push_back(known ? Expr(*known) : m_analyzer.simplify(end - corner.back()));
    }
    const bool isBox = std::ranges::any_of(subscripts, &Subscript::isSlice);
    return isBox ? region(buffer, std::move(corner), std::move(extents)) : load(buffer, std::move(corner));
}

void Builder::requireKernel(std::string_view what) const {
    if (!m_kernel) {
        fail("unsupported", m_origin.span, "{} must be inside a kernel launch", what);
    }
}

Block& Builder::blockFor(Scope scope) {
    if (scope != Scope::Local && m_kernel) {
        return m_frames[m_kernelFrame].block();
    }
    // A role is not a scope in the source.
    auto frame = m_frames.rbegin();
    while (frame->node.kind == StmtKind::If && frame->node.args[0]->kind == ExprKind::InThreads) {
        ++frame;
    }
    return frame->block();
}

Buffer Builder::allocate(BufferNode node, Attrs attrs) {
    Buffer buffer = declareBuffer(std::move(node));
    if (buffer->scope == Scope::Global) {
        m_module.params.push_back({.buffer = buffer, .kind = ParamKind::Scratch});
    } else {
        requireKernel("an allocation");
        requireSane(buffer, attrs);
        blockFor(buffer->scope).push_back(makeAlloc(m_origin, buffer, std::move(attrs)));
    }
    return buffer;
}

Buffer Builder::view(BufferNode node, const Buffer& base, const Expr& byteOffset) {
    node.base = storageOf(base);
    node.scope = base->scope;
    const Expr offset = bind("offset", base->base ? m_viewOffsets.at(base) + byteOffset : byteOffset);
    Buffer buffer = declareBuffer(std::move(node));
    m_viewOffsets[buffer] = offset;
    const bool fixed = asInt(offset) && asShape(buffer->shape) && asShape(buffer->strides);
    (fixed ? blockFor(buffer->scope) : m_frames.back().block()).push_back(makeView(m_origin, buffer, offset));
    return buffer;
}

Expr Builder::bind(const std::string& name, const Expr& value) {
    if (value->kind == ExprKind::Variable) {
        adoptName(value, name);
    }
    if (value->kind == ExprKind::Region || value->type == DType::MBarrier) {
        Exprs fixed;
        for (const Expr& arg : value->args) {
            fixed.push_back(isPure(arg) ? arg : bind("_", arg));
        }
        return withArgs(value, std::move(fixed));
    }
    if (isTrivial(value) || (!m_kernel && isPure(value))) {
        return value;
    }
    if (const Var lane = laneOf(value)) {
        return isPure(value) ? value : bindVector(name, value, lane);
    }
    Var var = declareVar("value", value->type);
    adoptName(var, name);
    m_analyzer.bindValue(var, value);
    emit(makeLet(m_origin, var, value));
    return var;
}

Expr Builder::bindVector(const std::string& name, const Expr& value, const Var& lane) {
    const Buffer lanes = allocate({.name = name, .type = value->type, .scope = Scope::Local, .shape = {lanesIn(lane)}});
    store(wholeRegion(lanes), value);
    return load(lanes, {lane});
}

void Builder::store(const Expr& target, const Expr& value) {
    const Expr element = asValue(target);
    Expr stored = asValue(value);
    const Var lane = laneOf(element);
    if (const Var valueLane = laneOf(stored); valueLane && valueLane != lane) {
        fail("shape", {}, "{} values cannot be stored in {}", lanesIn(valueLane), toString(target));
    }
    if (!lane) {
        emit(makeStore(m_origin, element->buffer, element->args, stored));
        return;
    }
    // All lanes are read before any is written.
    const auto aliases = [&](const Expr& part) {
        return part->buffer && storageOf(part->buffer) == storageOf(element->buffer) && !same(part, element);
    };
    if (anyExpr(stored, aliases)) {
        stored = laneOf(stored) ? bindVector("lanes", stored, lane) : bind("value", stored);
    }
    const Var index = makeVar("lane");
    const Block body = substitute({makeStore(m_origin, element->buffer, element->args, stored)}, {{lane, index}});
    emit(makeFor(m_origin, index, lanesIn(lane), body, LoopKind::Vectorized));
}

void Builder::call(Op op, Exprs args, Attrs attrs) {
    for (std::size_t i = 0; i < args.size(); ++i) {
        // A whole array of barriers stands for its first.
        if (useOf(op, i) == Use::Barrier && args[i]->kind == ExprKind::Region) {
            args[i] = load(args[i]->buffer, cornerOf(args[i]));
        }
    }
    if (op == Op::Assume && isPure(args.at(0)) && m_frames.size() <= m_kernelFrame + 1) {
        m_analyzer.assume(args[0]);
    }
    const Stmt stmt = makeCall(m_origin, op, std::move(args), std::move(attrs));
    verifyCall(stmt);
    emit(stmt);
}

void Builder::emit(Stmt stmt) {
    if (!isRepeatable(stmt)) {
        requireKernel("this statement");
    }
    checkStatementLimits(++m_statements, std::ssize(m_frames) - 1);
    m_frames.back().block().push_back(std::move(stmt));
}

void Builder::open(StmtNode node) {
    node.origin = m_origin;
    m_frames.push_back({.node = std::move(node)});
}

const Kernel& Builder::openKernel(const Launch& launch) {
    if (m_kernel) {
        fail("unsupported", {}, "a kernel cannot be launched from inside another");
    }
    if (launch.grid.size() > 3 || launch.threads.size() > 3) {
        fail("shape", {}, "a grid and a block have at most 3 dimensions");
    }
    const std::int64_t threads = product(launch.threads);
    if (threads > maxThreadsPerBlock || std::ranges::any_of(launch.threads, [](auto extent) { return extent < 1; })) {
        fail("shape", {}, "a block has 1 to {} threads, not {}", maxThreadsPerBlock, toString(launch.threads));
    }
    const std::size_t earlier = m_module.kernels.size();
    Kernel kernel{.name = earlier == 0 ? m_module.name : fmt::format("{}_{}", m_module.name, earlier + 1),
                  .origin = m_origin,
                  .threads = static_cast<int>(threads),
                  .threadIndex = declareVar("tid"),
                  .implicitOrdering = m_tileRules,
                  .implicitGuards = m_tileRules};
    for (std::size_t axis = 0; axis < 3; ++axis) {
        kernel.grid[axis] = axis < launch.grid.size() ? asIndex(launch.grid[axis], "a grid size") : 1;
        kernel.blockIndex[axis] = declareVar(fmt::format("b{}", "xyz"[axis]));
        m_analyzer.bindLoop(kernel.blockIndex[axis], kernel.grid[axis]);
    }
    m_analyzer.bindLoop(kernel.threadIndex, kernel.threads);
    m_kernelFrame = m_frames.size();
    m_annotations = {};
    open({});
    return m_kernel.emplace(std::move(kernel));
}

Expr Builder::openLoop(LoopKind kind, Expr start, const Expr& stop, Expr step, Attrs attrs, LayoutRef layout) {
    requireKernel("a loop with run-time bounds");
    start = asIndex(start, "the start of a loop");
    step = asIndex(step, "the step of a loop");
    if (isInt(step, 0)) {
        fail("type", {}, "the step of a loop cannot be 0");
    }
    const Expr end = asIndex(stop, "the end of a loop");
    const auto fixedDistance = m_analyzer.constantValue(end - start);
    start = isPure(start) ? start : bind("start", start);
    step = isPure(step) ? step : bind("stride", step);

    const Expr distance = fixedDistance ? Expr(*fixedDistance) : end - start;
    const Interval steps = m_analyzer.boundsOf(step);
    Expr extent = steps.min >= 0  ? ceilDiv(distance, step)
                  : steps.max < 0 ? ceilDiv(0 - distance, 0 - step)
                                  : 0 - (0 - distance) / step;
    if (const auto known = m_analyzer.constantValue(extent)) {
        extent = std::max<std::int64_t>(*known, 0);
    } else if (kind == LoopKind::Unrolled || kind == LoopKind::Vectorized) {
        kind = LoopKind::Serial;
    }
    extent = m_analyzer.simplify(extent);
    const Var var = declareVar("step", extent->type);
    m_analyzer.bindLoop(var, extent);
    open({.kind = StmtKind::For,
          .loop = kind,
          .vars = {var},
          .args = {extent},
          .layout = std::move(layout),
          .attrs = std::move(attrs)});
    return start + var * step;
}

std::vector<Var> Builder::openParallel(const Exprs& extents, LayoutRef layout) {
    requireKernel("a parallel loop");
    StmtNode loop{.kind = StmtKind::For, .loop = LoopKind::Parallel, .layout = std::move(layout)};
    for (const Expr& given : extents) {
        const Expr extent = asIndex(given, "the extent of a loop");
        const auto known = m_analyzer.constantValue(extent);
        loop.args.push_back(known ? Expr(*known) : extent);
        loop.vars.push_back(declareVar(std::string(1, "ijklmn"[loop.vars.size() % 6]), loop.args.back()->type));
        m_analyzer.bindLoop(loop.vars.back(), loop.args.back());
    }
    if (loop.layout && asShape(loop.args) != loop.layout->shape()) {
        fail("shape", {}, "the loop has the extents {}, but its layout is for {}", toString(loop.args),
             toString(loop.layout->shape()));
    }
    open(std::move(loop));
    return m_frames.back().node.vars;
}

void Builder::openWhile() {
    requireKernel("a while loop");
    open({.kind = StmtKind::While, .args = {boolImm(true)}});
}

void Builder::setLoopCondition(const Expr& condition) {
    StmtNode& loop = m_frames.back().node;
    if (loop.body.empty()) {
        loop.args = {cast(DType::Bool, condition)};
    } else {
        loop.body.push_back(makeIf(m_origin, negate(condition), {makeJump(m_origin, StmtKind::Break)}));
    }
}

void Builder::openIf(const Expr& condition) {
    open({.kind = StmtKind::If, .args = {cast(DType::Bool, asValue(condition))}});
}

void Builder::openRole(ThreadRange threads) {
    requireKernel("a role");
    open({.kind = StmtKind::If, .args = {intrinsic(ExprKind::InThreads, {threads.begin, threads.end})}});
}

void Builder::openElse() {
    m_frames.back().inElse = true;
}

void Builder::close() {
    ensure(m_frames.size() > 1, "a block is open");
    StmtNode node = std::move(m_frames.back().node);
    m_frames.pop_back();
    if (m_kernel && m_frames.size() == m_kernelFrame) {
        closeKernel(std::move(node.body));
        return;
    }
    const bool isParallel = node.kind == StmtKind::For && node.loop == LoopKind::Parallel;
    const bool neverRuns = node.kind == StmtKind::For &&
                           std::ranges::any_of(node.args, [](const Expr& extent) { return isInt(extent, 0); });
    const bool isEmpty = node.kind != StmtKind::While && node.body.empty() && node.orElse.empty();
    if (node.kind == StmtKind::If && asInt(node.args[0])) {
        append(m_frames.back().block(), isInt(node.args[0], 1) ? node.body : node.orElse);
    } else if (!neverRuns && !isEmpty) {
        emit(makeStmt(isParallel ? mergeParallel(std::move(node)) : std::move(node)));
    }
}

Expr Builder::closeChoice(const Expr& then, const Expr& otherwise) {
    StmtNode node = std::move(m_frames.back().node);
    m_frames.pop_back();
    Expr chosen = choose(node.args[0], then, otherwise);
    if (node.body.empty() && node.orElse.empty()) {
        return chosen;
    }
    const Buffer result = allocate({.name = "chosen", .type = chosen->type, .scope = Scope::Local});
    node.body.push_back(makeStore(m_origin, result, {}, then));
    node.orElse.push_back(makeStore(m_origin, result, {}, otherwise));
    emit(makeStmt(std::move(node)));
    return bind("_", load(result, {}));
}

void Builder::closeKernel(Block body) {
    // What precedes the launch, and the conditions around it, become part of the kernel.
    for (Frame& frame : std::views::reverse(m_frames)) {
        body.insert(body.begin(), frame.block().begin(), frame.block().end());
        if (frame.node.kind == StmtKind::If) {
            const Expr& condition = frame.node.args[0];
            body = {makeIf(frame.node.origin, frame.inElse ? negate(condition) : condition, std::move(body))};
        }
    }
    Kernel kernel = *std::exchange(m_kernel, std::nullopt);
    m_kernelFrame = 0;
    kernel.body = std::move(body);
    kernel.attrs = m_annotations.attrs;
    if (m_tileRules) {
        kernel.body = expandReducers(kernel.body, m_annotations.reducers);
        kernel = findRoles(kernel);
        kernel = expandPerThreadOps(kernel, [&](const Buffer& fragment) {
            return m_annotations.layouts.contains(fragment) || m_encodings.of.contains(fragment);
        });
    }
    kernel = applyEncodings(kernel, m_encodings);
    kernel.body = applyAnnotations(kernel, m_annotations);
    if (!m_annotations.placements.empty()) {
        m_guardedKernels.insert(m_module.kernels.size());
    }
    m_module.kernels.push_back(std::move(kernel));
}

KernelAnnotations& Builder::annotations() {
    requireKernel("an annotation");
    return m_annotations;
}

void Builder::requireGuards() {
    m_guardedKernels.insert(m_module.kernels.size());
}

Module Builder::finish(std::vector<Param> arguments, const Attrs& options) const {
    if (m_module.kernels.empty()) {
        fail("unsupported", m_origin.span, "'{}' launches no kernel", m_module.name);
    }
    Module module = m_module;
    module.params.insert(module.params.begin(), arguments.begin(), arguments.end());
    module.options = options.without("disable_guards").without("disable_ordering");
    for (std::size_t i = 0; i < module.kernels.size(); ++i) {
        Kernel& kernel = module.kernels[i];
        kernel = separateFragmentsByRole(kernel);
        kernel.implicitOrdering &= !options.flag("disable_ordering");
        kernel.implicitGuards &= !options.flag("disable_guards") || m_guardedKernels.contains(i);
    }
    for (Param& param : module.params) {
        if (const auto bytes = m_encodings.bytes.find(param.buffer); bytes != m_encodings.bytes.end()) {
            param.buffer = bytes->second;
        }
    }
    module = declareSizes(std::move(module));
    verify(module);
    return numberStatements(std::move(module), {});
}

}  // namespace tilescope::frontend
