#pragma once

#include "app/session/capture/capture.h"
#include "app/session/capture/container.h"

namespace tilescope {

/// Leaves out the elements of large tensors; see docs/captures.md.
CaptureParts encodeCapture(const Capture& capture);

/// Trusts nothing: each index and size in the result is safe to use. Throws a BadCapture.
Capture decodeCapture(const CaptureParts& parts);

}  // namespace tilescope
