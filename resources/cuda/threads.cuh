// Barriers, shuffles and special registers.

// == barrier_sync
__device__ __forceinline__ void barrier_sync(int id, int threads) {
    asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

// == barrier_arrive
__device__ __forceinline__ void barrier_arrive(int id, int threads) {
    asm volatile("bar.arrive %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

// == sync_grid
// The arrivals of one round add up to 2^31, so the last one flips the top bit and nothing needs resetting.
__device__ __forceinline__ void sync_grid() {
    // The driver gives each cooperative launch a counter of its own, so launches on other streams do not disturb it.
    uint32 high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    uint32* const arrivals = reinterpret_cast<uint32*>(uint64(high) << 32 | low) + 1;
    __syncthreads();
    if (threadIdx.x == 0) {
        const bool first = blockIdx.x + blockIdx.y + blockIdx.z == 0;
        __threadfence();
        const uint32 before = atomicAdd(arrivals, first ? 0x80000001 - gridDim.x * gridDim.y * gridDim.z : 1);
        while ((before ^ atomic_load(arrivals)) >> 31 == 0) {
        }
        __threadfence();
    }
    __syncthreads();
}

// == cluster_rank
__device__ __forceinline__ int cluster_rank() {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// == sync_cluster
__device__ __forceinline__ void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// == wait_for_previous_kernel
// Until the kernel before this one in the stream has ended and its writes can be seen.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// == mbarrier
using mbarrier = uint64;

// == mbarrier_init
__device__ __forceinline__ void mbarrier_init(mbarrier* barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

// == mbarrier_arrive
__device__ __forceinline__ void mbarrier_arrive(mbarrier* barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}

// == mbarrier_arrive_multicast
// In both blocks of the cluster.
__device__ __forceinline__ void mbarrier_arrive_multicast(mbarrier* barrier) {
    mbarrier_arrive(barrier);
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
                 "mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
                 :: "r"(shared_address(barrier)), "r"(cluster_rank() ^ 1) : "memory");
}

// == mbarrier_expect_tx
__device__ __forceinline__ void mbarrier_expect_tx(mbarrier* barrier, int bytes) {
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], %1;" :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}

// == mbarrier_arrive_expect_tx
__device__ __forceinline__ void mbarrier_arrive_expect_tx(mbarrier* barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}

// == mbarrier_wait
__device__ __forceinline__ void mbarrier_wait(mbarrier* barrier, int parity) {
    asm volatile("{ .reg .pred done;\n"
#if __CUDA_ARCH__ >= 900
                 "retry: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;\n"
#else
                 "retry: mbarrier.test_wait.parity.shared.b64 done, [%0], %1;\n"
#endif
                 "@!done bra retry; }"
                 :: "r"(shared_address(barrier)), "r"(parity & 1) : "memory");
}

// == cp_async_mbarrier_arrive
__device__ __forceinline__ void cp_async_mbarrier_arrive(mbarrier* barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" :: "r"(shared_address(barrier)) : "memory");
}

// == fence_proxy_async
__device__ __forceinline__ void fence_proxy_async() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// == fence_barrier_init
__device__ __forceinline__ void fence_barrier_init() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
}

// == warp_index
// The shuffle shows the compiler that all lanes agree, so it keeps what follows from this in uniform registers.
__device__ __forceinline__ int warp_index() {
    const int index = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
    __builtin_assume(index >= 0 && index < 32);
    return index;
}

// == elect_one
// True in one lane of the warp, all of whose lanes must ask.
__device__ __forceinline__ bool elect_one() {
    int elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
    return elected != 0;
}

// == sm_count
__device__ __forceinline__ int sm_count() {
    int count;
    asm("mov.u32 %0, %%nsmid;" : "=r"(count));
    return count;
}

// == sm_id
__device__ __forceinline__ int sm_id() {
    int id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}

// == sm_clock
__device__ __forceinline__ uint64 sm_clock() {
    uint64 cycles;
    asm volatile("mov.u64 %0, %%clock64;" : "=l"(cycles) :: "memory");
    return cycles;
}

// == global_timer
__device__ __forceinline__ uint64 global_timer() {
    uint64 nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds) :: "memory");
    return nanoseconds;
}

// == printf
#ifndef __CUDACC_RTC__
extern "C" __host__ __device__ int printf(const char* format, ...);
#endif

// == device_assert
#ifndef __CUDACC_RTC__
extern "C" __device__ void __assertfail(const char* message, const char* file, unsigned line, const char* function,
                                        size_t character_size);
#endif

__device__ __forceinline__ void device_assert(bool condition, const char* message, const char* file, int line) {
    if (!condition) {
        __assertfail(message, file, line, "kernel", 1);
    }
}
