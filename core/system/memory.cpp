#include "core/system/memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace tilescope {
namespace {

/// In a file of words and numbers, the number that follows `label`.
std::optional<std::int64_t> numberIn(const char* path, std::string_view label) {
    std::ifstream file(path);
    std::string word;
    while (word != label && file >> word) {
    }
    std::int64_t number = 0;
    return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

std::int64_t availableMemory() {
    std::int64_t available = std::numeric_limits<std::int64_t>::max();
    if (const auto kibibytes = numberIn("/proc/meminfo", "MemAvailable:")) {
        available = *kibibytes << 10;
    }
    if (const auto limit = numberIn("/sys/fs/cgroup/memory.max", "")) {
        constexpr const char* usage = "/sys/fs/cgroup/memory.stat";
        const std::int64_t used = numberIn(usage, "anon").value_or(0) + numberIn(usage, "shmem").value_or(0);
        available = std::min(available, *limit - used);
    }
    return available;
}

}  // namespace tilescope
