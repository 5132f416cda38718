#include "app/session/capture/stored_tensors.h"

#include <cstring>

#include "core/ir/limits.h"

namespace tilescope::archive {
namespace {

// The actual and the expected values together.
constexpr std::int64_t mostBytesIfRight = 4 << 20;
constexpr std::int64_t mostBytesIfWrong = 64 << 20;

/// Beyond that, which elements are wrong is still kept. It compresses to little.
constexpr std::int64_t mostStates = 1 << 27;

template <typename Item>
Blob storeList(Writer& writer, const std::vector<Item>& list) {
    return writer.store(list.data(), list.size() * sizeof(Item));
}

template <typename Item>
std::vector<Item> loadList(Reader& reader, const Blob& blob, std::size_t count) {
    reader.require(blob.length == count * sizeof(Item), "an array does not fit its tensor");
    const std::string_view bytes = reader.bytesOf(blob);
    std::vector<Item> list(count);
    std::ranges::copy(bytes, reinterpret_cast<char*>(list.data()));
    return list;
}

Blob storeValues(Writer& writer, const HostTensor& tensor) {
    const int width = bytesOf(tensor.type);
    if (tensor.strides == rowMajorStrides(tensor.shape)) {
        return writer.store(tensor.ref().data, tensor.size() * width);
    }
    std::vector<std::byte> packed(tensor.size() * width);
    for (std::int64_t position = 0; position < tensor.size(); ++position) {
        std::memcpy(&packed[position * width], tensor.address(position), width);
    }
    return storeList(writer, packed);
}

/// The tensor stays where it is, in the capture's data.
void loadValues(Reader& reader, const char* name, HostTensor& tensor) {
    Blob blob;
    reader(name, blob);
    const int width = bytesOf(tensor.type);
    reader.require(
        width > 0 && blob.offset % width == 0 && std::cmp_equal(reader.bytesOf(blob).size(), tensor.size() * width),
        "an array does not fit its tensor");
    tensor.memory = reader.data();
    tensor.offset = static_cast<std::int64_t>(blob.offset);
}

void checkShape(const Reader& reader, const Shape& shape) {
    std::int64_t room = limits::tensorBytes;
    for (const std::int64_t extent : shape) {
        reader.require(extent >= 0 && extent <= room, "a shape is out of range");
        room /= std::max<std::int64_t>(extent, 1);
    }
}

}  // namespace

void elementsOf(Writer& writer, const Comparison& comparison) {
    const bool wrong = comparison.mismatches > 0;
    const std::int64_t size = std::ssize(comparison.states);
    const std::int64_t bytes = size * (bytesOf(comparison.actual.type) + bytesOf(comparison.expected.type));
    const bool withValues = comparison.hasValues() && bytes <= (wrong ? mostBytesIfWrong : mostBytesIfRight);
    if (size > 0 && (withValues || (wrong && size <= mostStates))) {
        writer("states", storeList(writer, comparison.states));
    }
    if (size > 0 && withValues) {
        writer("typical", storeList(writer, comparison.typical));
        writer("actual", storeValues(writer, comparison.actual));
        writer("expected", storeValues(writer, comparison.expected));
    }
}

void elementsOf(Reader& reader, Comparison& comparison) {
    checkShape(reader, comparison.actual.shape);
    checkShape(reader, comparison.blockTile);
    comparison.expected.shape = comparison.actual.shape;
    comparison.expected.strides = comparison.actual.strides = rowMajorStrides(comparison.actual.shape);
    const std::int64_t size = comparison.actual.size();
    for (const Element& element : comparison.worst) {
        reader.require(element.position >= 0 && element.position < size, "an element lies outside its tensor");
    }

    std::optional<Blob> states;
    std::optional<Blob> typical;
    reader("states", states);
    reader("typical", typical);
    if (states) {
        comparison.states = loadList<ElementState>(reader, *states, size);
        const auto isKnown = [](ElementState state) { return state <= ElementState::NeverWritten; };
        reader.require(std::ranges::all_of(comparison.states, isKnown), "an element has an unknown state");
    }
    if (states && typical) {
        const std::int64_t run = comparison.typicalRun;
        reader.require(run > 0, "a run has no elements");
        comparison.typical = loadList<float>(reader, *typical, (size + run - 1) / run);
        loadValues(reader, "actual", comparison.actual);
        loadValues(reader, "expected", comparison.expected);
    }
}

}  // namespace tilescope::archive
