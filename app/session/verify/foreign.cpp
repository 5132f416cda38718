#include "app/session/verify/foreign.h"

#include <algorithm>
#include <cmath>

#include "app/session/process/python.h"
#include "app/session/process/worker.h"
#include "codegen/cpu/simulator.h"
#include "core/compare/npy.h"
#include "core/compare/precision.h"
#include "core/ir/effects.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

/// A script's reference is often computed in half precision from end to end, and so is the rougher of the two.
constexpr double scriptSlack = 8;

void addExpected(ForeignReference& reference, const RecordedCall& call, std::size_t position, const std::string& name,
                 HostTensor values) {
    const auto* tensor = std::get_if<HostTensor>(&call.arguments[position]);
    if (!tensor || tensor->shape != values.shape) {
        throw UsageError(fmt::format("{} has shape {}, but '{}' {}", reference.name, toString(values.shape), name,
                                     tensor ? "has shape " + toString(tensor->shape) : "is a scalar"));
    }
    reference.expected[position] = {std::move(values)};
}

std::vector<HostTensor> callFunction(const std::string& name, const HostArguments& inputs, const Settings& settings,
                                     const Job& job) {
    const std::size_t colon = name.rfind(':');
    if (colon == std::string::npos || !std::filesystem::is_regular_file(name.substr(0, colon))) {
        throw UsageError(fmt::format("--reference takes FILE:FUNCTION, with a file that exists, not '{}'", name));
    }
    job.report("Calling " + name);
    const Json task{{"task", "reference"}, {"file", name.substr(0, colon)}, {"function", name.substr(colon + 1)}};
    Child python(hostCommand(task, settings));
    Message request;
    request.body = {{"inputs", request.attach(inputs)}};
    python.send(request);
    std::vector<HostTensor> results;
    while (const std::optional<Message> message = python.receive(job.stop)) {
        const Json& body = message->body;
        if (body.at("type") == "result") {
            results.push_back(message->tensorAt(body.at("tensor")));
        } else if (body.at("type") == "usage") {
            throw UsageError(body.at("message").get<std::string>());
        } else if (body.at("type") == "diagnostic") {
            Diagnostic failure = body.at("diagnostic");
            failure.severity = Severity::Error;
            throw UsageError("the reference failed\n" + toString(failure));
        } else if (body.at("type") == "end") {
            return results;
        }
    }
    if (job.stop.stop_requested()) {
        throw Cancelled{};
    }
    throw UsageError(fmt::format("the Python that ran {} {}", name, python.describeEnd()));
}

/// The function takes the arguments that are not pure outputs, and returns the written ones, all in order.
ForeignReference fromFunction(const Module& source, const RecordedCall& call, const VerifyOptions& options,
                              const Job& job) {
    const CallState start(source, call.arguments);
    const std::vector<ParamUse> uses = paramUses(source);
    const std::vector<std::size_t> params = argumentParams(source);
    HostArguments inputs;
    std::vector<std::size_t> written;
    for (std::size_t position = 0; position < params.size(); ++position) {
        if (!start.isBlank(params[position])) {
            inputs.push_back(call.arguments[position]);
        }
        if (uses[params[position]].written) {
            written.push_back(position);
        }
    }
    ForeignReference reference{options.referenceFunction};
    const std::vector<HostTensor> results = callFunction(reference.name, inputs, options.settings, job);
    if (results.size() != written.size()) {
        throw UsageError(fmt::format("{} returned {} tensors, but '{}' writes {}", reference.name, results.size(),
                                     source.name, written.size()));
    }
    for (std::size_t result = 0; result < results.size(); ++result) {
        addExpected(reference, call, written[result], source.params[params[written[result]]].buffer->name,
                    results[result]);
    }
    return reference;
}

Tolerance toleranceFor(Tolerance derived, DType type, const ExpectedTensor& expected, bool fromScript) {
    if (isFloat(type)) {
        const DType coarser = isFloat(expected.values.type) && mantissaBits(expected.values.type) < mantissaBits(type)
                                  ? expected.values.type
                                  : type;
        const double step = std::ldexp(1.0, -mantissaBits(coarser));
        derived.relative = std::max(derived.relative, expected.values.type != type ? step : 0);
    }
    if (fromScript) {
        derived.relative = std::max(derived.relative, expected.relative) + (scriptSlack - 1) * derived.ofTypical;
        derived.ofTypical *= scriptSlack;
        derived.absolute += expected.absolute;
        derived.reason += ", widened by the script's own tolerance and rounding";
    }
    return derived;
}

}  // namespace

std::vector<ForeignReference> foreignReferences(const Module& source, const RecordedCall& call,
                                                const VerifyOptions& options, const Job& job) {
    std::vector<ForeignReference> references;
    if (!call.expected.empty()) {
        references.push_back({"the file's own reference", call.expected, true});
    }
    for (const auto& [name, file] : options.expectedFiles) {
        const std::size_t position = argumentNamed(source, name);
        if (!paramUses(source)[argumentParams(source)[position]].written) {
            throw UsageError(fmt::format("'{}' does not write '{}'", source.name, name));
        }
        addExpected(references.emplace_back(file.string()), call, position, name, readNpy(file));
    }
    if (!options.referenceFunction.empty()) {
        references.push_back(fromFunction(source, call, options, job));
    }
    return references;
}

std::vector<Comparison> compareWithForeign(const Module& source, const ForeignReference& reference, const Trial& trial,
                                           const CallState& start, OwnCheck ownCheck, const VerifyOptions& options) {
    const BoundCall call = bindCall(source, refsOf(start.arguments()), simulatedSmCount);
    const std::vector<Precision> precisions = precisionOf(source, call, ReferenceKind::Foreign);
    std::vector<Comparison> comparisons;
    for (const auto& [position, expected] : reference.expected) {
        const std::size_t param = argumentParams(source).at(position);
        const Buffer& buffer = source.params[param].buffer;
        // After a sample, only what single blocks wrote from the inputs is final.
        const bool isFinal = trial.ranWhole || (source.kernels.size() == 1 && start.isBlank(param) &&
                                                !precisions[param].sumsAcrossBlocks);
        if (!isFinal || (reference.fromScript && precisions[param].dependsOnSchedule)) {
            continue;
        }
        // Poison replaced what the script had put into the tensor, which may be all that some elements should hold.
        const bool keptByScript = reference.fromScript && ownCheck != OwnCheck::Failed &&
                                  std::ranges::count(outputParams(source), param) == 0;
        const Coverage coverage{.onlyWrittenByKernel = start.isBlank(param) && (keptByScript || !trial.ranWhole)};
        const Tolerance tolerance =
            toleranceFor(precisions[param].tolerance, buffer->type, expected, reference.fromScript);
        comparisons.push_back(compareTensors(buffer->name, trial.results->tensor(param), expected.values,
                                             options.tolerance.value_or(tolerance), coverage));
        comparisons.back().blockTile = blockTileOf(source.kernels.back(), buffer);
    }
    return comparisons;
}

}  // namespace tilescope
