#include "core/launch/gpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>

#include "core/ir/diagnostic.h"
#include "core/launch/driver.h"

namespace tilescope {
namespace {

constexpr int smCountAttribute = 16;
constexpr int capabilityMajorAttribute = 75;
constexpr int capabilityMinorAttribute = 76;
constexpr int threadLocalCapture = 1;
constexpr int relaxedCapture = 2;

constexpr const char* visibleVariable = "CUDA_VISIBLE_DEVICES";

std::atomic<bool> hung = false;
std::atomic<int> chosen = 0;

Gpu describeGpu(int ordinal) {
    const Driver* api = &driver();
    int device = 0;
    checkDriver(api->deviceGet(&device, ordinal), "query the GPU");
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
        checkDriver(driver().primaryCtxRetain(&context, device), "open the GPU, which other programs may be using");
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

const std::vector<Gpu>& allGpus() {
    static const std::vector<Gpu> gpus = [] {
        int count = 0;
        if (findDriver() && driver().init(0) == Driver::success) {
            checkDriver(driver().deviceGetCount(&count), "count the GPUs");
        }
        std::vector<Gpu> found;
        found.reserve(count);
        for (int ordinal = 0; ordinal < count; ++ordinal) {
            found.push_back(describeGpu(ordinal));
        }
        return found;
    }();
    return gpus;
}

std::string whyNoGpu() {
    if (driverVersion() == 0) {
        return "NVIDIA's driver (libcuda.so.1) is not installed";
    }
    if (!findDriver()) {
        return fmt::format("NVIDIA's driver is for CUDA {}.{}; update it to one for CUDA 12 or later",
                           driverVersion() / 1000, driverVersion() % 1000 / 10);
    }
    if (const Driver::Result result = driver().init(0); result != Driver::success && result != Driver::noDevice) {
        return fmt::format("the driver does not start: {}; see what nvidia-smi says", describeResult(result));
    }
    const char* visible = std::getenv(visibleVariable);
    return visible ? fmt::format("the driver shows none with {}='{}'", visibleVariable, visible)
                   : "the driver shows none; see what nvidia-smi says";
}

bool chooseGpu(int ordinal) {
    if (findGpu(ordinal) == nullptr) {
        return false;
    }
    chosen = ordinal;
    return true;
}

int chosenGpu() {
    return chosen;
}

const Gpu* findGpu(int ordinal) {
    return ordinal >= 0 && ordinal < std::ssize(allGpus()) ? &allGpus()[ordinal] : nullptr;
}

std::optional<std::string> gpusWithChosenFirst() {
    const int first = chosen;
    if (first == 0) {
        return std::nullopt;
    }
    // The variable lists numbers or UUIDs, and the driver reads it up to the first that is no GPU's.
    const char* visible = std::getenv(visibleVariable);
    std::istringstream entries(visible ? visible : "");
    std::vector<std::string> names;
    for (const Gpu& gpu : allGpus()) {
        std::string name;
        names.push_back(std::getline(entries, name, ',') ? name : std::to_string(gpu.ordinal));
    }
    std::rotate(names.begin(), names.begin() + first, names.begin() + first + 1);
    return fmt::to_string(fmt::join(names, ","));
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

GpuHandle allocateOnGpu(std::int64_t bytes, std::string_view name) {
    void* address = nullptr;
    const Driver::Result result = driver().memAlloc(&address, std::max<std::int64_t>(bytes, 1));
    std::size_t free = 0;
    std::size_t total = 0;
    if (result == Driver::outOfMemory && driver().memGetInfo(&free, &total) == Driver::success) {
        fail("gpu-error", {}, "the GPU is out of memory: '{}' needs {} MiB, and {} of its {} MiB are free", name,
             (bytes + (1 << 20) - 1) >> 20, free >> 20, total >> 20);
    }
    checkDriver(result, fmt::format("allocate '{}' on the GPU", name));
    return {address, driver().memFree};
}

GpuHandle createStream() {
    Driver::Handle stream = nullptr;
    checkDriver(driver().streamCreate(&stream, 0), "create a stream");
    return {stream, driver().streamDestroy};
}

void* standInMemory(const Gpu& gpu, bool isWritten, Stream stream) {
    constexpr std::size_t bytes = 256;
    static std::mutex mutex;
    static std::map<std::pair<int, bool>, void*> allocations;  // for good, since a graph may hold the address
    const std::scoped_lock lock(mutex);
    void*& address = allocations[{gpu.ordinal, isWritten}];
    if (address == nullptr) {
        int mode = relaxedCapture;
        driver().threadExchangeCaptureMode(&mode);
        const Driver::Result result = driver().memAlloc(&address, bytes);
        driver().threadExchangeCaptureMode(&mode);
        checkDriver(result, "allocate memory on the GPU");
    }
    checkDriver(driver().memsetAsync(address, 0, bytes, stream), "clear memory on the GPU");
    return address;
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

void waitForEarlierWork(Stream stream) {
    if (const Driver::Result result = driver().streamSynchronize(stream); result != Driver::success) {
        fail("gpu-fault", {}, "work that was on the GPU before this call failed: {}", describeResult(result));
    }
}

void waitAsBystander(const Gpu& gpu, Stream stream) {
    int mode = relaxedCapture;  // otherwise a query spoils what any thread is capturing
    driver().threadExchangeCaptureMode(&mode);
    try {
        const GpuScope scope(gpu);
        const GpuHandle event = createEvent();
        if (!isCapturing(stream) && driver().eventRecord(event.get(), stream) == Driver::success) {
            while (driver().eventQuery(event.get()) == Driver::notReady) {
                std::this_thread::sleep_for(std::chrono::milliseconds(10));
            }
        }
    } catch (const CompileError&) {
        return;
    }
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
    Driver::Handle captured = nullptr;
    try {
        enqueue();
    } catch (...) {
        // A capture that stayed open would refuse this thread's later allocations and waits.
        if (driver().streamEndCapture(stream, &captured) == Driver::success) {
            driver().graphDestroy(captured);
        }
        throw;
    }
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
