#pragma once

// The Debugger, in the worker, on the script's first call or else on random inputs. Requests keep no state.
// They throw a CompileError or a UsageError, and give an empty answer when the job is stopped.

#include "app/session/compile.h"
#include "app/session/load/script.h"
#include "codegen/cpu/debugger.h"

namespace tilescope {

struct DebugTarget {
    const Compiled& compiled;
    const Evidence& evidence;
    std::size_t snapshot = 0;
    Settings settings;
};

/// The stop's buffers end with the tensor arguments that have at most 2^18 elements; those have no physical order.
DebugStop debugKernel(const DebugTarget& target, const DebugRequest& request, const Job& job = {});

std::vector<HistoryEntry> elementHistory(const DebugTarget& target, const std::string& parameter, const Shape& index,
                                         const HistoryOptions& options = {}, const Job& job = {});

/// For an entry with omitted sources, or one from an "earlier kernel" or "other block".
std::vector<HistoryEntry> expandHistory(const DebugTarget& target, const HistoryEntry& entry,
                                        const HistoryOptions& options = {}, const Job& job = {});

}  // namespace tilescope
