#include "codegen/cpu/simulator.h"

#include "codegen/cpu/execution.h"

namespace tilescope {

Simulator::Simulator(const Module& module, Instrumentation instrumentation)
    : m_compiled(std::make_unique<cpu::CompiledModule>(module, instrumentation)) {}

Simulator::~Simulator() = default;

SimulationResult Simulator::run(const std::vector<Argument>& arguments, const SimulationOptions& options) const {
    cpu::Execution execution(*m_compiled, arguments, options);
    bool complete = true;
    for (std::size_t kernel = 0; complete && kernel < m_compiled->programs().size(); ++kernel) {
        complete = execution.launch(kernel);
    }
    return {execution.findings(), complete};
}

}  // namespace tilescope
