#pragma once

// Messages between Tilescope's processes.

#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "app/session/settings.h"
#include "core/compare/host_tensor.h"
#include "core/ir/diagnostic.h"

namespace tilescope {

using Json = nlohmann::json;

/// Owns a file descriptor.
class Descriptor {
public:
    explicit Descriptor(int value = -1) : m_value(value) {}
    Descriptor(Descriptor&& other) noexcept : m_value(std::exchange(other.m_value, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept;
    ~Descriptor();

    int get() const { return m_value; }

private:
    int m_value;
};

/// JSON, with the memory of the tensors that it mentions. That memory is shared, not copied.
struct Message {
    Json body;
    std::vector<std::shared_ptr<SharedMemory>> memories;
    std::vector<int> sockets;  // the receiver gets its own, and has to close them

    // These give what stands for a value in `body`, and back.
    Json attach(const HostTensor& tensor);
    Json attach(const HostArguments& arguments);
    HostTensor tensorAt(const Json& attached) const;
    HostArguments argumentsAt(const Json& attached) const;
};

/// One end of a Unix socket. Any thread may send.
class Channel {
public:
    explicit Channel(Descriptor socket) : m_socket(std::move(socket)) {}

    /// Does nothing once the other end has closed, which receive() then tells.
    void send(const Message& message);

    /// Waits. Nothing once the other end has closed.
    std::optional<Message> receive();

    int descriptor() const { return m_socket.get(); }

private:
    Descriptor m_socket;
    std::mutex m_sending;
};

// A span is [file, line, column, end line], and a note [span, message].
void to_json(Json& json, const SourceSpan& span);
void from_json(const Json& json, SourceSpan& span);
void to_json(Json& json, const Diagnostic& diagnostic);
void from_json(const Json& json, Diagnostic& diagnostic);
void to_json(Json& json, const Settings& settings);
void from_json(const Json& json, Settings& settings);

}  // namespace tilescope
