#include "core/compare/npy.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

namespace tilescope {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint32_t longestHeader = 1 << 20;

/// The header is a Python dictionary. This gives what stands between two marks after one of its keys.
std::string fieldOf(const std::string& header, std::string_view key, char open, char close) {
    const std::size_t found = header.find(fmt::format("'{}'", key));
    const std::size_t begin = found == std::string::npos ? found : header.find(open, found + key.size() + 2);
    return begin == std::string::npos ? "" : header.substr(begin + 1, header.find(close, begin + 1) - begin - 1);
}

std::optional<DType> typeOf(std::string_view descriptor) {
    using enum DType;
    static const std::map<std::string_view, DType> types{
        {"|b1", Bool},   {"|i1", Int8},   {"<i2", Int16},  {"<i4", Int32},   {"<i8", Int64},   {"|u1", UInt8},
        {"<u2", UInt16}, {"<u4", UInt32}, {"<u8", UInt64}, {"<f2", Float16}, {"<f4", Float32}, {"<f8", Float64}};
    const auto found = types.find(descriptor);
    return found == types.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

HostTensor readNpy(const std::filesystem::path& file) {
    const auto refuse = [&](std::string_view why) {
        throw std::runtime_error(fmt::format("{}: {}", file.string(), why));
    };
    std::ifstream stream(file, std::ios::binary);
    std::string start(magic.size() + 2, '\0');
    std::uint32_t length = 0;
    stream.read(start.data(), std::ssize(start));
    stream.read(reinterpret_cast<char*>(&length), start[magic.size()] == 1 ? 2 : 4);
    if (!stream || !start.starts_with(magic) || length > longestHeader) {
        refuse(stream.is_open() ? "this is not a .npy file" : "the file cannot be opened");
    }
    std::string header(length, '\0');
    stream.read(header.data(), length);

    const std::string descriptor = fieldOf(header, "descr", '\'', '\'');
    const std::optional<DType> type = typeOf(descriptor);
    if (!type) {
        refuse(fmt::format("its dtype is '{}'; save it as little-endian floats, integers or bools", descriptor));
    }
    Shape shape;
    double bytes = bytesOf(*type);
    std::istringstream extents(fieldOf(header, "shape", '(', ')'));
    for (std::uint32_t extent = 0; extents >> extent; extents.ignore()) {
        shape.push_back(extent);
        bytes *= extent;
    }
    if (!stream || bytes > static_cast<double>(std::filesystem::file_size(file) - stream.tellg())) {
        refuse("the file ends before its last element");
    }
    Shape strides;
    if (fieldOf(header, "fortran_order", ':', ',').ends_with("True")) {
        strides = rowMajorStrides({shape.rbegin(), shape.rend()});
        std::ranges::reverse(strides);
    }
    const HostTensor tensor = HostTensor::allocate(*type, shape, strides);
    stream.read(reinterpret_cast<char*>(tensor.memory->data()), spannedBytes(tensor.ref()));
    return tensor;
}

}  // namespace tilescope
