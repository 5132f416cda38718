#pragma once

#include "app/gui/model/workspace.h"
#include "app/session/verify/debug.h"

namespace tilescope::gui {

/// Steps through the current snapshot on the simulator. A stop or a history lasts as long as that snapshot is current.
class Debugging : public QObject {
    Q_OBJECT

public:
    struct Break {
        Origin place;       // with no id, a whole source line
        QString condition;  // see parseCondition
    };

    explicit Debugging(Workspace& workspace);

    const std::vector<Break>& breaks() const { return m_breaks; }
    void toggleBreak(const Origin& place);
    void setCondition(std::size_t index, const QString& condition);

    /// The statement of the current snapshot that a break set on a statement of any snapshot stands for, or 0.
    std::uint32_t statementFor(const Break& stop) const;

    void run(DebugCommand command);
    void goTo(const DebugPosition& position);
    void cancel();

    /// Finds how the selected element of a tensor argument got its value.
    bool canTraceSelection() const;
    void traceSelection();
    void expand(std::size_t entry);

    bool isRunning() const;
    const DebugPosition& position() const { return m_position; }
    const std::shared_ptr<const DebugStop>& stop() const { return m_stop; }  // null before the first
    const std::vector<HistoryEntry>& history() const { return m_history; }
    const std::string& remark() const { return m_remark; }  // why the last request did not move

signals:
    void breaksChanged();
    void changed();
    void historyChanged();

private:
    template <typename Work, typename Done>
    void start(Work work, Done done);
    void request(DebugCommand command, const DebugPosition& from);
    void forget();

    Workspace& m_workspace;
    std::vector<Break> m_breaks;
    DebugPosition m_position;
    std::shared_ptr<const DebugStop> m_stop;
    std::vector<HistoryEntry> m_history;
    std::string m_remark;
    std::optional<Evidence> m_inputs;  // kept from step to step, since making large random ones takes seconds
};

/// Any of `block=1,0`, `warp=2` and one `NAME=3`, separated by blanks. Nothing if the text is anything else.
std::optional<Breakpoint> parseCondition(const QString& condition);

}  // namespace tilescope::gui
