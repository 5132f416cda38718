// Scalar types and conversions.
//
// The files in this folder are embedded in the library. A line "// == name" starts the section that defines that
// name, and a generated file gets only the sections that it mentions, in order.

// == int8
using int8 = signed char;

// == int16
using int16 = short;

// == int64
using int64 = long long;

// == uint8
using uint8 = unsigned char;

// == uint16
using uint16 = unsigned short;

// == uint32
using uint32 = unsigned int;

// == uint64
using uint64 = unsigned long long;

// == bit_cast
template <typename To, typename From>
__device__ __forceinline__ To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From), "bit_cast keeps the size");
    To result;
    memcpy(&result, &value, sizeof(To));
    return result;
}

// == infinity
__device__ __forceinline__ float infinity() {
    return __int_as_float(0x7f800000);
}

// == not_a_number
__device__ __forceinline__ float not_a_number() {
    return __int_as_float(0x7fffffff);
}

// == float16
struct float16 {
    uint16 bits;

    float16() = default;
    __device__ __forceinline__ explicit float16(float value) {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    __device__ __forceinline__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

// == add_float16
__device__ __forceinline__ float16 operator+(float16 a, float16 b) {
    asm("add.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
    return a;
}

// == subtract_float16
__device__ __forceinline__ float16 operator-(float16 a, float16 b) {
    asm("sub.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
    return a;
}

// == multiply_float16
__device__ __forceinline__ float16 operator*(float16 a, float16 b) {
    asm("mul.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits));
    return a;
}

// == bfloat16
struct bfloat16 {
    uint16 bits;

    bfloat16() = default;
    __device__ __forceinline__ explicit bfloat16(float value) {
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    __device__ __forceinline__ operator float() const { return __uint_as_float(uint32(bits) << 16); }
};

// == add_bfloat16
__device__ __forceinline__ bfloat16 operator+(bfloat16 a, bfloat16 b) {
    asm("{ .reg .b16 one; mov.b16 one, 0x3f80; fma.rn.bf16 %0, %0, one, %1; }" : "+h"(a.bits) : "h"(b.bits));
    return a;
}

// == subtract_bfloat16
__device__ __forceinline__ bfloat16 operator-(bfloat16 a, bfloat16 b) {
    asm("{ .reg .b16 minus; mov.b16 minus, 0xbf80; fma.rn.bf16 %0, %1, minus, %0; }" : "+h"(a.bits) : "h"(b.bits));
    return a;
}

// == multiply_bfloat16
__device__ __forceinline__ bfloat16 operator*(bfloat16 a, bfloat16 b) {
    asm("{ .reg .b16 zero; mov.b16 zero, 0x8000; fma.rn.bf16 %0, %0, %1, zero; }" : "+h"(a.bits) : "h"(b.bits));
    return a;
}

// == encode_float8
#if __CUDA_ARCH__ < 890
// Rounds to nearest even and saturates, as cvt does on later GPUs.
template <int MantissaBits, int Bias>
__device__ __forceinline__ uint8 encode_float8(float value, float largest) {
    if (value != value) {
        return 0x7f;
    }
    const uint32 sign = __float_as_uint(value) >> 24 & 0x80;
    const float magnitude = fminf(fabsf(value), largest);
    if (magnitude < 1.0f / (1 << (Bias - 1))) {
        return sign | __float2uint_rn(magnitude * (1 << (Bias - 1 + MantissaBits)));
    }
    constexpr int dropped = 23 - MantissaBits;
    const uint32 bits = __float_as_uint(magnitude) - ((127 - Bias) << 23);
    return sign | (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}
#endif

// == float8_e4m3fn
struct float8_e4m3fn {
    uint8 bits;

    float8_e4m3fn() = default;
    __device__ __forceinline__ explicit float8_e4m3fn(float value) {
#if __CUDA_ARCH__ >= 890
        uint16 pair;
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));
        bits = pair;
#else
        bits = encode_float8<3, 7>(value, 448.0f);
#endif
    }
    __device__ __forceinline__ operator float() const {
#if __CUDA_ARCH__ >= 890
        uint32 pair;
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16(bits)));
        return bit_cast<float16>(uint16(pair));
#else
        const float scaled = bit_cast<float16>(uint16((bits & 0x80) << 8 | (bits & 0x7f) << 7));
        return (bits & 0x7f) == 0x7f ? not_a_number() : scaled * 256.0f;
#endif
    }
};

// == float8_e5m2
struct float8_e5m2 {
    uint8 bits;

    float8_e5m2() = default;
    __device__ __forceinline__ explicit float8_e5m2(float value) {
#if __CUDA_ARCH__ >= 890
        uint16 pair;
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));
        bits = pair;
#else
        bits = encode_float8<2, 15>(value, 57344.0f);
#endif
    }
    __device__ __forceinline__ operator float() const { return bit_cast<float16>(uint16(bits << 8)); }
};

// == convert_pair_float16
__device__ __forceinline__ void convert_pair(float first, float second, float16* results) {
    uint32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    memcpy(results, &pair, sizeof pair);
}

// == convert_pair_bfloat16
__device__ __forceinline__ void convert_pair(float first, float second, bfloat16* results) {
    uint32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    memcpy(results, &pair, sizeof pair);
}

// == convert_pair_float8_e4m3fn
__device__ __forceinline__ void convert_pair(float first, float second, float8_e4m3fn* results) {
    uint16 pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    memcpy(results, &pair, sizeof pair);
}

// == convert_pair_float8_e5m2
__device__ __forceinline__ void convert_pair(float first, float second, float8_e5m2* results) {
    uint16 pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    memcpy(results, &pair, sizeof pair);
}

// == round_to_odd
// A float whose last bit records that it is inexact, so that rounding it to a narrower type does not round twice.
template <typename Wide>
__device__ __forceinline__ float round_to_odd(Wide value) {
    float truncated;
    if constexpr (Wide(0.5) != 0) {
        truncated = __double2float_rz(value);
    } else if constexpr (Wide(-1) < 0) {
        truncated = sizeof(Wide) == 4 ? __int2float_rz(value) : __ll2float_rz(value);
    } else {
        truncated = sizeof(Wide) == 4 ? __uint2float_rz(value) : __ull2float_rz(value);
    }
    return __uint_as_float(__float_as_uint(truncated) | (Wide(truncated) != value));
}

// == truncate_to
// Towards zero and saturating, with NaN giving 0.
template <typename Integer, typename Float>
__device__ __forceinline__ Integer truncate_to(Float value) {
    constexpr bool is_signed = Integer(-1) < 0;
    constexpr Integer highest = ~0ULL >> (64 - 8 * sizeof(Integer) + is_signed);
    constexpr Integer lowest = is_signed ? ~highest : 0;
    return value >= Float(highest) ? highest : value <= Float(lowest) ? lowest : value == value ? Integer(value) : 0;
}
