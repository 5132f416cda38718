#pragma once

#include <algorithm>
#include <vector>

namespace tilescope {

/// For short lists whose order matters.
template <typename Item>
void addOnce(std::vector<Item>& list, const std::type_identity_t<Item>& item) {
    if (std::ranges::find(list, item) == list.end()) {
        list.push_back(item);
    }
}

}  // namespace tilescope
