#include "app/session/load/notebook.h"

#include <algorithm>
#include <sstream>

#include "app/session/process/channel.h"

namespace tilescope {
namespace {

/// IPython's `%magic` and `!shell` lines become statements that do nothing, so that line numbers hold.
std::string cellAsPython(const Json& source) {
    std::string text;
    for (const Json& part : source) {  // a list of lines, or one string
        text += part.get<std::string>();
    }
    const bool foreign = text.starts_with("%%") && !text.starts_with("%%time") && !text.starts_with("%%capture");
    std::string python;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        const std::size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
        const bool marked = indent + 1 < line.size() && (line[indent] == '%' || line[indent] == '!');
        if (foreign) {
            line.insert(0, "# ");
        } else if (marked && line[indent + 1] != ' ' && line[indent + 1] != '=' && line[indent + 1] != '(') {
            line.insert(indent, "pass  # ");
        }
        python += line + '\n';
    }
    return python;
}

}  // namespace

std::string notebookAsPython(const std::string& content, std::string_view fileName) {
    try {
        const Json notebook = Json::parse(content);
        std::string python;
        for (const Json& cell : notebook.at("cells")) {
            if (cell.at("cell_type") == "code") {
                python += (python.empty() ? "" : "\n") + cellAsPython(cell.at("source"));
            }
        }
        return python;
    } catch (const Json::exception& error) {
        throw UsageError(fmt::format("{} is not a Jupyter notebook: {}", fileName, error.what()));
    }
}

}  // namespace tilescope
