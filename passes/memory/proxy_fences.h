#pragma once

#include "passes/memory/shared_accesses.h"

namespace tilescope {

/// TMA, wgmma and tcgen05 reach shared memory through the asynchronous proxy. A thread that writes memory which they
/// use later must fence, after its writes and before it tells anyone about them. So must a thread that reads what TMA
/// overwrites later: its arrival on an mbarrier can overtake its own loads. Call this once barriers are in place.
Block insertProxyFences(const Kernel& kernel);

}  // namespace tilescope
