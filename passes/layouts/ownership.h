#pragma once

// Carries layouts across an access, in both directions, and proves that a pair of them suits it. The first two only
// guess; nothing is used until `prove` has accepted it.

#include "passes/layouts/site.h"

namespace tilescope {

struct Ownership {
    /// Every thread that runs an iteration holds its element, and a write runs on all the threads that hold it.
    bool owned = false;

    /// At each step of the loop, all threads use the register that the layout's first thread does.
    bool sameRegister = false;

    /// And that register is a constant once loops are unrolled, so the fragment can stay in registers.
    bool constantRegister = false;
};

/// True if each iteration takes the element of its own thread and register, which needs no proof.
bool isAlike(const FragmentAccess& access, const Layout& loop, const Layout& fragment);

Ownership prove(const FragmentAccess& access, const Layout& loop, const Layout& fragment);

/// Runs each iteration on the threads that hold its element. With `spread`, iterations that read the same element are
/// dealt out among its replicas instead.
std::optional<Layout> loopLayoutFor(const Site& site, const FragmentAccess& access, const Layout& fragment,
                                    bool spread);

/// Gives each element to the threads that access it.
std::optional<Layout> fragmentLayoutFor(const FragmentAccess& access, const Layout& loop);

/// True if every thread of `layout` is in `role`.
bool isWithin(const Layout& layout, ThreadRange role);

}  // namespace tilescope
