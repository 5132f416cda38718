#include "codegen/cpu/execution.h"

#include <algorithm>
#include <cstdio>

#include "core/machine/check/checked_launch.h"

namespace tilescope::cpu {
namespace {

using machine::Memory;

void printToStandardOutput(std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
}

}  // namespace

Execution::Execution(const CompiledModule& compiled, const std::vector<Argument>& arguments,
                     const SimulationOptions& options)
    : m_compiled(compiled),
      m_options(options),
      m_call(bindCall(compiled.module(), arguments, options.smCount)),
      m_findings(options.onFinding) {
    for (std::size_t position = 0; position < m_call.values.size(); ++position) {
        m_params.push_back(compiled.module().params[position].buffer ? bindTensor(position) : Memory{});
    }
    if (!compiled.programs().empty() && compiled.programs().front().checked) {
        trackDefinedness();
    }
    for (const auto& [x, y, z] : m_call.grids) {
        m_blockCount += x * y * z;
    }
}

Memory Execution::bindTensor(std::size_t position) {
    auto& tensor = std::get<TensorRef>(m_call.values[position]);
    const std::int64_t bytes = spannedBytes(tensor);
    if (m_compiled.module().params[position].kind == ParamKind::Scratch) {
        std::byte* data = m_scratch.emplace_back(bytes).data();
        std::fill_n(data, bytes, machine::poison);
        tensor.data = data;
    }
    return {.data = static_cast<std::byte*>(tensor.data),
            .bytes = tensor.data == nullptr ? 0 : bytes,
            .type = tensor.type,
            .shape = tensor.shape,
            .strides = tensor.strides};
}

void Execution::trackDefinedness() {
    const Module& module = m_compiled.module();
    const Shape outputs = module.options.list("outputs");
    std::int64_t argument = 0;
    for (std::size_t position = 0; position < m_params.size(); ++position) {
        const ParamKind kind = module.params[position].kind;
        const bool isAllocated = kind == ParamKind::Argument && std::ranges::count(outputs, argument++) != 0;
        ParamUse use;
        for (std::size_t kernel = 0; kernel < module.kernels.size(); ++kernel) {
            use.read = use.read || m_compiled.usesIn(kernel)[position].read;
            use.written = use.written || m_compiled.usesIn(kernel)[position].written;
        }
        Memory& memory = m_params[position];
        const bool startsUndefined = isAllocated || kind == ParamKind::Scratch;
        if (use.written || startsUndefined) {
            memory.taints = m_taints.emplace_back(memory.bytes).data();
            memory.isOutput = kind == ParamKind::Argument;
            std::fill_n(memory.taints, startsUndefined && use.read ? memory.bytes : 0, machine::neverWritten);
        }
    }
}

std::vector<std::int64_t> Execution::launchValues(std::size_t kernel) const {
    std::vector<std::int64_t> values(m_call.values.size());
    for (std::size_t position = 0; position < values.size(); ++position) {
        const Var& var = m_compiled.module().params[position].var;
        if (const auto* integer = std::get_if<std::int64_t>(&m_call.values[position])) {
            machine::convert(DType::Int64, integer, var->type, &values[position], 1);
        } else if (const auto* number = std::get_if<double>(&m_call.values[position])) {
            machine::writeNumber(var->type, &values[position], *number);
        }
    }
    values.insert(values.end(), m_call.grids[kernel].begin(), m_call.grids[kernel].end());
    values.push_back(m_call.smCount);
    return values;
}

bool Execution::launch(std::size_t kernel, const std::function<void(machine::Launch&)>& adjust) {
    machine::Launch launch{.program = m_compiled.programs()[kernel],
                           .findings = m_findings,
                           .grid = m_call.grids[kernel],
                           .values = launchValues(kernel),
                           .params = m_params,
                           .smCount = m_call.smCount,
                           .seed = m_options.seed,
                           .loopBudget = m_options.loopBudget,
                           .stop = m_options.stop,
                           .print = m_options.print ? m_options.print : printToStandardOutput};
    for (const BoundTensorMap& map : m_call.tensorMaps) {
        launch.tensorMaps.push_back(
            {map.param, {m_params[map.param].data, map.type, map.shape, map.strides, map.box, map.swizzleBytes}});
    }
    for (std::size_t position = 0; position < m_params.size(); ++position) {
        launch.params[position].written = m_compiled.usesIn(kernel)[position].written;
    }
    if (m_options.blockFilter) {
        launch.filter = [&](const machine::BlockIndex& block) { return m_options.blockFilter(kernel, block); };
    }
    if (m_options.progress) {
        launch.blockDone = [&] { m_options.progress(++m_blocksDone, m_blockCount); };
    }
    if (adjust) {
        adjust(launch);
    }
    return launch.program.checked ? machine::runCheckedGrid(launch) : machine::runGrid(launch);
}

}  // namespace tilescope::cpu
