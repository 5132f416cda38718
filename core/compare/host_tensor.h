#pragma once

// Tensors in memory that can be handed to another process.

#include <span>

#include "core/launch/arguments.h"

namespace tilescope {

/// An anonymous file, mapped. Its pages are zero, and cost nothing until they are touched.
class SharedMemory {
public:
    explicit SharedMemory(std::int64_t bytes);
    struct Descriptor {
        int value;
    };
    explicit SharedMemory(Descriptor owned);
    SharedMemory(const SharedMemory&) = delete;
    SharedMemory& operator=(const SharedMemory&) = delete;
    ~SharedMemory();

    std::byte* data() const { return m_data; }
    std::int64_t size() const { return m_size; }
    int descriptor() const { return m_descriptor; }

private:
    int m_descriptor;
    std::int64_t m_size = 0;
    std::byte* m_data = nullptr;
};

/// Tensors that alias one another have the same `memory`.
struct HostTensor {
    std::shared_ptr<SharedMemory> memory;  // null for a tensor that the call left out
    std::int64_t offset = 0;               // in bytes
    DType type = DType::Float32;
    Shape shape;
    Shape strides;

    /// Zeros, row-major unless `strides` are given.
    static HostTensor allocate(DType type, const Shape& shape, const Shape& strides = {});

    TensorRef ref() const;
    std::int64_t size() const { return product(shape); }

    /// `position` counts the elements in row-major order.
    std::byte* address(std::int64_t position) const;
    double at(std::int64_t position) const;
    Shape indexOf(std::int64_t position) const;
    void read(std::int64_t first, std::span<double> values) const;

    void poison() const;  // see poisonOf
};

using HostArgument = std::variant<HostTensor, std::int64_t, double>;
using HostArguments = std::vector<HostArgument>;

std::vector<Argument> refsOf(const HostArguments& arguments);

}  // namespace tilescope
