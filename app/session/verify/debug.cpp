#include "app/session/verify/debug.h"

#include "app/session/process/worker.h"
#include "app/session/verify/inputs.h"
#include "core/ir/text.h"

namespace tilescope {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DebugPosition, kernel, block, step, warp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScalarState, name, type, lanes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BarrierState, name, phase, arrivals, expectedArrivals, bytes, expectedBytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(HistoryEntry::Reference, kernel, blocks, memory, offset, bytes, write)

namespace {

constexpr std::int64_t largestShownTensor = 1 << 18;

template <typename T>
Json pack(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

template <typename T>
std::optional<T> unpack(const Json& json) {
    return json.is_null() ? std::nullopt : std::optional(json.get<T>());
}

Json pack(const Origin& origin) {
    return {origin.span, origin.id, origin.parent};
}

Origin originOf(const Json& json) {
    return {json.at(0), json.at(1), json.at(2)};
}

Json pack(const HistoryEntry& entry) {
    return {entry.depth,          entry.buffer,         entry.index,    entry.value,
            entry.operation,      pack(entry.origin),   entry.thread,   entry.iteration,
            pack(entry.position), entry.omittedSources, entry.reference};
}

HistoryEntry entryOf(const Json& json) {
    return {json.at(0), json.at(1), json.at(2),
            json.at(3), json.at(4), originOf(json.at(5)),
            json.at(6), json.at(7), unpack<DebugPosition>(json.at(8)),
            json.at(9), json.at(10)};
}

template <typename T>
Json attachArray(Message& message, DType type, const std::vector<T>& values) {
    const HostTensor tensor = HostTensor::allocate(type, {std::ssize(values)});
    std::ranges::copy(std::as_bytes(std::span(values)), tensor.memory->data());
    return message.attach(tensor);
}

template <typename T>
std::vector<T> arrayAt(const Message& message, const Json& attached) {
    const HostTensor tensor = message.tensorAt(attached);
    const auto* data = reinterpret_cast<const T*>(tensor.memory->data());
    return {data, data + tensor.size()};
}

/// The elements of all buffers travel in two arrays, which keeps the number of descriptors small.
Message pack(const DebugStop& stop) {
    Message message;
    Json warps = Json::array();
    for (const WarpState& warp : stop.state.warps) {
        warps.push_back({pack(warp.origin), warp.activeLanes, warp.status});
    }
    Json buffers = Json::array();
    std::vector<double> values;
    std::vector<std::int32_t> places;
    for (const BufferState& buffer : stop.state.buffers) {
        buffers.push_back(
            {buffer.name, buffer.scope, buffer.type, buffer.shape, buffer.physicalWidth, buffer.physical.size()});
        values.insert(values.end(), buffer.values.begin(), buffer.values.end());
        places.insert(places.end(), buffer.physical.begin(), buffer.physical.end());
    }
    message.body = {{"reason", stop.reason},
                    {"position", stop.position},
                    {"origin", pack(stop.origin)},
                    {"message", stop.message},
                    {"failure", pack(stop.failure)},
                    {"warps", warps},
                    {"scalars", stop.state.scalars},
                    {"barriers", stop.state.barriers},
                    {"buffers", buffers},
                    {"values", attachArray(message, DType::Float64, values)},
                    {"places", attachArray(message, DType::Int32, places)}};
    return message;
}

DebugStop stopOf(const Message& message) {
    const Json& body = message.body;
    DebugStop stop{body.at("reason"),
                   body.at("position"),
                   originOf(body.at("origin")),
                   body.at("message"),
                   unpack<Diagnostic>(body.at("failure")),
                   {.scalars = body.at("scalars"), .barriers = body.at("barriers")}};
    for (const Json& warp : body.at("warps")) {
        stop.state.warps.push_back({originOf(warp.at(0)), warp.at(1), warp.at(2)});
    }
    const auto values = arrayAt<double>(message, body.at("values"));
    const auto places = arrayAt<std::int32_t>(message, body.at("places"));
    auto value = values.begin();
    auto place = places.begin();
    for (const Json& json : body.at("buffers")) {
        BufferState buffer{.name = json.at(0),
                           .scope = json.at(1),
                           .type = json.at(2),
                           .shape = json.at(3),
                           .physicalWidth = json.at(4)};
        buffer.values.assign(value, value + product(buffer.shape));
        buffer.physical.assign(place, place + json.at(5).get<std::int64_t>());
        value += std::ssize(buffer.values);
        place += std::ssize(buffer.physical);
        stop.state.buffers.push_back(std::move(buffer));
    }
    return stop;
}

/// The worker's side of a DebugTarget.
struct Debuggee {
    Module module;
    HostArguments arguments;
    Debugger debugger;

    explicit Debuggee(const Message& request)
        : module(parseModule(request.body.at("module").get<std::string>())),
          arguments(request.argumentsAt(request.body.at("arguments"))),
          debugger(module, refsOf(arguments), {.seed = request.body.at("seed")}) {}

    void addTensors(BlockState& state) const {
        auto argument = arguments.begin();
        for (const Param& param : module.params) {
            const auto* tensor = param.kind == ParamKind::Argument ? std::get_if<HostTensor>(&*argument++) : nullptr;
            if (tensor != nullptr && tensor->memory && tensor->size() <= largestShownTensor) {
                BufferState& buffer = state.buffers.emplace_back(
                    BufferState{param.buffer->name, Scope::Global, tensor->type, tensor->shape});
                buffer.values.resize(tensor->size());
                tensor->read(0, buffer.values);
            }
        }
    }
};

Message runInWorker(const Message& request, Caller& /*caller*/) {
    DebugRequest command{request.body.at("command"), request.body.at("from")};
    for (const Json& json : request.body.at("breakpoints")) {
        command.breakpoints.push_back({json.at(0), json.at(1), unpack<std::array<std::int64_t, 3>>(json.at(2)),
                                       unpack<int>(json.at(3)), json.at(4), json.at(5)});
    }
    Debuggee debuggee(request);
    DebugStop stop = debuggee.debugger.run(command);
    if (stop.reason != StopReason::End) {
        debuggee.addTensors(stop.state);
    }
    return pack(stop);
}

Message traceInWorker(const Message& request, Caller& /*caller*/) {
    const Json& body = request.body;
    const Json& limits = body.at("options");
    const HistoryOptions options{limits.at(0), limits.at(1), limits.at(2),
                                 unpack<std::array<std::int64_t, 3>>(limits.at(3))};
    Debuggee debuggee(request);
    Json entries = Json::array();
    for (const HistoryEntry& entry :
         body.contains("entry")
             ? debuggee.debugger.expand(entryOf(body.at("entry")), options)
             : debuggee.debugger.history(body.at("parameter").get<std::string>(), body.at("index"), options)) {
        entries.push_back(pack(entry));
    }
    return {{{"entries", entries}}};
}

const WorkerTask runTask("debug", runInWorker);
const WorkerTask traceTask("history", traceInWorker);

std::optional<Message> ask(const WorkerTask& task, const DebugTarget& target, Json body, const std::string& stage,
                           const Job& job) {
    const Module& source = target.compiled.source();
    const TrialCall call = trialCalls(source, target.evidence, target.settings).front();
    const Module& snapshot = target.compiled.lowering.snapshots.at(target.snapshot).module;
    Message request{std::move(body)};
    request.body["module"] = printModule(snapshot);
    request.body["arguments"] =
        request.attach(CallState(source, call.call.arguments).forkFor(source, snapshot).arguments());
    request.body["seed"] = target.settings.seed;
    try {
        return task(std::move(request), stage, job);
    } catch (const Cancelled&) {
        return std::nullopt;
    } catch (const CompileError& error) {
        if (error.diagnostic().kind == "usage") {
            throw UsageError(error.diagnostic().message);
        }
        throw;
    }
}

std::vector<HistoryEntry> trace(const DebugTarget& target, Json body, const HistoryOptions& options, const Job& job) {
    body["options"] = {options.depth, options.sourcesPerEntry, options.entries, pack(options.likelyBlock)};
    std::vector<HistoryEntry> entries;
    if (const std::optional<Message> answer = ask(traceTask, target, std::move(body), "Tracing the element", job)) {
        std::ranges::transform(answer->body.at("entries"), std::back_inserter(entries), entryOf);
    }
    return entries;
}

}  // namespace

DebugStop debugKernel(const DebugTarget& target, const DebugRequest& request, const Job& job) {
    Json breakpoints = Json::array();
    for (const Breakpoint& each : request.breakpoints) {
        breakpoints.push_back(
            {each.statement, each.line, pack(each.block), pack(each.warp), each.variable, each.value});
    }
    const std::optional<Message> answer =
        ask(runTask, target, {{"command", request.command}, {"from", request.from}, {"breakpoints", breakpoints}},
            "Running to the next stop", job);
    return answer ? stopOf(*answer) : DebugStop{.position = request.from};
}

std::vector<HistoryEntry> elementHistory(const DebugTarget& target, const std::string& parameter, const Shape& index,
                                         const HistoryOptions& options, const Job& job) {
    return trace(target, {{"parameter", parameter}, {"index", index}}, options, job);
}

std::vector<HistoryEntry> expandHistory(const DebugTarget& target, const HistoryEntry& entry,
                                        const HistoryOptions& options, const Job& job) {
    return trace(target, {{"entry", pack(entry)}}, options, job);
}

}  // namespace tilescope
