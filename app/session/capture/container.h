#pragma once

// The bytes of a capture: a line with the signature and the version, then two Zstandard frames with checksums.

#include <stdexcept>

#include "app/session/load/capture_file.h"
#include "core/compare/host_tensor.h"

namespace tilescope {

/// Goes up when a field changes its meaning or goes. A new field needs no new version to be read, but an older
/// release would drop it when adding to the file, so a release with new fields raises it too.
constexpr int captureVersion = 1;

constexpr std::int64_t mostDocumentBytes = 128 << 20;
constexpr std::int64_t mostDataBytes = 1 << 30;

/// Its text completes a sentence that starts with the file's name.
class BadCapture : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

struct CaptureParts {
    std::string document;                // JSON
    std::shared_ptr<SharedMemory> data;  // source files and arrays, which the document gives as offset and length
};

std::string pack(const CaptureParts& parts);
CaptureParts unpack(std::string_view bytes);

}  // namespace tilescope
