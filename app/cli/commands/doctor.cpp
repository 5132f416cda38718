#include "app/cli/command.h"
#include "app/session/process/environment.h"
#include "core/system/strings.h"

namespace tilescope {
namespace {

int doctor(const CommonOptions& options) {
    OrderedJson components = OrderedJson::array();
    for (const auto& [name, found, detail, advice] : examineEnvironment(options.request.settings)) {
        components.push_back({{"name", name}, {"found", found}, {"detail", detail}, {"advice", advice}});
        if (!options.json) {
            const std::string state = found ? detail : detail.empty() ? "not found" : "not usable: " + detail;
            fmt::print("{:<10} {}\n", name, state);
            for (const std::string_view line : splitLines(advice)) {
                fmt::print("{:<10} {}\n", "", line);
            }
        }
    }
    if (options.json) {
        printJson({{"version", version()}, {"components", components}});
    }
    return exitSuccess;
}

CommandAction setUp(CLI::App& app) {
    app.remove_option(app.get_option("FILE"));
    for (CLI::Option* option : app.get_options()) {
        const std::string name = option->get_name();
        if (name != "--help" && name != "--python" && name != "--json") {
            option->group("");  // taken, but of no effect here
        }
    }
    addExamples(app, {{"tilescope doctor", "Also says what to install, and how"},
                      {"tilescope doctor --python python3", "Looks at that Python's packages"}});
    return doctor;
}

const RegisterCommand registration("doctor", "Says which Python, NVRTC and GPU were found, and what to install", setUp);

}  // namespace
}  // namespace tilescope
