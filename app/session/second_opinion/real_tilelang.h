#pragma once

// The Python process in which the installed TileLang compiles one kernel and runs it.
// resources/python/_tilescope/real is the other end.

#include "app/session/process/child.h"
#include "app/session/second_opinion/second_opinion.h"
#include "app/session/verify/inputs.h"

namespace tilescope {

/// Ends TileLang's part. Its process is of no use afterwards.
struct TileLangFailure {
    Standing standing;
    Diagnostic diagnostic;
};

/// Its functions throw a TileLangFailure, or Cancelled.
class RealTileLang {
public:
    /// Starts the script.
    RealTileLang(const LoadRequest& request, const Module& source, const std::string& identity, double limitSeconds,
                 const Job& job);

    /// Fills in TileLang's name, passes and CUDA as they come. Returns whether the kernel can run here.
    /// Throws a UsageError if there is no usable TileLang.
    bool compile(SecondOpinion& opinion);

    bool runsOnGpu() const { return m_runsOnGpu; }

    /// What the whole launch plan leaves of `start`.
    CallState run(const CallState& start);

    Timing time(const HostArguments& arguments);

private:
    void findKernel(SecondOpinion& opinion);
    Json call(const HostArguments& arguments, bool timed);

    /// Passes on messages until `take` returns true. `doing` completes "TileLang crashed while".
    void follow(const std::function<std::string()>& doing, Standing onError,
                const std::function<bool(const std::string& type, const Json& body)>& take);
    [[noreturn]] void giveUp(Standing standing, std::string kind, std::string message, std::vector<Note> notes = {});

    const Module& m_source;
    double m_limitSeconds;
    const Job& m_job;
    std::string m_output;  // the end of what it has printed during the current step
    Child m_python;
    bool m_runsOnGpu = false;
};

}  // namespace tilescope
