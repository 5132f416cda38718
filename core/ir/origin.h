#pragma once

#include <cstdint>
#include <string_view>

namespace tilescope {

/// A place in a user's file. Lines and columns count from 1; line 0 means no place.
struct SourceSpan {
    std::string_view file;  // from internFileName
    int line = 0;
    int column = 0;
    int endLine = 0;

    bool operator==(const SourceSpan&) const = default;
};

/// Keeps `name` for the life of the process, so that spans stay cheap to copy.
std::string_view internFileName(std::string_view name);

/// Where a statement came from. A pass gives what it creates the origin of the statement it is lowering;
/// numberStatements then gives each new statement an id of its own and records the old one as its parent.
struct Origin {
    SourceSpan span;
    std::uint32_t id = 0;
    std::uint32_t parent = 0;  // 0 in the source snapshot
};

}  // namespace tilescope
