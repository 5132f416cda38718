#include <nlohmann/json.hpp>
#include <random>

#include "tests/formats/capture_property.h"

using Json = nlohmann::json;

extern "C" std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

namespace {

constexpr int deepestMutated = 32;

void collect(Json& json, std::vector<Json*>& nodes, int depth) {
    nodes.push_back(&json);
    if (json.is_structured() && depth < deepestMutated) {
        for (Json& child : json) {
            collect(child, nodes, depth + 1);
        }
    }
}

/// Changes one value, or drops or repeats one member.
void mutate(Json& document, std::minstd_rand& random) {
    static const Json edges = Json::parse(R"([0, 1, -1, 2, 64, 536870912, -536870912, 4294967296, 9007199254740992,
        18446744073709551615, 0.5, 1e-320, 1e14, 1e300, "nan", "inf", "", null, true, false, [], {}, [0], [0, 0]])");
    std::vector<Json*> nodes;
    collect(document, nodes, 0);
    Json& node = *nodes[random() % nodes.size()];
    const auto way = random() % 4;
    if (node.is_structured() && !node.empty() && way < 3) {
        const auto member = std::next(node.begin(), static_cast<std::ptrdiff_t>(random() % node.size()));
        if (node.is_array() && way == 0) {
            node.push_back(Json(*member));
        } else {
            node.erase(member);
        }
    } else if (node.is_string() && way < 3) {
        auto& text = node.get_ref<std::string&>();
        const std::size_t size = text.size();
        text.resize(size + 32);
        text.resize(LLVMFuzzerMutate(text.data(), size, text.size()));
    } else {
        node = way == 0 ? Json(*nodes[random() % nodes.size()]) : edges[random() % edges.size()];
    }
}

}  // namespace

/// Nearly every change of bytes breaks JSON, so three changes in four keep to its structure.
extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room, unsigned seed) {
    std::minstd_rand random(seed);
    const std::string_view bytes(data, size);
    const std::size_t end = std::min(bytes.find('\0'), size);
    Json document = Json::parse(bytes.substr(0, end), nullptr, false);
    if (document.is_object() && random() % 4 != 0) {
        mutate(document, random);
        const std::string changed =
            document.dump(-1, ' ', false, Json::error_handler_t::replace).append(bytes.substr(end));
        if (changed.size() <= room) {
            return changed.copy(data, room);
        }
    }
    return LLVMFuzzerMutate(data, size, room);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    tilescope::exerciseCapture({data, size});
    return 0;
}
