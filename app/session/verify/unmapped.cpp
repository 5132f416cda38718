#include "app/session/verify/unmapped.h"

#include <unistd.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <system_error>
#include <utility>

#include "core/launch/element.h"

namespace tilescope {
namespace {

constexpr std::int64_t pieceBytes = 256 << 10;

/// A file in memory is read and written whole, unless the memory has run out.
void requireWhole(ssize_t done, std::size_t wanted) {
    if (std::cmp_not_equal(done, wanted)) {
        throw std::system_error(done < 0 ? errno : ENOMEM, std::generic_category(),
                                "could not get memory for a tensor");
    }
}

template <typename Take>
void readInPieces(const SharedMemory& memory, const Take& take) {
    std::string piece;
    for (std::int64_t offset = 0; offset < memory.size(); offset += pieceBytes) {
        piece.resize(std::min(pieceBytes, memory.size() - offset));
        requireWhole(pread(memory.descriptor(), piece.data(), piece.size(), offset), piece.size());
        take(offset, piece);
    }
}

}  // namespace

void writeUnmapped(const SharedMemory& memory, std::int64_t offset, std::span<const std::byte> bytes) {
    requireWhole(pwrite(memory.descriptor(), bytes.data(), bytes.size(), offset), bytes.size());
}

void poisonUnmapped(const HostTensor& tensor) {
    const std::int64_t bytes = spannedBytes(tensor.ref());
    const std::vector<std::byte> poison(std::min(pieceBytes, bytes), poisonOf(tensor.type));
    for (std::int64_t done = 0; done < bytes; done += pieceBytes) {
        writeUnmapped(*tensor.memory, tensor.offset + done,
                      std::span(poison).first(std::min(pieceBytes, bytes - done)));
    }
}

void copyUnmapped(const SharedMemory& from, const SharedMemory& to) {
    readInPieces(from, [&](std::int64_t offset, const std::string& piece) {
        writeUnmapped(to, offset, std::as_bytes(std::span(piece)));
    });
}

std::size_t hashUnmapped(const SharedMemory& memory) {
    std::size_t hash = 0;
    readInPieces(memory, [&](std::int64_t /*offset*/, const std::string& piece) {
        boost::hash_combine(hash, std::hash<std::string>{}(piece));
    });
    return hash;
}

}  // namespace tilescope
