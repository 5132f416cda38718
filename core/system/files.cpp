#include "core/system/files.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

namespace tilescope {
namespace {

namespace fs = std::filesystem;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File openFile(const fs::path& path, const char* mode) {
    return {std::fopen(path.c_str(), mode), std::fclose};
}

[[noreturn]] void failTo(std::string_view action, const fs::path& path, int cause) {
    throw std::system_error(cause, std::generic_category(), fmt::format("cannot {} {}", action, path.string()));
}

bool writeAll(const File& file, std::string_view content) {
    return file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
           std::fflush(file.get()) == 0;
}

}  // namespace

std::string readFile(const fs::path& path, std::size_t mostBytes) {
    const File file = openFile(path, "rbe");
    std::string content;
    std::array<char, 65536> part;
    while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
        content.append(part.data(), std::fread(part.data(), 1, part.size(), file.get()));
        if (content.size() > mostBytes) {
            failTo("read", path, EFBIG);
        }
    }
    if (!file || std::ferror(file.get()) != 0) {
        failTo("read", path, errno);
    }
    return content;
}

void writeFile(const fs::path& path, std::string_view content, Durability durability) {
    struct stat old{};
    const bool exists = stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        if (const File file = openFile(path, "wbe"); !writeAll(file, content)) {
            failTo("write", path, errno);
        }
        return;
    }
    if (exists && access(path.c_str(), W_OK) != 0) {
        failTo("write", path, errno);  // a rename would not ask
    }
    const fs::path target = exists ? fs::canonical(path) : path;
    const fs::path draft = target.parent_path() / fmt::format("{}{:08x}", draftPrefix, std::random_device()());
    const File file = openFile(draft, "wbxe");
    if (file && exists) {
        fchmod(fileno(file.get()), old.st_mode);  // not every file system has permissions
    }
    if (!writeAll(file, content) || (durability == Durability::Synced && fsync(fileno(file.get())) != 0) ||
        std::rename(draft.c_str(), target.c_str()) != 0) {
        const int cause = errno;
        unlink(draft.c_str());
        failTo("write", path, cause);
    }
}

}  // namespace tilescope
