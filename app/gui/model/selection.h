#pragma once

#include <QObject>

#include "app/gui/model/build.h"
#include "app/gui/model/foreign_steps.h"

namespace tilescope::gui {

/// What the user has picked. Any part may be unset.
struct Focus {
    SourceSpan span;              // its file and line
    std::uint32_t statement = 0;  // narrows the line to one statement's ancestors and descendants
    int cudaLine = 0;             // narrows the PTX and SASS further
    std::string buffer;           // or the name of a loop's tile
    std::optional<Shape> element;
    std::optional<std::int64_t> thread;

    bool picksElementOf(const std::string& name, const Shape& shape) const;
};

/// The one selection that links all panels. It outlives builds and steps between snapshots.
class Selection : public QObject {
    Q_OBJECT

public:
    void setBuild(BuildRef build);

    const Focus& focus() const { return m_focus; }

    /// `picker` is the panel where it was picked, which should not scroll.
    void select(Focus focus, const QObject* picker = nullptr);
    const QObject* picker() const { return m_picker; }

    /// Whether a statement is what the focus became, or what it came from.
    bool lights(const Origin& origin) const;

    int snapshot() const { return m_snapshot; }
    void setSnapshot(int snapshot);

    /// Goes to that pass, now or once a build has it.
    void seekPass(std::string_view pass);

    /// Goes to the next snapshot in `direction` that differs from the one before it.
    void step(int direction);

    /// TileLang's passes take the place of ours in the stepper while one of them is chosen. -1 is none.
    void setForeignSteps(ForeignStepsRef steps);
    const ForeignStepsRef& foreignSteps() const { return m_foreignSteps; }
    void setForeignStep(int step);
    int foreignStep() const { return m_foreignStep; }

signals:
    void focusChanged();
    void snapshotChanged();

private:
    BuildRef m_build;
    Focus m_focus;
    const QObject* m_picker = nullptr;
    int m_statementLine = 0;
    std::vector<bool> m_relatives;
    ForeignStepsRef m_foreignSteps;
    int m_foreignStep = -1;
    int m_snapshot = 0;
    std::string m_pass;  // the last one asked for, to come back to once an error is mended
};

}  // namespace tilescope::gui
