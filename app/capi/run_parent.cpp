// What a script's Python and the Tilescope that started it say to one another.
// resources/python/_tilescope/parent.py is the other end.

#include <unistd.h>

#include <cstring>

#include "app/capi/json_call.h"
#include "app/session/load/script.h"
#include "app/session/process/child.h"
#include "app/session/runtime/script_process.h"
#include "codegen/cuda/nvrtc.h"

namespace tilescope {

extern "C" {

const char* tilescope_parent_connect() {
    return respond([] {
        scriptProcess() = ScriptProcess::fromEnvironment();  // a fork of the warm Python has settings of its own
        scriptProcess().parent = &connectToParent();
        scriptProcess().mode = ScriptMode::Trace;
        return Json();
    });
}

const char* tilescope_parent_execute_calls() {
    return respond([] {
        scriptProcess().mode = ScriptMode::Record;
        return Json();
    });
}

/// For a process that the script has forked, whose messages would mix with the script's.
const char* tilescope_parent_disconnect() {
    return respond([] {
        if (const Channel* channel = std::exchange(scriptProcess().parent, nullptr)) {
            close(channel->descriptor());
        }
        scriptProcess().mode = ScriptMode::Run;
        return Json();
    });
}

/// The tensors of the message stay mapped until the next one, and "memories" has their addresses.
const char* tilescope_parent_receive() {
    return respond([] {
        static Message latest;
        latest = scriptProcess().parent->receive().value();
        Json body = latest.body;
        for (const auto& memory : latest.memories) {
            body["memories"].push_back(reinterpret_cast<std::uintptr_t>(memory->data()));
        }
        if (!latest.sockets.empty()) {
            body["sockets"] = latest.sockets;
        }
        return body;
    });
}

/// With `data`, the message's "tensor" is the dtype and shape of those contiguous elements, which are sent along.
const char* tilescope_parent_send(const char* bodyJson, const void* data) {
    return respond(bodyJson, [&](const Json& body) {
        Message message{body};
        if (data != nullptr) {
            const Json& described = body.at("tensor");
            const DType type = dtypeNamed(described.at("dtype").get<std::string>()).value();
            const HostTensor tensor = HostTensor::allocate(type, described.at("shape"));
            std::memcpy(tensor.memory->data(), data, spannedBytes(tensor.ref()));
            message.body["tensor"] = message.attach(tensor);
        }
        scriptProcess().parent->send(message);
        return Json();
    });
}

const char* tilescope_notebook_text(const char* file) {
    return respond([&] {
        try {
            return Json(sourceTextOf(file));
        } catch (const UsageError& error) {
            fail("syntax", {}, "{}", error.what());
        }
    });
}

const char* tilescope_add_site_packages(const char* folder) {
    return respond([&] {
        addNvrtcSearchPath(folder);
        return Json();
    });
}

}  // extern "C"

}  // namespace tilescope
