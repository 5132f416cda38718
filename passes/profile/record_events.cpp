// The tensor has a row of events for each warp. The first entry of a row counts the others.

#include "passes/profile/record_events.h"

#include "core/ir/verify.h"
#include "core/ir/visit.h"
#include "core/system/integers.h"

namespace tilescope::profile {
namespace {

constexpr int eventsPerWarp = 1 << 16;
constexpr int fieldCount = 4;

/// WarpEvent's `value`.
Expr valueOperand(const Stmt& call) {
    const bool hasValue =
        call && call->args.size() > 1 &&
        (call->op == Op::BarrierSync || call->op == Op::BarrierArrive || useOf(call->op, 0) == Use::Barrier);
    return hasValue ? call->args[1] : 0;
}

/// The first of the lanes that reach a site logs it for them all.
void logEvent(const Kernel& kernel, const Buffer& log, int site, const Origin& origin, const Stmt& call, Block& out) {
    const Expr warp = kernel.threadIndex / warpSize;
    const Var active = makeVar("active", DType::UInt32);
    const Var row = makeVar("row");
    const Expr barrier = barrierOperand(call);
    Block body{makeLet(origin, row, minimum(load(log, {warp, 0, 0}) + 1, eventsPerWarp)),
               makeStore(origin, log, {warp, 0, 0}, row)};
    int field = 0;
    for (const Expr& entry : {Expr(site), math("popcount", {active}), barrier ? barrier : 0, valueOperand(call)}) {
        body.push_back(makeStore(origin, log, {warp, row, field++}, entry));
    }
    out.push_back(makeLet(origin, active, intrinsic(ExprKind::ActiveMask)));
    out.push_back(makeIf(origin, eq(kernel.threadIndex % warpSize + 1, math("ffs", {active})), std::move(body)));
}

}  // namespace

EventRecording::EventRecording(const Module& module, std::size_t kernel) : m_module(module) {
    Kernel logged = module.kernels.at(kernel);
    const Buffer log = makeBuffer("event_log", DType::Int32, Scope::Global,
                                  {divideUp(logged.threads, warpSize), eventsPerWarp + 1, fieldCount});
    const Block body = insertProbes(
        module, logged, Grain::Fine,
        [&](int index, const Site& site, Block& out) { logEvent(logged, log, index, site.origin, site.call, out); },
        m_table);

    logged.body = mapStmts(body, [](const Stmt& stmt) {
        return isCall(stmt, Op::SyncGrid) ? Block{makeCall(stmt->origin, Op::SyncThreads)}
               : isCall(stmt, Op::Print)  ? Block{}
                                          : Block{stmt};
    });
    m_module.kernels = {logged};
    m_module.params.push_back({log, {}, ParamKind::Scratch});
    verify(m_module);
}

BlockEvents EventRecording::read(std::span<const std::int32_t> words) const {
    constexpr std::size_t rowWords = (eventsPerWarp + 1) * fieldCount;
    BlockEvents events;
    for (; words.size() >= rowWords; words = words.subspan(rowWords)) {
        std::vector<WarpEvent>& warp = events.warps.emplace_back();
        events.truncated = events.truncated || words[0] >= eventsPerWarp;
        for (int row = 1; row <= std::min(words[0], eventsPerWarp - 1); ++row) {
            const auto fields = words.subspan(row * fieldCount, fieldCount);
            warp.push_back({fields[0], fields[1], fields[2], fields[3]});
        }
    }
    return events;
}

}  // namespace tilescope::profile
