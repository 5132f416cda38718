#include "app/capi/json_call.h"

#include <charconv>

#include "core/ir/diagnostic.h"

namespace tilescope {

const char* respond(const std::function<Json()>& answer) {
    Json response = Json::object();
    try {
        Json result = answer();
        response["result"] = std::move(result);
    } catch (const CompileError& error) {
        response["error"] = error.diagnostic();
    } catch (const std::exception& error) {
        response["error"] = Diagnostic{.kind = "internal", .message = error.what()};
    }
    thread_local std::string text;
    text = response.dump(-1, ' ', false, Json::error_handler_t::replace);
    return text.c_str();
}

const char* respond(const char* request, const std::function<Json(const Json&)>& answer) {
    return respond([&] { return answer(Json::parse(request)); });
}

double readFloat(const Json& text) {
    const auto& digits = text.get_ref<const std::string&>();
    double number = 0;
    ensure(std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc(), "it is a float");
    return number;
}

}  // namespace tilescope
