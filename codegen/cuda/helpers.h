#pragma once

#include <map>
#include <set>

#include "core/ir/text.h"

namespace tilescope::cuda {

/// The device functions and types that one CUDA file needs: sections of resources/cuda, and generated ones.
class Helpers {
public:
    /// Brings in the section of that name, if there is one, and those that it mentions.
    void use(std::string_view name);

    /// The same for every identifier of `code`.
    void useMentioned(std::string_view code);

    /// Adds a generated function, once.
    void define(const std::string& name, const std::string& code);

    void appendTo(Listing& listing) const;

    static bool isSection(std::string_view name);

private:
    std::set<std::size_t> m_sections;
    std::map<std::string, std::string> m_generated;
};

}  // namespace tilescope::cuda
