#pragma once

#include <cstdint>

namespace tilescope {

using Color = std::uint32_t;  // 0xAARRGGBB

constexpr Color white = 0xffffffff;
constexpr Color emptyColor = 0x18808080;

/// Eight colours that stay apart under colour blindness, light enough to carry dark text. Larger numbers repeat them.
Color categoryColor(std::int64_t category);

/// Thirty-two colours: a category for each four numbers, and a shade for each of the four.
Color laneColor(std::int64_t lane);

/// From 0 to 1, along a scale that grows steadily lighter.
Color heatColor(double share);

/// Whether text on this colour should be light.
bool isDark(Color color);

/// The opaque colour that a translucent one gives on paper.
Color onWhite(Color color);

}  // namespace tilescope
