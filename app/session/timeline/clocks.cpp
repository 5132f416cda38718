#include "app/session/timeline/clocks.h"

#include <chrono>

namespace tilescope::profile {
namespace {

Compiled withSnapshot(Compiled compiled, Module module, Decisions decisions, double milliseconds) {
    compiled.cuda = emitCuda(module);
    compiled.lowering.snapshots.push_back({.pass = std::string(recordClocksPass.name),
                                           .module = std::move(module),
                                           .decisions = std::move(decisions),
                                           .milliseconds = milliseconds,
                                           .changed = true});
    return compiled;
}

}  // namespace

const Pass* findAnyPass(std::string_view name) {
    return name == recordClocksPass.name ? &recordClocksPass : findPass(name);
}

bool recordsClocks(const Compiled& compiled) {
    return compiled.lowering.snapshots.back().pass == recordClocksPass.name;
}

Compiled withClocks(Compiled compiled) {
    if (compiled.lowering.error || recordsClocks(compiled)) {
        return compiled;
    }
    const auto start = std::chrono::steady_clock::now();
    Decisions decisions;
    Module probed = recordClocksPass.run(compiled.last(), decisions);
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    return withSnapshot(std::move(compiled), std::move(probed), std::move(decisions), taken.count());
}

Compiled withClocks(Compiled compiled, const ClockRecording& recording) {
    return withSnapshot(std::move(compiled), recording.module(), recording.decisions(), 0);
}

Compiled withoutClocks(Compiled compiled) {
    if (recordsClocks(compiled)) {
        compiled.lowering.snapshots.pop_back();
        compiled.cuda = emitCuda(compiled.last());
    }
    return compiled;
}

}  // namespace tilescope::profile
