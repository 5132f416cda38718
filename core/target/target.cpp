#include "core/target/target.h"

#include <algorithm>

namespace tilescope {
namespace {

constexpr int kib = 1024;

// In the order of Arch. The limits are those of the CUDA programming guide's table of compute capabilities.
constexpr Target targets[] = {
    {Arch::Sm80, "sm_80", 80, 163 * kib, 164 * kib, 2048, 32, false, false, false, false},
    {Arch::Sm86, "sm_86", 86, 99 * kib, 100 * kib, 1536, 16, false, false, false, false},
    {Arch::Sm89, "sm_89", 89, 99 * kib, 100 * kib, 1536, 24, true, false, false, false},
    {Arch::Sm90a, "sm_90a", 90, 227 * kib, 228 * kib, 2048, 32, true, true, true, false},
    {Arch::Sm100a, "sm_100a", 100, 227 * kib, 228 * kib, 2048, 32, true, true, false, true},
    {Arch::Sm120a, "sm_120a", 120, 99 * kib, 100 * kib, 1536, 24, true, true, false, false},
};

}  // namespace

const Target& targetOf(Arch arch) {
    return targets[static_cast<int>(arch)];
}

std::span<const Target> allTargets() {
    return targets;
}

std::optional<Arch> archNamed(std::string_view name) {
    const auto* found = std::ranges::find(targets, name, &Target::name);
    return found == std::end(targets) ? std::nullopt : std::optional(found->arch);
}

}  // namespace tilescope
