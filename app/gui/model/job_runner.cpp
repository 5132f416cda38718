#include "app/gui/model/job_runner.h"

#include <utility>

namespace tilescope::gui {

Job JobContext::reportingTo(std::function<void(const Progress&)> onProgress) const {
    return {stop, [post = post, onProgress = std::move(onProgress)](const Progress& progress) {
                post([onProgress, progress] { onProgress(progress); });
            }};
}

JobRunner::JobRunner() {
    constexpr int mostJobs = 16;  // they mostly wait for child processes, so there may be more of them than cores
    m_threads.setMaxThreadCount(mostJobs);
}

JobRunner::~JobRunner() {
    for (auto& [tag, source] : m_running) {
        source.request_stop();
    }
    m_threads.waitForDone();
}

void JobRunner::cancel(const std::string& tag) {
    if (const auto running = m_running.extract(tag)) {
        running.mapped().request_stop();
        emit activityChanged();
    }
}

void JobRunner::start(const std::string& tag, std::function<std::function<void()>(const JobContext&)> work,
                      Failed failed) {
    std::stop_source& source = m_running[tag];
    std::exchange(source, {}).request_stop();
    if (!failed) {
        failed = [this](const Diagnostic& error) { emit this->failed(error); };
    }

    JobContext job{.stop = source.get_token()};
    job.post = [this, stop = job.stop](std::function<void()> function) {
        QMetaObject::invokeMethod(this, [stop, function = std::move(function)] {
            if (!stop.stop_requested()) {
                function();
            }
        });
    };
    m_threads.start([this, tag, job, work = std::move(work), failed = std::move(failed)] {
        std::function<void()> finish;
        try {
            if (!job.stop.stop_requested()) {
                finish = work(job);
            }
        } catch (const CompileError& error) {
            finish = [failed, diagnostic = error.diagnostic()] { failed(diagnostic); };
        } catch (const UsageError& error) {
            finish = [failed, diagnostic = Diagnostic{"usage", {}, error.what()}] { failed(diagnostic); };
        } catch (const std::exception& error) {
            finish = [failed, diagnostic = Diagnostic{"internal", {}, error.what()}] { failed(diagnostic); };
        }
        job.post([this, tag, finish = std::move(finish)] {
            m_running.erase(tag);
            finish();
            emit activityChanged();
        });
    });
    emit activityChanged();
}

}  // namespace tilescope::gui
