#include "codegen/cpu/kernel_emitter.h"

#include <algorithm>
#include <set>

#include "codegen/cpu/concurrency.h"
#include "codegen/cpu/expr_emitter.h"
#include "core/ir/verify.h"
#include "core/ir/visit.h"
#include "core/layout/inverse.h"
#include "core/system/lists.h"

namespace tilescope::cpu {
namespace {

using machine::Action;
using machine::Instruction;

/// A counted loop longer than this looks at the stop token.
constexpr std::int64_t shortLoop = 4096;

/// Whether each replica of a Parallel loop's iteration has a copy of its own to update.
bool isPrivate(const Buffer& buffer) {
    return buffer->scope == Scope::Local || (buffer->scope == Scope::Fragment && storageOf(buffer)->layout);
}

/// Statements. Each takes the lanes that reach it, which are never none, and returns those that go on.
class KernelEmitter {
public:
    KernelEmitter(const KernelSource& source, WarpBuilder& builder)
        : m_source(source),
          m_builder(builder),
          m_exprs(builder, source.module, source.kernel),
          m_concurrency(source.module, source.kernel, source.uses) {}

    void emit();

private:
    /// Variables that collect the lanes which jump.
    struct Loop {
        llvm::AllocaInst* left = nullptr;
        llvm::AllocaInst* continued = nullptr;
    };

    /// Who goes through a statement in step.
    enum class Company : std::uint8_t { Role, Branch, None };

    /// What a statement inherits from those around it.
    struct Surroundings {
        Company company = Company::Role;
        Loop loop;
        const StmtNode* parallel = nullptr;
        Mask firstReplicas = nullptr;  // in a replicated Parallel loop, the lanes that may change memory
        std::vector<machine::Variable> variables;
        std::vector<machine::Place> buffers;
    };

    Mask emitBlock(const Block& block, Mask lanes);
    Mask emitStmt(const Stmt& stmt, Mask lanes);
    Mask dispatch(const Stmt& stmt, Mask lanes);
    Mask emitIfAny(Mask lanes, const std::function<Mask()>& body);
    Mask emitIf(const Stmt& stmt, Mask lanes);
    Mask emitFor(const Stmt& stmt, Mask lanes);
    Mask emitWhile(const Stmt& stmt, Mask lanes);
    Mask emitParallel(const Stmt& stmt, Mask lanes);
    Mask emitJump(const Stmt& stmt, Mask lanes);
    void emitStore(const Stmt& stmt, Mask lanes);
    void emitAlloc(const Stmt& stmt, Mask lanes);
    void emitCall(const Stmt& stmt, Mask lanes);

    /// Repeats `body` in the lanes that `admit` lets in. A lane that it turns away has left the loop.
    using Stage = std::function<Mask(const Value& count, Mask lanes)>;
    Mask emitLoop(DType counterType, Mask lanes, const Stage& admit, const Stage& body);
    Mask emitIteration(const Block& body, Mask lanes);
    void emitIterate(const Stmt& loop, const Value& count, Mask lanes);
    void emitStep(const Stmt& stmt, Mask lanes);

    Value emitCondition(const Expr& condition, Mask lanes);
    Mask lanesThatChange(const Buffer& buffer, Mask lanes);
    void name(const Var& var, const Value& value);
    void expose(const Buffer& buffer, Mask lanes);
    int roleIndex(ThreadRange role);
    llvm::Value* get(llvm::AllocaInst* variable) {
        return m_builder.CreateLoad(variable->getAllocatedType(), variable);
    }
    void addTo(llvm::AllocaInst* variable, Mask lanes) {
        m_builder.CreateStore(m_builder.CreateOr(get(variable), lanes), variable);
    }
    bool debugging() const { return m_builder.program().debugged; }

    const KernelSource& m_source;
    WarpBuilder& m_builder;
    ExprEmitter m_exprs;
    Concurrency m_concurrency;
    Surroundings m_around;
    std::unordered_map<Var, std::set<int>> m_stepsBehind;  // the Steps of a Let and of those that it uses
};

void KernelEmitter::emit() {
    machine::Program& program = m_builder.program();
    program.blocksCommunicate = m_concurrency.blocksCommunicate();
    program.blocksAreUnordered = !mayWaitForOtherBlocks(m_source.kernel);
    program.hasClusters = hasClusters(m_source.kernel);
    program.lanesCommunicate = m_concurrency.lanesCommunicate();
    const Mask lanes = m_builder.launchedLanes();
    Exprs scalars(m_source.kernel.blockIndex.begin(), m_source.kernel.blockIndex.end());
    scalars.push_back(m_source.kernel.threadIndex);
    for (const Param& param : m_source.module.params) {
        if (param.var) {
            scalars.push_back(param.var);
        }
    }
    for (const Var& var : scalars) {
        name(var, m_exprs.emit(var, lanes));
    }
    emitBlock(m_source.kernel.body, lanes);
    m_builder.CreateRetVoid();
    // Unoptimised code may keep each value on the stack, and a vector has up to 8 bytes in each lane.
    program.spillBytes = std::size_t{m_builder.GetInsertBlock()->getParent()->getInstructionCount()} * 8 * warpSize;
}

Mask KernelEmitter::emitBlock(const Block& block, Mask lanes) {
    const Surroundings outer = m_around;
    const Instruction context = m_builder.context();
    llvm::BasicBlock* end = nullptr;
    llvm::AllocaInst* survivors = nullptr;
    for (const Stmt& stmt : block) {
        if (m_builder.program().checked && outer.company == Company::Role && context.role == 0) {
            m_builder.context().sharedIsReadOnly =
                context.sharedIsReadOnly || m_concurrency.isBetweenBarriers(block, &stmt - block.data());
        }
        const Mask before = std::exchange(lanes, emitStmt(stmt, lanes));
        if (lanes == before || &stmt == &block.back()) {
            continue;
        }
        if (end == nullptr) {
            end = m_builder.newBlock();
            survivors = m_builder.newVariable(m_builder.getInt32Ty());
        }
        llvm::BasicBlock* rest = m_builder.newBlock();
        m_builder.CreateStore(lanes, survivors);
        m_builder.CreateCondBr(m_builder.CreateIsNull(lanes), end, rest);
        m_builder.SetInsertPoint(rest);
    }
    m_around = outer;
    m_builder.context() = context;
    if (end == nullptr) {
        return lanes;
    }
    m_builder.CreateStore(lanes, survivors);
    m_builder.CreateBr(end);
    m_builder.SetInsertPoint(end);
    return get(survivors);
}

Mask KernelEmitter::emitStmt(const Stmt& stmt, Mask lanes) {
    m_builder.context().origin = stmt->origin;
    const Company company = m_around.company;
    Company inside = Company::None;
    if (company == Company::Role && m_concurrency.keepsThreadsTogether(stmt)) {
        inside = Company::Role;
    } else if (company != Company::None && m_concurrency.isOrderedInside(stmt, company == Company::Branch)) {
        inside = Company::Branch;
    }
    const bool opens = inside == company;
    if (company != Company::None && (opens ? m_concurrency.needsOrderItself(stmt) : m_concurrency.needsOrder(stmt))) {
        m_builder.call(m_builder.instruction(company == Company::Role ? Action::Order : Action::OrderInBranch), lanes);
    }
    if (stmt->kind != StmtKind::Alloc) {
        emitStep(stmt, lanes);
    }
    m_around.company = inside;
    Mask survivors = nullptr;
    try {
        survivors = dispatch(stmt, lanes);
    } catch (const CompileError& error) {
        throw error.placedAt(stmt->origin.span);
    }
    m_around.company = company;
    return anyStmt({stmt}, isJump) ? survivors : lanes;
}

void KernelEmitter::emitStep(const Stmt& stmt, Mask lanes) {
    if (!debugging()) {
        return;
    }
    std::set<int> lets;
    for (const Expr& arg : stmt->args) {
        forEachExpr(arg, [&](const Expr& part) {
            if (const auto found = m_stepsBehind.find(part); found != m_stepsBehind.end()) {
                lets.insert(found->second.begin(), found->second.end());
            }
        });
    }
    Instruction step = m_builder.instruction(Action::Step);
    step.variables = m_around.variables;
    step.buffers = m_around.buffers;
    step.lets.assign(lets.begin(), lets.end());
    m_builder.call(std::move(step), lanes);
    if (stmt->kind == StmtKind::Let) {
        lets.insert(m_builder.program().instructions.back().index);
        m_stepsBehind[stmt->vars[0]] = std::move(lets);
    }
}

Mask KernelEmitter::dispatch(const Stmt& stmt, Mask lanes) {
    switch (stmt->kind) {
        case StmtKind::Let: name(stmt->vars[0], m_exprs.emit(stmt->args[0], lanes)); break;
        case StmtKind::Store: emitStore(stmt, lanes); break;
        case StmtKind::Alloc: emitAlloc(stmt, lanes); break;
        case StmtKind::Call: emitCall(stmt, lanes); break;
        case StmtKind::If: return emitIf(stmt, lanes);
        case StmtKind::For: return stmt->loop == LoopKind::Parallel ? emitParallel(stmt, lanes) : emitFor(stmt, lanes);
        case StmtKind::While: return emitWhile(stmt, lanes);
        case StmtKind::Break:
        case StmtKind::Continue:
        case StmtKind::Return: return emitJump(stmt, lanes);
    }
    return lanes;
}

void KernelEmitter::name(const Var& var, const Value& value) {
    m_exprs.bind(var, value);
    if (debugging()) {
        m_around.variables.push_back({var->name, m_builder.keep(value)});
    }
}

void KernelEmitter::expose(const Buffer& buffer, Mask lanes) {
    if (debugging() && buffer->type != DType::MBarrier && buffer->scope != Scope::Global) {
        m_around.buffers.push_back(m_exprs.placeOf(m_exprs.locate(wholeRegion(buffer), lanes), &WarpBuilder::keep));
    }
}

Value KernelEmitter::emitCondition(const Expr& condition, Mask lanes) {
    const Value value = m_exprs.emit(condition, lanes);
    if (value.taints != nullptr) {
        Instruction branch = m_builder.instruction(Action::Branch);
        branch.values = {m_builder.pass(value)};
        m_builder.call(std::move(branch), lanes);
    }
    return {value.bits, value.type};
}

Mask KernelEmitter::emitIfAny(Mask lanes, const std::function<Mask()>& body) {
    llvm::BasicBlock* before = m_builder.GetInsertBlock();
    llvm::BasicBlock* inside = m_builder.newBlock();
    llvm::BasicBlock* after = m_builder.newBlock();
    m_builder.CreateCondBr(m_builder.CreateIsNull(lanes), after, inside);
    m_builder.SetInsertPoint(inside);
    const Mask survivors = body();
    inside = m_builder.GetInsertBlock();
    m_builder.CreateBr(after);
    after->moveAfter(inside);
    m_builder.SetInsertPoint(after);
    if (survivors == lanes) {
        return lanes;
    }
    llvm::PHINode* merged = m_builder.CreatePHI(m_builder.getInt32Ty(), 2);
    merged->addIncoming(lanes, before);
    merged->addIncoming(survivors, inside);
    return merged;
}

int KernelEmitter::roleIndex(ThreadRange role) {
    std::vector<ThreadRange>& roles = m_builder.program().roles;
    const ThreadRange outer = roles[m_builder.context().role];
    role = {std::max(role.begin, outer.begin), std::min(role.end, outer.end)};
    addOnce(roles, role);
    return static_cast<int>(std::ranges::find(roles, role) - roles.begin());
}

Mask KernelEmitter::emitIf(const Stmt& stmt, Mask lanes) {
    const Mask taken = m_builder.lanesWhere(emitCondition(stmt->args[0], lanes), lanes);
    Mask others = m_builder.CreateXor(lanes, taken);
    const Mask survivors = emitIfAny(taken, [&] {
        const std::optional<ThreadRange> role = roleOf(stmt);
        if (!role) {
            return emitBlock(stmt->body, taken);
        }
        const int outer = std::exchange(m_builder.context().role, roleIndex(*role));
        m_around.company = Company::Role;
        const Mask result = emitBlock(stmt->body, taken);
        m_around.company = Company::None;
        m_builder.context().role = outer;
        return result;
    });
    if (!stmt->orElse.empty()) {
        others = emitIfAny(others, [&] { return emitBlock(stmt->orElse, others); });
    }
    return m_builder.CreateOr(survivors, others);
}

Mask KernelEmitter::emitLoop(DType counterType, Mask lanes, const Stage& admit, const Stage& body) {
    const Surroundings outer = m_around;
    llvm::Type* maskType = m_builder.getInt32Ty();
    m_around.loop = {m_builder.newVariable(maskType), m_builder.newVariable(maskType)};
    llvm::AllocaInst* left = m_around.loop.left;
    llvm::AllocaInst* running = m_builder.newVariable(maskType);
    llvm::AllocaInst* counter = m_builder.newVariable(m_builder.typeOf(counterType, false));
    m_builder.CreateStore(m_builder.getInt32(0), left);
    m_builder.CreateStore(lanes, running);
    m_builder.CreateStore(m_builder.integer(counterType, 0).bits, counter);

    llvm::BasicBlock* top = m_builder.newBlock();
    m_builder.CreateBr(top);
    m_builder.SetInsertPoint(top);
    const Value count{get(counter), counterType};
    const Mask candidates = get(running);
    const Mask admitted = admit(count, candidates);
    addTo(left, m_builder.CreateXor(candidates, admitted));
    emitIfAny(admitted, [&] {
        m_builder.CreateStore(body(count, admitted), running);
        m_builder.CreateStore(m_builder.CreateAdd(count.bits, m_builder.integer(counterType, 1).bits), counter);
        m_builder.CreateBr(top);
        m_builder.SetInsertPoint(m_builder.newBlock());
        return admitted;
    });
    m_around = outer;
    return get(left);
}

Mask KernelEmitter::emitIteration(const Block& body, Mask lanes) {
    if (!anyStmt(body, [](const Stmt& stmt) { return stmt->kind == StmtKind::Continue; })) {
        return emitBlock(body, lanes);
    }
    m_builder.CreateStore(m_builder.getInt32(0), m_around.loop.continued);
    const Mask survivors = emitBlock(body, lanes);
    return m_builder.CreateOr(survivors, get(m_around.loop.continued));
}

void KernelEmitter::emitIterate(const Stmt& loop, const Value& count, Mask lanes) {
    Instruction iterate = m_builder.instruction(Action::Iterate);
    iterate.openEnded = loop->kind == StmtKind::While;
    iterate.polls = m_concurrency.polls(loop);
    iterate.values = {m_builder.pass(count)};
    m_builder.call(std::move(iterate), lanes);
}

Mask KernelEmitter::emitFor(const Stmt& stmt, Mask lanes) {
    const Var& var = stmt->vars[0];
    const Var extent = makeVar("extent", stmt->args[0]->type);
    m_exprs.bind(extent, emitCondition(stmt->args[0], lanes));
    const auto admit = [&](const Value& count, Mask candidates) {
        m_exprs.bind(var, count);
        return m_builder.lanesWhere(m_exprs.emit(lt(var, extent), candidates), candidates);
    };
    return emitLoop(var->type, lanes, admit, [&](const Value& count, Mask admitted) {
        if (asInt(stmt->args[0]).value_or(shortLoop) >= shortLoop) {
            emitIterate(stmt, count, admitted);
        }
        name(var, count);
        std::vector<machine::Variable> loops = m_builder.context().loops;
        m_builder.context().loops.push_back({var->name, m_builder.keep(count)});
        const Mask survivors = emitIteration(stmt->body, admitted);
        m_builder.context().loops = std::move(loops);
        return survivors;
    });
}

Mask KernelEmitter::emitWhile(const Stmt& stmt, Mask lanes) {
    const auto admit = [&](const Value& count, Mask candidates) {
        emitIterate(stmt, count, candidates);
        if (m_around.company == Company::Role && m_concurrency.needsOrderItself(stmt)) {
            m_builder.call(m_builder.instruction(Action::Order), candidates);
        }
        return m_builder.lanesWhere(emitCondition(stmt->args[0], candidates), candidates);
    };
    return emitLoop(DType::Int64, lanes, admit,
                    [&](const Value&, Mask admitted) { return emitIteration(stmt->body, admitted); });
}

Mask KernelEmitter::emitParallel(const Stmt& stmt, Mask lanes) {
    const ThreadRange role = m_builder.program().roles[m_builder.context().role];
    const Expr& thread = m_source.kernel.threadIndex;
    Exprs extents;
    for (const Expr& extent : stmt->args) {
        extents.push_back(asInt(extent) ? extent : makeVar("extent", extent->type));
        m_exprs.bind(extents.back(), emitCondition(maximum(extent, 0), lanes));
    }

    // With no layout yet, the iterations are dealt out in row-major order.
    const Var step = makeVar("step");
    HeldElement held{.index = extents, .replica = 0};
    Expr steps;
    if (stmt->layout) {
        held = heldElement(*stmt->layout, thread, step);
        steps = stmt->layout->extent(Axis::Register);
        for (std::size_t dim = 0; dim < extents.size(); ++dim) {
            held.valid = asInt(extents[dim]) ? held.valid : both(held.valid, lt(held.index[dim], extents[dim]));
        }
    } else {
        const Expr flat = step * role.size() + (thread - role.begin);
        Expr count = 1;
        for (auto dim = std::ssize(extents) - 1; dim >= 0; --dim) {
            held.index[dim] = dim == 0 ? flat / count : flat / count % extents[dim];
            count = count * (isInt(extents[dim], 0) ? Expr(1) : extents[dim]);
        }
        held.valid = lt(flat, count);
        steps = std::ranges::count(extents, 0, asInt) != 0 ? Expr(0) : ceilDiv(count, std::max(role.size(), 1));
    }
    // Replicas run only to update their own registers.
    const auto changesRegisters = [](const Access& access) { return access.writes && isPrivate(access.buffer()); };
    if (std::ranges::none_of(accessesIn(stmt->body), changesRegisters)) {
        held.valid = both(held.valid, eq(std::exchange(held.replica, 0), 0));
    }

    const auto admit = [&](const Value& count, Mask candidates) {
        m_exprs.bind(step, count);
        return m_builder.lanesWhere(m_exprs.emit(lt(step, steps), candidates), candidates);
    };
    return emitLoop(DType::Int32, lanes, admit, [&](const Value&, Mask admitted) {
        const Mask working = m_builder.lanesWhere(m_exprs.emit(held.valid, admitted), admitted);
        const Mask survivors = emitIfAny(working, [&] {
            m_around.parallel = stmt.get();
            if (!isInt(held.replica, 0)) {
                m_around.firstReplicas = m_builder.lanesWhere(m_exprs.emit(eq(held.replica, 0), working), working);
            }
            for (std::size_t dim = 0; dim < extents.size(); ++dim) {
                name(stmt->vars[dim], m_exprs.emit(cast(stmt->vars[dim]->type, held.index[dim]), working));
            }
            return emitIteration(stmt->body, working);
        });
        return m_builder.CreateOr(survivors, m_builder.CreateXor(admitted, working));
    });
}

Mask KernelEmitter::emitJump(const Stmt& stmt, Mask lanes) {
    if (stmt->kind == StmtKind::Return) {
        m_builder.call(m_builder.instruction(Action::Exit), lanes);
    } else {
        ensure(m_around.loop.left != nullptr, "break and continue are inside a loop");
        addTo(stmt->kind == StmtKind::Break ? m_around.loop.left : m_around.loop.continued, lanes);
    }
    return m_builder.getInt32(0);
}

Mask KernelEmitter::lanesThatChange(const Buffer& buffer, Mask lanes) {
    return m_around.firstReplicas != nullptr && !isPrivate(buffer) ? m_builder.CreateAnd(lanes, m_around.firstReplicas)
                                                                   : lanes;
}

void KernelEmitter::emitStore(const Stmt& stmt, Mask lanes) {
    const Buffer& buffer = stmt->args[0]->buffer;
    lanes = lanesThatChange(buffer, lanes);
    const Value value = m_exprs.emit(stmt->args[1], lanes);
    const Location target = m_exprs.locate(stmt->args[0], lanes);
    const StmtNode* parallel = m_around.parallel;
    const bool deferred = parallel != nullptr && parallel->attrs.flag("asynchronous") && buffer->scope == Scope::Shared;
    Instruction store = m_builder.instruction(deferred ? Action::StoreAsync : Action::Store);
    if (parallel != nullptr) {
        store.copies = parallel->layout && isPrivate(buffer) ? machine::Copies::OwnOrAll : machine::Copies::All;
    } else {
        const bool sameElement =
            std::ranges::all_of(stmt->args[0]->args, [&](const Expr& index) { return m_concurrency.isUniform(index); });
        store.copies = sameElement ? machine::Copies::OwnOrNone : machine::Copies::All;
    }
    store.places = {m_exprs.placeOf(target)};
    store.values = {m_builder.pass(value)};
    m_builder.call(std::move(store), lanes);
}

void KernelEmitter::emitAlloc(const Stmt& stmt, Mask lanes) {
    const Buffer& buffer = stmt->buffer;
    m_exprs.declare(buffer, buffer->base ? stmt->args[0] : 0, lanes);
    expose(buffer, lanes);
    const bool isBarriers = !stmt->attrs.list("arrivals").empty();
    const bool startsAgain = buffer->scope == Scope::Local && !buffer->base && m_around.loop.left != nullptr;
    if (isBarriers || (startsAgain && m_builder.program().checked)) {
        const Location whole = m_exprs.locate(wholeRegion(buffer), lanes);
        Instruction instruction = m_builder.instruction(isBarriers ? Action::InitBarriers : Action::Declare);
        instruction.attrs = stmt->attrs;
        instruction.places = {m_exprs.placeOf(whole)};
        m_builder.call(std::move(instruction), lanes);
    }
}

void KernelEmitter::emitCall(const Stmt& stmt, Mask lanes) {
    if (stmt->op == Op::Assume) {
        return;
    }
    if (stmt->op == Op::Atomic) {
        lanes = lanesThatChange(stmt->args[0]->buffer, lanes);
    } else if (stmt->op == Op::Print && m_around.firstReplicas != nullptr) {
        lanes = m_builder.CreateAnd(lanes, m_around.firstReplicas);
    }
    std::vector<Location> locations;
    std::vector<Value> values;
    for (const Expr& arg : stmt->args) {
        if (arg->kind == ExprKind::Region) {
            locations.push_back(m_exprs.locate(arg, lanes));
        } else {
            values.push_back(m_exprs.emit(arg, lanes));
        }
    }

    Instruction call = m_builder.instruction(Action::Call);
    call.op = stmt->op;
    call.attrs = stmt->attrs;
    for (const Expr& arg : stmt->args) {
        forEachExpr(arg, [&](const Expr& part) {
            if (part->kind == ExprKind::MatrixDescriptor) {
                call.described.push_back(m_exprs.viewOf(part->args[0]->buffer));
            }
        });
    }
    if (stmt->op == Op::Gemm) {
        const GemmShape shape = gemmShape(stmt);
        call.attrs = call.attrs.with("m", shape.m).with("n", shape.n).with("k", shape.k);
    } else if (stmt->op == Op::Atomic || stmt->op == Op::Reduce || stmt->op == Op::Scan) {
        call.combine = machine::combineNamed(stmt->attrs.text("kind", "add"));
    } else if (stmt->attrs.has("atomic")) {
        call.combine = machine::combineNamed(stmt->attrs.text("atomic"));
    }
    for (const Location& location : locations) {
        call.places.push_back(m_exprs.placeOf(location));
    }
    for (const Value& value : values) {
        call.values.push_back(m_builder.pass(value));
    }
    m_builder.call(std::move(call), lanes);
}

}  // namespace

void emitKernel(const KernelSource& source, llvm::Module& code, const std::string& symbol, machine::Program& program) {
    const Kernel& kernel = source.kernel;
    program.name = kernel.name;
    program.span = kernel.origin.span;
    program.threads = kernel.threads;
    program.roles = {{0, kernel.threads}};
    program.checked = source.instrumentation == Instrumentation::Checks;
    program.debugged = source.instrumentation == Instrumentation::Debug;
    const bool isHalfLowered =
        !source.module.nextPass.empty() && source.module.nextPass != "done" && !kernel.attrs.has("shared_bytes");
    program.fencesAreImplicit = kernel.implicitOrdering || isHalfLowered || source.module.nextPass == "insert-barriers";
    WarpBuilder builder(code, symbol, program);
    KernelEmitter(source, builder).emit();
}

}  // namespace tilescope::cpu
