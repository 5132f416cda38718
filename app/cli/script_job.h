#pragma once

#include "app/cli/common_options.h"
#include "app/cli/progress.h"
#include "app/session/process/deadline.h"

namespace tilescope {

/// The job of one run of the script. It shows on the terminal, and --script-limit stops it.
class ScriptJob : public Job {
public:
    explicit ScriptJob(const CommonOptions& options) : Job(terminalJob()) {
        if (options.scriptSeconds > 0) {
            stop = m_deadline.emplace(options.scriptSeconds).token();
        }
    }

private:
    std::optional<Deadline> m_deadline;
};

}  // namespace tilescope
