#include "app/session/runtime/script_process.h"

#include "app/session/process/python.h"

namespace tilescope {

Device ScriptProcess::device() const {
    return mayUseGpu() ? chooseDevice(settings.device, settings.arch) : Device::Sim;
}

ScriptProcess ScriptProcess::fromEnvironment() {
    const char* text = std::getenv(settingsVariable);
    if (text == nullptr) {
        return {};
    }
    const Json shared = Json::parse(text);
    return {shared, shared.at("at")};
}

ScriptProcess& scriptProcess() {
    static ScriptProcess process = ScriptProcess::fromEnvironment();
    return process;
}

}  // namespace tilescope
