// A libcuda.so.1 for machines that the tests cannot have. Its kernels compute nothing; its memory is the host's.
// It keeps the rules of the real driver that Tilescope must follow: a context before any use, handles that belong
// to one context, no waiting during a capture, and faults that stick.
//
//   MOCK_GPUS=90,80      their compute capabilities; CUDA_VISIBLE_DEVICES picks among them
//   MOCK_VERSION=12040   the driver's CUDA; code from NVRTC 13 needs 13000
//   MOCK_INIT=803        what cuInit returns
//   MOCK_MEMORY=1024     free MiB
//   MOCK_FAULT=3         that launch, from 1, faults; MOCK_HANG likewise
//   MOCK_LOG=PATH        gets a line for each launch

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace {

enum Result : int {  // NOLINT(performance-enum-size): the driver's
    success = 0,
    outOfMemory = 2,
    noDevice = 100,
    invalidDevice = 101,
    invalidImage = 200,
    invalidContext = 201,
    invalidHandle = 400,
    notReady = 600,
    illegalAddress = 700,
    captureUnsupported = 900,
};

constexpr std::size_t totalMemory = std::size_t{16} << 30;

long setting(const char* name, long fallback = 0) {
    const char* text = std::getenv(name);
    return text ? std::strtol(text, nullptr, 10) : fallback;
}

std::vector<int> numbers(const char* text) {
    std::vector<int> values;
    std::istringstream stream(text);
    for (int value = 0; stream >> value; stream.ignore()) {
        values.push_back(value);
    }
    return values;
}

struct Device {
    int index;  // in the machine
    int capability;
};

/// As the environment was at the first use.
std::vector<Device>& devices() {
    static std::vector<Device> visible = [] {
        const std::vector<int> all = numbers(std::getenv("MOCK_GPUS") ? std::getenv("MOCK_GPUS") : "90");
        const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
        std::vector<Device> found;
        for (const int index : numbers(chosen ? chosen : "0,1,2,3")) {
            if (index < 0 || index >= std::ssize(all)) {
                break;
            }
            found.push_back({index, all[index]});
        }
        return found;
    }();
    return visible;
}

// A context, a module and a function are each the address of their device.
thread_local std::vector<Device*> contexts;

std::size_t freeMemory = setting("MOCK_MEMORY", 1024) << 20;
long launches = 0;
void* capturing = nullptr;
Result sticky = success;
bool hangs = false;

Result usable() {
    return contexts.empty() ? invalidContext : sticky;
}

template <typename Value>
Result give(Value* place, Value value, Result result = success) {
    *place = value;
    return result;
}

Result create(void** handle) {
    static int something;
    return give<void*>(handle, &something, usable());
}

Result query(void* stream) {
    return capturing && stream == capturing ? captureUnsupported : hangs ? notReady : usable();
}

Result launch(void* function, void* stream) {
    if (usable() != success || function != contexts.back()) {
        return usable() != success ? usable() : invalidHandle;
    }
    if (const char* log = std::getenv("MOCK_LOG")) {
        std::ofstream(log, std::ios::app)
            << "GPU " << contexts.back()->index << ", stream " << reinterpret_cast<std::uintptr_t>(stream) << '\n';
    }
    ++launches;
    hangs = hangs || launches == setting("MOCK_HANG");
    sticky = launches == setting("MOCK_FAULT") ? illegalAddress : sticky;
    return success;
}

Result copy(void* to, const void* from, std::size_t bytes) {
    std::memcpy(to, from, bytes);
    return usable();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the driver's names
// clang-format off
extern "C" {

Result cuDriverGetVersion(int* version) { return give<int>(version, static_cast<int>(setting("MOCK_VERSION", 99000))); }
Result cuInit(unsigned) { return static_cast<Result>(setting("MOCK_INIT", devices().empty() ? noDevice : success)); }
Result cuGetErrorString(Result, const char** text) { return give(text, "a mock failure"); }
Result cuGetErrorName(int result, const char** name) {
    thread_local std::string text;
    text = "CUDA_ERROR_" + std::to_string(result);
    return give(name, text.c_str());
}

Result cuDeviceGetCount(int* count) { return give(count, static_cast<int>(devices().size())); }
Result cuDeviceGet(int* device, int ordinal) { return give(device, ordinal, ordinal < std::ssize(devices()) ? success : invalidDevice); }
Result cuDeviceTotalMem_v2(std::size_t* bytes, int) { return give(bytes, totalMemory); }
Result cuDeviceGetName(char* name, int length, int device) {
    std::snprintf(name, length, "Mock GPU %d", devices()[device].index);
    return success;
}
Result cuDeviceGetAttribute(int* value, int attribute, int device) {
    const int capability = devices()[device].capability;
    return give(value, attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : 8);
}

Result cuDevicePrimaryCtxRetain(void** context, int device) { return give<void*>(context, &devices()[device]); }
Result cuCtxPushCurrent_v2(void* context) { contexts.push_back(static_cast<Device*>(context)); return success; }
Result cuCtxPopCurrent_v2(void**) { contexts.pop_back(); return success; }

Result cuModuleLoadData(void** module, const void*) {
    if (setting("MOCK_VERSION", 99000) < 13000) {
        return invalidImage;
    }
    return usable() == success ? give<void*>(module, contexts.back()) : usable();
}
Result cuModuleUnload(void*) { return usable(); }
Result cuModuleGetFunction(void** function, void* module, const char*) { return give(function, module, usable()); }
Result cuFuncSetAttribute(void*, int, int) { return usable(); }
struct LaunchConfig { std::array<unsigned, 7> sizes; void* stream; };
Result cuLaunchKernelEx(const LaunchConfig* config, void* function, void**, void**) { return launch(function, config->stream); }
#ifndef BEFORE_CUDA_12
Result cuTensorMapEncodeTiled() { return usable(); }
#endif

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) { *free = freeMemory; return give(total, totalMemory, usable()); }
Result cuMemAlloc_v2(void** address, std::size_t bytes) {
    if (usable() != success || bytes > freeMemory) {
        return usable() != success ? usable() : outOfMemory;
    }
    return give(address, std::aligned_alloc(256, (bytes + 255) / 256 * 256));
}
Result cuMemFree_v2(void* address) { std::free(address); return usable(); }
Result cuMemsetD8Async(void* address, unsigned char value, std::size_t bytes, void*) { std::memset(address, value, bytes); return usable(); }
Result cuMemcpyHtoD_v2(void* device, const void* host, std::size_t bytes) { return copy(device, host, bytes); }
Result cuMemcpyDtoH_v2(void* host, const void* device, std::size_t bytes) { return copy(host, device, bytes); }

Result cuStreamCreate(void** stream, unsigned) { return create(stream); }
Result cuStreamDestroy_v2(void*) { return usable(); }
Result cuStreamQuery(void* stream) { return query(stream); }
Result cuStreamSynchronize(void* stream) {
    while (query(stream) == notReady) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
    }
    return query(stream);
}
Result cuStreamIsCapturing(void* stream, int* status) { return give(status, capturing && stream == capturing ? 1 : 0); }
Result cuStreamBeginCapture_v2(void* stream, int) { return give(&capturing, stream); }
Result cuStreamEndCapture(void*, void** graph) { capturing = nullptr; return create(graph); }
Result cuThreadExchangeStreamCaptureMode(int*) { return success; }
Result cuGraphInstantiateWithFlags(void** executable, void*, unsigned long long) { return create(executable); }
Result cuGraphLaunch(void*, void*) { return usable(); }
Result cuGraphExecDestroy(void*) { return usable(); }
Result cuGraphDestroy(void*) { return usable(); }

Result cuEventCreate(void** event, unsigned) { return create(event); }
Result cuEventDestroy_v2(void*) { return usable(); }
Result cuEventRecord(void*, void*) { return contexts.empty() ? invalidContext : success; }
Result cuEventQuery(void*) { return query(nullptr); }
Result cuEventElapsedTime(float* milliseconds, void*, void*) { return give(milliseconds, 1.0F, usable()); }

}  // extern "C"
// clang-format on
// NOLINTEND(readability-identifier-naming)
