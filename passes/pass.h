#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// What a pass chose for this kernel, in words for its author.
struct Decision {
    Origin origin;
    std::string subject;  // a buffer's name where there is one: "A_shared"
    std::string choice;   // "3 stages, 8 KB to 24 KB"
    std::string reason;   // what forced it, or the condition that ruled out the faster choice; may be empty
    std::string because;  // the subject of an earlier decision that this one follows from; may be empty
};

using Decisions = std::vector<Decision>;

/// A pure function from module to module. It throws a CompileError for a kernel that it cannot lower.
struct Pass {
    std::string_view name;
    std::string_view summary;  // one sentence for the user
    Module (*run)(const Module& module, Decisions& decisions);
    bool optional = false;  // the kernel still compiles without it
};

}  // namespace tilescope
