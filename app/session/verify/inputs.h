#pragma once

// The calls that a kernel is tried on.

#include "app/session/script.h"

namespace tilescope {

struct TrialCall {
    RecordedCall call;
    std::string description;  // "the script's call with A (64, 32), B (32,)"
};

/// The recorded calls. With none, or with given inputs, one call whose other inputs are random for the seed.
/// Throws a UsageError for a given input that does not fit.
std::vector<TrialCall> trialCalls(const Module& source, const Evidence& evidence, const Settings& settings);

/// The position among the arguments of the parameter with that name. Throws a UsageError.
std::size_t argumentNamed(const Module& source, const std::string& name);

/// `module`, a snapshot of `source`, with the scratch tensors of `source` as arguments.
Module withScratchAsArguments(Module module, const Module& source);

/// The values of all of a source's tensors and scalars between two of its kernels.
class CallState {
public:
    /// Tensors that the call allocates, or that no kernel reads, start as poison.
    CallState(const Module& source, const HostArguments& arguments);

    /// A state that `kernels` may write to without changing this one. Tensors that they only read are shared.
    CallState forkFor(const Module& kernels) const;

    /// A fork with zeros where `kernels`, of which only some blocks ran, have left the poison.
    CallState withGapsCleared(const Module& kernels) const;

    bool isBlank(std::size_t param) const { return m_blank[param]; }
    const HostTensor& tensor(std::size_t param) const { return std::get<HostTensor>(m_values[param]); }

    HostArguments arguments() const;             // for the source
    HostArguments argumentsWithScratch() const;  // for withScratchAsArguments

private:
    HostArguments argumentsOfKinds(bool withScratch) const;

    std::vector<ParamKind> m_kinds;
    HostArguments m_values;     // for each parameter
    std::vector<bool> m_blank;  // stands for poison, which is filled in by the fork that needs it
};

}  // namespace tilescope
