#include "app/session/verify/call_state.h"

#include <algorithm>

#include "app/session/verify/unmapped.h"
#include "codegen/cpu/simulator.h"
#include "core/ir/effects.h"
#include "core/launch/element.h"
#include "core/launch/signature.h"

namespace tilescope {

Module withScratchAsArguments(Module module, const Module& source) {
    module.options = module.options.without("outputs");
    for (std::size_t index = 0; index < source.params.size(); ++index) {
        if (source.params[index].kind == ParamKind::Scratch) {
            module.params[index].kind = ParamKind::Argument;
        }
    }
    return module;
}

CallState::CallState(const Module& source, const HostArguments& arguments) {
    const BoundCall call = bindCall(source, refsOf(arguments), simulatedSmCount);
    const std::vector<ParamUse> uses = paramUses(source);
    const std::vector<std::size_t> outputs = outputParams(source);
    auto argument = arguments.begin();
    for (std::size_t index = 0; index < source.params.size(); ++index) {
        const Param& param = source.params[index];
        m_kinds.push_back(param.kind);
        m_values.push_back(param.kind == ParamKind::Argument ? *argument++ : HostArgument());
        if (param.kind == ParamKind::Scratch) {
            const auto& scratch = std::get<TensorRef>(call.values[index]);
            m_values.back() = HostTensor::allocate(scratch.type, scratch.shape, scratch.strides);
        }
        const bool allocated = param.kind == ParamKind::Scratch || std::ranges::count(outputs, index) > 0;
        m_blank.push_back(allocated || (uses[index].written && !uses[index].read));
    }
    // What is written through one name may be read through another.
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        for (std::size_t other = 0; other < m_values.size() && m_blank[index]; ++other) {
            m_blank[index] = other == index || !uses[other].read || tensor(other).memory != tensor(index).memory;
        }
    }
}

CallState CallState::forkFor(const Module& source, const Module& snapshot) const {
    const std::vector<ParamUse> intended = paramUses(source);
    const std::vector<ParamUse> actual = paramUses(snapshot);
    CallState fork = *this;
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        const auto needsOwn = [&](const ParamUse& use) { return use.written || (use.read && m_blank[index]); };
        if (!(needsOwn(intended[index]) || needsOwn(actual[index])) || !tensor(index).memory ||
            fork.tensor(index).memory != tensor(index).memory) {
            continue;
        }
        const std::shared_ptr<SharedMemory>& original = tensor(index).memory;
        const auto own = std::make_shared<SharedMemory>(original->size());
        if (!m_blank[index]) {
            copyUnmapped(*original, *own);
        }
        for (std::size_t alias = 0; alias < m_values.size(); ++alias) {
            auto* forked = std::get_if<HostTensor>(&fork.m_values[alias]);
            if (forked && forked->memory == original) {
                forked->memory = own;
                if (m_blank[alias]) {
                    poisonUnmapped(*forked);
                }
                fork.m_blank[alias] = false;
            }
        }
    }
    return fork;
}

CallState CallState::withGapsCleared(const Module& kernels) const {
    CallState fork = forkFor(kernels);
    const std::vector<ParamUse> uses = paramUses(kernels);
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        if (!uses[index].written) {
            continue;
        }
        const TensorRef written = fork.tensor(index).ref();
        const int bytes = bytesOf(written.type);
        const std::span memory(static_cast<std::byte*>(written.data), spannedBytes(written));
        for (std::size_t offset = 0; offset < memory.size(); offset += bytes) {
            if (isPoison(written.type, &memory[offset])) {
                std::fill_n(&memory[offset], bytes, std::byte{0});
            }
        }
    }
    return fork;
}

CallState::Changes CallState::changesSince(const CallState& original) const {
    Changes changes;
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        const auto* own = std::get_if<HostTensor>(&m_values[index]);
        if (own != nullptr && own->memory != original.tensor(index).memory) {
            changes[index] = *own;
        }
    }
    return changes;
}

CallState CallState::with(const Changes& changes) const {
    CallState changed = *this;
    for (const auto& [index, own] : changes) {
        changed.m_values[index] = own;
        changed.m_blank[index] = false;
    }
    return changed;
}

HostArguments CallState::valuesOf(std::initializer_list<ParamKind> kinds) const {
    HostArguments arguments;
    for (std::size_t index = 0; index < m_values.size(); ++index) {
        if (std::ranges::count(kinds, m_kinds[index]) > 0) {
            arguments.push_back(m_values[index]);
        }
    }
    return arguments;
}

HostArguments CallState::arguments() const {
    return valuesOf({ParamKind::Argument});
}

HostArguments CallState::argumentsWithScratch() const {
    return valuesOf({ParamKind::Argument, ParamKind::Scratch});
}

}  // namespace tilescope
