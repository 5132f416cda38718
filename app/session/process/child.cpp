#include "app/session/process/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>
#include <thread>

#include "core/launch/gpu.h"

namespace tilescope {
namespace {

constexpr int channelInChild = 3;
constexpr int stopCheckMilliseconds = 20;

std::vector<std::string> environmentOf(Command command) {
    if (const std::optional<std::string> gpus = gpusWithChosenFirst()) {
        command.variables.emplace("CUDA_VISIBLE_DEVICES", *gpus);
    }
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        const std::string text = *entry;
        if (!command.variables.contains(text.substr(0, text.find('=')))) {
            entries.push_back(text);
        }
    }
    for (const auto& [name, value] : command.variables) {
        entries.push_back(fmt::format("{}={}", name, value));
    }
    return entries;
}

std::vector<char*> pointersTo(std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
    return pointers;
}

[[noreturn]] void failToStart(const Command& command, int cause) {
    throw UsageError(fmt::format("cannot start {}: {}", command.words.front(), std::strerror(cause)));
}

std::array<Descriptor, 2> socketPair() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw std::system_error(errno, std::generic_category(), "could not create a socket");
    }
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Takes from the end of UTF-8 text the first bytes of a character whose last ones are still to come.
std::string takeSplitCharacter(std::string& text) {
    for (std::size_t length = 1; length <= std::min<std::size_t>(text.size(), 3); ++length) {
        const std::size_t announced = std::countl_one(static_cast<std::uint8_t>(text[text.size() - length]));
        if (announced != 1) {
            std::string split = announced > length ? text.substr(text.size() - length) : "";
            text.resize(text.size() - split.size());
            return split;
        }
    }
    return "";
}

/// Each recorded tensor is an open file, and a test suite has more of them than the usual soft limit.
void allowManyOpenFiles() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 65536));
    setrlimit(RLIMIT_NOFILE, &limit);
}

/// The child leads a process group, so that one signal ends whatever it has started.
Child::Ender spawn(Command command, int channel, int output) {
    command.variables["CUDA_LAUNCH_BLOCKING"] = "0";  // a launch that blocks could not be timed out
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel, channelInChild);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    std::vector<std::string> words = command.words;
    std::vector<std::string> environment = environmentOf(command);
    pid_t id = 0;
    const int cause = posix_spawnp(&id, words.front().c_str(), &actions, &attributes, pointersTo(words).data(),
                                   pointersTo(environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (cause != 0) {
        failToStart(command, cause);
    }
    return [id](bool /*wantsStatus*/) {
        int status = 0;
        kill(-id, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(id, &status, 0));
        return status;
    };
}

}  // namespace

void replaceProcess(const Command& command) {
    std::vector<std::string> words = command.words;
    std::vector<std::string> environment = environmentOf(command);
    execvpe(words.front().c_str(), pointersTo(words).data(), pointersTo(environment).data());
    failToStart(command, errno);
}

Child::Child(const Command& command, OutputHandler onOutput)
    : Child([&](int channel, int output) { return spawn(command, channel, output); }, std::move(onOutput)) {}

Child::Child(const std::function<Ender(int channel, int output)>& start, OutputHandler onOutput)
    : m_onOutput(std::move(onOutput)) {
    allowManyOpenFiles();
    auto [ours, theirs] = socketPair();
    std::array<Descriptor, 2> output;
    if (m_onOutput) {
        output = socketPair();
    }
    m_ender = start(theirs.get(), m_onOutput ? output[1].get() : STDERR_FILENO);
    m_channel.emplace(std::move(ours));
    m_output = std::move(output[0]);
}

Child::~Child() {
    end(false);
}

void Child::end(bool wantsStatus) {
    if (m_ender) {
        m_status = std::exchange(m_ender, {})(wantsStatus);
    }
}

/// Only what is there by now, so that a script which never stops printing is still heard on the channel.
void Child::forwardOutput() {
    int waiting = 0;
    ioctl(m_output.get(), FIONREAD, &waiting);
    std::string text(std::max(waiting, 1), '\0');
    const ssize_t count = recv(m_output.get(), text.data(), text.size(), MSG_DONTWAIT);
    if (count == 0) {
        m_output = Descriptor();
    } else if (count > 0) {
        text.resize(count);
        text.insert(0, m_splitCharacter);
        m_splitCharacter = takeSplitCharacter(text);
        m_onOutput(text);
    }
}

std::optional<Message> Child::receive(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
        std::array<pollfd, 2> watched{{{m_channel->descriptor(), POLLIN}, {m_output.get(), POLLIN}}};
        poll(watched.data(), watched.size(), stopCheckMilliseconds);
        // What it printed before a message is delivered before that message.
        if (watched[1].revents != 0) {
            forwardOutput();
        }
        if (watched[0].revents != 0) {
            return m_channel->receive();
        }
    }
    return std::nullopt;
}

bool Child::hasEnded() const {
    pollfd closing{m_channel->descriptor(), POLLRDHUP};
    return poll(&closing, 1, 0) > 0;
}

std::string Child::describeEnd() {
    end(true);
    if (WIFSIGNALED(m_status)) {
        return fmt::format("was killed by signal {} ({})", WTERMSIG(m_status), strsignal(WTERMSIG(m_status)));
    }
    return fmt::format("exited with status {}", WEXITSTATUS(m_status));
}

Channel& connectToParent() {
    static Channel& channel = *new Channel(Descriptor(channelInChild));  // other threads may send while we exit
    fcntl(channelInChild, F_SETFD, FD_CLOEXEC);
    // We are in the terminal's background, where using it, as getpass does, would stop us for good.
    std::signal(SIGTTIN, SIG_IGN);
    std::signal(SIGTTOU, SIG_IGN);
    std::ofstream("/proc/self/oom_score_adj") << 1000;  // when memory runs out, we go and not the window
    std::thread([] {
        pollfd closing{channelInChild, POLLRDHUP};
        TEMP_FAILURE_RETRY(poll(&closing, 1, -1));
        kill(-getpid(), SIGKILL);
        kill(getpid(), SIGKILL);  // a wrapper script may lead the group instead
    }).detach();
    return channel;
}

}  // namespace tilescope
