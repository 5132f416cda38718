#include "core/launch/mirror.h"

#include <algorithm>

#include "core/ir/effects.h"

namespace tilescope {

std::int64_t MemoryRange::lead() const {
    // A tensor by itself starts its allocation. NumPy's lie 16 bytes in, and across sectors a product is much slower.
    if (members.size() == 1) {
        return 0;
    }
    constexpr std::uintptr_t allocationAlignment = 256;
    return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(begin) % allocationAlignment);
}

std::int64_t MemoryRange::offsetOf(const TensorRef& member) const {
    return lead() + (static_cast<std::byte*>(member.data) - begin);
}

std::vector<MemoryRange> memoryRangesOf(const std::vector<Argument>& values) {
    std::vector<MemoryRange> singles;
    for (std::size_t index = 0; index < values.size(); ++index) {
        if (const auto* tensor = std::get_if<TensorRef>(&values[index]); tensor && tensor->data) {
            singles.push_back({static_cast<std::byte*>(tensor->data), spannedBytes(*tensor), {index}});
        }
    }
    std::ranges::sort(singles, {}, &MemoryRange::begin);
    std::vector<MemoryRange> ranges;
    for (MemoryRange& single : singles) {
        if (ranges.empty() || single.begin >= ranges.back().begin + ranges.back().bytes) {
            ranges.push_back(std::move(single));
            continue;
        }
        MemoryRange& range = ranges.back();
        range.bytes = std::max(range.bytes, single.begin - range.begin + single.bytes);
        range.members.push_back(single.members.front());
    }
    return ranges;
}

GpuMirror::GpuMirror(const Module& module, const BoundCall& call, std::vector<void*> deviceAddresses)
    : m_values(call.values), m_addresses(std::move(deviceAddresses)) {
    m_addresses.resize(m_values.size());
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        if (m_addresses[index] != nullptr) {
            std::get<TensorRef>(m_values[index]).data = nullptr;
        }
    }
    const std::vector<ParamUse> uses = paramUses(module);
    m_ranges = memoryRangesOf(m_values);
    for (const MemoryRange& range : m_ranges) {
        m_allocations.push_back(
            allocateOnGpu(range.lead() + range.bytes, module.params[range.members.front()].buffer->name));
        auto* start = static_cast<std::byte*>(m_allocations.back().get());
        for (const std::size_t index : range.members) {
            m_addresses[index] = start + range.offsetOf(std::get<TensorRef>(m_values[index]));
            if (uses[index].written) {
                m_written.push_back(index);
            }
        }
    }
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        if (module.params[index].kind == ParamKind::Scratch && m_addresses[index] == nullptr) {
            const std::int64_t bytes = spannedBytes(std::get<TensorRef>(m_values[index]));
            m_addresses[index] =
                m_allocations.emplace_back(allocateOnGpu(bytes, module.params[index].buffer->name)).get();
        }
    }
}

void GpuMirror::upload() const {
    for (std::size_t index = 0; index < m_ranges.size(); ++index) {
        const MemoryRange& range = m_ranges[index];
        copyToGpu(static_cast<std::byte*>(m_allocations[index].get()) + range.lead(), range.begin, range.bytes);
    }
}

void GpuMirror::download() const {
    for (const std::size_t index : m_written) {
        const auto& tensor = std::get<TensorRef>(m_values[index]);
        copyFromGpu(tensor.data, m_addresses[index], spannedBytes(tensor));
    }
}

}  // namespace tilescope
