#include "core/machine/debug/sources.h"

#include <algorithm>

#include "core/machine/addressing.h"
#include "core/machine/naming.h"

namespace tilescope::machine {
namespace {

/// Puts back what probing overwrites.
class Backup {
public:
    void add(ThreadBlock& block, const KeptAccess& access) {
        for (std::byte* address : access.addresses) {
            if (address != nullptr) {
                const std::span<std::byte> bytes = valueBytes(block, *access.memory, address, access.bytes);
                m_parts.emplace_back(bytes, std::vector(bytes.begin(), bytes.end()));
            }
        }
    }
    void fill(std::byte value) const {
        for (const auto& [bytes, saved] : m_parts) {
            std::ranges::fill(bytes, value);
        }
    }
    void restore() const {
        for (const auto& [bytes, saved] : m_parts) {
            std::ranges::copy(saved, bytes.begin());
        }
    }

private:
    std::vector<std::pair<std::span<std::byte>, std::vector<std::byte>>> m_parts;
};

void appendElements(const ThreadBlock& block, const KeptAccess& read, std::vector<Source>& elements) {
    const auto first =
        std::ranges::find_if(read.addresses, [](const std::byte* address) { return address != nullptr; });
    if (first == read.addresses.end()) {
        return;
    }
    const int bytes = locateElement(block, *read.memory, *first, {read.instruction}).bytes;
    for (std::size_t position = 0; position < read.addresses.size(); ++position) {
        for (int offset = 0; read.addresses[position] != nullptr && offset + bytes <= read.bytes; offset += bytes) {
            elements.push_back({&read, position, offset, bytes});
        }
    }
}

}  // namespace

std::span<std::byte> valueBytes(ThreadBlock& block, const Memory& memory, std::byte* address, int bytes) {
    if (memory.storage->space != Space::Tensor) {
        return {address, static_cast<std::size_t>(bytes)};
    }
    const std::span<const std::uint32_t> cells = block.tensorMemory().cells().subspan(address - memory.data, bytes);
    return std::as_writable_bytes(std::span(const_cast<std::uint32_t*>(cells.data()), cells.size()));
}

std::vector<Source> tileSources(const Warp& warp, std::span<const KeptAccess* const> reads, std::size_t position) {
    const Instruction& instruction = *warp.current;
    const auto element = static_cast<std::int64_t>(position);
    std::vector<Source> sources;
    const auto take = [&](std::size_t operand, std::int64_t first, std::int64_t count, std::int64_t step) {
        for (std::int64_t along = 0; operand < reads.size() && along < count; ++along) {
            const auto at = static_cast<std::size_t>(first + along * step);
            if (reads[operand]->addresses[at] != nullptr) {
                sources.push_back({reads[operand], at, 0, reads[operand]->bytes});
            }
        }
    };
    if (instruction.op == Op::Gemm) {
        const std::int64_t n = instruction.attrs.integer("n");
        const std::int64_t k = instruction.attrs.integer("k");
        take(0, element / n * k, k, 1);
        take(1, element % n, k, n);
        take(2, element, 1, 1);
    } else if (instruction.op == Op::Reduce || instruction.op == Op::Scan) {
        Shape extents;
        for (const Dimension& dimension : warp.place(0).dimensions) {
            extents.push_back(warp.integer(dimension.extent, warp.firstLane()));
        }
        const Lines lines(extents, instruction.attrs.integer("dim"));
        const std::int64_t along = element / lines.step % lines.length;
        if (instruction.op == Op::Reduce) {
            take(0, lines.at(element, 0), lines.length, lines.step);
            take(1, element, 1, 1);
        } else if (instruction.attrs.flag("reverse")) {
            take(0, element, lines.length - along, lines.step);
        } else {
            take(0, element, along + 1, -lines.step);
        }
    } else {
        take(0, element, 1, 1);
        take(1, element, 1, 1);
    }
    return sources;
}

std::vector<Source> probeSources(ThreadBlock& block, std::span<const KeptAccess* const> reads,
                                 std::span<const KeptAccess> writes, const Memory& memory, std::byte* result, int bytes,
                                 const std::function<void()>& perform) {
    Backup operands;
    Backup results;
    std::vector<Source> candidates;
    for (const KeptAccess* read : reads) {
        operands.add(block, *read);
        appendElements(block, *read, candidates);
    }
    for (const KeptAccess& write : writes) {
        results.add(block, write);
    }
    const auto resultWithout = [&](std::span<const Source> zeroed) {
        operands.fill(modest);
        for (const Source& source : zeroed) {
            std::ranges::fill(valueBytes(block, *source.read->memory, source.address(), source.bytes), std::byte{0});
        }
        perform();
        const std::span<std::byte> value = valueBytes(block, memory, result, bytes);
        return std::vector(value.begin(), value.end());
    };

    const std::vector<std::byte> usual = resultWithout({});
    std::vector<Source> sources;
    for (std::vector<std::span<const Source>> groups{candidates}; !groups.empty();) {
        const std::span<const Source> group = groups.back();
        groups.pop_back();
        if (group.empty() || resultWithout(group) == usual) {
            continue;
        }
        if (group.size() == 1) {
            sources.push_back(group[0]);
        } else {
            groups.push_back(group.subspan(group.size() / 2));
            groups.push_back(group.first(group.size() / 2));
        }
    }
    results.restore();
    operands.restore();
    return sources;
}

}  // namespace tilescope::machine
