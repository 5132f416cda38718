#include "core/compare/host_tensor.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "core/ir/diagnostic.h"
#include "core/launch/element.h"
#include "core/system/memory.h"

namespace tilescope {
namespace {

[[noreturn]] void failAndClose(int descriptor) {
    const int cause = errno;
    close(descriptor);
    throw std::system_error(cause, std::generic_category(), "could not get memory for a tensor");
}

/// Pages are only taken when they are touched, and the system's answer to too many is to kill some process.
void checkRoomFor(std::int64_t bytes) {
    constexpr std::int64_t alwaysFits = 16 << 20;
    constexpr std::int64_t reserve = 256 << 20;
    if (bytes <= alwaysFits) {
        return;
    }
    if (const std::int64_t room = availableMemory() - reserve; bytes > room) {
        fail("limit", {}, "a copy of a tensor needs {} MiB of this machine's memory, and {} MiB are free", bytes >> 20,
             std::max<std::int64_t>(room, 0) >> 20);
    }
}

SharedMemory::Descriptor createFile(std::int64_t bytes) {
    checkRoomFor(bytes);
    const int descriptor = memfd_create("tilescope", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, std::max<std::int64_t>(bytes, 1)) != 0) {
        failAndClose(descriptor);
    }
    return {descriptor};
}

}  // namespace

SharedMemory::SharedMemory(std::int64_t bytes) : SharedMemory(createFile(bytes)) {}

SharedMemory::SharedMemory(Descriptor owned) : m_descriptor(owned.value) {
    struct stat status{};
    if (fstat(m_descriptor, &status) != 0) {
        failAndClose(m_descriptor);
    }
    m_size = status.st_size;
    void* address = mmap(nullptr, m_size, PROT_READ | PROT_WRITE, MAP_SHARED, m_descriptor, 0);
    if (address == MAP_FAILED) {
        failAndClose(m_descriptor);
    }
    m_data = static_cast<std::byte*>(address);
}

SharedMemory::~SharedMemory() {
    munmap(m_data, m_size);
    close(m_descriptor);
}

HostTensor HostTensor::allocate(DType type, const Shape& shape, const Shape& strides) {
    HostTensor tensor{.type = type, .shape = shape, .strides = strides.empty() ? rowMajorStrides(shape) : strides};
    tensor.memory = std::make_shared<SharedMemory>(spannedBytes(tensor.ref()));
    return tensor;
}

TensorRef HostTensor::ref() const {
    return {memory ? memory->data() + offset : nullptr, type, shape, strides};
}

std::byte* HostTensor::address(std::int64_t position) const {
    std::int64_t element = 0;
    for (std::size_t dim = shape.size(); dim-- > 0;) {
        element += position % shape[dim] * strides[dim];
        position /= shape[dim];
    }
    return memory->data() + offset + element * bytesOf(type);
}

double HostTensor::at(std::int64_t position) const {
    return readElement(type, address(position));
}

Shape HostTensor::indexOf(std::int64_t position) const {
    return indexAt(shape, position);
}

void HostTensor::read(std::int64_t first, std::span<double> values) const {
    std::int64_t adjacent = 1;  // how many consecutive positions lie next to one another
    for (std::int64_t dim = std::ssize(shape) - 1; dim >= 0 && (shape[dim] == 1 || strides[dim] == adjacent); --dim) {
        adjacent *= shape[dim];
    }
    while (!values.empty()) {
        const auto count = std::min<std::size_t>(values.size(), adjacent - first % adjacent);
        readElements(type, address(first), values.first(count));
        values = values.subspan(count);
        first += static_cast<std::int64_t>(count);
    }
}

void HostTensor::poison() const {
    std::fill_n(memory->data() + offset, spannedBytes(ref()), poisonOf(type));
}

std::vector<Argument> refsOf(const HostArguments& arguments) {
    std::vector<Argument> refs;
    for (const HostArgument& argument : arguments) {
        if (const auto* tensor = std::get_if<HostTensor>(&argument)) {
            refs.emplace_back(tensor->ref());
        } else if (const auto* integer = std::get_if<std::int64_t>(&argument)) {
            refs.emplace_back(*integer);
        } else {
            refs.emplace_back(std::get<double>(argument));
        }
    }
    return refs;
}

}  // namespace tilescope
