#include "app/session/settings.h"

#include <fmt/core.h>

#include "core/launch/gpu.h"

namespace tilescope {

std::string_view nameOf(Device device) {
    switch (device) {
        case Device::Gpu: return "gpu";
        case Device::Sim: return "sim";
        default: return "auto";
    }
}

Device chooseDevice(Device wanted, std::optional<Arch> arch) {
    if (wanted == Device::Sim) {
        return Device::Sim;
    }
    const Gpu* gpu = findGpu();
    if (gpu && (arch ? gpu->canRun(*arch) : gpu->bestArch().has_value())) {
        return Device::Gpu;
    }
    if (wanted == Device::Auto) {
        return Device::Sim;
    }
    if (!gpu) {
        throw UsageError("no GPU was found; `tilescope doctor` says why");
    }
    throw UsageError(fmt::format("{} cannot run code for {}", gpu->name, targetOf(arch.value_or(Arch::Sm80)).name));
}

void Job::report(std::string stage, double fraction) const {
    if (onProgress) {
        onProgress({std::move(stage), fraction});
    }
}

}  // namespace tilescope
