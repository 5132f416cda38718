#pragma once

#include "core/ir/stmt.h"

namespace tilescope {

/// True if `stmt` holds a jump of this kind that takes control out of it.
bool jumpsOut(const Stmt& stmt, StmtKind kind);

/// True if it holds a break or a continue that belongs to the loop around it.
bool jumpsOut(const Stmt& stmt);

bool mayReturn(const Block& block);

}  // namespace tilescope
