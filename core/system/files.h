#pragma once

// Whole files. A failure throws a std::system_error that reads "cannot write PATH: No space left on device".

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace tilescope {

/// A file of more than `mostBytes` is "too large".
std::string readFile(const std::filesystem::path& path, std::size_t mostBytes = std::string::npos);

/// While it is written, a file has a name that begins so, in the same folder.
constexpr std::string_view draftPrefix = ".tilescope-";

enum class Durability : std::uint8_t {
    Synced,    // on the disk before it takes the old file's place
    Unsynced,  // quicker, for what can be made again; a power cut may leave it empty
};

/// All or nothing: readers see the old content or the new, and a failure leaves the old. The file keeps its
/// permissions, and a link stays a link. A pipe or a device, such as /dev/stdout, is simply written to.
void writeFile(const std::filesystem::path& path, std::string_view content, Durability durability = Durability::Synced);

}  // namespace tilescope
