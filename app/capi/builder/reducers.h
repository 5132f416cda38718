#pragma once

// A reducer is a fragment that the iterations of Parallel loops all add into, and that is complete once it has been
// finalised. Each such loop gets a fragment of partial results, with one element for each iteration; finalising
// reduces those into the reducer.

#include <unordered_map>

#include "core/ir/stmt.h"

namespace tilescope::frontend {

/// Fills `reducer` with the value that its kind of reduction starts from.
Stmt makeStart(const Origin& origin, const Buffer& reducer, const std::string& kind);

/// Marks the place where `reducer` is finalised. It is no valid statement until expandReducers has replaced it.
Stmt makeFinalize(const Origin& origin, const Buffer& reducer);

/// `reducers` holds the kind of reduction of each.
Block expandReducers(const Block& body, const std::unordered_map<Buffer, std::string>& reducers);

}  // namespace tilescope::frontend
