#pragma once

// What must hold for any bytes at all. The fuzzers look for a breach, and the suite replays those that they found.

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"

namespace tilescope {

/// Text is refused as the user's mistake, or gives a module whose own text reads back as itself. Throws otherwise.
inline void exerciseTile(std::string_view text) {
    std::string printed;
    try {
        printed = printModule(parseModule(text));
    } catch (const CompileError& error) {
        if (error.diagnostic().kind == "internal") {
            throw;
        }
        return;
    }
    if (const std::string again = printModule(parseModule(printed)); again != printed) {
        throw std::logic_error("this text:\n" + printed + "reads back as:\n" + again);
    }
}

}  // namespace tilescope
