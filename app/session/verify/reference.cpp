#include "app/session/verify/reference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>

#include "app/session/verify/unmapped.h"
#include "core/ir/text.h"

namespace tilescope {
namespace {

constexpr std::int64_t mostHashedBytes = 256 << 20;
constexpr std::int64_t mostKeptBytes = 32 << 20;
constexpr std::size_t mostKeptReferences = 8;

/// An entry holds only what its run wrote, so it keeps no inputs alive.
class ReferenceCache {
public:
    std::optional<Reference> find(const std::string& key, const CallState& start) {
        const std::scoped_lock lock(m_mutex);
        const auto found = std::ranges::find(m_entries, key, &Entry::key);
        if (found == m_entries.end()) {
            return std::nullopt;
        }
        return Reference{start.with(found->changes), found->run};
    }

    void keep(std::string key, const CallState& start, const Reference& reference) {
        const std::scoped_lock lock(m_mutex);
        m_entries.push_front({std::move(key), reference.state.changesSince(start), reference.run});
    }

    void trim() {
        const std::scoped_lock lock(m_mutex);
        std::int64_t room = mostKeptBytes;
        std::size_t kept = 0;
        for (auto entry = m_entries.begin(); entry != m_entries.end();) {
            const bool stays = entry->bytes() <= room && kept < mostKeptReferences;
            room -= stays ? entry->bytes() : 0;
            kept += stays;
            entry = stays ? std::next(entry) : m_entries.erase(entry);
        }
    }

private:
    struct Entry {
        std::string key;
        CallState::Changes changes;
        SimulatedRun run;

        std::int64_t bytes() const {
            std::int64_t total = 0;
            for (const auto& [param, tensor] : changes) {
                total += tensor.memory->size();
            }
            return total;
        }
    };

    std::mutex m_mutex;
    std::list<Entry> m_entries;  // the latest first
};

ReferenceCache& cache() {
    static ReferenceCache references;
    return references;
}

bool isWorthHashing(const CallState& start) {
    std::int64_t bytes = 0;
    for (const HostArgument& value : start.values()) {
        const auto* tensor = std::get_if<HostTensor>(&value);
        bytes += tensor != nullptr && tensor->memory ? tensor->memory->size() : 0;
    }
    return bytes <= mostHashedBytes;
}

std::string keyOf(const Module& source, const CallState& start, const SimulationRequest& request) {
    std::string key = fmt::format("{} {} {} {}", printModule(source), request.seed, request.budgetSeconds,
                                  request.blocks ? fmt::format("{}", *request.blocks) : "all");
    std::map<const SharedMemory*, std::size_t> firstAlias;
    for (std::size_t param = 0; param < start.values().size(); ++param) {
        const HostArgument& value = start.values()[param];
        if (const auto* integer = std::get_if<std::int64_t>(&value)) {
            key += fmt::format(" {}", *integer);
        } else if (const auto* real = std::get_if<double>(&value)) {
            key += fmt::format(" {}", *real);
        } else if (const HostTensor& tensor = start.tensor(param); tensor.memory) {
            key += fmt::format(" {}{}{}+{}:{}", tensor.shape, tensor.strides,
                               firstAlias.emplace(tensor.memory.get(), param).first->second, tensor.offset,
                               start.isBlank(param) ? "blank" : std::to_string(hashUnmapped(*tensor.memory)));
        } else {
            key += " none";
        }
    }
    return key;
}

}  // namespace

Reference simulateReference(const Module& source, const CallState& start, const SimulationRequest& request,
                            const std::string& stage, const Job& job) {
    Reference reference{start.forkFor(source)};
    reference.run = simulateInWorker(source, reference.state.argumentsWithScratch(), request, stage, job);
    return reference;
}

Reference cachedReference(const Module& source, const CallState& start, const SimulationRequest& request,
                          const Job& job) {
    const std::string key = isWorthHashing(start) ? keyOf(source, start, request) : "";
    if (std::optional<Reference> known = cache().find(key, start)) {
        return std::move(*known);
    }
    cache().trim();
    Reference reference = simulateReference(source, start, request, "Simulating the source", job);
    if (!key.empty() && !reference.run.ranNothing()) {  // it may have more time on another try
        cache().keep(key, start, reference);
    }
    return reference;
}

void forgetLargeReferences() {
    cache().trim();
}

}  // namespace tilescope
