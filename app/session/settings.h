#pragma once

// What every request to the session shares. The session's functions block, and any thread may call them.

#include <functional>
#include <map>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <vector>

#include "core/target/target.h"

namespace tilescope {

enum class Device : std::uint8_t { Auto, Gpu, Sim };

std::string_view nameOf(Device device);  // "auto", "gpu" or "sim"

/// By parameter name: a .npy file for a tensor, and a number for a scalar or a size.
using GivenInputs = std::map<std::string, std::string>;

struct Settings {
    Device device = Device::Auto;
    std::optional<Arch> arch;  // by default the GPU's; with none, sm_90a or the oldest above it that the kernel needs
    std::vector<std::string> disabledPasses;
    std::string python;  // empty: see findPython
    std::uint64_t seed = 0;
    GivenInputs inputs;          // in place of the script's or of random ones
    double timeoutSeconds = 10;  // a launch on the GPU that takes longer counts as hung
    double budgetSeconds = 20;   // a simulation that would take longer runs on sampled blocks

    bool operator==(const Settings&) const = default;
};

/// A request that cannot be met as it was made: a missing file, a GPU where there is none.
class UsageError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Gpu or Sim. Auto takes a GPU that can run code for `arch`. Throws a UsageError if Gpu is asked for in vain.
Device chooseDevice(Device wanted, std::optional<Arch> arch);

/// For this process and all that it starts from now on. Throws a UsageError, which lists them, if there is no such GPU.
void useGpu(int ordinal);

struct Progress {
    std::string stage;     // "Simulating the source"
    double fraction = -1;  // of this stage; negative if unknown
};

/// How a caller follows slow work and stops it. Stopping kills the child process that does the work.
struct Job {
    std::stop_token stop;
    std::function<void(const Progress&)> onProgress;  // called on the caller's thread

    void report(std::string stage, double fraction = -1) const;
};

}  // namespace tilescope
