#include "app/session/runtime/script_kernel.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "app/session/load/script.h"
#include "app/session/process/deadline.h"
#include "app/session/process/worker.h"
#include "app/session/runtime/hang_watch.h"
#include "codegen/cuda/nvrtc.h"
#include "core/launch/element.h"
#include "core/launch/mirror.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

/// Stands for a tensor's memory until a launch gives it. It is never read.
void* placeholderAddress() {
    alignas(1024) static std::byte placeholder;
    return &placeholder;
}

HostArgument scalarOf(const Argument& value) {
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
        return *integer;
    }
    return std::get<double>(value);
}

}  // namespace

ScriptKernel& ScriptKernel::withText(const std::string& moduleText) {
    static std::mutex mutex;
    // Never destroyed: by then the driver and the interpreter may be gone.
    static auto& kernels = *new std::map<std::string, std::unique_ptr<ScriptKernel>>;
    const std::scoped_lock lock(mutex);
    std::unique_ptr<ScriptKernel>& kernel = kernels[moduleText];
    if (!kernel) {
        Module module = parseModule(moduleText);
        if (const std::optional<Arch> arch = scriptProcess().settings.arch; module.nextPass.empty()) {
            module.arch = arch ? *arch : defaultArch(module);
        }
        kernel.reset(new ScriptKernel(std::move(module)));
    }
    return *kernel;
}

void ScriptKernel::publish(const std::string& identity) {
    static std::mutex mutex;
    static std::size_t count = 0;
    const std::scoped_lock lock(mutex);
    if (Channel* parent = scriptProcess().parent; parent && !m_publishedIndex) {
        m_publishedIndex = count++;
        parent->send({{{"type", "kernel"}, {"text", printModule(m_source)}, {"identity", identity}}});
    }
}

const Compiled& ScriptKernel::compiled() {
    const std::scoped_lock lock(m_mutex);
    if (!m_compiled) {
        m_compiled = compile(m_source, {.disabledPasses = scriptProcess().settings.disabledPasses});
    }
    return *m_compiled;
}

const Module& ScriptKernel::executed() {
    const Lowering& lowering = compiled().lowering;
    const std::vector<std::size_t> chosen = snapshotsAt(lowering, scriptProcess().at);
    if (lowering.error && (chosen.empty() || scriptProcess().at == "last")) {
        throw CompileError(*lowering.error);
    }
    return lowering.snapshots[chosen.empty() ? 0 : chosen.back()].module;
}

const CudaSource& ScriptKernel::cuda() {
    if (!compiled().cuda) {
        throw CompileError(*compiled().lowering.error);
    }
    return *compiled().cuda;
}

std::string ScriptKernel::ptx() {
    return compileCuda(compiled().last(), cuda()).ptx;
}

const Launcher& ScriptKernel::launcher(const Gpu& gpu) {
    const std::scoped_lock lock(m_mutex);
    if (!m_launchers.contains(gpu.ordinal)) {
        const CudaBinary binary = compileCuda(compiled().last(), cuda());
        m_launchers.try_emplace(gpu.ordinal, gpu, compiled().last(), cuda().kernelNames, binary.cubin, binary.ptx);
    }
    return m_launchers.at(gpu.ordinal);
}

const Simulator& ScriptKernel::simulator() {
    const std::scoped_lock lock(m_mutex);
    if (!m_simulator) {
        m_simulator.emplace(executed());
    }
    return *m_simulator;
}

std::optional<std::size_t> ScriptKernel::countRecordedCall() {
    const std::scoped_lock lock(m_mutex);
    return m_recordedCalls < recordedCallLimit ? std::optional(m_recordedCalls++) : std::nullopt;
}

ScriptCall::ScriptCall(ScriptKernel& kernel, const std::vector<Input>& inputs, std::optional<int> gpu)
    : m_kernel(kernel), m_module(scriptProcess().mode == ScriptMode::Trace ? kernel.source() : kernel.executed()) {
    if (scriptProcess().mode != ScriptMode::Trace && scriptProcess().device() == Device::Gpu) {
        m_gpu = findGpu(gpu.value_or(0));
        ensure(m_gpu != nullptr, "the driver knows the GPU that the tensors are on");
    }
    std::vector<Argument> values;
    for (const Input& input : inputs) {
        values.push_back(input.value);
        if (auto* tensor = std::get_if<TensorRef>(&values.back()); tensor && tensor->data) {
            tensor->data = placeholderAddress();
        }
    }
    m_bound = bindInputs(m_module, values, m_gpu ? m_gpu->smCount : simulatedSmCount);

    const std::vector<std::size_t> outputs = outputParams(m_module);
    auto input = inputs.begin();
    for (std::size_t index = 0; index < m_module.params.size(); ++index) {
        const Param& param = m_module.params[index];
        const bool given = param.kind == ParamKind::Argument && std::ranges::count(outputs, index) == 0;
        m_onGpu.push_back(given ? input++->onGpu : gpu && param.buffer);
        if (m_onGpu.back() && !m_gpu && scriptProcess().mode != ScriptMode::Trace) {
            fail("type", param.buffer->span, "'{}' is in GPU memory, but kernels run on the simulator",
                 param.buffer->name);
        }
    }
}

BoundCall ScriptCall::withAddresses(std::span<void* const> addresses) const {
    BoundCall call = m_bound;
    for (std::size_t index = 0; index < call.values.size(); ++index) {
        if (auto* tensor = std::get_if<TensorRef>(&call.values[index])) {
            tensor->data = addresses[index];
        }
    }
    return call;
}

ScriptCall::Outcome ScriptCall::launch(std::span<void* const> addresses, Stream stream, bool execute) {
    Outcome outcome;
    if (scriptProcess().mode == ScriptMode::Trace) {
        return outcome;
    }
    const BoundCall call = withAddresses(addresses);
    std::optional<GpuScope> scope;
    if (m_gpu) {
        scope.emplace(*m_gpu);
    }
    try {
        if (scriptProcess().mode == ScriptMode::Record && !(m_gpu && isCapturing(stream))) {
            outcome.recordedAs = record(call, stream);
        }
        if (execute && m_gpu) {
            launchOnGpu(call, stream, outcome);
        } else if (execute) {
            outcome.executed = simulate(call);
        }
    } catch (const CompileError& error) {
        throw error.placedAt(m_module.kernels.empty() ? SourceSpan{} : m_module.kernels.front().origin.span);
    }
    return outcome;
}

/// Tensors that the kernel only writes are not copied: Verify fills them with poison anyway.
std::optional<std::size_t> ScriptCall::record(const BoundCall& call, Stream stream) {
    const std::optional<std::size_t> position = m_recorded.exchange(true) ? std::nullopt : m_kernel.countRecordedCall();
    if (!position) {
        return std::nullopt;
    }
    if (m_gpu) {
        waitForEarlierWork(stream);
    }
    std::vector<Argument> values = call.values;
    HostArguments recorded(values.size());
    for (std::size_t index = 0; index < values.size(); ++index) {
        auto* tensor = std::get_if<TensorRef>(&values[index]);
        if (tensor == nullptr) {
            recorded[index] = scalarOf(values[index]);
        } else if (m_module.params[index].kind != ParamKind::Argument) {
            tensor->data = nullptr;
        } else if (product(tensor->shape) == 0) {
            recorded[index] = HostTensor::allocate(tensor->type, tensor->shape, tensor->strides);
        }
    }
    const std::vector<ParamUse> uses = paramUses(m_kernel.source());
    const std::vector<std::size_t> outputs = outputParams(m_module);
    for (const MemoryRange& range : memoryRangesOf(values)) {
        const auto memory = std::make_shared<SharedMemory>(range.lead() + range.bytes);
        bool needed = false;
        for (const std::size_t index : range.members) {
            const auto& tensor = std::get<TensorRef>(values[index]);
            recorded[index] = HostTensor{memory, range.offsetOf(tensor), tensor.type, tensor.shape, tensor.strides};
            needed = needed || (uses[index].read && std::ranges::count(outputs, index) == 0);
        }
        if (needed && m_onGpu[range.members.front()]) {
            copyFromGpu(memory->data() + range.lead(), range.begin, range.bytes);
        } else if (needed) {
            std::memcpy(memory->data() + range.lead(), range.begin, range.bytes);
        }
    }
    HostArguments arguments;
    for (const std::size_t index : argumentParams(m_module)) {
        arguments.push_back(recorded[index]);
    }
    Message message;
    message.body = {{"type", "call"}, {"kernel", m_kernel.publishedIndex()}, {"arguments", message.attach(arguments)}};
    scriptProcess().parent->send(message);
    scriptProcess().parent->receive();  // the parent may examine the call before it runs
    return position;
}

/// Outside `run`, a simulation that would pass the budget is given up as soon as that is clear.
bool ScriptCall::simulate(const BoundCall& call) {
    const ScriptProcess& process = scriptProcess();
    const Simulator& simulator = m_kernel.simulator();
    for (const std::size_t output : outputParams(m_module)) {
        const auto& tensor = std::get<TensorRef>(call.values[output]);
        std::fill_n(static_cast<std::byte*>(tensor.data), spannedBytes(tensor), poisonOf(tensor.type));
    }
    SimulationOptions options{.seed = process.settings.seed};
    std::optional<Deadline> deadline;
    std::optional<Caller> caller;
    if (const double budget = process.settings.budgetSeconds; process.mode == ScriptMode::Record) {
        options.stop = deadline.emplace(budget).token();
        caller.emplace(*process.parent);
        options.progress = [&, budget](std::int64_t done, std::int64_t count) {
            caller->reportProgress(static_cast<double>(done) / static_cast<double>(count));
            const double elapsed = deadline->elapsed();
            if (elapsed > budget / 10 && elapsed * static_cast<double>(count) > budget * static_cast<double>(done)) {
                deadline->expire();
            }
        };
    }
    const SimulationResult result = simulator.run(argumentsOf(m_module, call), options);
    std::fflush(stdout);  // what the kernel printed comes before what Python prints next
    if (!result.findings.empty()) {
        throw CompileError(result.findings.front());
    }
    return result.complete;
}

void ScriptCall::launchOnGpu(const BoundCall& call, Stream stream, Outcome& outcome) {
    const Launcher& launcher = m_kernel.launcher(*m_gpu);
    std::vector<void*> deviceAddresses(call.values.size());
    Buffer inHostMemory;
    for (std::size_t index = 0; index < call.values.size(); ++index) {
        if (const auto* tensor = std::get_if<TensorRef>(&call.values[index])) {
            deviceAddresses[index] = m_onGpu[index] ? tensor->data : nullptr;
            if (!m_onGpu[index] && (tensor->data || m_module.params[index].kind == ParamKind::Scratch)) {
                inHostMemory = m_module.params[index].buffer;
            }
        }
    }
    outcome.executed = true;
    if (isCapturing(stream)) {
        if (inHostMemory) {
            fail("type", {}, "'{}' is in host memory, so a CUDA graph cannot capture this call", inHostMemory->name);
        }
        launcher.launch(call, deviceAddresses, stream);
        return;
    }
    waitForEarlierWork(stream);
    const GpuMirror mirror(m_module, call, std::move(deviceAddresses));
    mirror.upload();
    const double microseconds = timeMicroseconds(stream, scriptProcess().settings.timeoutSeconds,
                                                 [&] { launcher.launch(call, mirror.addresses(), stream); });
    mirror.download();
    m_gpuSeconds = microseconds / 1e6;
    m_launcher = &launcher;
    outcome.microseconds = inHostMemory ? microseconds : 0;
    outcome.quickNextTime = !inHostMemory && scriptProcess().mode == ScriptMode::Run && !std::getenv(waitVariable);
}

bool ScriptCall::launchQuickly(std::span<void* const> addresses, Stream stream) const noexcept {
    for (std::size_t index = 0; index < addresses.size(); ++index) {
        const Buffer& buffer = m_module.params[index].buffer;
        if (buffer && reinterpret_cast<std::uintptr_t>(addresses[index]) % buffer->alignment != 0) {
            return false;
        }
    }
    try {
        const GpuScope scope(*m_gpu);
        m_launcher.load()->launch(m_bound, addresses, stream);
        watchForHang(*m_gpu, stream, m_module.name, m_gpuSeconds);
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

}  // namespace tilescope
