#pragma once

#include <algorithm>
#include <unordered_set>

#include "core/ir/module.h"

namespace tilescope {

/// Which buffers may be the same memory. Views share their base's, and a caller may pass one tensor twice.
class Aliases {
public:
    explicit Aliases(const Module& module) {
        const Shape allocated = module.options.list("outputs");
        std::int64_t position = 0;
        for (const Param& param : module.params) {
            if (param.kind == ParamKind::Argument && std::ranges::count(allocated, position++) == 0 && param.buffer) {
                m_callers.insert(param.buffer);
            }
        }
    }

    /// The same buffer for all that may overlap.
    Buffer groupOf(const Buffer& buffer) const {
        return m_callers.contains(storageOf(buffer)) ? *m_callers.begin() : storageOf(buffer);
    }

    bool mayOverlap(const Buffer& a, const Buffer& b) const { return groupOf(a) == groupOf(b); }

private:
    std::unordered_set<Buffer> m_callers;
};

}  // namespace tilescope
