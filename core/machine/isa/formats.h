#pragma once

// Float formats, as the GPU's cvt instructions treat them: rounding is to nearest even, and FP8 saturates.

#include <cstddef>
#include <cstdint>

#include "core/ir/dtype.h"

namespace tilescope::isa {

// `type` is float32 or a narrower float.
float decodeFloat(DType type, std::uint32_t bits);
std::uint32_t encodeFloat(DType type, float value);
void decodeFloats(DType type, const void* source, float* values, std::size_t count);
void encodeFloats(DType type, const float* values, void* destination, std::size_t count);

/// Drops the low 13 mantissa bits in place, as tensor cores do with float32 operands.
void truncateToTf32(float* values, std::size_t count);

/// `type` is int8, uint8 or int32.
void decodeInts(DType type, const void* source, std::int32_t* values, std::size_t count);

}  // namespace tilescope::isa
