// TMA, wgmma and tcgen05. The instructions whose operand lists vary are written by codegen/cuda/instructions.cpp.

// == require_exact_target
// Beside the code for a target such as sm_90a, nvcc makes portable PTX, which cannot hold this kernel's instructions.
__device__ __forceinline__ void require_exact_target() {
#if !defined(__CUDA_ARCH_FEAT_SM90_ALL) && !defined(__CUDA_ARCH_FEAT_SM100_ALL) && !defined(__CUDA_ARCH_FEAT_SM120_ALL)
    __trap();
    __builtin_unreachable();
#endif
}

// == TensorMap
struct alignas(64) TensorMap {
    uint64 opaque[16];
};

// == prefetch_tensor_map
__device__ __forceinline__ void prefetch_tensor_map(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}

// == tma_commit
__device__ __forceinline__ void tma_commit() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

// == tma_wait
template <int Pending>
__device__ __forceinline__ void tma_wait() {
    asm volatile("cp.async.bulk.wait_group %0;" :: "n"(Pending) : "memory");
}

// == tma_wait_read
template <int Pending>
__device__ __forceinline__ void tma_wait_read() {
    asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(Pending) : "memory");
}

// == matrix_descriptor
// How tensor cores address the tile of shared memory that starts at buffer[index]. The mode holds the swizzle.
template <typename Element>
__device__ __forceinline__ uint64 matrix_descriptor(const Element* buffer, uint32 index, uint32 leading_bytes,
                                                    uint32 stride_bytes, uint32 mode) {
    constexpr uint32 chunk = 16 / sizeof(Element);
    const uint32 low = (leading_bytes >> 4 << 16) + (shared_address(buffer) >> 4 & 0x3fff) + index / chunk;
    const uint32 high = stride_bytes >> 4 | mode << 14;
    return uint64(high) << 32 | low;
}

// == wgmma_fence
__device__ __forceinline__ void wgmma_fence() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

// == wgmma_commit
__device__ __forceinline__ void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// == wgmma_wait
template <int Pending>
__device__ __forceinline__ void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(Pending) : "memory");
}

// == fence_registers
// No instruction: it keeps the compiler from moving uses of these registers across this point.
template <int Count>
__device__ __forceinline__ void fence_registers(float* registers) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        asm volatile("" : "+f"(registers[i]) :: "memory");
    }
}

template <int Count>
__device__ __forceinline__ void fence_registers(void* registers) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        asm volatile("" : "+r"(static_cast<uint32*>(registers)[i]) :: "memory");
    }
}

// == redefine_registers
// Writes each register with its own value. Before CUDA 13.3, ptxas may otherwise reuse the registers of a wgmma's
// operand that the next iteration needs again.
template <int Count>
__device__ __forceinline__ void redefine_registers(void* registers) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
        asm volatile("prmt.b32 %0, %0, 0, 0x3210;" : "+r"(static_cast<uint32*>(registers)[i]) :: "memory");
    }
}

// == increase_max_registers
template <int Count>
__device__ __forceinline__ void increase_max_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(Count));
}

// == decrease_max_registers
template <int Count>
__device__ __forceinline__ void decrease_max_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(Count));
}

// == tmem_alloc
__device__ __forceinline__ void tmem_alloc(uint32* address, int columns) {
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;"
                 :: "r"(shared_address(address)), "r"(columns) : "memory");
}

// == tmem_dealloc
__device__ __forceinline__ void tmem_dealloc(uint32 address, int columns) {
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" :: "r"(address), "r"(columns) : "memory");
}

// == tmem_relinquish
__device__ __forceinline__ void tmem_relinquish() {
    asm volatile("tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::: "memory");
}

// == tc_commit
__device__ __forceinline__ void tc_commit(mbarrier* barrier) {
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                 :: "r"(shared_address(barrier)) : "memory");
}

// == tc_wait_load
__device__ __forceinline__ void tc_wait_load() {
    asm volatile("tcgen05.wait::ld.sync.aligned;" ::: "memory");
}

// == tc_wait_store
__device__ __forceinline__ void tc_wait_store() {
    asm volatile("tcgen05.wait::st.sync.aligned;" ::: "memory");
}

// == tc_fence_before
__device__ __forceinline__ void tc_fence_before() {
    asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}

// == tc_fence_after
__device__ __forceinline__ void tc_fence_after() {
    asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}
