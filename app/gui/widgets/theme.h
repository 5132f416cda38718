#pragma once

#include <QColor>
#include <QFont>

#include "app/session/analysis/words.h"

namespace tilescope::gui {

struct Theme {
    bool dark = false;
    QColor window, base, text, faint, border, accent;
    QColor lit;  // behind whatever the selection lights
    QColor removed, added, moved;
    QColor error, warning, success;
    QColor keyword, number, string, call;
};

const Theme& theme();

/// Restyles the application. Widgets hear of it through QEvent::PaletteChange.
void applyTheme(bool dark);

QFont monoFont(int pixels = 12);
QColor withAlpha(QColor color, int alpha);

/// The colour of words[at].
QColor colorOf(const std::vector<Word>& words, std::size_t at, Syntax syntax);

}  // namespace tilescope::gui
