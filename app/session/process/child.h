#pragma once

#include <sys/types.h>

#include <map>

#include "app/session/process/channel.h"

namespace tilescope {

struct Command {
    std::vector<std::string> words;
    std::map<std::string, std::string> variables;  // added to this process's environment
};

/// Becomes that program. Throws a UsageError if it cannot be started.
[[noreturn]] void replaceProcess(const Command& command);

/// A process with a channel to this one. It and its own children are killed when this object ends.
class Child {
public:
    using OutputHandler = std::function<void(std::string_view)>;

    /// Without a handler, its output goes to our standard error. Throws a UsageError if it cannot be started.
    explicit Child(const Command& command, OutputHandler onOutput = {});
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    void send(const Message& message) { m_channel->send(message); }

    /// Waits for the next message. Nothing if the child has ended or `stop` is requested.
    std::optional<Message> receive(const std::stop_token& stop = {});

    /// Ends it if need be. "was killed by signal 11 (Segmentation fault)" or "exited with status 3".
    std::string describeEnd();

private:
    bool forwardOutput();
    void end();

    pid_t m_id = 0;
    int m_status = 0;
    std::optional<Channel> m_channel;
    Descriptor m_output;
    OutputHandler m_onOutput;
};

/// In a Child: the channel to the parent. From now on this process dies with its parent, even within a hung kernel.
Channel& connectToParent();

}  // namespace tilescope
