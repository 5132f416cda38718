#pragma once

#include "core/ir/module.h"

namespace tilescope {

/// True if `alloc` declares all of its base under another shape or type, and nothing more.
bool isPlainView(const Stmt& alloc);

/// A shared view with no layout sees its base's elements in row-major order, wherever the base's layout puts them.
/// This gives it the layout that says so. Where there is none, the base's is dropped: it only placed the elements.
/// It must run before anything relies on where shared elements are.
Kernel spreadLayoutsToViews(const Kernel& kernel);

}  // namespace tilescope
