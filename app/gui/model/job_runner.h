#pragma once

#include <QObject>
#include <QThreadPool>
#include <functional>
#include <map>
#include <stop_token>

#include "app/session/settings.h"
#include "core/ir/diagnostic.h"

namespace tilescope::gui {

/// What a job may use while it runs.
struct JobContext {
    std::stop_token stop;

    /// Runs a function on the UI thread, unless the job has been cancelled or replaced by then.
    std::function<void(std::function<void()>)> post;

    /// For the session's functions. `onProgress` is called on the UI thread.
    Job reportingTo(std::function<void(const Progress&)> onProgress) const;
};

/// Runs slow work off the UI thread. Of the jobs with one tag, only the newest is ever heard from.
class JobRunner : public QObject {
    Q_OBJECT

public:
    using Failed = std::function<void(const Diagnostic&)>;

    JobRunner();
    ~JobRunner() override;

    /// `work` captures values, never widgets. `done` gets its result on the UI thread, and `failed` what it threw.
    template <typename Work, typename Done>
    void restart(const std::string& tag, Work work, Done done, Failed failed = {}) {
        start(
            tag,
            [work = std::move(work), done = std::move(done)](const JobContext& job) -> std::function<void()> {
                return [done, result = work(job)]() mutable { done(std::move(result)); };
            },
            std::move(failed));
    }

    void cancel(const std::string& tag);
    bool isRunning(const std::string& tag) const { return m_running.contains(tag); }
    bool isIdle() const { return m_running.empty(); }

signals:
    void activityChanged();

    /// A job with no handler of its own threw.
    void failed(const tilescope::Diagnostic& error);

private:
    void start(const std::string& tag, std::function<std::function<void()>(const JobContext&)> work, Failed failed);

    QThreadPool m_threads;
    std::map<std::string, std::stop_source> m_running;
};

}  // namespace tilescope::gui
