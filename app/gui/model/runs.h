#pragma once

#include "app/gui/model/workspace.h"
#include "app/session/analysis/grid.h"
#include "app/session/verify/check.h"
#include "app/session/verify/verify.h"

namespace tilescope::gui {

/// Verifies and checks the workspace's build, one run at a time. Results last as long as that build.
class Runs : public QObject {
    Q_OBJECT

public:
    /// One written tensor against one reference.
    struct Output {
        std::string title;
        std::shared_ptr<const Comparison> comparison;
        Grid errors;
    };

    struct Outcome {
        std::shared_ptr<const Verdict> verdict;
        std::vector<Output> outputs;
        std::set<std::string> unmapped;  // outputs that were too large for a capture
        std::optional<CheckReport> check;
        std::vector<Diagnostic> diagnostics;  // of both, and why a run could not start
        bool cancelled = false;
        bool verdictIsStored = false;  // in a capture, and not made here
        bool checkIsStored = false;
    };

    explicit Runs(Workspace& workspace);

    /// `FILE:FUNCTION` and `NAME=FILE.npy`, separated by commas. Relative paths start at the open file's folder.
    void setReferences(const QString& references) { m_references = references; }

    bool canStart() const;
    void verify();
    void check();
    void cancel();

    bool isRunning() const;
    const Progress& progress() const { return m_progress; }
    const Outcome& outcome() const { return m_outcome; }

signals:
    void changed();
    void progressed();

private:
    Job follow(const JobContext& job);
    void addDiagnostic(const Diagnostic& diagnostic);
    void showStored();
    void takeReport(const std::shared_ptr<const CheckReport>& report);
    void announce();

    Workspace& m_workspace;
    QString m_references;
    Progress m_progress;
    Outcome m_outcome;
};

}  // namespace tilescope::gui
