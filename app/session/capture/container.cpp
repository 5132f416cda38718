#include "app/session/capture/container.h"

#include <fmt/core.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <charconv>

namespace tilescope {
namespace {

constexpr auto cutShort = "is cut short; was it copied in full?";

/// Gives the size that a Zstandard call returned, or throws its error.
std::size_t checked(std::size_t result) {
    if (ZSTD_getErrorCode(result) == ZSTD_error_srcSize_wrong) {
        throw BadCapture(cutShort);
    }
    if (ZSTD_isError(result) != 0) {
        throw BadCapture(fmt::format("is damaged: {}", ZSTD_getErrorName(result)));
    }
    return result;
}

void checkSize(std::uint64_t bytes, std::uint64_t most) {
    if (bytes > most) {
        throw BadCapture(fmt::format("has a part of {} MiB, where the limit is {} MiB", bytes >> 20, most >> 20));
    }
}

void appendFrame(std::string& bytes, const void* content, std::size_t size, std::size_t most, int level) {
    checkSize(size, most);
    const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
    checked(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1));
    checked(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level));
    const std::size_t start = bytes.size();
    bytes.resize(start + ZSTD_compressBound(size));
    bytes.resize(start + checked(ZSTD_compress2(context.get(), &bytes[start], bytes.size() - start, content, size)));
}

class Frame {
public:
    /// Takes itself from the start of `bytes`.
    Frame(std::string_view& bytes, std::size_t most)
        : m_packed(bytes.substr(0, checked(ZSTD_findFrameCompressedSize(bytes.data(), bytes.size())))),
          m_size(ZSTD_getFrameContentSize(m_packed.data(), m_packed.size())) {
        if (m_size >= ZSTD_CONTENTSIZE_ERROR) {
            throw BadCapture("is damaged: a part does not give its size");
        }
        checkSize(m_size, most);
        bytes.remove_prefix(m_packed.size());
    }

    std::int64_t size() const { return static_cast<std::int64_t>(m_size); }
    void unpackTo(void* content) const { checked(ZSTD_decompress(content, m_size, m_packed.data(), m_packed.size())); }

private:
    std::string_view m_packed;
    std::size_t m_size;
};

void takeHeader(std::string_view& bytes) {
    if (captureSignature.starts_with(bytes)) {
        throw BadCapture(bytes.empty() ? "is empty" : cutShort);
    }
    if (!bytes.starts_with(captureSignature)) {
        throw BadCapture("is not a Tilescope capture");
    }
    int version = 0;
    const char* end = std::from_chars(&bytes[captureSignature.size()], bytes.data() + bytes.size(), version).ptr;
    bytes.remove_prefix(end - bytes.data());
    if (version > captureVersion) {
        throw BadCapture(
            fmt::format("is a capture of version {}, and this Tilescope reads up to version {}; "
                        "open it with a newer one",
                        version, captureVersion));
    }
    if (version < 1 || !bytes.starts_with('\n')) {
        throw BadCapture(bytes.empty()             ? cutShort
                         : bytes.starts_with('\r') ? "is damaged: it was copied as text, which changed its line ends"
                                                   : "is damaged: its first line gives no version");
    }
    bytes.remove_prefix(1);
}

}  // namespace

std::string pack(const CaptureParts& parts) {
    // Snapshots repeat one another, and repay a closer search. Tensors hardly shrink at any level.
    constexpr int documentLevel = 9;
    constexpr int dataLevel = 1;
    std::string bytes = fmt::format("{}{}\n", captureSignature, captureVersion);
    appendFrame(bytes, parts.document.data(), parts.document.size(), mostDocumentBytes, documentLevel);
    appendFrame(bytes, parts.data->data(), parts.data->size(), mostDataBytes, dataLevel);
    return bytes;
}

CaptureParts unpack(std::string_view bytes) {
    takeHeader(bytes);
    const Frame document(bytes, mostDocumentBytes);
    const Frame data(bytes, mostDataBytes);
    if (!bytes.empty()) {
        throw BadCapture("is damaged: something follows its end");
    }
    CaptureParts parts{std::string(document.size(), '\0'), std::make_shared<SharedMemory>(data.size())};
    document.unpackTo(parts.document.data());
    data.unpackTo(parts.data->data());
    return parts;
}

}  // namespace tilescope
