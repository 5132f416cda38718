#include "core/ir/jumps.h"

#include <algorithm>

namespace tilescope {

bool jumpsOut(const Stmt& stmt, StmtKind kind) {
    const auto jumps = [&](const Stmt& part) { return jumpsOut(part, kind); };
    const bool passesThrough = stmt->kind == StmtKind::If || kind == StmtKind::Return;
    return stmt->kind == kind ||
           (passesThrough && (std::ranges::any_of(stmt->body, jumps) || std::ranges::any_of(stmt->orElse, jumps)));
}

bool jumpsOut(const Stmt& stmt) {
    return jumpsOut(stmt, StmtKind::Break) || jumpsOut(stmt, StmtKind::Continue);
}

bool mayReturn(const Block& block) {
    return std::ranges::any_of(block, [](const Stmt& stmt) { return jumpsOut(stmt, StmtKind::Return); });
}

}  // namespace tilescope
