#pragma once

// The elements of a compared tensor. A capture should be quick to copy, so the larger a tensor is, the less is kept.

#include "app/session/capture/archive.h"
#include "core/compare/comparison.h"

namespace tilescope::archive {

void elementsOf(Writer& writer, const Comparison& comparison);

/// Comes after the comparison's other members, and checks those that refer to elements.
void elementsOf(Reader& reader, Comparison& comparison);

}  // namespace tilescope::archive
