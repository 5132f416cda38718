#include "app/session/analysis/colors.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilescope {
namespace {

int channel(Color color, int shift) {
    return static_cast<int>(color >> shift & 0xff);
}

Color mix(Color a, Color b, double shareOfB) {
    Color mixed = 0;
    for (const int shift : {0, 8, 16, 24}) {
        mixed |= static_cast<Color>(std::lround(std::lerp(channel(a, shift), channel(b, shift), shareOfB))) << shift;
    }
    return mixed;
}

}  // namespace

Color categoryColor(std::int64_t category) {
    // From Paul Tol's "light" scheme.
    constexpr std::array<Color, 8> colors{0xff77aadd, 0xffee8866, 0xffeedd88, 0xff44bb99,
                                          0xffffaabb, 0xff99ddff, 0xffbbcc33, 0xffbbbbbb};
    return colors[category % colors.size()];
}

Color laneColor(std::int64_t lane) {
    static const auto colors = [] {
        std::array<Color, 32> shades{};
        for (int i = 0; i < std::ssize(shades); ++i) {
            shades[i] = mix(categoryColor(i / 4), white, 0.16 * (i % 4));
        }
        return shades;
    }();
    return colors[lane % colors.size()];
}

Color heatColor(double share) {
    // Five points of the viridis scale, and steps between them.
    static const auto colors = [] {
        constexpr std::array<Color, 5> points{0xff440154, 0xff3b528b, 0xff21918c, 0xff5ec962, 0xfffde725};
        std::array<Color, 256> steps{};
        for (std::size_t i = 0; i < steps.size(); ++i) {
            steps[i] = mix(points[i / 64], points[(i / 64) + 1], static_cast<double>(i % 64) / 63);
        }
        return steps;
    }();
    return colors[share > 0 ? static_cast<std::size_t>(std::min(share, 1.0) * 255) : 0];
}

bool isDark(Color color) {
    return (3 * channel(color, 16)) + (6 * channel(color, 8)) + channel(color, 0) < 1250;
}

Color onWhite(Color color) {
    return mix(white, color | 0xff000000, channel(color, 24) / 255.0);
}

}  // namespace tilescope
