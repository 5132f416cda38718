#include "app/gui/widgets/theme.h"

#include <QtWidgets>
#include <unordered_set>

namespace tilescope::gui {
namespace {

// Removed and added are orange and teal, not red and green, and always come with a sign.
const Theme lightTheme{.dark = false,
                       .window = 0xf3f4f6,
                       .base = 0xffffff,
                       .text = 0x1f2430,
                       .faint = 0x6b7280,
                       .border = 0xd9dce2,
                       .accent = 0x1f66d0,
                       .lit = 0xffd23f,
                       .removed = 0xe0602a,
                       .added = 0x0a9f86,
                       .moved = 0x8468d9,
                       .error = 0xc2370f,
                       .warning = 0x9a6700,
                       .success = 0x087a67,
                       .keyword = 0x8a36b8,
                       .number = 0xa14a00,
                       .string = 0x0b7261,
                       .call = 0x1a58b8};

const Theme darkTheme{.dark = true,
                      .window = 0x24272e,
                      .base = 0x1a1c21,
                      .text = 0xdde1e8,
                      .faint = 0x929aa8,
                      .border = 0x383d47,
                      .accent = 0x6aa7ff,
                      .lit = 0xc9a21a,
                      .removed = 0xf07a45,
                      .added = 0x22c3a6,
                      .moved = 0xa48cf5,
                      .error = 0xff8b66,
                      .warning = 0xe6b84c,
                      .success = 0x43d1b5,
                      .keyword = 0xd09cf2,
                      .number = 0xf0b37e,
                      .string = 0x7fd4bd,
                      .call = 0x85b8ff};

const Theme* current = &lightTheme;

constexpr auto styleSheet = R"(
QMainWindow::separator { background: @border; width: 1px; height: 1px; }
QSplitter::handle { background: @border; }
QToolBar { border: none; border-bottom: 1px solid @border; padding: 3px 6px; spacing: 6px; background: @window; }
QStatusBar { border-top: 1px solid @border; color: @faint; }
QStatusBar::item { border: none; }
QStatusBar QLabel { color: @faint; }
QDockWidget::title { background: @window; padding: 5px 8px; }
QTabBar { qproperty-drawBase: 0; qproperty-expanding: 0; qproperty-elideMode: ElideNone; }
QTabBar::tab { padding: 6px 10px; border: none; border-bottom: 2px solid transparent; color: @faint; }
QTabBar::tab:selected { color: @text; border-bottom-color: @accent; }
QTabBar::tab:hover { color: @text; }
QTreeView, QListView, QPlainTextEdit, QTextBrowser { border: none; }
QTreeView { outline: none; }
QTreeView::item { padding: 1px 4px; border: none; }
QTreeView::indicator:unchecked { border: 1px solid @faint; width: 11px; height: 11px; }
QAbstractScrollArea::corner { background: @base; border: none; }
QTreeView::item:selected, QListView::item:selected { background: @selection; color: @text; }
QHeaderView::section { background: @base; color: @faint; border: none; border-bottom: 1px solid @border; padding: 3px 6px; }
QScrollBar { background: @base; border: none; }
QScrollBar:vertical { width: 10px; }
QScrollBar:horizontal { height: 10px; }
QScrollBar::handle { background: @border; border-radius: 3px; margin: 2px; min-width: 24px; min-height: 24px; }
QScrollBar::handle:hover { background: @faint; }
QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
QScrollBar::add-page, QScrollBar::sub-page { background: none; }
QToolTip { background: @base; color: @text; border: 1px solid @border; padding: 4px; }
QPushButton[primary="true"] { background: @accent; color: @base; border: none; border-radius: 4px; padding: 5px 18px; font-weight: bold; }
QPushButton[primary="true"]:disabled { background: @border; color: @faint; }
QLabel[faint="true"] { color: @faint; }
QWidget[banner="true"] { background: @banner; }
)";

QPalette paletteOf(const Theme& colors) {
    QPalette palette(colors.dark ? colors.window.lighter(125) : colors.base, colors.window);
    for (const auto role : {QPalette::Text, QPalette::WindowText, QPalette::ButtonText, QPalette::ToolTipText}) {
        palette.setColor(role, colors.text);
        palette.setColor(QPalette::Disabled, role, withAlpha(colors.faint, 160));
    }
    palette.setColor(QPalette::Base, colors.base);
    palette.setColor(QPalette::AlternateBase, colors.window);
    palette.setColor(QPalette::PlaceholderText, colors.faint);
    palette.setColor(QPalette::Highlight, colors.accent);
    palette.setColor(QPalette::HighlightedText, colors.base);
    palette.setColor(QPalette::Link, colors.accent);
    return palette;
}

bool isKeyword(std::string_view word, Syntax syntax) {
    static const std::unordered_set<std::string_view> python{
        "False", "None",   "True", "and",    "as",    "assert", "break", "class", "continue", "def",
        "elif",  "else",   "for",  "except", "from",  "if",     "in",    "is",    "import",   "lambda",
        "not",   "return", "or",   "pass",   "raise", "try",    "while", "with",  "yield",    "finally"};
    static const std::unordered_set<std::string_view> cuda{
        "asm",        "auto",           "bool",     "break",  "const",    "constexpr", "continue",   "double",
        "else",       "extern",         "false",    "float",  "for",      "if",        "int",        "long",
        "pragma",     "return",         "static",   "struct", "template", "true",      "typename",   "unsigned",
        "using",      "void",           "volatile", "while",  "char",     "short",     "__device__", "__global__",
        "__shared__", "__forceinline__"};
    if (syntax == Syntax::Assembly) {
        return word.starts_with('.');
    }
    return (syntax == Syntax::Python ? python : cuda).contains(word);
}

}  // namespace

const Theme& theme() {
    return *current;
}

void applyTheme(bool dark) {
    current = dark ? &darkTheme : &lightTheme;
    QString sheet = styleSheet;
    for (const auto& [name, color] : {std::pair{"@border", current->border},
                                      {"@window", current->window},
                                      {"@base", current->base},
                                      {"@text", current->text},
                                      {"@faint", current->faint},
                                      {"@accent", current->accent},
                                      {"@selection", withAlpha(current->accent, 50)},
                                      {"@banner", withAlpha(current->lit, 70)}}) {
        sheet.replace(name, color.name(QColor::HexArgb));
    }
    QApplication::setStyle("Fusion");
    QApplication::setPalette(paletteOf(*current));
    qApp->setStyleSheet(sheet);
}

QFont monoFont(int pixels) {
    QFont font("monospace");
    font.setStyleHint(QFont::Monospace);
    font.setPixelSize(pixels);
    return font;
}

QColor withAlpha(QColor color, int alpha) {
    color.setAlpha(alpha);
    return color;
}

QColor colorOf(const std::vector<Word>& words, std::size_t at, Syntax syntax) {
    switch (words[at].kind) {
        case WordKind::Number: return theme().number;
        case WordKind::String: return theme().string;
        case WordKind::Comment: return theme().faint;
        case WordKind::Symbol: return theme().text;
        case WordKind::Name: break;
    }
    if (isKeyword(words[at].text, syntax)) {
        return theme().keyword;
    }
    const bool called = at + 1 < words.size() && words[at + 1].text == "(";
    const bool opcode = syntax == Syntax::Assembly &&
                        (at == 0 || (at <= 3 && words[0].text == "@" && words[at - 1].kind == WordKind::Name));
    return called || opcode ? theme().call : theme().text;
}

}  // namespace tilescope::gui
