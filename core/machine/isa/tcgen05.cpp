#include "core/machine/isa/tcgen05.h"

#include <algorithm>
#include <bit>

#include "core/machine/isa/shared_operand.h"
#include "core/machine/isa/support.h"
#include "core/machine/isa/tensor_core.h"

namespace tilescope::isa {
namespace {

constexpr std::array<std::string_view, 4> kindNames{"f16", "tf32", "f8f6f4", "i8"};
constexpr std::uint32_t poison = 0x7fff7fff;  // a NaN as float32 and as float16

// Single bits of the instruction descriptor.
constexpr int sparseBit = 2;
constexpr int saturateBit = 3;
constexpr int negateABit = 13;
constexpr int negateBBit = 14;
constexpr int transposeABit = 15;
constexpr int transposeBBit = 16;
constexpr std::uint32_t reservedBits = 1U << 6 | 1U << 23 | 7U << 29;

bool hasBit(const TcMma& instruction, int bit) {
    return bitField(instruction.descriptor, bit, 1) != 0;
}

DType operandType(TcKind kind, std::uint32_t code) {
    using enum DType;
    constexpr DType types[4][3] = {
        {Float16, BFloat16, Void}, {Void, Void, Float32}, {Float8E4M3, Float8E5M2, Void}, {UInt8, Int8, Void}};
    if (kind == TcKind::F8F6F4 && code >= 3 && code <= 5) {
        fault("unsupported", "tcgen05.mma on 6-bit and 4-bit floats is not modelled");
    }
    if (code >= 3 || types[static_cast<int>(kind)][code] == Void) {
        illegal("tcgen05.mma of kind {} has no operand type {}", kindNames[static_cast<int>(kind)], code);
    }
    return types[static_cast<int>(kind)][code];
}

SharedOperand operandAt(std::uint64_t descriptor, DType type, bool transposed, int rows) {
    if (bitField(descriptor, 46, 3) != 1 || bitField(descriptor, 53, 8) != 0) {
        illegal("the tcgen05.mma descriptor {:#018x} must hold 1 in bits 46-48 and 0 in bits 53-60", descriptor);
    }
    const std::uint32_t mode = bitField(descriptor, 61, 3);
    if (mode == 1 || bitField(descriptor, 52, 1) != 0) {
        fault("unsupported", "tcgen05.mma with 32-byte swizzle atoms or an absolute leading offset is not modelled");
    }
    if (mode % 2 != 0) {
        illegal("the tcgen05.mma descriptor {:#018x} has swizzle mode {}, which does not exist", descriptor, mode);
    }
    if (transposed && bytesOf(type) == 4) {
        illegal("tcgen05.mma transposes TF32 operands only with 32-byte swizzle atoms");
    }
    constexpr std::array swizzleBytes{0, 128, 64, 32};
    return {"tcgen05.mma", descriptor, swizzleBytes[mode / 2], type, transposed, 0, rows};
}

std::array<SharedOperand, 2> operandsOf(const TcMma& instruction, const MmaForm& form) {
    return {operandAt(instruction.a, form.a, hasBit(instruction, transposeABit), form.m),
            operandAt(instruction.b, form.b, hasBit(instruction, transposeBBit), form.n)};
}

void negate(std::byte* matrix, int rows, DType type) {
    for (int end = bytesOf(type); end <= rows * instructionDepthBytes; end += bytesOf(type)) {
        matrix[end - 1] ^= std::byte{0x80};
    }
}

/// Calls `visit(first cell, row)` for each row of an accumulator.
template <typename Visit>
void forEachRow(const std::vector<TensorBox>& boxes, std::uint32_t* cells, const Visit& visit) {
    int row = 0;
    for (const TensorBox& box : boxes) {
        for (int lane = box.firstLane; lane < box.firstLane + box.lanes; ++lane) {
            visit(cells + lane * TensorMemory::columns + box.firstColumn, row++);
        }
    }
}

void checkColumnCount(int count, const char* instruction) {
    if (count < 32 || count > TensorMemory::columns || !std::has_single_bit(static_cast<unsigned>(count))) {
        illegal("{} takes a power of two from 32 to 512 columns, not {}", instruction, count);
    }
}

}  // namespace

TcKind tcKindNamed(std::string_view name) {
    const auto found = std::ranges::find(kindNames, name);
    if (found == kindNames.end()) {
        illegal("tcgen05.mma has no kind '{}'", name);
    }
    return static_cast<TcKind>(found - kindNames.begin());
}

MmaForm formOf(const TcMma& instruction) {
    const std::uint32_t bits = instruction.descriptor;
    if ((bits & reservedBits) != 0) {
        illegal("the tcgen05.mma instruction descriptor {:#010x} has reserved bits set", bits);
    }
    if (hasBit(instruction, sparseBit) || hasBit(instruction, saturateBit)) {
        fault("unsupported", "sparse and saturating tcgen05.mma are not modelled");
    }
    constexpr std::array accumulators{DType::Float16, DType::Float32, DType::Int32, DType::Void};
    MmaForm form{.m = static_cast<int>(bitField(bits, 24, 5) << 4),
                 .n = static_cast<int>(bitField(bits, 17, 6) << 3),
                 .a = operandType(instruction.kind, bitField(bits, 7, 3)),
                 .b = operandType(instruction.kind, bitField(bits, 10, 3)),
                 .accumulator = accumulators[bitField(bits, 4, 2)]};
    form.k = instructionDepthBytes / bytesOf(form.a);
    const bool integer = instruction.kind == TcKind::I8;
    const bool wideSteps = (integer && form.n > 32) || (bytesOf(form.b) == 1 && hasBit(instruction, transposeBBit));
    if (!areMmaTypes(form) || (form.m != 64 && form.m != 128) || form.n == 0 || form.n > DenseOperands::maxN ||
        (wideSteps && form.n % 16 != 0)) {
        illegal("tcgen05.mma has no {}", describe(form));
    }
    if (integer && (hasBit(instruction, negateABit) || hasBit(instruction, negateBBit))) {
        illegal("tcgen05.mma cannot negate integer operands");
    }
    return form;
}

std::vector<SharedRange> sharedFootprint(const TcMma& instruction, SharedMemory shared) {
    return footprintOf(operandsOf(instruction, formOf(instruction)), shared);
}

std::optional<std::uint32_t> TensorMemory::allocate(int count) {
    checkColumnCount(count, "tcgen05.alloc");
    if (!m_mayAllocate) {
        illegal("tcgen05.alloc after the block has given up its permit to allocate");
    }
    for (int first = 0; first < columns; first += count) {
        const auto overlaps = [&](const Allocation& other) {
            return first < other.firstColumn + other.count && other.firstColumn < first + count;
        };
        if (std::ranges::none_of(m_allocations, overlaps)) {
            m_allocations.push_back({first, count});
            m_cells.resize(lanes * columns);
            for (int lane = 0; lane < lanes; ++lane) {
                std::fill_n(&m_cells[lane * columns + first], count, poison);
            }
            return first;
        }
    }
    return std::nullopt;
}

void TensorMemory::deallocate(std::uint32_t address, int count) {
    checkColumnCount(count, "tcgen05.dealloc");
    const auto matches = [&](const Allocation& allocation) {
        return static_cast<std::uint32_t>(allocation.firstColumn) == address && allocation.count == count;
    };
    if (std::erase_if(m_allocations, matches) == 0) {
        illegal("tcgen05.dealloc frees {} columns at {:#x}, which is not an allocation", count, address);
    }
}

int TensorMemory::allocatedColumns() const {
    int total = 0;
    for (const Allocation& allocation : m_allocations) {
        total += allocation.count;
    }
    return total;
}

void TensorMemory::checkAllocated(const TensorBox& box, const char* instruction) const {
    const auto holds = [&](const Allocation& allocation) {
        return box.firstColumn >= allocation.firstColumn &&
               box.firstColumn + box.columns <= allocation.firstColumn + allocation.count;
    };
    if (std::ranges::none_of(m_allocations, holds)) {
        fault("out-of-bounds", "{} touches columns {} to {} of tensor memory, which no allocation holds", instruction,
              box.firstColumn, box.firstColumn + box.columns - 1);
    }
}

TensorBox TensorMemory::footprint(int warp, std::uint32_t address, int count) const {
    if (count > 128 || !std::has_single_bit(static_cast<unsigned>(count))) {
        illegal("a tensor-memory load or store takes a power of two up to 128 columns, not {}", count);
    }
    const TensorBox box{static_cast<int>(address >> 16), laneCount, static_cast<int>(address & 0xffff), count};
    if (const int ownLane = warp % 4 * laneCount; box.firstLane != ownLane) {
        fault("out-of-bounds", "warp {} reaches only lanes {} to {} of tensor memory, and asked for those from {}",
              warp, ownLane, ownLane + laneCount - 1, box.firstLane);
    }
    checkAllocated(box, "a load or store");
    return box;
}

void TensorMemory::load(int warp, std::uint32_t address, int count, Registers destination) const {
    const TensorBox box = footprint(warp, address, count);
    for (int lane = 0; lane < laneCount; ++lane) {
        for (int index = 0; index < count; ++index) {
            destination.set(lane, index, m_cells[(box.firstLane + lane) * columns + box.firstColumn + index]);
        }
    }
}

void TensorMemory::store(int warp, std::uint32_t address, int count, Registers source) {
    const TensorBox box = footprint(warp, address, count);
    for (int lane = 0; lane < laneCount; ++lane) {
        for (int index = 0; index < count; ++index) {
            m_cells[(box.firstLane + lane) * columns + box.firstColumn + index] = source.get(lane, index);
        }
    }
}

std::vector<TensorBox> TensorMemory::footprint(const TcMma& instruction) const {
    const MmaForm form = formOf(instruction);
    const int firstLane = static_cast<int>(instruction.accumulator >> 16);
    if (firstLane != 0 && (form.m != 64 || firstLane != 16)) {
        fault("misaligned", "an accumulator of {} rows cannot start at lane {} of tensor memory", form.m, firstLane);
    }
    // A quarter of the rows goes to each warp's lanes, so 64 rows fill half of them.
    std::vector<TensorBox> boxes(4,
                                 {firstLane, form.m / 4, static_cast<int>(instruction.accumulator & 0xffff), form.n});
    for (int warp = 0; warp < 4; ++warp) {
        boxes[warp].firstLane += warp * laneCount;
    }
    checkAllocated(boxes.front(), "tcgen05.mma");
    return boxes;
}

void TensorMemory::mma(const TcMma& instruction, SharedMemory shared) {
    const MmaForm form = formOf(instruction);
    const std::vector<TensorBox> boxes = footprint(instruction);
    const auto [a, b] = operandsOf(instruction, form);
    DenseOperands& operands = denseOperands();
    gatherShared(a, shared, operands.a.data());
    gatherShared(b, shared, operands.b.data());
    if (hasBit(instruction, negateABit) != hasBit(instruction, negateBBit)) {
        negate(operands.a.data(), form.m, form.a);
    }

    // A float16 element takes the low half of a cell.
    const auto multiplyInto = [&]<typename Element>(Element* sums) {
        if (instruction.accumulate) {
            forEachRow(boxes, m_cells.data(),
                       [&](const std::uint32_t* cells, int row) { std::copy_n(cells, form.n, sums + row * form.n); });
        } else {
            std::fill_n(sums, form.m * form.n, 0);
        }
        multiplyDense(form, operands, a.mnMajor, b.mnMajor);
        forEachRow(boxes, m_cells.data(),
                   [&](std::uint32_t* cells, int row) { std::copy_n(sums + row * form.n, form.n, cells); });
    };
    if (form.accumulator == DType::Float16) {
        multiplyInto(reinterpret_cast<std::uint16_t*>(operands.accumulator.data()));
    } else {
        multiplyInto(reinterpret_cast<std::uint32_t*>(operands.accumulator.data()));
    }
}

}  // namespace tilescope::isa
