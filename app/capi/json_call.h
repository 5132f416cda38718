#pragma once

// The convention of the C interface: a function answers with JSON text, which is {"result": ...} or
// {"error": diagnostic}, and lets no exception out. The text lives until the thread's next call.
// resources/python/_tilescope/library.py is the other end.

#include <functional>
#include <nlohmann/json.hpp>

namespace tilescope {

const char* respond(const std::function<nlohmann::json()>& answer);

/// For a function whose only argument is JSON text.
const char* respond(const char* request, const std::function<nlohmann::json(const nlohmann::json&)>& answer);

}  // namespace tilescope
