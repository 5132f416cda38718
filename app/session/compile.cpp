#include "app/session/compile.h"

#include <algorithm>

#include "core/ir/visit.h"
#include "core/launch/gpu.h"

namespace tilescope {
namespace {

Compiled emit(Lowering lowering) {
    Compiled compiled{.lowering = std::move(lowering)};
    if (!compiled.lowering.error) {
        try {
            compiled.cuda = emitCuda(compiled.last());
        } catch (const CompileError& error) {
            compiled.lowering.error = error.diagnostic();
        }
    }
    return compiled;
}

bool sameKindOfParam(const Param& a, const Param& b) {
    return a.kind == b.kind && (a.buffer ? b.buffer && a.buffer->type == b.buffer->type : !b.buffer);
}

bool usesTensorMemory(const Kernel& kernel) {
    return anyStmt(kernel.body, [](const Stmt& stmt) { return stmt->buffer && stmt->buffer->scope == Scope::Tensor; });
}

}  // namespace

Compiled compile(const Module& module, const LowerOptions& options) {
    return emit(lower(module, options));
}

Compiled compileEdited(const Compiled& compiled, std::size_t snapshot, std::string_view text, std::string_view fileName,
                       const LowerOptions& options) {
    const std::vector<Snapshot>& before = compiled.lowering.snapshots;
    const Module& replaced = before.at(snapshot).module;
    const Module edited = parseModule(text, fileName);
    if (snapshot > 0 && (!std::ranges::equal(replaced.params, edited.params, sameKindOfParam) ||
                         replaced.kernels.size() != edited.kernels.size())) {
        fail("type", {internFileName(fileName), 1, 1, 1},
             "an edited snapshot must keep its parameters and its number of kernels, to be compared with the source");
    }
    Lowering lowering = lower(edited, options);
    lowering.snapshots.front().pass = before[snapshot].pass;
    lowering.snapshots.front().changed = snapshot > 0;
    lowering.snapshots.insert(lowering.snapshots.begin(), before.begin(), before.begin() + snapshot);
    return emit(std::move(lowering));
}

Listing listingOf(std::string_view text) {
    Listing listing;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find('\n'), text.size());
        listing.add(std::string(text.substr(0, end)));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return listing;
}

Arch defaultArch(const Module& source) {
    if (const Gpu* gpu = findGpu(); gpu && gpu->bestArch()) {
        return *gpu->bestArch();
    }
    return std::ranges::any_of(source.kernels, usesTensorMemory) ? Arch::Sm100a : Arch::Sm90a;
}

std::vector<std::size_t> snapshotsAt(const Lowering& lowering, std::string_view at) {
    if (at != "source" && at != "last" && at != "all" && !findPass(at)) {
        throw UsageError(fmt::format("--at takes source, last, all or a pass; `tilescope passes` lists no '{}'", at));
    }
    std::vector<std::size_t> chosen;
    for (std::size_t index = 0; index < lowering.snapshots.size(); ++index) {
        const Snapshot& snapshot = lowering.snapshots[index];
        const bool isLast = index + 1 == lowering.snapshots.size() && lowering.failedPass.empty();
        if (at == snapshot.pass || (at == "last" && isLast) || (at == "all" && (index == 0 || snapshot.changed))) {
            chosen.push_back(index);
        }
    }
    return chosen;
}

}  // namespace tilescope
