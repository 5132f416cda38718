#pragma once

// A GPU, its memory and its streams. Failures are thrown as checkDriver describes.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/target/target.h"

namespace tilescope {

struct Gpu {
    int ordinal = 0;
    std::string name;
    int computeCapability = 0;  // 90
    int smCount = 0;
    std::int64_t memoryBytes = 0;

    /// Code for an older target runs through its PTX, unless that target's name ends in "a".
    bool canRun(Arch arch) const;

    /// The newest target that it can run. Nothing for a GPU older than all of them.
    std::optional<Arch> bestArch() const;
};

/// Those that CUDA_VISIBLE_DEVICES shows, in its order. Starts the driver, but creates no context.
const std::vector<Gpu>& allGpus();

/// The cause and its cure, for when there are none.
std::string whyNoGpu();

/// The GPU that this process and its children use, at first 0. False, with nothing changed, if there is no such one.
bool chooseGpu(int ordinal);
int chosenGpu();

/// Null if there is no driver or no such device.
const Gpu* findGpu(int ordinal = chosenGpu());

/// A CUDA_VISIBLE_DEVICES for a child, in which the chosen GPU comes first. Nothing if it does already.
std::optional<std::string> gpusWithChosenFirst();

/// Makes the GPU's primary context, which is also torch's, current on this thread for a while.
/// Everything below needs one.
class GpuScope {
public:
    explicit GpuScope(const Gpu& gpu);
    GpuScope(const GpuScope&) = delete;
    GpuScope& operator=(const GpuScope&) = delete;
    ~GpuScope();
};

/// Owns something of the driver's. After a hang it is leaked, because freeing it would wait for the kernel.
class GpuHandle {
public:
    using Destroy = int (*)(void*);
    GpuHandle(void* handle, Destroy destroy) : m_handle(handle, Deleter{destroy}) {}
    void* get() const { return m_handle.get(); }

private:
    struct Deleter {
        Destroy destroy;
        void operator()(void* handle) const;
    };
    std::unique_ptr<void, Deleter> m_handle;
};

using Stream = void*;  // null is the default stream

GpuHandle allocateOnGpu(std::int64_t bytes, std::string_view name);  // of the tensor, for the error
GpuHandle createStream();

/// A few bytes to stand in for a tensor with no elements, where something needs memory all the same. Those that are
/// only read are zero for what follows on `stream`. Works during a capture too.
void* standInMemory(const Gpu& gpu, bool isWritten, Stream stream);

// Both are complete when they return.
void copyToGpu(void* device, const void* host, std::int64_t bytes);
void copyFromGpu(void* host, const void* device, std::int64_t bytes);

/// True while a CUDA graph records the stream's work, which then cannot be waited for.
bool isCapturing(Stream stream);

/// Throws a CompileError of kind "gpu-hang" if the stream's work takes longer. Only the end of the process
/// then stops the kernel.
void waitFor(Stream stream, double timeoutSeconds);

/// For work that is not ours to time out, and whose fault is not that of the kernel about to run.
void waitForEarlierWork(Stream stream);

/// Waits, from a thread of its own, for the work that is on another thread's stream now. It disturbs no graph capture,
/// needs no GpuScope, and returns at any failure, which the stream's owner will meet too.
void waitAsBystander(const Gpu& gpu, Stream stream);

/// The GPU's time for what `enqueue` puts on the stream. Waits for it.
double timeMicroseconds(Stream stream, double timeoutSeconds, const std::function<void()>& enqueue);

/// A graph of what `enqueue` puts on `stream`, which is not the default one.
GpuHandle captureGraph(Stream stream, const std::function<void()>& enqueue);
void launchGraph(const GpuHandle& graph, Stream stream);

}  // namespace tilescope
