#pragma once

// Runs a kernel and judges its results. docs/verify.md describes the rules.

#include "app/session/verify/bench.h"
#include "core/compare/comparison.h"

namespace tilescope {

struct VerifyOptions {
    Settings settings;
    std::string at = "last";          // see snapshotsAt; any other than the last runs on the simulator
    std::optional<std::string> cuda;  // edited CUDA to run in place of the emitted, which takes a GPU
    std::string cudaFileName = "edited.cu";
    bool editedSnapshot = false;  // the kernel is not what the passes make of its source

    std::map<std::string, std::filesystem::path> expectedFiles;  // `.npy` files, by parameter name
    std::string referenceFunction;                               // FILE:FUNCTION, called with the kernel's inputs

    std::optional<Tolerance> tolerance;  // in place of the derived one
    bool timed = true;                   // on a GPU, time a kernel that passes
    bool findCulprit = true;             // after a mismatch, simulate the snapshots to find the first wrong pass

    /// The script ran the kernel without the edit, so its calls count, and its opinion of their results does not.
    bool isEdited() const { return cuda || editedSnapshot; }
};

/// Who is to blame for a failure.
enum class Culprit : std::uint8_t {
    None,
    Pass,    // firstWrongPass
    Source,  // the source snapshot itself faults, or disagrees with the file's reference
    Gpu,     // every snapshot is right on the simulator
    Unknown,
};

/// The results of one call against one reference.
struct ReferenceResult {
    std::string reference;            // "the simulated source", "the file's own reference", "out.npy"
    std::string inputs;               // "the script's call with (128, 64), (64,)", "random inputs, seed 0"
    std::vector<Comparison> tensors;  // each written parameter
};

struct Verdict {
    std::string kernel;
    Arch arch = Arch::Sm90a;
    Device device = Device::Sim;
    std::string deviceName;  // "NVIDIA H100 80GB HBM3" or "the simulator"

    bool assembled = false;  // by NVRTC, which only a run on the GPU needs
    bool passed = false;
    bool complete = true;  // false is "partial": only sampled blocks were compared
    bool cancelled = false;
    std::string summary;             // one sentence
    std::vector<std::string> notes;  // further sentences: what was sampled, who is to blame

    std::vector<ReferenceResult> results;
    std::int64_t compared = 0;
    std::int64_t mismatches = 0;
    std::int64_t ties = 0;
    double largestError = 0;

    OwnCheck ownCheck = OwnCheck::NotRun;
    std::string ownCheckDetail;

    /// A compile error, the simulator's finding, or a "gpu-fault" or "gpu-hang".
    std::vector<Diagnostic> diagnostics;
    bool offerCheck = false;  // the GPU faulted, hung or varied: checkKernel may find the cause

    Culprit culprit = Culprit::None;
    std::string firstWrongPass;
    std::optional<bool> repeatable;  // on a GPU: whether repeated runs gave the same bits

    std::optional<Timing> timing;  // measured on the GPU; the simulator gives none
    double seconds = 0;            // that this verdict took
};

/// With no recorded call in `evidence`, the inputs are random. Throws a UsageError for options that cannot be met.
Verdict verifyKernel(const Compiled& compiled, const Evidence& evidence, const VerifyOptions& options,
                     const Job& job = {});

}  // namespace tilescope
