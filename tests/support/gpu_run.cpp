#include "tests/support/gpu_run.h"

#include "codegen/cuda/nvrtc.h"
#include "core/launch/mirror.h"

namespace tilescope {

const Gpu* findHopper() {
    const Gpu* gpu = findGpu();
    return gpu != nullptr && gpu->canRun(Arch::Sm90a) ? gpu : nullptr;
}

void runOnGpu(const Gpu& gpu, const Module& lowered, const HostArguments& arguments) {
    constexpr double timeoutSeconds = 10;
    const CudaSource source = emitCuda(lowered);
    const CudaBinary binary = compileCuda(lowered, source, {.useCache = false});
    const GpuScope scope(gpu);
    const BoundCall call = bindCall(lowered, refsOf(arguments), gpu.smCount);
    const GpuMirror mirror(lowered, call);
    const Launcher launcher(gpu, lowered, source.kernelNames, binary.cubin, binary.ptx);
    mirror.upload();
    launcher.launch(call, mirror.addresses(), nullptr);
    waitFor(nullptr, timeoutSeconds);
    mirror.download();
}

}  // namespace tilescope
