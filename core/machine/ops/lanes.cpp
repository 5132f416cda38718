#include <fmt/printf.h>

#include <algorithm>

#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

/// A loop that may be waiting for another thread lets the others run this often.
constexpr std::int64_t spinLength = 16;

/// Warps that wait take turns, so a large grid would otherwise take hours to use up its budgets.
constexpr std::int64_t gridBudgets = 32;

LaneMask resultLanes(const Warp& warp) {
    return warp.current->result.spread == Spread::Uniform ? 1U << warp.firstLane() : warp.active;
}

std::byte* resultAt(const Warp& warp, int lane) {
    return warp.frame + warp.current->result.offset + lane * warp.current->result.laneStride;
}

std::int64_t divide(ExprKind kind, DType type, std::int64_t a, std::int64_t b) {
    const bool remainder = kind == ExprKind::FloorMod || kind == ExprKind::TruncMod;
    const auto dividend = static_cast<std::uint64_t>(a);
    if (b == 0) {
        return 0;  // unspecified on the GPU, and tainted in a checked run
    }
    if (!isSigned(type)) {
        const auto divisor = static_cast<std::uint64_t>(b);
        return static_cast<std::int64_t>(remainder ? dividend % divisor : dividend / divisor);
    }
    if (b == -1) {
        return remainder ? 0 : static_cast<std::int64_t>(-dividend);
    }
    const bool adjust = (kind == ExprKind::FloorDiv || kind == ExprKind::FloorMod) && a % b != 0 && (a < 0) != (b < 0);
    return remainder ? a % b + (adjust ? b : 0) : a / b - (adjust ? 1 : 0);
}

int sourceLane(ExprKind kind, int lane, std::int64_t operand, std::int64_t width) {
    const auto segmentMask = static_cast<int>((warpSize - width) & 31);
    const int offset = static_cast<int>(operand & 31);
    const int first = lane & segmentMask;
    const int last = first | (31 & ~segmentMask);
    switch (kind) {
        case ExprKind::ShuffleUp: return lane - offset >= first ? lane - offset : lane;
        case ExprKind::ShuffleDown: return lane + offset <= last ? lane + offset : lane;
        case ExprKind::ShuffleXor: return (lane ^ offset) <= last ? lane ^ offset : lane;
        default: return first | (offset & ~segmentMask);
    }
}

/// The lanes that a lane's mask names must all be here.
LaneMask membersOf(Warp& warp, int lane) {
    const auto members = static_cast<LaneMask>(warp.integer(warp.value(0), lane));
    const LaneMask missing = members & warp.lanes & ~warp.active;
    if (missing != 0 && warp.block.program().checked && warp.block.isFirstReport(*warp.current, "divergent-barrier")) {
        warp.block.report({"divergent-barrier", warp.current->origin.span,
                           fmt::format("{} names lanes {:#010x} in its mask, but lanes {:#010x} do not take part",
                                       describeLane(warp, lane), members, missing)});
    }
    return members & warp.active;
}

void shuffle(Warp& warp) {
    const Operand& value = warp.value(1);
    const int bytes = tilescope::bytesOf(value.type);
    const Taint* taints = warp.taintsOf(value);
    Taint* resultTaints = warp.taintsOf(warp.current->result);
    requireDefined(warp, warp.value(2), warp.active, "the lane of a shuffle");
    forEachLane(warp.active, [&](int lane) {
        const int source =
            sourceLane(warp.current->kind, lane, warp.integer(warp.value(2), lane), warp.integer(warp.value(3), lane));
        if (warp.block.program().debugged) {
            warp.block.notify(&Observer::shuffled, warp, lane, source);
        }
        Taint taint = taints != nullptr ? taints[source] : 0;
        if ((membersOf(warp, lane) >> source & 1) != 0) {
            std::memcpy(resultAt(warp, lane), warp.at(value, source), bytes);
        } else {
            std::fill_n(resultAt(warp, lane), bytes, poison);
            taint = resultTaints == nullptr ? 0 : blameFor(lanesOf(warp), [&] {
                return fmt::format("{} shuffles from lane {}, which does not take part", describeLane(warp, lane),
                                   source);
            });
        }
        if (resultTaints != nullptr) {
            resultTaints[lane] = taint;
        }
    });
}

void vote(Warp& warp) {
    const Taint* taints = warp.taintsOf(warp.value(1));
    Taint taint = 0;
    LaneMask ayes = 0;
    forEachLane(warp.active, [&](int lane) {
        ayes |= warp.integer(warp.value(1), lane) != 0 ? 1U << lane : 0;
        taint = std::max(taint, taints != nullptr ? taints[lane] : Taint{0});
    });
    const ExprKind kind = warp.current->kind;
    forEachLane(warp.active, [&](int lane) {
        const LaneMask members = membersOf(warp, lane);
        const bool verdict = kind == ExprKind::VoteAll ? (ayes & members) == members : (ayes & members) != 0;
        writeInteger(warp.current->result.type, resultAt(warp, lane),
                     kind == ExprKind::Ballot ? ayes & members : static_cast<LaneMask>(verdict));
    });
    if (Taint* resultTaints = warp.taintsOf(warp.current->result)) {
        std::fill_n(resultTaints, warpSize, taint);
    }
}

/// One field of a format, such as "%5.2f", with the conversion that suits the value's type.
std::string formatField(std::string field, DType type, const std::byte* value) {
    const char conversion = field.back();
    field.pop_back();
    std::erase_if(field, [](char c) { return std::string_view("hlzjtL").find(c) != std::string_view::npos; });
    const auto among = [&](std::string_view set, char other) {
        return set.find(conversion) != std::string_view::npos ? conversion : other;
    };
    if (isFloat(type)) {
        return fmt::sprintf(field + among("eEfFgGaA", 'f'), readNumber(type, value));
    }
    if (type == DType::UInt64) {
        return fmt::sprintf(field + among("xXo", 'u'), readAs<std::uint64_t>(value));
    }
    if (among("xXoc", 0) != 0 && tilescope::bytesOf(type) <= 4) {
        return fmt::sprintf(field + conversion, static_cast<std::uint32_t>(readInteger(type, value)));
    }
    return fmt::sprintf(field + among("xXo", 'd'), readInteger(type, value));
}

std::string formatLane(const Warp& warp, std::string_view format, int lane) {
    std::string text;
    std::size_t next = 0;
    for (std::size_t at = 0; at < format.size(); ++at) {
        const std::size_t end = format[at] == '%' ? format.find_first_not_of("-+ #0123456789.hlzjtL", at + 1) : at;
        if (end == at || end == std::string_view::npos) {
            text += format[at];
        } else if (format[end] == '%' || next == warp.current->values.size()) {
            text += '%';
            at = format[end] == '%' ? end : at;
        } else {
            const Operand& value = warp.value(next++);
            text += formatField(std::string(format.substr(at, end - at + 1)), value.type, warp.at(value, lane));
            at = end;
        }
    }
    return text;
}

}  // namespace

void convertLanes(Warp& warp) {
    const Operand& value = warp.value(0);
    convert(value.type, warp.at(value, 0), warp.current->result.type, resultAt(warp, 0),
            value.spread == Spread::Varying ? warpSize : 1);
}

void mathLanes(Warp& warp) {
    const std::vector<Operand>& values = warp.current->values;
    std::array<DType, 3> types{};
    std::ranges::transform(values, types.begin(), &Operand::type);
    forEachLane(resultLanes(warp), [&](int lane) {
        std::array<const std::byte*, 3> operands{};
        for (std::size_t position = 0; position < values.size(); ++position) {
            operands[position] = warp.at(values[position], lane);
        }
        warp.current->routine(types.data(), operands.data(), resultAt(warp, lane));
    });
}

void divideLanes(Warp& warp) {
    const Operand& result = warp.current->result;
    Taint* taints = warp.taintsOf(result);
    std::fill_n(taints, taints == nullptr ? 0 : warpSize, 0);
    forEachLane(resultLanes(warp), [&](int lane) {
        const std::int64_t divisor = warp.integer(warp.value(1), lane);
        writeInteger(result.type, resultAt(warp, lane),
                     divide(warp.current->kind, result.type, warp.integer(warp.value(0), lane), divisor));
        if (divisor == 0 && taints != nullptr) {
            const Taint taint = blameFor(lanesOf(warp), [&] {
                return fmt::format("{} divides by zero, which gives no defined value", describeLane(warp, lane));
            });
            std::ranges::fill(
                result.spread == Spread::Uniform ? std::span(taints, warpSize) : std::span(taints + lane, 1), taint);
        }
    });
}

void intrinsic(Warp& warp) {
    const DType type = warp.current->result.type;
    if (!warp.current->values.empty()) {
        requireDefined(warp, warp.value(0), warp.active, "a mask of lanes");
    }
    switch (warp.current->kind) {
        case ExprKind::Ballot:
        case ExprKind::VoteAny:
        case ExprKind::VoteAll: return vote(warp);
        case ExprKind::SmId:
            return writeInteger(type, resultAt(warp, 0), warp.block.rank() % warp.block.launch().smCount);
        case ExprKind::Clock:
        case ExprKind::GlobalTimer: return writeInteger(type, resultAt(warp, 0), warp.block.readClock());
        default: return shuffle(warp);
    }
}

void branch(Warp& warp) {
    requireDefined(warp, warp.value(0), warp.active, "a branch");
}

void iterate(Warp& warp) {
    Launch& launch = warp.block.launch();
    const std::int64_t count = warp.integer(warp.value(0), 0);
    if (launch.stop.stop_requested()) {
        throw BlockAborted{};
    }
    const bool waitsForBlocks = warp.current->polls && launch.program.blocksCommunicate;
    if ((warp.current->openEnded && count >= launch.loopBudget) ||
        (waitsForBlocks && ++launch.spins >= gridBudgets * launch.loopBudget)) {
        warp.block.abort({"deadlock", warp.current->origin.span,
                          fmt::format("{} has not left this loop after {} iterations; the budget is {} for a "
                                      "warp, and {} times that for all the warps that wait",
                                      describeLane(warp, warp.firstLane()), count, launch.loopBudget, gridBudgets)});
    }
    if (warp.current->polls && count % spinLength == spinLength - 1) {
        warp.suspend({WaitKind::Spin});
    }
}

void exitLanes(Warp& warp) {
    warp.lanes &= ~warp.active;
}

void print(Warp& warp) {
    const std::string format = warp.current->attrs.text("format");
    warp.block.takeTurn();
    try {
        forEachLane(warp.active, [&](int lane) { warp.block.launch().print(formatLane(warp, format, lane)); });
    } catch (const fmt::format_error& error) {
        throw isa::Fault("unsupported", fmt::format("the format \"{}\" is not printf's: {}", format, error.what()));
    }
}

void assertLanes(Warp& warp) {
    branch(warp);
    forEachLane(warp.active, [&](int lane) {
        if (warp.integer(warp.value(0), lane) == 0) {
            const std::string message = warp.current->attrs.text("message");
            warp.block.abort({"assert", warp.current->origin.span,
                              fmt::format("the assertion fails in {}{}{}", describeLane(warp, lane),
                                          message.empty() ? "" : ": ", message)});
        }
    });
}

}  // namespace tilescope::machine
