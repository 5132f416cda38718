#pragma once

// A kernel that a script has compiled, and calls in its own process. Any thread may use these.

#include <atomic>

#include "app/session/compile.h"
#include "app/session/runtime/script_process.h"
#include "codegen/cpu/simulator.h"
#include "core/launch/launcher.h"

namespace tilescope {

/// Each step of the way to machine code is taken when it is first needed.
class ScriptKernel {
public:
    /// The one kernel of this process with that text. Its target is the chosen one, not the text's.
    static ScriptKernel& withText(const std::string& moduleText);

    /// Tells the parent of it, once.
    void publish(const std::string& identity);
    std::size_t publishedIndex() const { return m_publishedIndex.value(); }

    const Module& source() const { return m_source; }

    // These throw the CompileError of a kernel that does not compile.
    const Module& executed();  // the snapshot that calls run
    const CudaSource& cuda();
    std::string ptx();
    const Launcher& launcher(const Gpu& gpu);
    const Simulator& simulator();

    /// The position of one more recorded call, while the limit allows it.
    std::optional<std::size_t> countRecordedCall();

private:
    explicit ScriptKernel(Module source) : m_source(std::move(source)) {}
    const Compiled& compiled();

    Module m_source;
    std::recursive_mutex m_mutex;
    std::optional<std::size_t> m_publishedIndex;
    std::size_t m_recordedCalls = 0;
    std::optional<Compiled> m_compiled;
    std::map<int, Launcher> m_launchers;  // by GPU
    std::optional<Simulator> m_simulator;
};

/// The shapes and scalars of a call. It is checked once, and then launched on any memory.
class ScriptCall {
public:
    struct Input {
        Argument value;  // a tensor's data is only a placeholder
        bool onGpu = false;
    };

    struct Outcome {
        std::optional<std::size_t> recordedAs;
        bool executed = false;    // false if it was skipped, or the simulator ran out of time
        double microseconds = 0;  // the GPU's time, where the tensors were copied there and back
        bool quickNextTime = false;
    };

    /// `inputs` are the arguments but for the module's outputs. With a `gpu`, those and scratch tensors are on it.
    ScriptCall(ScriptKernel& kernel, const std::vector<Input>& inputs, std::optional<int> gpu);

    const Module& module() const { return m_module; }
    const BoundCall& bound() const { return m_bound; }

    /// `addresses` has an entry for each of module().params. Waits for a GPU, so that a fault or a hang is reported
    /// at this call. Throws a CompileError.
    Outcome launch(std::span<void* const> addresses, Stream stream, bool execute);

    /// Only enqueues, once launch() has allowed that. False, with nothing done, if launch() has to see to it.
    bool launchQuickly(std::span<void* const> addresses, Stream stream) const noexcept;

private:
    BoundCall withAddresses(std::span<void* const> addresses) const;
    std::optional<std::size_t> record(const BoundCall& call, Stream stream);
    bool simulate(const BoundCall& call);
    void launchOnGpu(const BoundCall& call, Stream stream, Outcome& outcome);

    ScriptKernel& m_kernel;
    const Module& m_module;
    const Gpu* m_gpu = nullptr;  // null on the simulator
    BoundCall m_bound;
    std::vector<bool> m_onGpu;  // for each parameter
    std::atomic<bool> m_recorded = false;
    std::atomic<double> m_gpuSeconds = 0;  // of the last launch that was waited for
    std::atomic<const Launcher*> m_launcher = nullptr;
};

}  // namespace tilescope
