#include "core/launch/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

/// What a kernel's fault gives. After one of these, every call in the process gives it.
constexpr std::array faults{
    700,  // an illegal address
    702,  // the display's time limit
    710,  // an assertion
    714,  // the stack
    715,  // an illegal instruction
    716,  // a misaligned address
    717,  // the wrong address space
    718,  // an invalid program counter
    719,  // any other, such as a trap
    721,  // tensor memory that was not freed
};

void* driverLibrary() {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    return library;
}

std::optional<Driver> openDriver() {
    void* library = driverLibrary();
    if (library == nullptr) {
        return std::nullopt;
    }
    bool complete = true;
    const auto find = [&]<typename Function>(Function*& function, const char* name) {
        function = reinterpret_cast<Function*>(dlsym(library, name));
        complete = complete && function != nullptr;
    };
    Driver api{};
    find(api.init, "cuInit");
    find(api.getErrorName, "cuGetErrorName");
    find(api.getErrorString, "cuGetErrorString");
    find(api.deviceGetCount, "cuDeviceGetCount");
    find(api.deviceGet, "cuDeviceGet");
    find(api.deviceGetName, "cuDeviceGetName");
    find(api.deviceGetAttribute, "cuDeviceGetAttribute");
    find(api.deviceTotalMem, "cuDeviceTotalMem_v2");
    find(api.primaryCtxRetain, "cuDevicePrimaryCtxRetain");
    find(api.ctxPushCurrent, "cuCtxPushCurrent_v2");
    find(api.ctxPopCurrent, "cuCtxPopCurrent_v2");
    find(api.moduleLoadData, "cuModuleLoadData");
    find(api.moduleUnload, "cuModuleUnload");
    find(api.moduleGetFunction, "cuModuleGetFunction");
    find(api.funcSetAttribute, "cuFuncSetAttribute");
    find(api.launchKernel, "cuLaunchKernelEx");
    find(api.tensorMapEncodeTiled, "cuTensorMapEncodeTiled");
    find(api.memAlloc, "cuMemAlloc_v2");
    find(api.memGetInfo, "cuMemGetInfo_v2");
    find(api.memFree, "cuMemFree_v2");
    find(api.memsetAsync, "cuMemsetD8Async");
    find(api.memcpyHtoD, "cuMemcpyHtoD_v2");
    find(api.memcpyDtoH, "cuMemcpyDtoH_v2");
    find(api.streamCreate, "cuStreamCreate");
    find(api.streamDestroy, "cuStreamDestroy_v2");
    find(api.streamQuery, "cuStreamQuery");
    find(api.streamSynchronize, "cuStreamSynchronize");
    find(api.streamIsCapturing, "cuStreamIsCapturing");
    find(api.streamBeginCapture, "cuStreamBeginCapture_v2");
    find(api.streamEndCapture, "cuStreamEndCapture");
    find(api.threadExchangeCaptureMode, "cuThreadExchangeStreamCaptureMode");
    find(api.graphInstantiate, "cuGraphInstantiateWithFlags");
    find(api.graphLaunch, "cuGraphLaunch");
    find(api.graphExecDestroy, "cuGraphExecDestroy");
    find(api.graphDestroy, "cuGraphDestroy");
    find(api.eventCreate, "cuEventCreate");
    find(api.eventDestroy, "cuEventDestroy_v2");
    find(api.eventRecord, "cuEventRecord");
    find(api.eventQuery, "cuEventQuery");
    find(api.eventElapsedTime, "cuEventElapsedTime");
    return complete ? std::optional(api) : std::nullopt;
}

}  // namespace

const Driver* findDriver() {
    static const std::optional<Driver> opened = openDriver();
    return opened ? &*opened : nullptr;
}

int driverVersion() {
    int version = 0;
    if (void* function = driverLibrary() ? dlsym(driverLibrary(), "cuDriverGetVersion") : nullptr) {
        reinterpret_cast<Driver::Result (*)(int*)>(function)(&version);
    }
    return version;
}

const Driver& driver() {
    ensure(findDriver() != nullptr, "the CUDA driver is there");
    return *findDriver();
}

std::string describeResult(Driver::Result result) {
    const char* name = nullptr;
    const char* text = nullptr;
    driver().getErrorName(result, &name);
    driver().getErrorString(result, &text);
    return name && text ? fmt::format("{} ({})", text, name) : fmt::format("error {}", result);
}

void checkDriver(Driver::Result result, std::string_view action) {
    if (result == Driver::success) {
        return;
    }
    if (std::ranges::count(faults, result) > 0) {
        fail("gpu-fault", {}, "the kernel faulted on the GPU: {}", describeResult(result));
    }
    fail("gpu-error", {}, "could not {}: {}", action, describeResult(result));
}

}  // namespace tilescope
