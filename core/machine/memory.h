#pragma once

// Memory while a kernel runs.

#include <cstdlib>
#include <new>

#include "core/machine/program.h"

namespace tilescope::machine {

class Shadow;

/// What uninitialised memory holds: NaN in every float type, and -1 in the integers.
constexpr std::byte poison{0xff};

/// Bytes of this make a modest number in every type.
constexpr std::byte modest{0x3c};

/// A storage while a block runs.
struct Memory {
    const Storage* storage = nullptr;
    std::byte* data = nullptr;
    std::int64_t bytes = 0;

    Taint* taints = nullptr;   // of the byte at `data`, in a checked run
    Shadow* shadow = nullptr;  // the accesses that the race detector remembers
    bool observed = false;     // observers hear of accesses to it
    bool contended = false;    // blocks may race for it, so they use it in turn
    bool traps = false;        // an access that misses it ends the block
    bool isOutput = false;     // an undefined value must not be stored in it

    // Of a parameter.
    bool written = false;  // by this kernel
    DType type = DType::Void;
    Shape shape;
    Shape strides;

    Taint* taintAt(const std::byte* address) const { return taints + (address - data); }
    Shape indexAt(const std::byte* address) const;  // in a parameter
};

/// Zeroed elements, whose pages cost nothing until they are touched.
template <typename T>
class LazyArray {
public:
    LazyArray() = default;
    explicit LazyArray(std::size_t count) : m_data(static_cast<T*>(std::calloc(count + 1, sizeof(T)))) {
        if (!m_data) {
            throw std::bad_alloc();
        }
    }

    T* data() const { return m_data.get(); }

private:
    struct Free {
        void operator()(T* data) const { std::free(data); }
    };
    std::unique_ptr<T, Free> m_data;
};

}  // namespace tilescope::machine
