// Addresses, wide accesses and atomics.

// == shared_address
__device__ __forceinline__ uint32 shared_address(const void* pointer) {
    return uint32(__cvta_generic_to_shared(pointer));
}

// == move_1_byte
__device__ __forceinline__ void move_1_byte(const void* from, void* to) {
    *static_cast<uint8*>(to) = *static_cast<const uint8*>(from);
}

// == move_2_bytes
__device__ __forceinline__ void move_2_bytes(const void* from, void* to) {
    *static_cast<uint16*>(to) = *static_cast<const uint16*>(from);
}

// == move_4_bytes
__device__ __forceinline__ void move_4_bytes(const void* from, void* to) {
    *static_cast<uint32*>(to) = *static_cast<const uint32*>(from);
}

// == move_8_bytes
__device__ __forceinline__ void move_8_bytes(const void* from, void* to) {
    *static_cast<uint2*>(to) = *static_cast<const uint2*>(from);
}

// == move_16_bytes
__device__ __forceinline__ void move_16_bytes(const void* from, void* to) {
    *static_cast<uint4*>(to) = *static_cast<const uint4*>(from);
}

// == cp_async
// Writes zeros where the source is not valid. Only copies of 16 bytes can go past the L1 cache.
template <int Bytes>
__device__ __forceinline__ void cp_async(const void* from, void* to, bool valid = true) {
    if constexpr (Bytes == 16) {
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                     :: "r"(shared_address(to)), "l"(from), "r"(valid ? 16 : 0) : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     :: "r"(shared_address(to)), "l"(from), "n"(Bytes), "r"(valid ? Bytes : 0) : "memory");
    }
}

// == cp_async_commit
__device__ __forceinline__ void cp_async_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// == cp_async_wait
template <int Pending>
__device__ __forceinline__ void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" :: "n"(Pending) : "memory");
}

// == fence_acq_rel
__device__ __forceinline__ void fence_acq_rel() {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

// == fence_seq_cst
__device__ __forceinline__ void fence_seq_cst() {
    asm volatile("fence.sc.gpu;" ::: "memory");
}

// == unsigned_of
template <int Bytes> struct unsigned_of { using type = uint64; };
template <> struct unsigned_of<1> { using type = uint8; };
template <> struct unsigned_of<2> { using type = uint16; };
template <> struct unsigned_of<4> { using type = uint32; };

// == atomic_load
template <typename Value>
__device__ __forceinline__ Value atomic_load(const Value* target) {
    using Bits = typename unsigned_of<sizeof(Value)>::type;
    return bit_cast<Value>(Bits(*reinterpret_cast<const volatile Bits*>(target)));
}

// == atomic_store
template <typename Value>
__device__ __forceinline__ void atomic_store(Value* target, Value value) {
    using Bits = typename unsigned_of<sizeof(Value)>::type;
    *reinterpret_cast<volatile Bits*>(target) = bit_cast<Bits>(value);
}

// == atomic_update
// For what has no instruction: compare-and-swap on the word that holds the target. Returns the previous value.
template <typename Value, typename Update>
__device__ __forceinline__ Value atomic_update(Value* target, Update update) {
    using Bits = typename unsigned_of<sizeof(Value)>::type;
    using Word = typename unsigned_of<sizeof(Value) == 8 ? 8 : 4>::type;
    const int byte = reinterpret_cast<uint64>(target) % sizeof(Word);
    Word* const word = reinterpret_cast<Word*>(reinterpret_cast<char*>(target) - byte);
    for (Word expected = atomic_load(word);;) {
        const Bits previous = expected >> 8 * byte;
        const Bits changed = previous ^ bit_cast<Bits>(Value(update(bit_cast<Value>(previous))));
        const Word found = atomicCAS(word, expected, expected ^ Word(changed) << 8 * byte);
        if (found == expected) {
            return bit_cast<Value>(previous);
        }
        expected = found;
    }
}

// == atomic_exchange
template <typename Value>
__device__ __forceinline__ Value atomic_exchange(Value* target, Value value) {
    using Bits = typename unsigned_of<sizeof(Value)>::type;
    if constexpr (sizeof(Value) >= 4) {
        return bit_cast<Value>(atomicExch(reinterpret_cast<Bits*>(target), bit_cast<Bits>(value)));
    } else {
        return atomic_update(target, [=](Value) { return value; });
    }
}

// == atomic_compare_exchange
// Compares bits, not values.
template <typename Value>
__device__ __forceinline__ Value atomic_compare_exchange(Value* target, Value value, Value expected) {
    using Bits = typename unsigned_of<sizeof(Value)>::type;
    const Bits wanted = bit_cast<Bits>(expected);
    if constexpr (sizeof(Value) >= 4) {
        return bit_cast<Value>(atomicCAS(reinterpret_cast<Bits*>(target), wanted, bit_cast<Bits>(value)));
    } else {
        return atomic_update(target, [=](Value old) { return bit_cast<Bits>(old) == wanted ? value : old; });
    }
}

// == atomic_add_int64
__device__ __forceinline__ int64 atomic_add_int64(int64* target, int64 value) {
    return atomicAdd(reinterpret_cast<uint64*>(target), value);
}

// == atomic_add_float16
__device__ __forceinline__ float16 atomic_add_float16(float16* target, float16 value) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(value.bits) : "l"(target) : "memory");
    return value;
}

// == atomic_add_bfloat16
__device__ __forceinline__ bfloat16 atomic_add_bfloat16(bfloat16* target, bfloat16 value) {
#if __CUDA_ARCH__ >= 900
    asm volatile("atom.add.noftz.bf16 %0, [%1], %0;" : "+h"(value.bits) : "l"(target) : "memory");
    return value;
#else
    return atomic_update(target, [=](float old) { return old + float(value); });
#endif
}
