#include "tests/simulator/small_kernels.h"

#include <sstream>

#include "core/ir/text.h"

namespace tilescope {

Module kernelOf(std::string_view body, const KernelFrame& frame) {
    std::string text = fmt::format(
        "# file \"body\"\nmodule(name=\"test\", arch=\"sm_90a\")\n{0}\n"
        "@kernel(grid=({1}, 1, 1), threads={2}, implicit_ordering={3:d}, implicit_guards={3:d})\n"
        "def main(bx, by, bz, tid):\n",
        frame.tensors, frame.blocks, frame.threads, frame.implicit);
    std::istringstream lines{std::string(body.substr(body.find_first_not_of('\n')))};
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
        text += fmt::format("    {0}  # @0:{1}:1-{1} {1}<0\n", line, number);
    }
    return parseModule(text);
}

std::vector<double> outputOf(const Module& module, const InputOptions& inputs) {
    const HostArguments plain = makeInputs(module, inputs);
    const HostArguments checked = makeInputs(module, inputs);
    simulate(module, plain);
    simulate(module, checked, Instrumentation::Checks);
    EXPECT_EQ(differenceOf(module, checked, plain), "");
    return valuesOf(plain.back());
}

std::string check(std::string_view body, const KernelFrame& frame, const SimulationOptions& options) {
    std::string text;
    for (const Diagnostic& finding : findingsOf(kernelOf(body, frame), {}, options)) {
        text += toString(finding) + "\n";
    }
    return text;
}

testing::Matcher<std::string> leadsWith(int line, std::string_view kind) {
    return testing::StartsWith(fmt::format("body:{}:1: error: [{}]", line, kind));
}

std::vector<double> tabulate(int count, const std::function<double(int)>& formula) {
    std::vector<double> values(count);
    for (int position = 0; position < count; ++position) {
        values[position] = formula(position);
    }
    return values;
}

}  // namespace tilescope
