#include "core/machine/isa/shared_operand.h"

#include <algorithm>
#include <bit>

#include "core/machine/isa/support.h"
#include "core/machine/isa/tensor_core.h"

namespace tilescope::isa {
namespace {

/// Calls `visit` with the address of each 16-byte chunk, in the order of the dense matrix.
///
/// An operand is made of atoms: 8 lines of 16, 32, 64 or 128 bytes, by the swizzle mode, where a line runs along
/// the major dimension. The descriptor's two offsets step from atom to atom:
///
///                          next atom along m or n    next atom along k
///   K-major, no swizzle    stride                    leading
///   K-major, swizzled      stride                    (k fits in one)
///   MN-major, no swizzle   stride                    leading
///   MN-major, swizzled     leading                   stride
template <typename Visit>
void forEachChunk(const SharedOperand& operand, SharedMemory shared, const Visit& visit) {
    if (bitField(operand.descriptor, 49, 3) != 0) {
        fault("unsupported", "a {} descriptor with a base offset is not modelled", operand.instruction);
    }
    const std::uint32_t start = bitField(operand.descriptor, 0, 14) << 4;
    const std::uint32_t leading = bitField(operand.descriptor, 16, 14) << 4;
    const std::uint32_t stride = bitField(operand.descriptor, 32, 14) << 4;
    const int swizzleBytes = operand.swizzleBytes;
    const std::uint32_t lineBytes = std::max(swizzleBytes, chunkBytes);
    const auto visitChunk = [&](std::uint32_t offset) {
        const std::uint32_t address = swizzled(start + offset, swizzleBytes);
        if (address + chunkBytes > shared.size()) {
            checkShared(shared, {address, chunkBytes}, chunkBytes, operand.instruction);
        }
        visit(address);
    };
    const std::uint32_t firstRow = operand.firstRow;
    const std::uint32_t endRow = firstRow + operand.rows;
    if (!operand.mnMajor) {
        for (std::uint32_t row = firstRow; row < endRow; ++row) {
            const std::uint32_t line = row / 8 * stride + row % 8 * lineBytes;
            visitChunk(line);
            visitChunk(line + (swizzleBytes == 0 ? leading : chunkBytes));
        }
        return;
    }
    const std::uint32_t elementBytes = bytesOf(operand.type);
    const std::uint32_t alongMn = swizzleBytes == 0 ? stride : leading;
    const std::uint32_t alongK = swizzleBytes == 0 ? leading : stride;
    const int lineShift = std::countr_zero(lineBytes);
    for (std::uint32_t k = 0; k < instructionDepthBytes / elementBytes; ++k) {
        for (std::uint32_t byte = firstRow * elementBytes; byte < endRow * elementBytes; byte += chunkBytes) {
            visitChunk(k / 8 * alongK + k % 8 * lineBytes + (byte >> lineShift) * alongMn + (byte & (lineBytes - 1)));
        }
    }
}

}  // namespace

void gatherShared(const SharedOperand& operand, SharedMemory shared, std::byte* matrix) {
    forEachChunk(operand, shared, [&](std::uint32_t address) {
        std::memcpy(matrix, &shared[address], chunkBytes);
        matrix += chunkBytes;
    });
}

std::vector<SharedRange> footprintOf(std::span<const SharedOperand> operands, SharedMemory shared) {
    // One bit for each chunk puts them in order without sorting.
    std::vector<std::uint64_t> touched(shared.size() / chunkBytes / 64 + 1);
    for (const SharedOperand& operand : operands) {
        forEachChunk(operand, shared, [&](std::uint32_t address) {
            touched[address / chunkBytes / 64] |= std::uint64_t{1} << (address / chunkBytes % 64);
        });
    }
    std::vector<SharedRange> ranges;
    for (std::uint32_t word = 0; word < touched.size(); ++word) {
        for (std::uint64_t bits = touched[word]; bits != 0; bits &= bits - 1) {
            const std::uint32_t address = (word * 64 + std::countr_zero(bits)) * chunkBytes;
            if (ranges.empty() || ranges.back().address + ranges.back().bytes != address) {
                ranges.push_back({address, 0});
            }
            ranges.back().bytes += chunkBytes;
        }
    }
    return ranges;
}

}  // namespace tilescope::isa
