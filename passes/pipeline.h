#pragma once

#include <functional>
#include <span>

#include "core/ir/diagnostic.h"
#include "passes/pass.h"

namespace tilescope {

/// Every pass, in order.
std::span<const Pass* const> pipeline();
const Pass* findPass(std::string_view name);

struct Snapshot {
    std::string pass;  // the pass that made it; "source" for the first
    Module module;
    Decisions decisions;
    double milliseconds = 0;
    bool changed = false;
    bool disabled = false;
};

struct Lowering {
    std::vector<Snapshot> snapshots;  // never empty: those before a failure stay
    std::optional<Diagnostic> error;
    std::string failedPass;
};

struct LowerOptions {
    std::vector<std::string> disabledPasses;

    /// Sees what each pass returned, and may replace it.
    std::function<void(const Pass&, Module&)> afterPass;
};

/// Runs the passes from module.nextPass on, verifying after each.
Lowering lower(const Module& module, const LowerOptions& options = {});

}  // namespace tilescope
