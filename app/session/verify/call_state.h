#pragma once

// A call's tensors on their way through its launches. The call itself is never written to, so it can be shared.

#include <map>

#include "core/compare/host_tensor.h"
#include "core/ir/module.h"

namespace tilescope {

/// `module`, a snapshot of `source`, with the scratch tensors of `source` as arguments.
Module withScratchAsArguments(Module module, const Module& source);

/// The values of all of a source's tensors and scalars between two of its kernels.
class CallState {
public:
    /// Tensors that the call allocates, or that no kernel reads, start as poison.
    CallState(const Module& source, const HostArguments& arguments);

    /// A state that `kernels` may write to without changing this one. Tensors that they only read are shared.
    CallState forkFor(const Module& kernels) const { return forkFor(kernels, kernels); }

    /// For running `snapshot` in place of `source`. A wrong one may write other tensors than it should.
    CallState forkFor(const Module& source, const Module& snapshot) const;

    /// A fork with zeros where `kernels`, of which only some blocks ran, have left the poison.
    CallState withGapsCleared(const Module& kernels) const;

    /// The tensors that a fork has of its own, by parameter.
    using Changes = std::map<std::size_t, HostTensor>;
    Changes changesSince(const CallState& original) const;
    CallState with(const Changes& changes) const;

    const HostArguments& values() const { return m_values; }  // for each parameter
    bool isBlank(std::size_t param) const { return m_blank[param]; }
    const HostTensor& tensor(std::size_t param) const { return std::get<HostTensor>(m_values[param]); }

    HostArguments arguments() const;             // for the source
    HostArguments argumentsWithScratch() const;  // for withScratchAsArguments

private:
    HostArguments valuesOf(std::initializer_list<ParamKind> kinds) const;

    std::vector<ParamKind> m_kinds;
    HostArguments m_values;
    std::vector<bool> m_blank;  // stands for poison, which is filled in by the fork that needs it
};

}  // namespace tilescope
