#pragma once

// A Jupyter notebook as a script.

#include <string>

namespace tilescope {

/// Its code cells, one after another. Throws a UsageError, which names `fileName`, if `content` is no notebook.
std::string notebookAsPython(const std::string& content, std::string_view fileName);

}  // namespace tilescope
