#include "app/session/verify/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "codegen/cuda/nvrtc.h"
#include "core/system/strings.h"

namespace tilescope {
namespace {

using Arguments = std::vector<std::pair<std::string, std::string>>;

void addValues(std::string_view item, std::vector<std::string>& values) {
    const std::size_t dots = item.find("..");
    if (dots == std::string_view::npos) {
        values.emplace_back(item);
        return;
    }
    const auto first = parseInteger(item.substr(0, dots));
    const auto last = parseInteger(item.substr(dots + 2));
    if (!first || !last || *first > *last || static_cast<std::uint64_t>(*last) - *first >= sweepLimit) {
        throw UsageError(fmt::format("'{}' is not a rising range of at most {} whole numbers", item, sweepLimit));
    }
    for (std::int64_t step = 0; step <= *last - *first; ++step) {
        values.push_back(std::to_string(*first + step));
    }
}

bool takes(const Factory& factory, const std::string& name) {
    return std::ranges::find(factory.parameters, name, &Factory::Parameter::name) != factory.parameters.end();
}

const Factory& chooseFactory(const LoadRequest& request, const std::vector<Factory>& factories,
                             const std::vector<SweepRange>& ranges) {
    std::string offered;
    for (const Factory& factory : factories) {
        const bool named = request.factory.empty() || request.factory == factory.name;
        if (named && std::ranges::all_of(ranges, [&](const SweepRange& range) { return takes(factory, range.name); })) {
            return factory;
        }
        std::vector<std::string> names(factory.parameters.size());
        std::ranges::transform(factory.parameters, names.begin(), &Factory::Parameter::name);
        offered +=
            fmt::format("{} {}({})", offered.empty() ? "; the file has" : ",", factory.name, fmt::join(names, ", "));
    }
    throw UsageError("no kernel factory takes all the arguments to sweep" + offered);
}

void setArgument(Arguments& arguments, const std::string& name, const std::string& value) {
    std::erase_if(arguments, [&](const auto& argument) { return argument.first == name; });
    arguments.emplace_back(name, value);
}

std::vector<Candidate> combinationsOf(const std::vector<SweepRange>& ranges) {
    std::vector<Candidate> candidates(1);
    for (const SweepRange& range : ranges) {
        if (candidates.size() * range.values.size() > sweepLimit) {
            throw UsageError(fmt::format("the ranges give more than {} candidates", sweepLimit));
        }
        std::vector<Candidate> longer;
        for (const Candidate& shorter : candidates) {
            for (const std::string& value : range.values) {
                longer.emplace_back(shorter).values.push_back(value);
            }
        }
        candidates = std::move(longer);
    }
    return candidates;
}

std::string remarkOf(const Diagnostic& diagnostic) {
    return fmt::format("[{}] {}", diagnostic.kind, diagnostic.message);
}

/// Assembling here fills NVRTC's cache, so that the runs which follow one by one need not wait for it.
void build(const LoadRequest& request, const std::stop_token& stop, Candidate& candidate) {
    const LoadedFile file = loadFile(request, {.onOutput = [](std::string_view) {}}, {stop});
    if (file.kernels.empty()) {
        candidate.remark = file.diagnostics.empty() ? "the factory made no kernel" : remarkOf(file.diagnostics.front());
        return;
    }
    Compiled compiled = compile(file.kernels.back().module, {request.settings.disabledPasses});
    try {
        if (compiled.cuda && findNvrtc()) {
            const CudaBinary binary = compileCuda(compiled.last(), *compiled.cuda);
            for (std::size_t kernel = 0; kernel < binary.kernels.size(); ++kernel) {
                candidate.registers = std::max(candidate.registers, binary.kernels[kernel].registers);
                candidate.sharedBytes =
                    std::max(candidate.sharedBytes, compiled.last().kernels[kernel].attrs.integer("shared_bytes"));
            }
            candidate.remark = binary.warnings.empty() ? "" : binary.warnings.front().message;
        }
    } catch (const CompileError& error) {
        compiled.lowering.error = error.diagnostic();
    }
    if (compiled.lowering.error) {
        candidate.remark = remarkOf(*compiled.lowering.error);
    }
    candidate.compiled = std::make_shared<const Compiled>(std::move(compiled));
}

void buildAll(const LoadRequest& request, Sweep& sweep, const Job& job) {
    std::atomic<std::size_t> next = 0;
    std::atomic<std::size_t> built = 0;
    const std::size_t count = sweep.candidates.size();
    const auto work = [&] {
        for (std::size_t index = next++; index < count && !job.stop.stop_requested(); index = next++, ++built) {
            LoadRequest own = request;
            own.factory = sweep.factory;
            own.arguments = sweep.argumentsOf(sweep.candidates[index]);
            own.execute = false;
            build(own, job.stop, sweep.candidates[index]);
        }
    };
    std::vector<std::future<void>> workers(std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, count));
    std::ranges::generate(workers, [&] { return std::async(std::launch::async, work); });
    for (std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
            job.report("Compiling the candidates", static_cast<double>(built) / static_cast<double>(count));
        }
        worker.get();
    }
}

}  // namespace

SweepRange parseSweepRange(std::string_view text) {
    const std::size_t equals = text.find('=');
    if (equals == 0 || equals == std::string_view::npos) {
        throw UsageError(fmt::format("'{}' is not of the form NAME=64,128 or NAME=1..4", text));
    }
    SweepRange range{std::string(text.substr(0, equals))};
    int depth = 0;
    for (std::size_t start = equals + 1, at = start; at <= text.size(); ++at) {
        const char character = at < text.size() ? text[at] : '\0';
        depth += character == '(' || character == '[' ? 1 : character == ')' || character == ']' ? -1 : 0;
        if (at == text.size() || (character == ',' && depth == 0)) {
            if (at == start) {
                throw UsageError(fmt::format("'{}' has an empty value", text));
            }
            addValues(text.substr(start, at - start), range.values);
            start = at + 1;
        }
    }
    return range;
}

Arguments Sweep::argumentsOf(const Candidate& candidate) const {
    Arguments arguments = fixedArguments;
    for (std::size_t i = 0; i < ranges.size(); ++i) {
        setArgument(arguments, ranges[i].name, candidate.values[i]);
    }
    return arguments;
}

std::string Candidate::outcome() const {
    return !verified ? remark : remark.empty() ? "verified" : "verified; " + remark;
}

std::string Sweep::describe(const Candidate& candidate) const {
    std::vector<std::string> words(ranges.size());
    std::ranges::transform(ranges, candidate.values, words.begin(),
                           [](const SweepRange& range, const std::string& value) { return range.name + "=" + value; });
    return fmt::format("{}", fmt::join(words, " "));
}

std::string Sweep::summary() const {
    const auto verified = std::ranges::count(candidates, true, &Candidate::verified);
    if (verified == 0) {
        return fmt::format("None of the {} candidates was verified.", candidates.size());
    }
    const std::string counted =
        fmt::format("{} of {} candidates were verified on {}", verified, candidates.size(), deviceName);
    if (!winner) {
        return counted + "; timing them needs a GPU.";
    }
    return fmt::format("{}. The fastest is {}, at {:.1f} µs.", counted, describe(candidates[*winner]),
                       candidates[*winner].timing->microseconds);
}

Sweep sweepKernel(const LoadRequest& request, const std::vector<Factory>& factories, std::vector<SweepRange> ranges,
                  const Job& job) {
    const Factory& factory = chooseFactory(request, factories, ranges);
    Sweep sweep{.factory = factory.name, .ranges = std::move(ranges)};
    for (const Factory::Parameter& parameter : factory.parameters) {
        if (!parameter.value.empty()) {
            setArgument(sweep.fixedArguments, parameter.name, parameter.value);
        }
    }
    for (const auto& [name, value] : request.arguments) {
        setArgument(sweep.fixedArguments, name, value);
    }
    sweep.candidates = combinationsOf(sweep.ranges);
    buildAll(request, sweep, job);

    for (std::size_t index = 0; index < sweep.candidates.size() && !job.stop.stop_requested(); ++index) {
        job.report("Verifying and timing", static_cast<double>(index) / static_cast<double>(sweep.candidates.size()));
        Candidate& candidate = sweep.candidates[index];
        if (!candidate.compiled || candidate.compiled->lowering.error) {
            continue;
        }
        const Verdict verdict = verifyKernel(*candidate.compiled, {}, {.settings = request.settings}, {job.stop});
        sweep.deviceName = verdict.deviceName;
        candidate.verified = verdict.passed;
        candidate.timing = verdict.passed ? verdict.timing : std::nullopt;
        if (!verdict.passed || (!verdict.complete && candidate.remark.empty())) {
            candidate.remark = verdict.summary;
        }
        if (candidate.timing &&
            (!sweep.winner || candidate.timing->microseconds < sweep.candidates[*sweep.winner].timing->microseconds)) {
            sweep.winner = index;
        }
    }
    return sweep;
}

}  // namespace tilescope
