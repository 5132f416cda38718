#pragma once

#include "core/layout/layout.h"

namespace tilescope {

/// A Local view of the registers that each thread has of `fragment`, which must have its layout.
inline Buffer registersOf(const Buffer& fragment) {
    return makeBuffer({.name = fragment->name + "_regs",
                       .type = fragment->type,
                       .scope = Scope::Local,
                       .shape = {fragment->layout->extent(Axis::Register)},
                       .base = storageOf(fragment),
                       .span = fragment->span});
}

}  // namespace tilescope
