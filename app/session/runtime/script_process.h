#pragma once

// The library's state inside the Python that runs a script.

#include "app/session/process/channel.h"

namespace tilescope {

/// What happens when the script calls a kernel.
enum class ScriptMode : std::uint8_t {
    Run,     // it runs, and nobody watches
    Record,  // its arguments go to the parent, and then it runs
    Trace,   // nothing
};

struct ScriptProcess {
    Settings settings;
    std::string at = "last";  // the snapshot that the simulator runs
    ScriptMode mode = ScriptMode::Run;
    Channel* parent = nullptr;  // unless the mode is Run

    /// With the settings in the environment, or the defaults where Python imported the stand-ins by itself.
    static ScriptProcess fromEnvironment();

    bool mayUseGpu() const { return at == "last" && settings.device != Device::Sim; }
    Device device() const;
};

ScriptProcess& scriptProcess();

}  // namespace tilescope
