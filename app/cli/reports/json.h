#pragma once

#include <nlohmann/json.hpp>

#include "core/ir/diagnostic.h"

namespace tilescope {

using OrderedJson = nlohmann::ordered_json;

OrderedJson jsonOf(const Diagnostic& diagnostic);
OrderedJson jsonOf(const std::vector<Diagnostic>& diagnostics);

}  // namespace tilescope
