#pragma once

// Copies of a call's tensors in another memory, which alias one another as the originals do.

#include "core/launch/arguments.h"
#include "core/launch/gpu.h"

namespace tilescope {

/// The memory of tensors that overlap.
struct MemoryRange {
    std::byte* begin = nullptr;
    std::int64_t bytes = 0;
    std::vector<std::size_t> members;  // positions among the values

    /// A copy starts this far into its allocation, so that each tensor in it keeps its alignment.
    std::int64_t lead() const;
    std::int64_t offsetOf(const TensorRef& member) const;  // from the start of that allocation
};

/// Scalars, and tensors with no data, are in no range.
std::vector<MemoryRange> memoryRangesOf(const std::vector<Argument>& values);

/// A call's tensors on the GPU: those in host memory are mirrored, and scratch tensors allocated.
class GpuMirror {
public:
    /// The tensors of `call` are in host memory, but for those that have an entry in `deviceAddresses`.
    GpuMirror(const Module& module, const BoundCall& call, std::vector<void*> deviceAddresses = {});

    void upload() const;

    /// The written tensors that are mirrored, as positions in module.params.
    const std::vector<std::size_t>& written() const { return m_written; }
    void download() const;  // all of them, to where they came from

    const std::vector<void*>& addresses() const { return m_addresses; }  // for Launcher::launch

private:
    std::vector<Argument> m_values;
    std::vector<void*> m_addresses;
    std::vector<MemoryRange> m_ranges;
    std::vector<GpuHandle> m_allocations;  // those of the ranges come first
    std::vector<std::size_t> m_written;
};

}  // namespace tilescope
