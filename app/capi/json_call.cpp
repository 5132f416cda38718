#include "app/capi/json_call.h"

#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

using nlohmann::json;

json spanAsJson(const SourceSpan& span) {
    return json::array({span.file, span.line, span.column, span.endLine});
}

json errorAsJson(const Diagnostic& diagnostic) {
    json notes = json::array();
    for (const Note& note : diagnostic.notes) {
        notes.push_back(json::array({spanAsJson(note.span), note.message}));
    }
    return {{"kind", diagnostic.kind},
            {"span", spanAsJson(diagnostic.span)},
            {"message", diagnostic.message},
            {"notes", std::move(notes)}};
}

}  // namespace

const char* respond(const std::function<json()>& answer) {
    json response = json::object();
    try {
        json result = answer();
        response["result"] = std::move(result);
    } catch (const CompileError& error) {
        response["error"] = errorAsJson(error.diagnostic());
    } catch (const std::exception& error) {
        response["error"] = errorAsJson({.kind = "internal", .message = error.what()});
    }
    thread_local std::string text;
    text = response.dump(-1, ' ', false, json::error_handler_t::replace);
    return text.c_str();
}

const char* respond(const char* request, const std::function<json(const json&)>& answer) {
    return respond([&] { return answer(json::parse(request)); });
}

}  // namespace tilescope
