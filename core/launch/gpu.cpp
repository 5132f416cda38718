#include "core/launch/gpu.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>

#include "core/ir/diagnostic.h"
#include "core/launch/driver.h"

namespace tilescope {
namespace {

constexpr int smCountAttribute = 16;
constexpr int capabilityMajorAttribute = 75;
constexpr int capabilityMinorAttribute = 76;
constexpr int threadLocalCapture = 1;

std::atomic<bool> hung = false;

std::optional<Gpu> describeGpu(int ordinal) {
    const Driver* api = findDriver();
    int device = 0;
    if (api == nullptr || api->init(0) != Driver::success || api->deviceGet(&device, ordinal) != Driver::success) {
        return std::nullopt;
    }
    const auto attribute = [&](int which) {
        int value = 0;
        checkDriver(api->deviceGetAttribute(&value, which, device), "query the GPU");
        return value;
    };
    std::array<char, 256> name{};
    std::size_t memory = 0;
    checkDriver(api->deviceGetName(name.data(), name.size() - 1, device), "query the GPU");
    checkDriver(api->deviceTotalMem(&memory, device), "query the GPU");
    return Gpu{.ordinal = ordinal,
               .name = name.data(),
               .computeCapability = 10 * attribute(capabilityMajorAttribute) + attribute(capabilityMinorAttribute),
               .smCount = attribute(smCountAttribute),
               .memoryBytes = static_cast<std::int64_t>(memory)};
}

Driver::Handle primaryContext(int ordinal) {
    static std::mutex mutex;
    static std::map<int, Driver::Handle> contexts;
    const std::scoped_lock lock(mutex);
    Driver::Handle& context = contexts[ordinal];
    if (context == nullptr) {
        int device = 0;
        checkDriver(driver().deviceGet(&device, ordinal), "open the GPU");
        checkDriver(driver().primaryCtxRetain(&context, device), "open the GPU");
    }
    return context;
}

GpuHandle createEvent() {
    Driver::Handle event = nullptr;
    checkDriver(driver().eventCreate(&event, 0), "create an event");
    return {event, driver().eventDestroy};
}

}  // namespace

bool Gpu::canRun(Arch arch) const {
    const Target& target = targetOf(arch);
    return target.name.ends_with('a') ? computeCapability == target.computeCapability
                                      : computeCapability >= target.computeCapability;
}

std::optional<Arch> Gpu::bestArch() const {
    std::optional<Arch> best;
    for (const Target& target : allTargets()) {
        if (canRun(target.arch)) {
            best = target.arch;
        }
    }
    return best;
}

const Gpu* findGpu(int ordinal) {
    static std::mutex mutex;
    static std::map<int, std::optional<Gpu>> gpus;
    const std::scoped_lock lock(mutex);
    auto found = gpus.find(ordinal);
    if (found == gpus.end()) {
        found = gpus.emplace(ordinal, describeGpu(ordinal)).first;
    }
    return found->second ? &*found->second : nullptr;
}

GpuScope::GpuScope(const Gpu& gpu) {
    checkDriver(driver().ctxPushCurrent(primaryContext(gpu.ordinal)), "open the GPU");
}

GpuScope::~GpuScope() {
    Driver::Handle context = nullptr;
    driver().ctxPopCurrent(&context);
}

void GpuHandle::Deleter::operator()(void* handle) const {
    if (!hung) {
        destroy(handle);
    }
}

GpuHandle allocateOnGpu(std::int64_t bytes) {
    void* address = nullptr;
    checkDriver(driver().memAlloc(&address, std::max<std::int64_t>(bytes, 1)),
                fmt::format("allocate {} bytes on the GPU", bytes));
    return {address, driver().memFree};
}

GpuHandle createStream() {
    Driver::Handle stream = nullptr;
    checkDriver(driver().streamCreate(&stream, 0), "create a stream");
    return {stream, driver().streamDestroy};
}

void copyToGpu(void* device, const void* host, std::int64_t bytes) {
    if (bytes > 0) {
        checkDriver(driver().memcpyHtoD(device, host, bytes), "copy to the GPU");
        // The copy returns once it has staged the last bytes, and not every stream waits for the default one.
        checkDriver(driver().streamSynchronize(nullptr), "copy to the GPU");
    }
}

void copyFromGpu(void* host, const void* device, std::int64_t bytes) {
    if (bytes > 0) {
        checkDriver(driver().memcpyDtoH(host, device, bytes), "copy from the GPU");
    }
}

bool isCapturing(Stream stream) {
    int status = 0;
    return driver().streamIsCapturing(stream, &status) != Driver::success || status != 0;
}

void waitFor(Stream stream, double timeoutSeconds) {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    Driver::Result result = Driver::success;
    while ((result = driver().streamQuery(stream)) == Driver::notReady) {
        const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
        if (waited.count() > timeoutSeconds) {
            hung = true;
            fail("gpu-hang", {}, "the kernel did not finish on the GPU within {:g} s (--timeout sets this limit)",
                 timeoutSeconds);
        }
        if (waited > 1ms) {
            std::this_thread::sleep_for(200us);
        }
    }
    checkDriver(result, "run the kernel");
}

double timeMicroseconds(Stream stream, double timeoutSeconds, const std::function<void()>& enqueue) {
    const GpuHandle start = createEvent();
    const GpuHandle end = createEvent();
    checkDriver(driver().eventRecord(start.get(), stream), "record an event");
    enqueue();
    checkDriver(driver().eventRecord(end.get(), stream), "record an event");
    waitFor(stream, timeoutSeconds);
    float milliseconds = 0;
    checkDriver(driver().eventElapsedTime(&milliseconds, start.get(), end.get()), "read a time");
    return milliseconds * 1e3;
}

GpuHandle captureGraph(Stream stream, const std::function<void()>& enqueue) {
    checkDriver(driver().streamBeginCapture(stream, threadLocalCapture), "capture a graph");
    enqueue();
    Driver::Handle captured = nullptr;
    checkDriver(driver().streamEndCapture(stream, &captured), "capture a graph");
    const GpuHandle graph(captured, driver().graphDestroy);
    Driver::Handle executable = nullptr;
    checkDriver(driver().graphInstantiate(&executable, graph.get(), 0), "instantiate a graph");
    return {executable, driver().graphExecDestroy};
}

void launchGraph(const GpuHandle& graph, Stream stream) {
    checkDriver(driver().graphLaunch(graph.get(), stream), "launch a graph");
}

}  // namespace tilescope
