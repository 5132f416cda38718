#pragma once

// The convention of the C interface: a function answers with JSON text, which is {"result": ...} or
// {"error": diagnostic}, and lets no exception out. The text lives until the thread's next call.
// resources/python/_tilescope/library.py is the other end.

#include <functional>

#include "app/session/process/channel.h"

namespace tilescope {

const char* respond(const std::function<Json()>& answer);

/// For a function whose only argument is JSON text.
const char* respond(const char* request, const std::function<Json(const Json&)>& answer);

/// A float that came as text, since JSON has no infinity. The script's locale plays no part.
double readFloat(const Json& text);

}  // namespace tilescope
