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
        throw UsageError("no GPU was found: " + whyNoGpu());
    }
    throw UsageError(fmt::format("{} cannot run code for {}", gpu->name, targetOf(arch.value_or(Arch::Sm80)).name));
}

void useGpu(int ordinal) {
    if (chooseGpu(ordinal)) {
        return;
    }
    std::string known;
    for (const Gpu& gpu : allGpus()) {
        known += fmt::format("\n  {}: {}", gpu.ordinal, gpu.name);
    }
    throw UsageError(known.empty() ? "no GPU was found: " + whyNoGpu()
                                   : fmt::format("there is no GPU {}; there are{}", ordinal, known));
}

void Job::report(std::string stage, double fraction) const {
    if (onProgress) {
        onProgress({std::move(stage), fraction});
    }
}

}  // namespace tilescope
