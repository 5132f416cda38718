#include "app/session/verify/gpu_run.h"

#include <algorithm>

#include "app/session/process/worker.h"
#include "app/session/verify/work.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/launcher.h"
#include "core/launch/mirror.h"

namespace tilescope {
namespace {

constexpr int repeatedRuns = 2;
constexpr std::int64_t largestRepeatedBytes = 128 << 20;

constexpr double microsecondsPerSample = 5000;
constexpr int mostCallsPerSample = 200;
constexpr int warmUpSamples = 3;
constexpr int timedSamples = 7;

Message requestFor(const GpuProgram& program, const HostArguments& arguments, const Settings& settings) {
    Message message;
    message.body = {
        {"program", program}, {"timeout", settings.timeoutSeconds}, {"arguments", message.attach(arguments)}};
    return message;
}

/// In the worker: a request's code and tensors on the GPU.
struct LoadedCall {
    explicit LoadedCall(const Message& request)
        : program(request.body.at("program")),
          timeout(request.body.at("timeout")),
          launcher(theGpu(), program.module, program.kernelNames, program.cubin, program.ptx),
          call(bindCall(program.module, refsOf(request.argumentsAt(request.body.at("arguments"))), theGpu().smCount)),
          mirror(program.module, call) {}

    void enqueue(std::optional<std::size_t> kernel = std::nullopt) const {
        launcher.launch(call, mirror.addresses(), stream.get(), kernel);
    }

    GpuScope scope{theGpu()};
    GpuProgram program;
    double timeout;
    Launcher launcher;
    BoundCall call;
    GpuMirror mirror;
    GpuHandle stream = createStream();
};

std::int64_t bytesAt(const BoundCall& call, std::size_t param) {
    return spannedBytes(std::get<TensorRef>(call.values[param]));
}

Message launch(const Message& request, Caller&) {
    const LoadedCall loaded(request);
    const auto runFromStart = [&] {
        loaded.mirror.upload();
        loaded.enqueue(request.body.at("kernel").get<std::size_t>());
        waitFor(loaded.stream.get(), loaded.timeout);
    };
    std::int64_t bytes = 0;
    for (std::size_t param = 0; param < loaded.program.module.params.size(); ++param) {
        bytes += loaded.program.module.params[param].buffer ? bytesAt(loaded.call, param) : 0;
    }
    const auto results = [&] {
        std::vector<std::string> copies;
        for (const std::size_t param : loaded.mirror.written()) {
            std::string& copy = copies.emplace_back(bytesAt(loaded.call, param), '\0');
            copyFromGpu(copy.data(), loaded.mirror.addresses()[param], std::ssize(copy));
        }
        return copies;
    };
    Json repeatable;
    runFromStart();
    if (bytes <= largestRepeatedBytes) {
        const std::vector<std::string> first = results();
        repeatable = true;
        // A run that differs is the more telling one, so it is the one that is kept.
        for (int run = 0; run < repeatedRuns && repeatable == true; ++run) {
            runFromStart();
            repeatable = results() == first;
        }
    }
    loaded.mirror.download();
    return {{{"repeatable", repeatable}}};
}

Message time(const Message& request, Caller&) {
    const LoadedCall loaded(request);
    loaded.mirror.upload();
    const TimeSamples timed = sampleTimes(loaded.stream.get(), loaded.timeout, [&] { loaded.enqueue(); });
    return {{{"samples", timed.microseconds}, {"calls", timed.callsPerSample}}};
}

const WorkerTask launchTask("launch", launch);
const WorkerTask timeTask("time", time);

}  // namespace

void to_json(Json& json, const GpuProgram& program) {
    json = {{"module", printModule(program.module)},
            {"names", program.kernelNames},
            {"cubin", program.cubin},
            {"ptx", program.ptx}};
}

void from_json(const Json& json, GpuProgram& program) {
    program = {parseModule(json.at("module").get<std::string>()), json.at("names"), json.at("cubin"), json.at("ptx")};
}

const Gpu& theGpu() {
    if (findGpu() == nullptr) {
        fail("gpu-error", {}, "the GPU cannot be opened");
    }
    return *findGpu();
}

GpuProgram assemble(const Module& last, const CudaSource& cuda, const Job& job) {
    job.report("Compiling the CUDA");
    CudaBinary binary = compileCuda(last, cuda);
    return {last, cuda.kernelNames, std::move(binary.cubin), std::move(binary.ptx)};
}

std::optional<bool> launchInWorker(const GpuProgram& program, std::size_t kernel, const HostArguments& arguments,
                                   const Settings& settings, const Job& job) {
    Message request = requestFor(program, arguments, settings);
    request.body["kernel"] = kernel;
    const Json repeatable = launchTask(std::move(request), "Running on the GPU", job).body.at("repeatable");
    return repeatable.is_null() ? std::nullopt : std::optional<bool>(repeatable.get<bool>());
}

/// A graph takes the CPU's launch overhead out of the time, and replaying it long enough lets the clocks settle.
TimeSamples sampleTimes(Stream stream, double timeoutSeconds, const std::function<void()>& enqueue) {
    double once = 0;
    for (int run = 0; run < 2; ++run) {  // the first also loads the code
        once = timeMicroseconds(stream, timeoutSeconds, enqueue);
    }
    const int calls = static_cast<int>(std::clamp<double>(microsecondsPerSample / once, 1, mostCallsPerSample));
    const GpuHandle graph = captureGraph(stream, [&] {
        for (int call = 0; call < calls; ++call) {
            enqueue();
        }
    });
    TimeSamples timed{.callsPerSample = calls};
    for (int sample = -warmUpSamples; sample < timedSamples; ++sample) {
        const double total = timeMicroseconds(stream, timeoutSeconds, [&] { launchGraph(graph, stream); });
        if (sample >= 0) {
            timed.microseconds.push_back(total / calls);
        }
    }
    return timed;
}

Timing timingOf(TimeSamples samples, const Module& source, const HostArguments& arguments) {
    std::vector<double>& times = samples.microseconds;
    std::ranges::sort(times);
    const Work work = workOf(source, bindCall(source, refsOf(arguments), theGpu().smCount));
    return {.microseconds = times[times.size() / 2],
            .fastest = times.front(),
            .slowest = times.back(),
            .method = fmt::format("median of {} replays of a CUDA graph of {} calls, with a warm cache", times.size(),
                                  samples.callsPerSample),
            .flops = work.flops,
            .bytes = work.bytes};
}

Timing timeKernel(const Module& source, const GpuProgram& program, const HostArguments& arguments,
                  const Settings& settings, const Job& job) {
    const Json answer = timeTask(requestFor(program, arguments, settings), "Timing on the GPU", job).body;
    return timingOf({answer.at("samples"), answer.at("calls")}, source, arguments);
}

}  // namespace tilescope
