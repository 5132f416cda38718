#include "passes/common/views.h"

#include <unordered_set>

#include "core/ir/visit.h"
#include "core/layout/algebra.h"

namespace tilescope {

bool isPlainView(const Stmt& alloc) {
    const auto bytesIn = [](const Buffer& buffer) { return product(shapeOf(buffer)) * bytesOf(buffer->type); };
    const Buffer& view = alloc->buffer;
    return isInt(alloc->args[0], 0) && view->strides.empty() && bytesIn(view) == bytesIn(view->base);
}

Kernel spreadLayoutsToViews(const Kernel& kernel) {
    BufferMap replacements;
    std::unordered_set<Buffer> dropped;
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        const Buffer& view = stmt->buffer;
        if (!view || view->scope != Scope::Shared || view->layout || !view->base || !view->base->layout) {
            return;
        }
        const Buffer& base = view->base;
        const std::optional<Layout> layout =
            isPlainView(stmt) ? reshape(*base->layout, shapeOf(view), bytesOf(base->type), bytesOf(view->type))
                              : std::nullopt;
        if (layout) {
            replacements[view] = withLayout(view, *layout);
        } else {
            dropped.insert(base);
        }
    });
    std::erase_if(replacements, [&](const auto& entry) { return dropped.contains(entry.first->base); });
    for (const Buffer& base : dropped) {
        BufferNode node = *base;
        node.layout = nullptr;
        replacements[base] = makeBuffer(std::move(node));
    }
    Kernel result = kernel;
    result.body = replacements.empty() ? kernel.body : replaceBuffers(kernel.body, replacements);
    return result;
}

}  // namespace tilescope
