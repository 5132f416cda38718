#pragma once

// CUDA to machine code. NVRTC is opened at run time, so everything else works on a machine without it.

#include <optional>

#include "codegen/cuda/emitter.h"
#include "core/ir/diagnostic.h"

namespace tilescope {

struct NvrtcInfo {
    std::string path;
    int major = 0;
    int minor = 0;
};

/// Adds the site-packages folder of a Python, whose NVIDIA wheel is tried when no other NVRTC is found.
void addNvrtcSearchPath(const std::string& sitePackages);

/// The first NVRTC of version 12.8 or later among $TILESCOPE_NVRTC (a file), the CUDA toolkit, the added paths and
/// pythonEnvironments(). Those whose code the driver can load come first. Nothing if there is none.
std::optional<NvrtcInfo> findNvrtc();

/// What to do when findNvrtc finds nothing, in one sentence.
std::string nvrtcAdvice();

/// What ptxas reports for one kernel.
struct KernelResources {
    std::string name;
    int registers = 0;   // for each thread
    int stackBytes = 0;  // local memory: spills, and arrays that could not stay in registers
    int spillStoreBytes = 0;
    int spillLoadBytes = 0;
};

struct CudaBinary {
    std::string cubin;
    std::string ptx;                       // the driver compiles this for a newer GPU, unless the target ends in "a"
    std::vector<KernelResources> kernels;  // in the module's order

    /// Warnings of kind "performance": serialised wgmma, an ignored setmaxnreg, spills.
    std::vector<Diagnostic> warnings;
    double milliseconds = 0;
    bool cached = false;
};

struct CudaOptions {
    /// The disk cache is $TILESCOPE_CACHE_DIR, else $XDG_CACHE_HOME/tilescope, else ~/.cache/tilescope.
    bool useCache = true;
};

/// Compiles `source`, which is emitCuda(module), for module.arch. Safe to call from several threads.
/// Throws a CompileError: of kind "nvrtc-missing", or of kind "cuda" with the compiler's message.
CudaBinary compileCuda(const Module& module, const CudaSource& source, const CudaOptions& options = {});

/// PTX or SASS for a reader. Each line has the origin of the CUDA line that it came from.
struct AssemblyListing {
    Listing listing;
    std::vector<int> cudaLines;  // one for each line, counted from 1; 0 where there is none
};

AssemblyListing listPtx(const CudaBinary& binary, const CudaSource& source);

/// Nothing where nvdisasm is not installed.
std::optional<AssemblyListing> listSass(const CudaBinary& binary, const CudaSource& source);

}  // namespace tilescope
