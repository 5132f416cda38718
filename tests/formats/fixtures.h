#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace tilescope {

inline const std::filesystem::path formatsFolder = TILESCOPE_SOURCE_DIR "/tests/formats";

/// Fails the test if there is none.
inline std::vector<std::filesystem::path> fixturesIn(const std::string& folder, std::string_view extension) {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator(formatsFolder / folder)) {
        if (entry.path().extension() == extension) {
            files.push_back(entry.path());
        }
    }
    EXPECT_FALSE(files.empty()) << folder;
    return files;
}

}  // namespace tilescope
