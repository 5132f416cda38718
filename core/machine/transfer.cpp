#include "core/machine/transfer.h"

#include <algorithm>

#include "core/machine/naming.h"

namespace tilescope::machine {
namespace {

Actor actorAt(const Actor& actor, std::size_t position) {
    return {actor.block, actor.instruction, actor.threadAt(position)};
}

}  // namespace

void gather(const Actor& actor, const Memory& memory, Addresses addresses, int bytes, std::byte* values,
            Taint* taints) {
    const bool tracked = taints != nullptr && memory.taints != nullptr;
    const std::ptrdiff_t toTaint = tracked ? reinterpret_cast<std::byte*>(memory.taints) - memory.data : 0;
    bool defined = true;
    withWord(bytes, [&]<typename Word>(Word) {
        Word anyTaint = 0;
        std::byte* value = values;
        for (const std::byte* address : addresses) {
            if (address != nullptr) {
                writeAs(value, readAs<Word>(address));
                anyTaint |= readAs<Word>(address + toTaint);
            }
            value += sizeof(Word);
        }
        defined = !tracked || anyTaint == 0;
    });
    std::fill_n(taints, taints == nullptr ? 0 : addresses.size(), 0);
    for (std::size_t position = 0; !defined && position < addresses.size(); ++position) {
        if (addresses[position] != nullptr) {
            taints[position] = readTaint(actorAt(actor, position), memory, addresses[position], bytes);
        }
    }
}

void scatter(const Actor& actor, const Memory& memory, Addresses addresses, int bytes, const std::byte* values,
             int valueStride, const Taint* taints) {
    withWord(bytes, [&]<typename Word>(Word) {
        for (std::size_t position = 0; position < addresses.size(); ++position) {
            if (std::byte* address = addresses[position]) {
                writeAs(address, readAs<Word>(values + position * valueStride));
            }
        }
        if (memory.taints == nullptr) {
            return;
        }
        const std::ptrdiff_t toTaint = reinterpret_cast<std::byte*>(memory.taints) - memory.data;
        for (std::size_t position = 0; position < addresses.size(); ++position) {
            std::byte* address = addresses[position];
            if (address != nullptr && (taints == nullptr || taints[position] == 0)) {
                writeAs(address + toTaint, Word{0});
            } else if (address != nullptr) {
                writeTaint(actorAt(actor, position), memory, address, bytes, taints[position]);
            }
        }
    });
}

void moveBytes(const Actor& actor, const Memory& from, const std::byte* source, const Memory& to,
               std::byte* destination, int bytes) {
    std::memmove(destination, source, bytes);
    if (to.taints == nullptr) {
        return;
    }
    if (readTaint(actor, from, source, bytes) == 0) {
        std::fill_n(to.taintAt(destination), bytes, 0);
        return;
    }
    for (int byte = 0; byte < bytes; ++byte) {
        writeTaint(actor, to, destination + byte, 1, readTaint(actor, from, source + byte, 1));
    }
}

Taint readTaint(const Actor& actor, const Memory& memory, const std::byte* address, std::int64_t bytes) {
    if (memory.taints == nullptr) {
        return 0;
    }
    const std::span<const Taint> taints(memory.taintAt(address), bytes);
    Taint worst = 0;
    for (const Taint taint : taints) {
        worst = std::max(worst, taint);
    }
    if (worst != neverWritten) {
        return worst;
    }
    return blameFor(actor, [&] {
        const std::byte* element = address + (std::ranges::find(taints, neverWritten) - taints.begin());
        return fmt::format("{} reads {}, which was never written", describeThread(actor.block, actor.thread),
                           describeElement(actor.block, memory, element, {&actor.instruction}));
    });
}

void writeTaint(const Actor& actor, const Memory& memory, std::byte* address, int bytes, Taint taint) {
    if (memory.taints == nullptr) {
        return;
    }
    if (taint != 0 && memory.isOutput) {
        reportUndefined(actor, taint, fmt::format("the output {}", describeElement(actor.block, memory, address, {})));
        taint = 0;
    }
    std::fill_n(memory.taintAt(address), bytes, taint);
}

void reportUndefined(const Actor& actor, Taint taint, std::string_view use) {
    if (actor.block.isFirstReport(actor.instruction, "uninitialized", taint)) {
        const Note read = actor.block.launch().findings.readBehind(taint);
        actor.block.report({"uninitialized",
                            read.span,
                            read.message,
                            {{actor.instruction.origin.span, fmt::format("the value reaches {} here, in {}", use,
                                                                         describeThread(actor.block, actor.thread))}}});
    }
}

std::int64_t control(Warp& warp, std::size_t position, std::optional<int> lane) {
    const int chosen = lane.value_or(warp.firstLane());
    requireDefined(warp, warp.value(position), 1U << chosen, "an operand that steers an instruction");
    return warp.integer(warp.value(position), chosen);
}

}  // namespace tilescope::machine
