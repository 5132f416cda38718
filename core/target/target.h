#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tilescope {

constexpr int warpSize = 32;
constexpr int warpgroupSize = 128;
constexpr int maxThreadsPerBlock = 1024;
constexpr int registersPerSm = 65536;
constexpr int maxRegistersPerThread = 255;

enum class Arch : std::uint8_t { Sm80, Sm86, Sm89, Sm90a, Sm100a, Sm120a };

/// What a GPU generation has.
struct Target {
    Arch arch;
    std::string_view name;  // "sm_90a"
    int computeCapability;  // 90
    int sharedBytesPerBlock;
    int sharedBytesPerSm;  // each resident block takes 1 KiB of it beyond its own
    int threadsPerSm;
    int blocksPerSm;
    bool hasFp8;  // conversions and mma
    bool hasTma;  // with it come stmatrix and the transaction counts of mbarriers
    bool hasWgmma;
    bool hasTensorMemory;
};

const Target& targetOf(Arch arch);
std::span<const Target> allTargets();
std::optional<Arch> archNamed(std::string_view name);

}  // namespace tilescope
