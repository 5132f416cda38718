// Arithmetic that C++ lacks, or leaves undefined.

// == floor_div
template <typename Integer>
__device__ __forceinline__ Integer floor_div(Integer a, Integer b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// == floor_mod
template <typename Integer>
__device__ __forceinline__ Integer floor_mod(Integer a, Integer b) {
    const Integer rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// == shift_left
template <typename Integer>
__device__ __forceinline__ Integer shift_left(Integer value, uint64 count) {
    return count < 8 * sizeof(Integer) ? value << count : 0;
}

// == shift_right
template <typename Integer>
__device__ __forceinline__ Integer shift_right(Integer value, uint64 count) {
    return count < 8 * sizeof(Integer) ? value >> count : value >> (8 * sizeof(Integer) - 1) >> 1;
}

// == dp4a_s32_s32
__device__ __forceinline__ uint32 dp4a_s32_s32(int a, int b, uint32 c) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}

// == dp4a_s32_u32
__device__ __forceinline__ uint32 dp4a_s32_u32(int a, uint32 b, uint32 c) {
    asm("dp4a.s32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}

// == dp4a_u32_s32
__device__ __forceinline__ uint32 dp4a_u32_s32(uint32 a, int b, uint32 c) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}

// == dp4a_u32_u32
__device__ __forceinline__ uint32 dp4a_u32_u32(uint32 a, uint32 b, uint32 c) {
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
    return c;
}

// == fast_exp2
__device__ __forceinline__ float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// == fast_exp
__device__ __forceinline__ float fast_exp(float x) {
    return fast_exp2(x * 1.442695041f);
}

// == fast_exp10
__device__ __forceinline__ float fast_exp10(float x) {
    return fast_exp2(x * 3.321928095f);
}

// == fast_log2
__device__ __forceinline__ float fast_log2(float x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// == fast_log
__device__ __forceinline__ float fast_log(float x) {
    return fast_log2(x) * 0.6931471806f;
}

// == fast_log10
__device__ __forceinline__ float fast_log10(float x) {
    return fast_log2(x) * 0.3010299957f;
}

// == fast_sqrt
__device__ __forceinline__ float fast_sqrt(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// == fast_rsqrt
__device__ __forceinline__ float fast_rsqrt(float x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// == fast_sin
__device__ __forceinline__ float fast_sin(float x) {
    return __sinf(x);
}

// == fast_cos
__device__ __forceinline__ float fast_cos(float x) {
    return __cosf(x);
}

// == fast_divide
__device__ __forceinline__ float fast_divide(float a, float b) {
    asm("div.approx.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
