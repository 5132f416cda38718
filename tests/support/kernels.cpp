#include "tests/support/kernels.h"

#include <boost/algorithm/string/replace.hpp>
#include <fstream>
#include <ranges>
#include <sstream>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"

namespace tilescope {

Module loadTestKernel(const std::string& name, const std::map<std::string, std::string>& values) {
    const std::string path = TILESCOPE_SOURCE_DIR "/tests/kernels/" + name + ".tile";
    const std::ifstream file(path);
    ensure(file.good(), "the test kernel exists");
    std::ostringstream content;
    content << file.rdbuf();
    std::string text = content.str();
    // In reverse, so that $KEYS is replaced before $KEY.
    for (const auto& [key, value] : std::views::reverse(values)) {
        boost::replace_all(text, "$" + key, value);
    }
    return parseModule(text, path);
}

}  // namespace tilescope
