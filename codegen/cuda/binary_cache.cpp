#include "codegen/cuda/binary_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "core/system/files.h"

namespace tilescope::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t mostEntries = 2000;
constexpr std::uintmax_t mostBytes = 512 << 20;
constexpr std::size_t nameLength = 16;

/// Empty if the user has no home.
fs::path cacheFolder() {
    constexpr std::pair<const char*, const char*> places[] = {
        {"TILESCOPE_CACHE_DIR", "cuda"}, {"XDG_CACHE_HOME", "tilescope/cuda"}, {"HOME", ".cache/tilescope/cuda"}};
    for (const auto& [variable, below] : places) {
        if (const char* root = std::getenv(variable); root != nullptr && *root != '\0') {
            return fs::path(root) / below;
        }
    }
    return {};
}

fs::path entryFor(const std::string& key) {
    const fs::path folder = cacheFolder();
    return folder.empty() ? folder : folder / fmt::format("{:0{}x}", std::hash<std::string>{}(key), nameLength);
}

std::string checksumOf(const CompilerOutput& output) {
    return std::to_string(std::hash<std::string>{}(output.log + output.ptx + output.cubin));
}

/// A field is its size, a newline and its bytes.
bool readField(std::istringstream& entry, std::string& field) {
    std::size_t size = 0;
    if (!(entry >> size).ignore() || size > entry.view().size()) {
        return false;
    }
    field.resize(size);
    return static_cast<bool>(entry.read(field.data(), std::ssize(field)));
}

/// An entry, or the draft of one that a killed process left. Whatever else is in the folder is not ours to remove.
bool isOurs(const std::string& name) {
    return name.starts_with(draftPrefix) ||
           (name.size() == nameLength && name.find_first_not_of("0123456789abcdef") == std::string::npos);
}

void dropLeastRecentlyUsed(const fs::path& folder) {
    struct Entry {
        fs::file_time_type used;
        std::uintmax_t bytes;
        fs::path path;
    };
    std::vector<Entry> entries;
    std::error_code gone;  // other processes are at it too
    for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
        if (const std::uintmax_t bytes = file.file_size(gone); !gone && isOurs(file.path().filename())) {
            entries.push_back({file.last_write_time(gone), bytes, file.path()});
        }
    }
    std::ranges::sort(entries, std::greater(), &Entry::used);
    std::uintmax_t total = 0;
    for (std::size_t index = 0; index < entries.size(); ++index) {
        total += entries[index].bytes;
        if (index >= mostEntries || total > mostBytes) {
            fs::remove(entries[index].path, gone);
        }
    }
}

}  // namespace

std::optional<CompilerOutput> loadCached(const std::string& key) {
    const fs::path path = entryFor(key);
    std::istringstream entry;
    try {
        entry.str(readFile(path));
    } catch (const std::system_error&) {
        return std::nullopt;
    }
    std::string storedKey;
    std::string checksum;
    CompilerOutput output;
    for (std::string* field : {&storedKey, &checksum, &output.log, &output.ptx, &output.cubin}) {
        if (!readField(entry, *field)) {
            return std::nullopt;
        }
    }
    if (storedKey != key || checksum != checksumOf(output)) {
        return std::nullopt;
    }
    std::error_code readOnly;
    fs::last_write_time(path, fs::file_time_type::clock::now(), readOnly);
    return output;
}

void storeCached(const std::string& key, const CompilerOutput& output) {
    const fs::path path = entryFor(key);
    std::string entry;
    for (const std::string& field : {key, checksumOf(output), output.log, output.ptx, output.cubin}) {
        entry += fmt::format("{}\n{}", field.size(), field);
    }
    try {
        fs::create_directories(path.parent_path());
        writeFile(path, entry, Durability::Unsynced);
        dropLeastRecentlyUsed(path.parent_path());
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): no home, or no room in it
    }
}

}  // namespace tilescope::cuda
