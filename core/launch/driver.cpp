#include "core/launch/driver.h"

#include <dlfcn.h>

#include <optional>

#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

constexpr Driver::Result unsupportedPtxVersion = 222;
constexpr Driver::Result firstFault = 700;  // an illegal address
constexpr Driver::Result tooManyResources = 701;
constexpr Driver::Result lastFault = 719;  // a failed launch, which is also what a trap gives
constexpr Driver::Result tensorMemoryLeak = 721;

std::optional<Driver> openDriver() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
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
    find(api.driverGetVersion, "cuDriverGetVersion");
    find(api.getErrorName, "cuGetErrorName");
    find(api.getErrorString, "cuGetErrorString");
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
    find(api.launchKernel, "cuLaunchKernel");
    find(api.launchCooperativeKernel, "cuLaunchCooperativeKernel");
    find(api.tensorMapEncodeTiled, "cuTensorMapEncodeTiled");
    find(api.memAlloc, "cuMemAlloc_v2");
    find(api.memFree, "cuMemFree_v2");
    find(api.memcpyHtoD, "cuMemcpyHtoD_v2");
    find(api.memcpyDtoH, "cuMemcpyDtoH_v2");
    find(api.streamCreate, "cuStreamCreate");
    find(api.streamDestroy, "cuStreamDestroy_v2");
    find(api.streamQuery, "cuStreamQuery");
    find(api.streamSynchronize, "cuStreamSynchronize");
    find(api.streamIsCapturing, "cuStreamIsCapturing");
    find(api.streamBeginCapture, "cuStreamBeginCapture_v2");
    find(api.streamEndCapture, "cuStreamEndCapture");
    find(api.graphInstantiate, "cuGraphInstantiateWithFlags");
    find(api.graphLaunch, "cuGraphLaunch");
    find(api.graphExecDestroy, "cuGraphExecDestroy");
    find(api.graphDestroy, "cuGraphDestroy");
    find(api.eventCreate, "cuEventCreate");
    find(api.eventDestroy, "cuEventDestroy_v2");
    find(api.eventRecord, "cuEventRecord");
    find(api.eventElapsedTime, "cuEventElapsedTime");
    return complete ? std::optional(api) : std::nullopt;
}

bool isFault(Driver::Result result) {
    return (result >= firstFault && result <= lastFault && result != tooManyResources) || result == tensorMemoryLeak;
}

}  // namespace

const Driver* findDriver() {
    static const std::optional<Driver> opened = openDriver();
    return opened ? &*opened : nullptr;
}

const Driver& driver() {
    ensure(findDriver() != nullptr, "the CUDA driver is there");
    return *findDriver();
}

void checkDriver(Driver::Result result, std::string_view action) {
    if (result == Driver::success) {
        return;
    }
    const char* name = nullptr;
    const char* text = nullptr;
    driver().getErrorName(result, &name);
    driver().getErrorString(result, &text);
    const std::string cause = name && text ? fmt::format("{} ({})", text, name) : fmt::format("error {}", result);
    if (isFault(result)) {
        fail("gpu-fault", {}, "the kernel faulted on the GPU: {}", cause);
    }
    fail("gpu-error", {}, "could not {}: {}{}", action, cause,
         result == unsupportedPtxVersion ? "; the driver is older than NVRTC, so update it or drop --arch" : "");
}

}  // namespace tilescope
