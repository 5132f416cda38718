#include "codegen/cuda/binary_cache.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>

namespace tilescope::cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t maxEntries = 2000;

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
    return folder.empty() ? folder : folder / fmt::format("{:016x}", std::hash<std::string>{}(key));
}

std::string checksumOf(const CompilerOutput& output) {
    return std::to_string(std::hash<std::string>{}(output.cubin + output.ptx));
}

/// A field is its size, a newline and its bytes.
bool readField(std::istream& file, std::uintmax_t fileSize, std::string& field) {
    std::size_t size = 0;
    if (!(file >> size).ignore() || size > fileSize) {
        return false;
    }
    field.resize(size);
    return static_cast<bool>(file.read(field.data(), std::ssize(field)));
}

void dropOlderHalfIfFull(const fs::path& folder) {
    std::error_code ignored;
    std::vector<std::pair<fs::file_time_type, fs::path>> entries;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
        entries.emplace_back(fs::file_time_type(), entry.path());
    }
    if (entries.size() <= maxEntries) {
        return;
    }
    for (auto& [time, path] : entries) {
        time = fs::last_write_time(path, ignored);
    }
    std::ranges::sort(entries);
    for (const auto& [time, path] : std::span(entries).first(entries.size() / 2)) {
        fs::remove(path, ignored);
    }
}

}  // namespace

std::optional<CompilerOutput> loadCached(const std::string& key) {
    const fs::path path = entryFor(key);
    std::error_code ignored;
    const std::uintmax_t size = fs::file_size(path, ignored);
    std::ifstream file(path, std::ios::binary);
    std::string storedKey;
    std::string checksum;
    CompilerOutput output;
    for (std::string* field : {&storedKey, &checksum, &output.log, &output.ptx, &output.cubin}) {
        if (!readField(file, size, *field)) {
            return std::nullopt;
        }
    }
    return storedKey == key && checksum == checksumOf(output) ? std::optional(std::move(output)) : std::nullopt;
}

void storeCached(const std::string& key, const CompilerOutput& output) {
    const fs::path path = entryFor(key);
    if (path.empty()) {
        return;
    }
    std::error_code ignored;
    fs::create_directories(path.parent_path(), ignored);
    dropOlderHalfIfFull(path.parent_path());

    // The entry appears by a rename, so no reader sees half of it.
    const fs::path draft = fmt::format("{}.{}", path.string(), gettid());
    std::ofstream file(draft, std::ios::binary);
    for (const std::string& field : {key, checksumOf(output), output.log, output.ptx, output.cubin}) {
        file << field.size() << '\n' << field;
    }
    file.close();
    if (file) {
        fs::rename(draft, path, ignored);
    }
    fs::remove(draft, ignored);
}

}  // namespace tilescope::cuda
