#include "passes/instructions/fragment_needs.h"

namespace tilescope {

std::vector<FragmentNeed> fragmentNeeds(const Stmt& /*call*/, ThreadRange /*role*/, const Target& /*target*/) {
    return {};
}

}  // namespace tilescope
