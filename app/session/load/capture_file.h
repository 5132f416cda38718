#pragma once

// Tells a capture from a script. app/session/capture has the rest.

#include <filesystem>

namespace tilescope {

constexpr std::string_view captureExtension = ".tilescope";
constexpr std::string_view captureSignature = "Tilescope capture ";
constexpr std::string_view whyNoOwnCheck = "the script of a capture is not run";

/// By its name or by its first bytes, so that neither a damaged nor a renamed capture is ever taken for a script.
bool isCapture(const std::filesystem::path& file);

}  // namespace tilescope
