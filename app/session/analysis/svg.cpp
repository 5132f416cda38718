#include "app/session/analysis/svg.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/system/integers.h"

namespace tilescope {
namespace {

std::string escaped(std::string_view text) {
    std::string result;
    for (const char c : text) {
        result += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
    }
    return result;
}

class SvgWriter {
public:
    explicit SvgWriter(const Grid& grid) : m_grid(grid) {
        while (divideUp(grid.rows, m_span) * divideUp(grid.columns, m_span) > mostCells) {
            m_span *= 2;
        }
        m_labelled = grid.label && grid.rows * grid.columns <= mostLabels;
        m_cell = m_labelled ? std::max(26, (grid.labelLength * 6) + 6) : 6;
    }

    std::string write() {
        const std::int64_t width = std::max<std::int64_t>(x(m_grid.columns) + margin, 900);
        const std::int64_t height = y(m_grid.rows) + margin;
        m_text = fmt::format(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {0} {1}\" width=\"{0}\" height=\"{1}\" "
            "font-family=\"monospace\" font-size=\"10\" text-anchor=\"middle\" shape-rendering=\"crispEdges\">\n",
            width, height);
        rect(0, 0, width, height, white);
        text(margin, 20, m_grid.title, R"(font-size="14" text-anchor="start")");
        writeLegend();
        writeCells();
        writeRulers();
        return m_text + "</svg>\n";
    }

private:
    static constexpr std::int64_t mostCells = 1 << 16;
    static constexpr std::int64_t mostLabels = 1 << 14;
    static constexpr int margin = 64;

    std::int64_t x(std::int64_t column) const { return margin + (divideUp(column, m_span) * m_cell); }
    std::int64_t y(std::int64_t row) const { return x(row); }

    void rect(std::int64_t left, std::int64_t top, std::int64_t width, std::int64_t height, Color color) {
        m_text += fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" fill=\"#{:06x}\"/>\n", left, top,
                              width, height, onWhite(color) & 0xffffff);
    }

    void text(std::int64_t left, std::int64_t baseline, std::string_view words, std::string_view style = "") {
        m_text += fmt::format("<text x=\"{}\" y=\"{}\" {}>{}</text>\n", left, baseline, style, escaped(words));
    }

    void writeLegend() {
        std::int64_t left = margin;
        for (const LegendEntry& entry : m_grid.legend) {
            rect(left, 29, 10, 10, entry.color);
            text(left + 14, 38, entry.text, R"(text-anchor="start")");
            left += 28 + (6 * std::ssize(entry.text));
        }
    }

    void writeCells() {
        const int side = m_labelled ? m_cell - 1 : m_cell;
        for (Cell cell; cell.row < m_grid.rows; cell.row += m_span) {
            for (cell.column = 0; m_grid.contains(cell); cell.column += m_span) {
                const Color color = m_grid.color(cell, m_span);
                rect(x(cell.column), y(cell.row), side, side, color);
                if (m_labelled) {
                    writeLabel(cell, isDark(color) ? R"(fill="white")" : "");
                }
            }
        }
    }

    void writeLabel(Cell cell, std::string_view style) {
        const std::string label = m_grid.label(cell);
        const std::size_t split = label.find('\n');
        const std::int64_t middle = x(cell.column) + (m_cell / 2);
        const std::int64_t baseline = y(cell.row) + (m_cell / 2) + 3;
        if (split == std::string::npos) {
            text(middle, baseline, label, style);
        } else {
            text(middle, baseline - 5, label.substr(0, split), style);
            text(middle, baseline + 6, label.substr(split + 1), style);
        }
    }

    void writeRulers() {
        const std::int64_t step = m_labelled ? 1 : 8 * m_span;
        for (std::int64_t row = 0; row < m_grid.rows; row += step) {
            text(margin - 4, y(row) + (m_cell / 2) + 3, m_grid.nameOfRow(row), R"(text-anchor="end")");
        }
        for (std::int64_t column = 0; column < m_grid.columns; column += step) {
            text(x(column) + (m_cell / 2), margin - 5, m_grid.nameOfColumn(column));
        }
        constexpr Color border = 0xff303030;
        const auto [rowsApart, columnsApart] = m_grid.borderEvery;
        for (std::int64_t row = 0; rowsApart > m_span && row <= m_grid.rows; row += rowsApart) {
            rect(margin, y(row) - 1, x(m_grid.columns) - margin, 1, border);
        }
        for (std::int64_t column = 0; columnsApart > m_span && column <= m_grid.columns; column += columnsApart) {
            rect(x(column) - 1, margin, 1, y(m_grid.rows) - margin, border);
        }
    }

    const Grid& m_grid;
    std::int64_t m_span = 1;
    bool m_labelled = false;
    int m_cell = 0;
    std::string m_text;
};

}  // namespace

std::string toSvg(const Grid& grid) {
    return SvgWriter(grid).write();
}

}  // namespace tilescope
