#pragma once

// The operations that a Call statement performs, from whole tiles down to single PTX instructions.
// Each comment gives (operands) and [attributes]; `?` marks an operand that may be left out at the end.
// Operands that are memory are Regions. An instruction takes the address of a region's corner, and the
// region's elements are the bytes that it touches. op.cpp says which operands are read and written.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tilescope {

enum class Op : std::uint8_t {
    // Tile operations: all threads of the role take part. choose-instructions sets [instruction] on each.
    // A copy's regions have equal extents once those of 1 are dropped, and it converts by value.
    Copy,       // (source, destination) [atomic: "add", "max" or "min"; disable_tma]
    AsyncCopy,  // (source, destination) by cp.async: complete after CpAsyncCommit and CpAsyncWait
    TmaCopy,    // (source, destination, barrier?) issued by the role's first thread. A load adds its bytes to the
                // barrier's expected count and does not arrive. A store commits a group, for TmaWait
    Fill,       // (destination, value)
    Gemm,       // (a, b, c, clear, barrier?) [transpose_a; transpose_b; policy: "square", "full_row" or "full_col";
                // asynchronous]. An asynchronous gemm into registers is a committed wgmma group, for WgmmaWait.
                // A gemm arrives once on its barrier when it completes. float32 runs as TF32
    Reduce,     // (source, destination) [kind: "sum", "max", "min", "abssum", "absmax", "bitand", "bitor" or
                // "bitxor"; dim: of the source buffer; accumulate: fold in what the destination held]
    Scan,       // (source, destination) [kind: "sum" or "max"; dim; reverse], inclusive; may work in place

    // From here on, each thread that reaches the statement performs it.
    Atomic,  // (target, value, previous?, expected?) [kind: "add", "max", "min", "and", "or", "xor", "exchange",
             // "compare_exchange", "load" or "store"; order: "relaxed" (default), "acquire", "release", "acq_rel"
             // or "seq_cst"]. `previous` is a local element; "load" ignores `value`
    Print,   // (values...) [format: as printf's, but every %-field is converted to suit its value's type]
    Assert,  // (condition) [message]
    Assume,  // (condition): a promise to the simplifier

    SyncThreads,    // () all threads of the role
    BarrierSync,    // (id, thread count)
    BarrierArrive,  // (id, thread count)
    SyncWarp,       // (lane mask)
    SyncGrid,       // () makes the launch cooperative
    SyncCluster,    // () all threads of both blocks of the cluster
    ThreadFence,    // () [scope: "block", "gpu" or "system"]
    FenceProxyAsync,
    FenceBarrierInit,

    MbarrierInit,            // (barrier, arrivals)
    MbarrierArrive,          // (barrier) [multicast: arrives in both blocks of the cluster]
    MbarrierExpectTx,        // (barrier, bytes)
    MbarrierArriveExpectTx,  // (barrier, bytes)
    MbarrierWait,            // (barrier, parity): until the phase of that parity has completed

    Move,                   // (source, destination): one aligned access of up to 16 bytes, between equal types
    CpAsync,                // (source, destination, valid?): 4, 8 or 16 bytes; zeros where not valid
    CpAsyncCommit,          // ()
    CpAsyncWait,            // (groups that may stay pending)
    CpAsyncMbarrierArrive,  // (barrier): the .noinc form

    TmaLoad,            // (destination, barrier, tensor map, coordinates... outermost first) [multicast_by: 0 or 1].
                        // Both blocks of a cluster reach a multicast alike, and the one of that rank loads for both
    TmaStore,           // (source, tensor map, coordinates...) [atomic: "add", "max" or "min"]
    TmaCommit,          // ()
    TmaWait,            // (groups that may stay pending) [read: only until their sources have been read]
    PrefetchTensorMap,  // (tensor map)

    Ldmatrix,  // (this lane's 16-byte row, registers: 4, 8 or 16 bytes) [transposed]
    Stmatrix,  // (registers, this lane's 16-byte row) [transposed]
    Mma,       // (a, b, accumulator) [m; n; k]: mma.sync.row.col; the types are the regions' (float32 is TF32)

    Wgmma,            // (a: descriptor or registers, b: descriptor, accumulator, accumulate)
                      // [n; a_type; b_type: dtype names; transpose_a; transpose_b: the operand is MN-major]
    WgmmaFence,       // ()
    WgmmaCommit,      // ()
    WgmmaWait,        // (groups that may stay pending)
    FenceRegisters,   // (registers): keeps the CUDA compiler from moving their uses across this point
                      // [redefine: also rewrites each with its own value, for ptxas]
    SetMaxRegisters,  // (count) [increase]

    // Tensor-memory addresses are uint32: lane << 16 | column.
    TmemAlloc,       // (shared uint32 element that receives the address, columns), by one whole warp
    TmemDealloc,     // (address, columns), by one whole warp
    TmemRelinquish,  // ()
    TcMma,           // (accumulator address, a: descriptor, b: descriptor, instruction descriptor, accumulate)
                     // [kind: "f16", "tf32", "f8f6f4" or "i8"]
    TcCommit,        // (barrier)
    TcLoad,          // (address, registers): shape 32x32b, one column for each 4 bytes of registers
    TcStore,         // (registers, address)
    TcWaitLoad,      // ()
    TcWaitStore,     // ()
    TcFenceBefore,   // ()
    TcFenceAfter,    // ()
};

enum class Use : std::uint8_t {
    Value,      // a scalar expression
    Read,       // a region
    Write,      // a region
    ReadWrite,  // a region
    Barrier,    // one element of an mbarrier buffer
    ValueOrRead,
};

struct OpInfo {
    Op op;
    std::string_view name;  // in the text form
    std::vector<Use> operands;
    int required = 0;       // operands that must be there
    bool variadic = false;  // any number of values follow
};

const OpInfo& infoOf(Op op);
const OpInfo* findOp(std::string_view name);
std::span<const OpInfo> allOps();
Use useOf(Op op, std::size_t operand);

inline bool isTileOp(Op op) {
    return op <= Op::Scan;
}

}  // namespace tilescope
