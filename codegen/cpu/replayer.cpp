#include "codegen/cpu/replayer.h"

#include <algorithm>

namespace tilescope::cpu {
namespace {

/// A replay would print the same lines again.
SimulationOptions silenced(SimulationOptions options) {
    options.print = [](std::string_view) {};
    options.blockFilter = nullptr;
    return options;
}

}  // namespace

Replayer::Replayer(const Module& module, const std::vector<Argument>& arguments, SimulationOptions options)
    : m_options(silenced(std::move(options))),
      m_compiled(module, Instrumentation::Debug),
      m_execution(m_compiled, arguments, m_options),
      m_before{save()} {}

Replayer::~Replayer() {
    restore(m_before.front());
}

Replayer::Contents Replayer::save() const {
    const std::vector<ParamUse> uses = paramUses(m_compiled.module());
    Contents contents;
    for (const machine::Memory& memory : m_execution.params()) {
        contents.emplace_back(memory.data, memory.data + (uses[contents.size()].written ? memory.bytes : 0));
    }
    return contents;
}

void Replayer::restore(const Contents& contents) const {
    for (std::size_t position = 0; position < contents.size(); ++position) {
        std::ranges::copy(contents[position], m_execution.params()[position].data);
    }
}

bool Replayer::replay(std::size_t kernel, const Filter& filter, const Watcher& watch) {
    m_execution.forgetFindings();
    while (m_before.size() <= kernel) {
        restore(m_before.back());
        if (!m_execution.launch(m_before.size() - 1)) {
            return false;
        }
        m_before.push_back(save());
    }
    restore(m_before[kernel]);
    return m_execution.launch(kernel, [&](machine::Launch& launch) {
        launch.sequential = true;
        launch.filter = filter;
        launch.makeObservers = [&](machine::ThreadBlock& block) {
            machine::Observers observers;
            observers.push_back(watch(block));
            return observers;
        };
    });
}

Replayer::Filter Replayer::blocksNeededBy(std::size_t kernel, const machine::BlockIndex& block) const {
    const auto takesTicket = [](const machine::Instruction& instruction) {
        return instruction.op == Op::Atomic && instruction.places.size() > 1 &&
               instruction.places[0].view->scope == Scope::Global;
    };
    const bool needsEarlier = std::ranges::any_of(m_compiled.programs()[kernel].instructions, takesTicket);
    return [=, grid = gridOf(kernel)](const machine::BlockIndex& other) {
        return other == block ||
               (needsEarlier && machine::linearIndex(grid, other) < machine::linearIndex(grid, block));
    };
}

}  // namespace tilescope::cpu
