#pragma once

// The part of the CUDA driver API that we use. The library is opened at run time and declared here, so building
// needs no CUDA toolkit, and a machine with no driver still does everything else.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tilescope {

struct Driver {
    using Result = int;
    using Handle = void*;  // a context, module, function, stream, event or graph

    static constexpr Result success = 0;
    static constexpr Result outOfMemory = 2;
    static constexpr Result noDevice = 100;
    static constexpr Result notReady = 600;

    /// A setting that is on or off. The driver's has a union of 64 bytes where this has `on`.
    struct LaunchAttribute {
        int id = 0;
        alignas(8) int on = 1;
        std::array<std::byte, 60> unused{};
    };

    struct LaunchConfig {
        std::array<unsigned, 3> grid;
        std::array<unsigned, 3> block;
        unsigned sharedBytes;
        Handle stream;
        const LaunchAttribute* attributes;
        unsigned attributeCount;
    };

    Result (*init)(unsigned flags);
    Result (*getErrorName)(Result, const char** name);
    Result (*getErrorString)(Result, const char** text);

    Result (*deviceGetCount)(int* count);
    Result (*deviceGet)(int* device, int ordinal);
    Result (*deviceGetName)(char* name, int length, int device);
    Result (*deviceGetAttribute)(int* value, int attribute, int device);
    Result (*deviceTotalMem)(std::size_t* bytes, int device);
    Result (*primaryCtxRetain)(Handle* context, int device);
    Result (*ctxPushCurrent)(Handle context);
    Result (*ctxPopCurrent)(Handle* context);

    Result (*moduleLoadData)(Handle* module, const void* image);
    Result (*moduleUnload)(Handle module);
    Result (*moduleGetFunction)(Handle* function, Handle module, const char* name);
    Result (*funcSetAttribute)(Handle function, int attribute, int value);
    Result (*launchKernel)(const LaunchConfig* config, Handle function, void** params, void** extra);
    Result (*tensorMapEncodeTiled)(void* map, int type, unsigned rank, void* address, const std::uint64_t* shape,
                                   const std::uint64_t* strideBytes, const std::uint32_t* box,
                                   const std::uint32_t* elementStrides, int interleave, int swizzle, int l2Promotion,
                                   int fill);

    // A device address is a 64-bit integer, which every 64-bit ABI passes as it does a pointer.
    Result (*memAlloc)(void** address, std::size_t bytes);
    Result (*memGetInfo)(std::size_t* free, std::size_t* total);
    Result (*memFree)(void* address);
    Result (*memsetAsync)(void* address, unsigned char value, std::size_t bytes, Handle stream);
    Result (*memcpyHtoD)(void* device, const void* host, std::size_t bytes);
    Result (*memcpyDtoH)(void* host, const void* device, std::size_t bytes);

    Result (*streamCreate)(Handle* stream, unsigned flags);
    Result (*streamDestroy)(Handle stream);
    Result (*streamQuery)(Handle stream);
    Result (*streamSynchronize)(Handle stream);
    Result (*streamIsCapturing)(Handle stream, int* status);
    Result (*streamBeginCapture)(Handle stream, int mode);
    Result (*streamEndCapture)(Handle stream, Handle* graph);
    Result (*threadExchangeCaptureMode)(int* mode);
    Result (*graphInstantiate)(Handle* executable, Handle graph, unsigned long long flags);
    Result (*graphLaunch)(Handle executable, Handle stream);
    Result (*graphExecDestroy)(Handle executable);
    Result (*graphDestroy)(Handle graph);
    Result (*eventCreate)(Handle* event, unsigned flags);
    Result (*eventDestroy)(Handle event);
    Result (*eventRecord)(Handle event, Handle stream);
    Result (*eventQuery)(Handle event);
    Result (*eventElapsedTime)(float* milliseconds, Handle start, Handle end);
};

/// Null if libcuda.so.1 is missing or predates CUDA 12.
const Driver* findDriver();

/// The newest CUDA that the driver knows, such as 12040 for 12.4, even if that is too old for findDriver. 0 for none.
int driverVersion();

/// For code that runs once a GPU has been found.
const Driver& driver();

/// "out of memory (CUDA_ERROR_OUT_OF_MEMORY)"
std::string describeResult(Driver::Result result);

/// Throws a CompileError unless `result` is success: of kind "gpu-fault" if a kernel faulted, else "gpu-error".
/// `action` completes "could not ...".
void checkDriver(Driver::Result result, std::string_view action);

}  // namespace tilescope
