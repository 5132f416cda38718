#include "app/session/runtime/script_process.h"

#include "app/session/process/python.h"

namespace tilescope {

Device ScriptProcess::device() const {
    return at == "last" ? chooseDevice(settings.device, settings.arch) : Device::Sim;
}

ScriptProcess& scriptProcess() {
    static ScriptProcess process = [] {
        const char* text = std::getenv(settingsVariable);
        if (text == nullptr) {
            return ScriptProcess{};
        }
        const Json shared = Json::parse(text);
        return ScriptProcess{shared, shared.at("at")};
    }();
    return process;
}

}  // namespace tilescope
