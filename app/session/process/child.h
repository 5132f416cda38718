#pragma once

#include <map>

#include "app/session/process/channel.h"

namespace tilescope {

struct Command {
    std::vector<std::string> words;
    std::map<std::string, std::string> variables;  // added to this process's environment

    bool operator==(const Command&) const = default;
};

/// Becomes that program. Throws a UsageError if it cannot be started.
[[noreturn]] void replaceProcess(const Command& command);

/// A process with a channel to this one. It and its own children are killed when this object ends.
class Child {
public:
    using OutputHandler = std::function<void(std::string_view)>;  // gets whole UTF-8 characters

    /// Without a handler, its output goes to our standard error. Throws a UsageError if it cannot be started.
    explicit Child(const Command& command, OutputHandler onOutput = {});

    /// Kills a process and its group. Returns its wait status, if that is wanted.
    using Ender = std::function<int(bool wantsStatus)>;

    /// For a process that another one forks: `start` passes on the child's ends of the channel and of its output.
    Child(const std::function<Ender(int channel, int output)>& start, OutputHandler onOutput);

    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    /// Only for a child that was given a handler at its start.
    void redirectOutput(OutputHandler onOutput) { m_onOutput = std::move(onOutput); }

    void send(const Message& message) { m_channel->send(message); }

    /// Waits for the next message. Nothing if the child has ended or `stop` is requested.
    std::optional<Message> receive(const std::stop_token& stop = {});

    bool hasEnded() const;

    /// Ends it if need be. "was killed by signal 11 (Segmentation fault)" or "exited with status 3".
    std::string describeEnd();

private:
    void forwardOutput();
    void end(bool wantsStatus);

    Ender m_ender;  // empty once it has ended
    int m_status = 0;
    std::optional<Channel> m_channel;
    Descriptor m_output;
    OutputHandler m_onOutput;
    std::string m_splitCharacter;
};

/// In a Child: the channel to the parent. From now on this process dies with its parent, even within a hung kernel.
Channel& connectToParent();

}  // namespace tilescope
