#include "core/ir/op.h"

#include <algorithm>

namespace tilescope {

std::span<const OpInfo> allOps() {
    using enum Op;
    using enum Use;
    // In the order of Op.
    static const std::vector<OpInfo> ops{
        {Copy, "copy", {Read, Write}, 2},
        {AsyncCopy, "async_copy", {Read, Write}, 2},
        {TmaCopy, "tma_copy", {Read, Write, Barrier}, 2},
        {Fill, "fill", {Write, Value}, 2},
        {Gemm, "gemm", {Read, Read, ReadWrite, Value, Barrier}, 4},
        {Reduce, "reduce", {Read, Write}, 2},
        {Scan, "scan", {Read, Write}, 2},
        {Atomic, "atomic", {ReadWrite, Value, Write, Value}, 2},
        {Print, "print", {}, 0, true},
        {Assert, "device_assert", {Value}, 1},
        {Assume, "assume", {Value}, 1},
        {SyncThreads, "sync_threads"},
        {BarrierSync, "barrier_sync", {Value, Value}, 2},
        {BarrierArrive, "barrier_arrive", {Value, Value}, 2},
        {SyncWarp, "sync_warp", {Value}, 1},
        {SyncGrid, "sync_grid"},
        {SyncCluster, "sync_cluster"},
        {ThreadFence, "thread_fence"},
        {FenceProxyAsync, "fence_proxy_async"},
        {FenceBarrierInit, "fence_barrier_init"},
        {MbarrierInit, "mbarrier_init", {Barrier, Value}, 2},
        {MbarrierArrive, "mbarrier_arrive", {Barrier}, 1},
        {MbarrierExpectTx, "mbarrier_expect_tx", {Barrier, Value}, 2},
        {MbarrierArriveExpectTx, "mbarrier_arrive_expect_tx", {Barrier, Value}, 2},
        {MbarrierWait, "mbarrier_wait", {Barrier, Value}, 2},
        {Move, "move", {Read, Write}, 2},
        {CpAsync, "cp_async", {Read, Write, Value}, 2},
        {CpAsyncCommit, "cp_async_commit"},
        {CpAsyncWait, "cp_async_wait", {Value}, 1},
        {CpAsyncMbarrierArrive, "cp_async_mbarrier_arrive", {Barrier}, 1},
        {TmaLoad, "tma_load", {Write, Barrier, Value}, 4, true},
        {TmaStore, "tma_store", {Read, Value}, 3, true},
        {TmaCommit, "tma_commit"},
        {TmaWait, "tma_wait", {Value}, 1},
        {PrefetchTensorMap, "prefetch_tensor_map", {Value}, 1},
        {Ldmatrix, "ldmatrix", {Read, Write}, 2},
        {Stmatrix, "stmatrix", {Read, Write}, 2},
        {Mma, "mma", {Read, Read, ReadWrite}, 3},
        {Wgmma, "wgmma", {ValueOrRead, Value, ReadWrite, Value}, 4},
        {WgmmaFence, "wgmma_fence"},
        {WgmmaCommit, "wgmma_commit"},
        {WgmmaWait, "wgmma_wait", {Value}, 1},
        {FenceRegisters, "fence_registers", {ReadWrite}, 1},
        {SetMaxRegisters, "set_max_registers", {Value}, 1},
        {TmemAlloc, "tmem_alloc", {Write, Value}, 2},
        {TmemDealloc, "tmem_dealloc", {Value, Value}, 2},
        {TmemRelinquish, "tmem_relinquish"},
        {TcMma, "tc_mma", {Value, Value, Value, Value, Value}, 5},
        {TcCommit, "tc_commit", {Barrier}, 1},
        {TcLoad, "tc_load", {Value, Write}, 2},
        {TcStore, "tc_store", {Read, Value}, 2},
        {TcWaitLoad, "tc_wait_load"},
        {TcWaitStore, "tc_wait_store"},
        {TcFenceBefore, "tc_fence_before"},
        {TcFenceAfter, "tc_fence_after"},
    };
    return ops;
}

const OpInfo& infoOf(Op op) {
    return allOps()[static_cast<std::size_t>(op)];
}

const OpInfo* findOp(std::string_view name) {
    const auto ops = allOps();
    const auto found = std::ranges::find(ops, name, &OpInfo::name);
    return found == ops.end() ? nullptr : &*found;
}

Use useOf(Op op, std::size_t operand) {
    const std::vector<Use>& uses = infoOf(op).operands;
    return operand < uses.size() ? uses[operand] : Use::Value;
}

}  // namespace tilescope
