#pragma once

// Types that the IR lacks: float4_e2m1fn, float8_e8m0fnu, int4 and uint4. On the chip, their values are held in a
// wider type that represents them exactly, and are rounded whenever they are stored. In global memory they are
// bytes, two values to a byte for the 4-bit ones, low half first.

#include <functional>
#include <unordered_map>

#include "core/ir/visit.h"

namespace tilescope::frontend {

/// Evaluates a value once, and gives what stands for it.
using Binder = std::function<Expr(const Expr&)>;

struct Encoding {
    std::string_view name;
    DType wide;
    int bits;
    Expr (*encode)(const Expr& value, const Binder& bind);  // to a uint8
    Expr (*decode)(const Expr& code);

    /// The nearest value that the type has, as the wide type.
    Expr round(const Expr& value, const Binder& bind) const { return decode(bind(encode(value, bind))); }
};

const Encoding* findEncoding(std::string_view name);

/// The buffers that were declared with their wide type in place of an encoded one.
struct Encodings {
    std::unordered_map<Buffer, const Encoding*> of;
    BufferMap bytes;  // what each global one becomes

    void add(const Buffer& buffer, const Encoding& encoding);
};

Kernel applyEncodings(const Kernel& kernel, const Encodings& encodings);

}  // namespace tilescope::frontend
