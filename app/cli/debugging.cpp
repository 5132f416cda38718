#include "app/cli/debugging.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "core/system/strings.h"

namespace tilescope {

Shape integersIn(std::string_view text) {
    std::vector<std::string> words;
    boost::split(words, text, boost::is_any_of("[](), "));
    std::erase(words, "");
    Shape values;
    for (const std::string& word : words) {
        const std::optional<std::int64_t> value = parseInteger(word);
        if (!value) {
            throw UsageError(fmt::format("'{}' is not a list of integers", text));
        }
        values.push_back(*value);
    }
    return values;
}

ChosenKernel loadKernelToDebug(const CommonOptions& options) {
    const bool needsCalls = options.request.settings.inputs.empty();
    return std::move(loadChosenKernels(options, {.execute = needsCalls, .onlyFirst = true}).kernels.front());
}

DebugTarget debugTargetOf(const ChosenKernel& kernel, const std::string& at, const CommonOptions& options) {
    const std::vector<std::size_t> snapshots = snapshotsAt(kernel.compiled.lowering, at);
    if (snapshots.size() != 1) {
        throw UsageError("--at must name one snapshot that the kernel has");
    }
    return {kernel.compiled, kernel.evidence, snapshots.front(), options.request.settings};
}

}  // namespace tilescope
