#pragma once

// Values to JSON and back. A struct lists its members once, in a function `fields(archive, value)` that serves both
// directions. nlohmann's own conversions would do that too, but they accept any number for any integer or enum.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "app/session/capture/container.h"
#include "core/ir/text.h"

namespace tilescope::archive {

using Json = nlohmann::json;

/// Where some bytes lie in the data.
struct Blob {
    std::size_t offset = 0;
    std::size_t length = 0;
};

/// A file of a span. The document lists each name once.
struct FileName {
    std::string_view& name;
};

/// An enum is stored by name: specialise this with them all, in order.
template <typename Enum>
extern const std::vector<std::string_view> namesOf;

template <typename T>
concept Nullable = requires(T value) { *value; };

template <typename T>
concept Mapping = requires { typename T::mapped_type; };

class Writer {
public:
    static constexpr bool reading = false;

    template <typename T>
    void operator()(const char* name, const T& value) {
        if (Json json = write(value); !json.is_null()) {
            (*m_current)[name] = std::move(json);
        }
    }

    /// The whole struct as one array, for those that come in thousands.
    template <typename... Ts>
    void row(const Ts&... values) {
        (m_current->push_back(write(values)), ...);
    }

    void require(bool /*condition*/, std::string_view /*what*/) const {}

    Blob store(const void* bytes, std::size_t length);
    CaptureParts finish(Json document) const;

    static Json write(const std::string& text) { return text; }
    Json write(const FileName& file);
    Json write(const Module& module);

    template <typename T>
    Json write(const T& value) {
        if constexpr (std::is_integral_v<T>) {
            return value;
        } else if constexpr (std::is_floating_point_v<T>) {
            return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));  // JSON has no NaN
        } else if constexpr (std::is_enum_v<T>) {
            return namesOf<T>.at(static_cast<std::size_t>(value));
        } else if constexpr (Nullable<T>) {
            return value ? write(*value) : Json();
        } else if constexpr (std::ranges::range<T>) {
            Json list = Json::array();
            for (const auto& item : value) {
                list.push_back(write(item));
            }
            return list;
        } else {
            Json json;
            Json* outer = std::exchange(m_current, &json);
            fields(*this, const_cast<T&>(value));
            m_current = outer;
            return json;
        }
    }

    template <typename Key, typename Value>
    Json write(const std::pair<Key, Value>& entry) {
        return Json::array({write(entry.first), write(entry.second)});
    }

private:
    Json* m_current = nullptr;
    std::string m_data;
    std::vector<std::string_view> m_files;
    std::string m_lastModule;
};

/// A member that the document lacks keeps its default, and one that the struct lacks is ignored.
class Reader {
public:
    static constexpr bool reading = true;

    explicit Reader(const CaptureParts& parts);

    template <typename T>
    T readDocument() {
        T value;
        read(m_document, value);
        return value;
    }

    template <typename T>
    void operator()(const char* name, T& value) {
        require(m_current->is_object(), "expected an object");
        if (const auto found = m_current->find(name); found != m_current->end()) {
            m_path.push_back(name);
            read(*found, value);
            m_path.pop_back();
        }
    }

    template <typename... Ts>
    void row(Ts&&... values) {
        require(m_current->is_array() && m_current->size() >= sizeof...(values), "expected a longer list");
        auto item = m_current->begin();
        (read(*item++, values), ...);
    }

    void require(bool condition, std::string_view what) const;

    /// Bounds what a small file can make us allocate.
    void spend(std::size_t bytes);

    std::string_view bytesOf(const Blob& blob);
    const std::shared_ptr<SharedMemory>& data() const { return m_data; }

private:
    void read(const Json& json, bool& value);
    void read(const Json& json, std::string& text);
    void read(const Json& json, FileName& file);
    void read(const Json& json, Module& module);
    double readNumber(const Json& json) const;

    template <typename T>
    void read(const Json& json, T& value) {
        if constexpr (std::is_integral_v<T>) {
            // With room to add a few of them.
            constexpr double most = sizeof(T) == sizeof(std::int64_t) ? 1LL << 53 : 1 << 29;
            const double number = readNumber(json);
            require(json.is_number_integer() && number <= most && number >= (std::is_signed_v<T> ? -most : 0),
                    "expected an integer within range");
            value = static_cast<T>(number);
        } else if constexpr (std::is_floating_point_v<T>) {
            value = readNumber(json);
        } else if constexpr (std::is_enum_v<T>) {
            std::string name;
            read(json, name);
            const auto found = std::ranges::find(namesOf<T>, name);
            require(found != namesOf<T>.end(), "expected a known name");
            value = static_cast<T>(found - namesOf<T>.begin());
        } else if constexpr (Nullable<T>) {
            readNullable(json, value);
        } else if constexpr (std::ranges::range<T>) {
            readList(json, value);
        } else {
            const Json* outer = std::exchange(m_current, &json);
            fields(*this, value);
            m_current = outer;
        }
    }

    template <typename T>
    void readNullable(const Json& json, std::optional<T>& value) {
        read(json, value.emplace());
    }

    template <typename T>
    void readNullable(const Json& json, std::shared_ptr<const T>& value) {
        spend(sizeof(T));
        const auto made = std::make_shared<T>();
        read(json, *made);
        value = made;
    }

    template <typename List>
    void readList(const Json& json, List& list) {
        require(json.is_array(), "expected a list");
        spend(json.size() * sizeof(typename List::value_type));
        for (const Json& item : json) {
            if constexpr (Mapping<List>) {
                require(item.is_array() && item.size() == 2, "expected a key and a value");
                typename List::key_type key{};
                read(item[0], key);
                require(!list.contains(key), "a key comes twice");
                read(item[1], list[key]);
            } else {
                read(item, list.emplace_back());
            }
        }
    }

    Json m_document;
    std::shared_ptr<SharedMemory> m_data;
    const Json* m_current = &m_document;
    std::vector<const char*> m_path;
    std::vector<std::string_view> m_files;
    std::optional<Module> m_lastModule;
    std::size_t m_lastModuleBytes = 0;
    std::size_t m_spent = 0;
};

void fields(auto& archive, Blob& blob) {
    archive.row(blob.offset, blob.length);
}

}  // namespace tilescope::archive
