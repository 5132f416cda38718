#include "app/session/process/python.h"

#include "app/session/process/environment.h"

namespace tilescope {

std::string taskText(const Json& task) {
    return task.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Command hostCommand(const Json& task, const Settings& settings, std::string_view at) {
    Json shared = settings;
    shared["at"] = at;
    std::string path = standInFolder();
    if (const char* inherited = std::getenv("PYTHONPATH"); inherited && *inherited != '\0') {
        path += fmt::format(":{}", inherited);
    }
    return {{findPython(settings.python), standInFolder() / "_tilescope", taskText(task)},
            {{"PYTHONPATH", path}, {"TILESCOPE_LIBRARY", libraryFile()}, {settingsVariable, shared.dump()}}};
}

}  // namespace tilescope
