#pragma once

#include "app/gui/model/runs.h"
#include "app/session/second_opinion/second_opinion.h"

namespace tilescope::gui {

/// Asks the installed TileLang for its opinion of the workspace's build. The result lasts as long as that build.
class Comparing : public QObject {
    Q_OBJECT

public:
    struct Outcome {
        std::shared_ptr<const SecondOpinion> opinion;
        ForeignStepsRef steps;
        Code ourCuda;
        Code theirCuda;
        std::vector<Runs::Output> outputs;  // those of both that have wrong elements
        std::optional<Diagnostic> error;    // why there is no opinion
        bool cancelled = false;
    };

    explicit Comparing(Workspace& workspace);

    void start();
    void cancel();

    bool isRunning() const;
    const std::string& stage() const { return m_stage; }
    const Outcome& outcome() const { return m_outcome; }

signals:
    void changed();
    void progressed();

private:
    void showStored();
    void restart(std::function<std::shared_ptr<const SecondOpinion>(const JobContext&)> getOpinion);
    void setOutcome(Outcome outcome);

    Workspace& m_workspace;
    std::string m_stage;
    Outcome m_outcome;
};

}  // namespace tilescope::gui
