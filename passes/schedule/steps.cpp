#include "passes/schedule/steps.h"

#include <algorithm>
#include <array>

#include "core/ir/visit.h"

namespace tilescope {
namespace {

const char* nameOf(Step step) {
    constexpr std::array names{"fills", "prefetches", "awaits", "frees"};
    return names.at(static_cast<std::size_t>(step));
}

}  // namespace

Stmt marked(const Stmt& stmt, Step step, int group) {
    return withAttrs(stmt, stmt->attrs.with(nameOf(step), group));
}

Stmt unmarked(const Stmt& stmt, Step step) {
    return withAttrs(stmt, stmt->attrs.without(nameOf(step)));
}

int groupOf(const Stmt& stmt, Step step) {
    return static_cast<int>(stmt->attrs.integer(nameOf(step)));
}

bool takes(const Stmt& stmt, Step step) {
    return anyStmt({stmt}, [&](const Stmt& part) { return groupOf(part, step) != 0; });
}

bool isCpAsyncStep(const Stmt& stmt) {
    return isCall(stmt, Op::AsyncCopy) || isCall(stmt, Op::CpAsyncCommit) || isCall(stmt, Op::CpAsyncWait) ||
           isLoop(stmt, LoopKind::Parallel);
}

}  // namespace tilescope
