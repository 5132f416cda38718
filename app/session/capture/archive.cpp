#include "app/session/capture/archive.h"

#include <fmt/format.h>

#include <cstring>

#include "core/ir/diagnostic.h"

namespace tilescope::archive {
namespace {

constexpr std::size_t mostSpentBytes = 2ULL << 30;

}  // namespace

Blob Writer::store(const void* bytes, std::size_t length) {
    constexpr std::size_t alignment = 8;  // of the widest element
    m_data.append(-m_data.size() % alignment, '\0');
    const Blob blob{m_data.size(), length};
    m_data.append(static_cast<const char*>(bytes), length);
    return blob;
}

CaptureParts Writer::finish(Json document) const {
    document["files"] = m_files;
    CaptureParts parts{document.dump(-1, ' ', false, Json::error_handler_t::replace),
                       std::make_shared<SharedMemory>(std::ssize(m_data))};
    std::memcpy(parts.data->data(), m_data.data(), m_data.size());
    return parts;
}

Json Writer::write(const FileName& file) {
    const auto position = std::ranges::find(m_files, file.name) - m_files.begin();
    if (position == std::ssize(m_files)) {
        m_files.push_back(file.name);
    }
    return position;
}

/// Many passes change nothing, so a module with no text is the one before it.
Json Writer::write(const Module& module) {
    Json json{{"next_pass", module.nextPass}};
    Module timeless = module;
    timeless.nextPass = module.nextPass.empty() ? "" : "done";  // a source has limits of its own
    if (std::string text = printModule(timeless); text != m_lastModule) {
        json["text"] = m_lastModule = std::move(text);
    }
    return json;
}

Reader::Reader(const CaptureParts& parts)
    : m_document(Json::parse(parts.document, nullptr, false)), m_data(parts.data) {
    require(!m_document.is_discarded(), "its content is not JSON");
    std::vector<std::string> files;
    (*this)("files", files);
    std::ranges::transform(files, std::back_inserter(m_files), internFileName);
}

void Reader::require(bool condition, std::string_view what) const {
    if (!condition) {
        const std::string place = m_path.empty() ? "" : fmt::format("in {}: ", fmt::join(m_path, "."));
        throw BadCapture(fmt::format("is damaged: {}{}", place, what));
    }
}

void Reader::spend(std::size_t bytes) {
    if (m_spent += bytes; m_spent > mostSpentBytes) {
        throw BadCapture(fmt::format("would take more than the limit of {} GiB to open", mostSpentBytes >> 30));
    }
}

std::string_view Reader::bytesOf(const Blob& blob) {
    require(std::cmp_less_equal(blob.offset + blob.length, m_data->size()), "an array lies outside the data");
    spend(blob.length);
    return {reinterpret_cast<const char*>(m_data->data()) + blob.offset, blob.length};
}

void Reader::read(const Json& json, bool& value) {
    require(json.is_boolean(), "expected true or false");
    value = json.get<bool>();
}

void Reader::read(const Json& json, std::string& text) {
    require(json.is_string(), "expected a string");
    text = json.get<std::string>();
}

void Reader::read(const Json& json, FileName& file) {
    require(json.is_number_unsigned() && json.get<std::size_t>() < m_files.size(), "expected the number of a file");
    file.name = m_files[json.get<std::size_t>()];
}

void Reader::read(const Json& json, Module& module) {
    const Json* outer = std::exchange(m_current, &json);
    std::optional<std::string> text;
    (*this)("text", text);
    if (text) {
        try {
            m_lastModule = parseModule(*text);
        } catch (const CompileError& error) {
            require(false, error.what());
        }
        m_lastModuleBytes = text->size();
    }
    require(m_lastModule.has_value(), "the first snapshot has no text");
    spend(m_lastModuleBytes);
    module = *m_lastModule;
    (*this)("next_pass", module.nextPass);
    m_current = outer;
}

double Reader::readNumber(const Json& json) const {
    if (json.is_string() && (json == "nan" || json == "-nan" || json == "inf" || json == "-inf")) {
        return std::stod(json.get<std::string>());
    }
    require(json.is_number(), "expected a number");
    return json.get<double>();
}

}  // namespace tilescope::archive
