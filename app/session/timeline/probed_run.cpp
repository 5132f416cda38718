#include "app/session/timeline/probed_run.h"

#include <algorithm>

#include "app/session/process/worker.h"
#include "core/launch/launcher.h"
#include "core/launch/mirror.h"

namespace tilescope::profile {
namespace {

// A GPU at its power limit changes its clock every few milliseconds, so a pair has to be shorter than that.
constexpr double microsecondsPerSample = 800;
constexpr double microsecondsOfPairs = 200'000;
constexpr int mostCallsPerSample = 100;
constexpr int fewestPairs = 5;
constexpr int mostPairs = 101;

double quantile(std::vector<double> values, double share) {
    std::ranges::sort(values);
    return values[static_cast<std::size_t>(share * static_cast<double>(values.size()))];
}

/// Whether a call finds the same inputs as the call before it.
bool isRepeatable(const Module& module) {
    return std::ranges::none_of(paramUses(module), [](const ParamUse& use) { return use.read && use.written; });
}

Message timeAndRecord(const Message& request, Caller& caller) {
    const Json& body = request.body;
    const Gpu& gpu = theGpu();
    const GpuScope scope(gpu);
    const std::array<GpuProgram, 2> programs = body.at("programs");
    std::vector<Launcher> launchers;
    for (const GpuProgram& program : programs) {
        launchers.emplace_back(gpu, program.module, program.kernelNames, program.cubin, program.ptx);
    }
    const BoundCall call = bindCall(programs[1].module, refsOf(request.argumentsAt(body.at("arguments"))), gpu.smCount);
    const GpuMirror mirror(programs[1].module, call);
    const GpuHandle stream = createStream();
    const auto enqueue = [&](int program) { launchers[program].launch(call, mirror.addresses(), stream.get()); };
    const auto time = [&](const std::function<void()>& work) {
        return timeMicroseconds(stream.get(), body.at("timeout"), work);
    };

    mirror.upload();
    time([&] { enqueue(1); });  // loads the code
    const double once = time([&] { enqueue(1); });
    const int calls = static_cast<int>(std::clamp<double>(microsecondsPerSample / once, 1, mostCallsPerSample));
    const int pairs =
        static_cast<int>(std::clamp<double>(microsecondsOfPairs / (2 * calls * once), fewestPairs, mostPairs));
    const auto graphOf = [&](int program) {
        return captureGraph(stream.get(), [&] {
            for (int i = 0; i < calls; ++i) {
                enqueue(program);
            }
        });
    };
    const std::array graphs{graphOf(0), graphOf(1)};
    std::array<std::vector<double>, 2> samples;
    for (int pair = -pairs / 5; pair < pairs; ++pair) {  // the first are a warm-up
        caller.reportProgress(std::max(pair, 0) / static_cast<double>(pairs));
        for (const int program : {pair & 1, ~pair & 1}) {
            const double total = time([&] { launchGraph(graphs[program], stream.get()); });
            if (pair >= 0) {
                samples[program].push_back(total / calls);
            }
        }
    }

    // The recorded call should find the caches as warm as the timed ones did.
    mirror.upload();
    time([&] {
        if (isRepeatable(programs[0].module)) {
            launchGraph(graphs[0], stream.get());
        }
        enqueue(1);
    });
    mirror.download();
    return {{{"samples", samples}}};
}

const WorkerTask task("time and record", timeAndRecord);

}  // namespace

ProbedTimes comparePairs(std::span<const double> plain, std::span<const double> probed) {
    std::vector<double> added(plain.size());
    std::ranges::transform(probed, plain, added.begin(),
                           [](double with, double without) { return with / without - 1; });
    return {quantile({plain.begin(), plain.end()}, 0.5),
            {quantile(added, 0.5), quantile(added, 0.25), quantile(added, 0.75), static_cast<int>(added.size())}};
}

ProbedTimes runProbed(const GpuProgram& plain, const GpuProgram& probed, const HostArguments& arguments,
                      const Settings& settings, const Job& job) {
    Message request;
    request.body = {{"programs", Json::array({plain, probed})},
                    {"timeout", settings.timeoutSeconds},
                    {"arguments", request.attach(arguments)}};
    const std::array<std::vector<double>, 2> samples =
        task(std::move(request), "Timing on the GPU", job).body.at("samples");
    return comparePairs(samples[0], samples[1]);
}

}  // namespace tilescope::profile
