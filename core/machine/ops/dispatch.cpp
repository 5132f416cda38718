#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

void nothing(Warp& /*warp*/) {}

void step(Warp& warp) {
    warp.block.notify(&Observer::stepped, warp);
}

Handler handlerOf(Op op) {
    switch (op) {
        case Op::Copy:
        case Op::AsyncCopy:
        case Op::TmaCopy: return copyTile;
        case Op::Fill: return fillTile;
        case Op::Gemm: return gemmTile;
        case Op::Reduce: return reduceTile;
        case Op::Scan: return scanTile;
        case Op::Atomic: return atomic;
        case Op::Print: return print;
        case Op::Assert: return assertLanes;
        case Op::SyncThreads: return syncThreads;
        case Op::BarrierSync:
        case Op::BarrierArrive: return namedBarrier;
        case Op::SyncWarp: return syncWarp;
        case Op::SyncCluster: return syncCluster;
        case Op::SyncGrid: return syncGrid;
        case Op::MbarrierInit: return mbarrierInit;
        case Op::MbarrierArrive:
        case Op::MbarrierExpectTx:
        case Op::MbarrierArriveExpectTx: return mbarrierUpdate;
        case Op::MbarrierWait: return mbarrierWait;
        case Op::Move: return move;
        case Op::CpAsync: return cpAsync;
        case Op::CpAsyncMbarrierArrive: return cpAsyncArrive;
        case Op::CpAsyncCommit:
        case Op::TmaCommit:
        case Op::WgmmaCommit: return commitGroup;
        case Op::CpAsyncWait:
        case Op::TmaWait:
        case Op::WgmmaWait:
        case Op::TcWaitLoad:
        case Op::TcWaitStore: return waitGroup;
        case Op::TmaLoad: return tmaLoad;
        case Op::TmaStore: return tmaStore;
        case Op::Ldmatrix:
        case Op::Stmatrix: return moveMatrices;
        case Op::Mma: return mma;
        case Op::Wgmma: return wgmma;
        case Op::TmemAlloc: return tmemAlloc;
        case Op::TmemDealloc: return tmemDealloc;
        case Op::TmemRelinquish: return tmemRelinquish;
        case Op::TcMma: return tcMma;
        case Op::TcCommit: return tcCommit;
        case Op::TcLoad: return tcLoad;
        case Op::TcStore: return tcStore;

        // These change no value. Observers hear of the fences.
        case Op::Assume:
        case Op::ThreadFence:
        case Op::FenceProxyAsync:
        case Op::FenceBarrierInit:
        case Op::PrefetchTensorMap:
        case Op::WgmmaFence:
        case Op::FenceRegisters:
        case Op::SetMaxRegisters:
        case Op::TcFenceBefore:
        case Op::TcFenceAfter: return nothing;
    }
    return nullptr;
}

}  // namespace

Handler handlerOf(Action action, Op op) {
    switch (action) {
        case Action::Call: return handlerOf(op);
        case Action::Load: return load;
        case Action::Store: return store;
        case Action::StoreAsync: return storeAsync;
        case Action::AddressOf: return sharedAddress;
        case Action::Declare: return declare;
        case Action::InitBarriers: return initBarriers;
        case Action::Order: return order;
        case Action::OrderInBranch: return orderInBranch;
        case Action::Branch: return branch;
        case Action::Iterate: return iterate;
        case Action::Exit: return exitLanes;
        case Action::Step: return step;
        case Action::Convert: return convertLanes;
        case Action::Math: return mathLanes;
        case Action::Divide: return divideLanes;
        case Action::Intrinsic: return intrinsic;
    }
    return nullptr;
}

void execute(Warp* warp, const Instruction* instruction, LaneMask lanes) {
    if (lanes == 0) {
        return;
    }
    warp->current = instruction;
    warp->active = lanes;
    instruction->handler(*warp);
    if (instruction->action == Action::Call) {
        warp->block.notify(&Observer::performed, *warp);
    }
}

}  // namespace tilescope::machine
