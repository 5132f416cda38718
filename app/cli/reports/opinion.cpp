#include "app/cli/reports/opinion.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/cli/reports/timing.h"
#include "app/cli/reports/verdict.h"

namespace tilescope {
namespace {

void printSide(const Opinion& side) {
    const std::string lines =
        side.cuda.empty() ? "no" : fmt::format("{} lines of", std::ranges::count(side.cuda, '\n'));
    fmt::print("  {}: {}{}; {} CUDA\n", side.compiler, nameOf(side.standing),
               side.verdict ? " on " + side.verdict->deviceName : "", lines);
    if (!side.verdict) {
        return;
    }
    printResults(*side.verdict, "    ");
    if (const auto& timing = side.verdict->timing) {
        fmt::print("    measured: {}; {}\n", describe(*timing), timing->method);
    }
    for (const std::string& note : side.verdict->notes) {
        fmt::print("    {}\n", note);
    }
}

void printPasses(const SecondOpinion& opinion) {
    for (std::size_t index = 1; index < opinion.passes.size(); ++index) {
        const ForeignPass& pass = opinion.passes[index];
        fmt::print("    {:<48} {:<8} {:7.2f} ms\n", pass.name, pass.text.empty() ? "-" : "changed", pass.milliseconds);
    }
    if (!opinion.failedPass.empty()) {
        fmt::print("    {:<48} failed\n", opinion.failedPass);
    }
}

OrderedJson jsonOfSide(const Opinion& side) {
    const Verdict verdict = side.verdict.value_or(Verdict{.complete = false});
    return {{"compiler", side.compiler},
            {"outcome", nameOf(side.standing)},
            {"device_name", side.verdict ? OrderedJson(verdict.deviceName) : OrderedJson()},
            {"mismatches", verdict.mismatches},
            {"compared", verdict.compared},
            {"ties", verdict.ties},
            {"complete", verdict.complete},
            {"timing", jsonOfTiming(verdict.timing)},
            {"notes", verdict.notes},
            {"diagnostics", jsonOf(side.diagnostics())},
            {"tensors", jsonOfResults(verdict)},
            {"cuda", side.cuda}};
}

}  // namespace

void printOpinion(const SecondOpinion& opinion, bool withPasses) {
    fmt::print("  {}\n", opinion.summary);
    printSide(opinion.tilescope);
    printSide(opinion.tilelang);
    if (withPasses) {
        printPasses(opinion);
    }
    for (const std::string& note : opinion.notes) {
        fmt::print("  {}\n", note);
    }
}

OrderedJson jsonOfOpinion(const SecondOpinion& opinion) {
    OrderedJson tilelang = jsonOfSide(opinion.tilelang);
    OrderedJson& passes = tilelang["passes"] = OrderedJson::array();
    for (std::size_t index = 1; index < opinion.passes.size(); ++index) {
        const ForeignPass& pass = opinion.passes[index];
        passes.push_back({{"name", pass.name}, {"changed", !pass.text.empty()}, {"ms", pass.milliseconds}});
    }
    tilelang["failed_pass"] = opinion.failedPass.empty() ? OrderedJson() : OrderedJson(opinion.failedPass);
    return {{"name", opinion.kernel},     {"arch", targetOf(opinion.arch).name},
            {"summary", opinion.summary}, {"ran", opinion.tilescope.verdict || opinion.tilelang.verdict},
            {"notes", opinion.notes},     {"tilescope", jsonOfSide(opinion.tilescope)},
            {"tilelang", tilelang}};
}

}  // namespace tilescope
