#include "passes/instructions/instruction_rewriter.h"

#include "core/ir/layout.h"
#include "passes/common/building.h"

namespace tilescope {
namespace {

bool isRegistersOf(const Stmt& stmt, const Buffer& fragment) {
    const Buffer& view = stmt->buffer;
    return stmt->kind == StmtKind::Alloc && view->scope == Scope::Local && view->base == fragment && fragment->layout &&
           view->type == fragment->type && shapeOf(view) == Shape{fragment->layout->extent(Axis::Register)} &&
           isInt(stmt->args[0], 0);
}

}  // namespace

Kernel InstructionRewriter::lowerKernel() {
    // An earlier pass declared its views right after their fragments, so they are visible wherever those are.
    Buffer previous;
    forEachStmt(m_kernel.body, [&](const Stmt& stmt) {
        if (previous && isRegistersOf(stmt, previous)) {
            m_registers[previous] = stmt->buffer;
        }
        previous = stmt->kind == StmtKind::Alloc ? stmt->buffer : nullptr;
    });

    Kernel kernel = rewriteKernel();
    if (!m_undeclared.empty()) {
        kernel.body = mapStmts(kernel.body, [&](const Stmt& stmt) {
            const auto view = stmt->kind == StmtKind::Alloc ? m_undeclared.find(stmt->buffer) : m_undeclared.end();
            return view == m_undeclared.end() ? Block{stmt} : Block{stmt, makeView(stmt->origin, view->second)};
        });
    }
    kernel.body.insert(kernel.body.begin(), m_prologue.begin(), m_prologue.end());
    return kernel;
}

void InstructionRewriter::rewriteStmt(const Stmt& stmt, Block& out) {
    const bool loop = isLoop(stmt);
    if (loop) {
        m_loops.push_back(stmt);
    }
    AnalyzingRewriter::rewriteStmt(stmt, out);
    if (loop) {
        m_loops.pop_back();
    }
}

Buffer InstructionRewriter::registersOf(const Buffer& fragment) {
    Buffer& view = m_registers[fragment];
    if (!view) {
        view = makeRegisterView(fragment);
        m_undeclared[fragment] = view;
    }
    return view;
}

void InstructionRewriter::fenceRegisters(const Origin& origin, const Buffer& fragment, Block& out, const Attrs& attrs) {
    // A fragment may be too large for the registers, but one fence may not.
    constexpr std::int64_t maxFenced = 192;
    const Buffer registers = registersOf(fragment);
    const std::int64_t count = shapeOf(registers).front();
    for (std::int64_t first = 0; first < count; first += maxFenced) {
        out.push_back(makeCall(origin, Op::FenceRegisters,
                               {elementRegion(registers, {first}, std::min(maxFenced, count - first))}, attrs));
    }
}

Block InstructionRewriter::byFirstThread(const Origin& origin, Block body) const {
    return guardedBy(origin, m_role.size() == 1 ? boolImm(true) : eq(m_kernel.threadIndex, m_role.begin),
                     std::move(body));
}

InstructionRewriter::Signal InstructionRewriter::makeSignal(const Origin& origin, const std::string& name,
                                                            int arrivals) {
    const Buffer barriers = makeBuffer(name, DType::MBarrier, Scope::Shared, {1}, origin.span);
    m_prologue.push_back(makeAlloc(origin, barriers, {{"arrivals", Shape{arrivals}}}));
    const Expr barrier = load(barriers, {0});
    if (m_loops.empty()) {
        return {barrier, {makeCall(origin, Op::MbarrierWait, {barrier, 0})}};
    }
    const Buffer phase = makeBuffer(name + "_phase", DType::Int32, Scope::Local, {}, origin.span);
    m_prologue.push_back(makeAlloc(origin, phase));
    m_prologue.push_back(makeStore(origin, phase, {}, 0));
    return {barrier,
            {makeCall(origin, Op::MbarrierWait, {barrier, load(phase, {})}),
             makeStore(origin, phase, {}, load(phase, {}) ^ 1)}};
}

}  // namespace tilescope
