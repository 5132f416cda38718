#include <gmock/gmock.h>
#include <unistd.h>

#include <thread>

#include "codegen/cuda/binary_cache.h"
#include "core/system/files.h"

namespace tilescope::cuda {
namespace {

namespace fs = std::filesystem;

class Cache : public testing::Test {
protected:
    Cache() {
        fs::create_directories(m_folder);
        setenv("TILESCOPE_CACHE_DIR", m_root.c_str(), 1);
    }

    ~Cache() override {
        unsetenv("TILESCOPE_CACHE_DIR");
        fs::remove_all(m_root);
    }

    /// Takes no room on the disk.
    void addOldFile(const std::string& name, std::uintmax_t bytes) const {
        writeFile(m_folder / name, "", Durability::Unsynced);
        fs::resize_file(m_folder / name, bytes);
        fs::last_write_time(m_folder / name, fs::file_time_type::clock::now() - std::chrono::hours(1));
    }

    std::ptrdiff_t fileCount() const { return std::distance(fs::directory_iterator(m_folder), {}); }

    fs::path m_root = testing::TempDir() + fmt::format("tilescope-entries-{}", getpid());
    fs::path m_folder = m_root / "cuda";
};

TEST_F(Cache, NoDamagedByteGoesUnnoticed) {
    storeCached("key", {"log", "ptx", "cubin"});
    const fs::path entry = *fs::directory_iterator(m_folder);
    const std::string whole = readFile(entry);
    for (std::size_t at = 0; at < whole.size(); ++at) {
        std::string flipped = whole;
        flipped[at] ^= 1;
        for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
            writeFile(entry, damaged, Durability::Unsynced);
            const CompilerOutput found = loadCached("key").value_or(CompilerOutput{"log", "ptx", "cubin"});
            EXPECT_EQ(found.log + found.ptx + found.cubin, "logptxcubin");
            EXPECT_TRUE(damaged.size() == whole.size() || !loadCached("key"));
        }
    }
}

TEST_F(Cache, WritersOfOneEntryNeverShowAReaderHalfOfIt) {
    const auto writeAndRead = [](char letter) {
        for (int round = 0; round < 50; ++round) {
            storeCached("key", {.cubin = std::string(100'000, letter)});
            EXPECT_TRUE(loadCached("key").has_value());
        }
    };
    {
        const std::jthread other(writeAndRead, 'a');
        writeAndRead('b');
    }
    EXPECT_EQ(fileCount(), 1);
}

TEST_F(Cache, ItDropsWhatWasUsedLongestAgoAndNothingOfOthers) {
    storeCached("used", {.cubin = "code"});
    fs::last_write_time(*fs::directory_iterator(m_folder), fs::file_time_type::clock::now() - std::chrono::hours(2));
    addOldFile("0123456789abcdef", 600 << 20);
    addOldFile("notes.txt", 600 << 20);
    ASSERT_TRUE(loadCached("used"));
    storeCached("new", {.cubin = "code"});
    EXPECT_FALSE(fs::exists(m_folder / "0123456789abcdef"));

    for (int entry = 0; entry < 2010; ++entry) {
        addOldFile(fmt::format("{:016x}", entry), 1);
    }
    storeCached("newer", {.cubin = "code"});
    EXPECT_EQ(fileCount(), 2001);
    EXPECT_TRUE(loadCached("used") && loadCached("new") && fs::exists(m_folder / "notes.txt"));
}

TEST_F(Cache, AWrittenFileKeepsItsLinkAndItsPermissions) {
    writeFile(m_root / "script", "old");
    fs::permissions(m_root / "script", fs::perms::owner_all);
    fs::create_symlink("script", m_root / "link");
    writeFile(m_root / "link", "new");
    EXPECT_EQ(readFile(m_root / "script"), "new");
    EXPECT_EQ(fs::status(m_root / "script").permissions(), fs::perms::owner_all);
    EXPECT_THAT([] { writeFile("/dev/full", "text"); },
                testing::ThrowsMessage<std::system_error>(testing::HasSubstr("cannot write /dev/full: No space")));
}

}  // namespace
}  // namespace tilescope::cuda
