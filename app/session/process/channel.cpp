#include "app/session/process/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace tilescope {
namespace {

constexpr std::size_t mostDescriptors = 253;  // the kernel's limit for one message

struct Sizes {
    std::uint64_t bodyBytes = 0;
    std::uint64_t sockets = 0;  // the first descriptors; the others are memories
};

/// A message is its sizes, which carry the descriptors along, and then its body as MessagePack.
struct Header {
    Sizes sizes;
    iovec part{&sizes, sizeof sizes};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(mostDescriptors * sizeof(int))> control{};
    msghdr envelope{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};

    void enclose(const std::vector<int>& descriptors) {
        if (descriptors.size() > mostDescriptors) {
            fail("limit", {}, "the call has {} separate tensors, and the limit is {}", descriptors.size(),
                 mostDescriptors);
        }
        const std::size_t bytes = descriptors.size() * sizeof(int);
        cmsghdr* rights = CMSG_FIRSTHDR(&envelope);
        *rights = {.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        std::ranges::copy(descriptors, reinterpret_cast<int*>(CMSG_DATA(rights)));
        envelope.msg_controllen = descriptors.empty() ? 0 : CMSG_SPACE(bytes);
    }

    std::span<const int> enclosed() const {
        ensure((envelope.msg_flags & MSG_CTRUNC) == 0, "the limit on open files leaves room for the tensors");
        const cmsghdr* rights = CMSG_FIRSTHDR(&envelope);
        if (rights == nullptr) {
            return {};
        }
        return {reinterpret_cast<const int*>(CMSG_DATA(rights)), (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)};
    }
};

/// Repeats `step`, a send or a receive, until all the bytes have gone through. False if the other end has closed.
template <typename Step>
bool transfer(std::span<std::uint8_t> bytes, const Step& step) {
    while (!bytes.empty()) {
        const ssize_t count = TEMP_FAILURE_RETRY(step(bytes));
        if (count <= 0) {
            return false;
        }
        bytes = bytes.subspan(count);
    }
    return true;
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
    std::swap(m_value, other.m_value);
    return *this;
}

Descriptor::~Descriptor() {
    if (m_value >= 0) {
        close(m_value);
    }
}

Json Message::attach(const HostTensor& tensor) {
    const auto slot = std::ranges::find(memories, tensor.memory) - memories.begin();
    if (tensor.memory && slot == std::ssize(memories)) {
        memories.push_back(tensor.memory);
    }
    return {{"memory", tensor.memory ? slot : -1},
            {"offset", tensor.offset},
            {"dtype", nameOf(tensor.type)},
            {"shape", tensor.shape},
            {"strides", tensor.strides}};
}

Json Message::attach(const HostArguments& arguments) {
    Json attached = Json::array();
    for (const HostArgument& argument : arguments) {
        if (const auto* tensor = std::get_if<HostTensor>(&argument)) {
            attached.push_back(attach(*tensor));
        } else if (const auto* integer = std::get_if<std::int64_t>(&argument)) {
            attached.push_back(*integer);
        } else {
            attached.push_back(std::get<double>(argument));
        }
    }
    return attached;
}

HostTensor Message::tensorAt(const Json& attached) const {
    const int slot = attached.at("memory");
    const DType type = dtypeNamed(attached.at("dtype").get<std::string>()).value();
    return {slot < 0 ? nullptr : memories.at(slot), attached.at("offset"), type, attached.at("shape"),
            attached.at("strides")};
}

HostArguments Message::argumentsAt(const Json& attached) const {
    HostArguments arguments;
    for (const Json& argument : attached) {
        if (argument.is_object()) {
            arguments.emplace_back(tensorAt(argument));
        } else if (argument.is_number_integer()) {
            arguments.emplace_back(argument.get<std::int64_t>());
        } else {
            arguments.emplace_back(argument.get<double>());
        }
    }
    return arguments;
}

void Channel::send(const Message& message) {
    std::vector<std::uint8_t> body = Json::to_msgpack(message.body);
    std::vector<int> descriptors = message.sockets;
    std::ranges::transform(message.memories, std::back_inserter(descriptors), &SharedMemory::descriptor);
    Header header{.sizes = {body.size(), message.sockets.size()}};
    header.enclose(descriptors);
    const std::scoped_lock lock(m_sending);
    if (TEMP_FAILURE_RETRY(sendmsg(descriptor(), &header.envelope, MSG_NOSIGNAL)) > 0) {
        transfer(body, [&](auto rest) { return ::send(descriptor(), rest.data(), rest.size(), MSG_NOSIGNAL); });
    }
}

std::optional<Message> Channel::receive() {
    Header header;
    if (TEMP_FAILURE_RETRY(recvmsg(descriptor(), &header.envelope, MSG_CMSG_CLOEXEC)) != sizeof header.sizes) {
        return std::nullopt;
    }
    Message message;
    for (const int enclosed : header.enclosed()) {
        if (message.sockets.size() < header.sizes.sockets) {
            message.sockets.push_back(enclosed);
        } else {
            message.memories.push_back(std::make_shared<SharedMemory>(SharedMemory::Descriptor{enclosed}));
        }
    }
    std::vector<std::uint8_t> body(header.sizes.bodyBytes);
    if (!transfer(body, [&](auto rest) { return recv(descriptor(), rest.data(), rest.size(), 0); })) {
        return std::nullopt;
    }
    message.body = Json::from_msgpack(body);
    return message;
}

void to_json(Json& json, const SourceSpan& span) {
    json = Json::array({span.file, span.line, span.column, span.endLine});
}

void from_json(const Json& json, SourceSpan& span) {
    span = {internFileName(json.at(0).get<std::string>()), json.at(1), json.at(2), json.at(3)};
}

void to_json(Json& json, const Diagnostic& diagnostic) {
    json = {{"kind", diagnostic.kind},
            {"span", diagnostic.span},
            {"message", diagnostic.message},
            {"notes", Json::array()},
            {"warning", diagnostic.severity == Severity::Warning}};
    for (const Note& note : diagnostic.notes) {
        json["notes"].push_back(Json::array({note.span, note.message}));
    }
}

void from_json(const Json& json, Diagnostic& diagnostic) {
    diagnostic = {.kind = json.at("kind"),
                  .span = json.at("span"),
                  .message = json.at("message"),
                  .severity = json.value("warning", false) ? Severity::Warning : Severity::Error};
    for (const Json& note : json.at("notes")) {
        diagnostic.notes.push_back({note.at(0), note.at(1)});
    }
}

void to_json(Json& json, const Settings& settings) {
    json = {{"device", settings.device},
            {"arch", settings.arch ? targetOf(*settings.arch).name : ""},
            {"disabled_passes", settings.disabledPasses},
            {"seed", settings.seed},
            {"timeout", settings.timeoutSeconds},
            {"budget", settings.budgetSeconds}};
}

void from_json(const Json& json, Settings& settings) {
    settings = {.device = json.at("device"),
                .arch = archNamed(json.at("arch").get<std::string>()),
                .disabledPasses = json.at("disabled_passes"),
                .seed = json.at("seed"),
                .timeoutSeconds = json.at("timeout"),
                .budgetSeconds = json.at("budget")};
}

}  // namespace tilescope
