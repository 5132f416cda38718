// The Debugger's element history. One replay explains one level of the tree.

#include <algorithm>
#include <numeric>

#include "codegen/cpu/debugger.h"
#include "codegen/cpu/replayer.h"
#include "core/ir/text.h"
#include "core/machine/debug/element_tracer.h"
#include "core/system/lists.h"

namespace tilescope {
namespace {

using cpu::Replayer;
using machine::BlockIndex;
using machine::Inquiry;
using machine::ThreadBlock;
using Reference = HistoryEntry::Reference;

/// Lists the blocks that write an element. Only after an atomic need it look further.
class WriterSearch : public machine::Observer {
public:
    WriterSearch(ThreadBlock& block, Reference& element) : m_block(block), m_element(element) {
        block.memories()[element.memory].observed = true;
    }

    void accessed(const machine::Warp& /*warp*/, const machine::Access& access) override {
        const std::byte* wanted = access.memory.data + m_element.offset;
        const auto covers = [&](const std::byte* start) {
            return start != nullptr && wanted >= start && wanted < start + access.bytes;
        };
        const bool writes = access.mode == machine::Mode::Write || access.mode == machine::Mode::Atomic;
        if (!writes || std::ranges::none_of(access.addresses, covers)) {
            return;
        }
        addOnce(m_element.blocks, m_block.index());
        if (access.mode == machine::Mode::Write) {
            throw machine::BlockAborted{};
        }
    }

private:
    ThreadBlock& m_block;
    Reference& m_element;
};

class Historian {
public:
    Historian(Replayer& replayer, const HistoryOptions& options) : m_replayer(replayer), m_options(options) {}

    std::vector<HistoryEntry> treeBelow(HistoryEntry root);

private:
    struct Node {
        HistoryEntry entry;
        std::vector<std::size_t> children;
    };

    bool isWrittenBy(std::size_t kernel, const Reference& element) const {
        return element.memory < std::ssize(m_replayer.execution().params()) &&
               m_replayer.compiled().usesIn(kernel)[element.memory].written;
    }
    void findWriters(Reference& element);
    void findLastWrite(HistoryEntry& entry);
    void trace(std::span<Inquiry> inquiries);
    void explainUnwritten(HistoryEntry& entry) const;
    void flatten(std::size_t node, int depth, std::vector<HistoryEntry>& entries) const;

    Replayer& m_replayer;
    const HistoryOptions& m_options;
    std::vector<Node> m_nodes;
};

void Historian::findWriters(Reference& element) {
    const auto search = [&](const Replayer::Filter& filter) {
        element.blocks.clear();
        return m_replayer.replay(element.kernel, filter,
                                 [&](ThreadBlock& block) { return std::make_unique<WriterSearch>(block, element); });
    };
    const bool guessedRight =
        m_options.likelyBlock && !search(m_replayer.blocksNeededBy(element.kernel, *m_options.likelyBlock));
    if (!guessedRight) {
        search(nullptr);
    }
}

/// Of a parameter's element, in its kernel or else an earlier one.
void Historian::findLastWrite(HistoryEntry& entry) {
    Reference& element = entry.reference;
    while (element.blocks.empty() && !m_replayer.stopRequested()) {
        if (isWrittenBy(element.kernel, element)) {
            findWriters(element);
        }
        if (!element.blocks.empty() || element.kernel == 0) {
            break;
        }
        --element.kernel;
    }
    if (element.blocks.empty()) {
        const machine::Memory& memory = m_replayer.execution().params()[element.memory];
        entry.value = machine::readNumber(memory.type, memory.data + element.offset);
        element.write = 0;
        return;
    }
    Inquiry inquiry{entry};
    trace({&inquiry, 1});
    entry = std::move(inquiry.entry);
}

void Historian::trace(std::span<Inquiry> inquiries) {
    const Reference reference = inquiries.front().entry.reference;
    const auto filter =
        [&, needed = m_replayer.blocksNeededBy(reference.kernel, reference.blocks.back())](const BlockIndex& block) {
            return needed(block) || std::ranges::count(reference.blocks, block) != 0;
        };
    m_replayer.replay(reference.kernel, filter, [&](ThreadBlock& block) {
        return std::make_unique<machine::ElementTracer>(block, inquiries, m_options.sourcesPerEntry);
    });
}

/// For a value that its own block did not write, and makes its reference lead to whoever did.
void Historian::explainUnwritten(HistoryEntry& entry) const {
    Reference& element = entry.reference;
    const Module& module = m_replayer.compiled().module();
    const Reference& root = m_nodes.front().entry.reference;
    entry.operation = "uninitialized";
    if (element.memory >= std::ssize(module.params)) {
        return;
    }
    if (element.blocks.size() > 1 && element.memory == root.memory && element.offset == root.offset) {
        entry.operation = "other block";
        element.blocks.pop_back();
        element.write = -1;
        return;
    }
    for (std::size_t kernel = element.kernel; kernel-- > 0;) {
        if (isWrittenBy(kernel, element)) {
            entry.operation = "earlier kernel";
            element = {kernel, {}, element.memory, element.offset, element.bytes, -1};
            return;
        }
    }
    if (module.params[element.memory].kind == ParamKind::Argument) {
        entry.operation = element.blocks.empty() && isWrittenBy(element.kernel, element) ? "never written" : "input";
    }
}

std::vector<HistoryEntry> Historian::treeBelow(HistoryEntry root) {
    if (root.reference.write < 0) {
        findLastWrite(root);
    }
    m_nodes = {{root}};
    std::vector<std::size_t> level{0};
    for (int depth = 0; !level.empty() && !m_replayer.stopRequested(); ++depth) {
        std::vector<Inquiry> inquiries;
        std::vector<std::size_t> asked;
        for (const std::size_t node : std::exchange(level, {})) {
            if (m_nodes[node].entry.reference.write > 0) {
                inquiries.push_back({m_nodes[node].entry});
                asked.push_back(node);
            } else {
                explainUnwritten(m_nodes[node].entry);
            }
        }
        if (!inquiries.empty()) {
            trace(inquiries);
        }
        for (std::size_t position = 0; position < asked.size(); ++position) {
            Inquiry& inquiry = inquiries[position];
            if (depth >= m_options.depth || std::ssize(m_nodes) + std::ssize(inquiry.sources) > m_options.entries) {
                inquiry.entry.omittedSources += std::ssize(std::exchange(inquiry.sources, {}));
            }
            m_nodes[asked[position]].entry = std::move(inquiry.entry);
            for (HistoryEntry& source : inquiry.sources) {
                m_nodes[asked[position]].children.push_back(m_nodes.size());
                level.push_back(m_nodes.size());
                m_nodes.push_back({std::move(source)});
            }
        }
    }
    std::vector<HistoryEntry> entries;
    flatten(0, 0, entries);
    return entries;
}

void Historian::flatten(std::size_t node, int depth, std::vector<HistoryEntry>& entries) const {
    entries.push_back(m_nodes[node].entry);
    entries.back().depth = depth;
    for (const std::size_t child : m_nodes[node].children) {
        flatten(child, depth + 1, entries);
    }
}

}  // namespace

std::vector<HistoryEntry> Debugger::history(std::string_view parameter, const Shape& index,
                                            const HistoryOptions& options) {
    const Module& module = m_replayer->compiled().module();
    const auto param = std::ranges::find_if(
        module.params, [&](const Param& each) { return each.buffer && each.buffer->name == parameter; });
    if (param == module.params.end() || module.kernels.empty()) {
        fail("usage", {}, "{} has no tensor named {}", module.name, parameter);
    }
    const auto position = static_cast<int>(param - module.params.begin());
    const machine::Memory& memory = m_replayer->execution().params()[position];
    const auto isInside = [](std::int64_t value, std::int64_t extent) { return value >= 0 && value < extent; };
    if (memory.bytes == 0 || !std::ranges::equal(index, memory.shape, isInside)) {
        fail("usage", {}, "{} has shape {}, so it has no element {}", parameter, toString(memory.shape),
             toString(index));
    }
    const int bytes = bytesOf(memory.type);
    const std::int64_t offset =
        std::inner_product(index.begin(), index.end(), memory.strides.begin(), std::int64_t{0}) * bytes;
    return expand({.buffer = std::string(parameter),
                   .index = index,
                   .reference = {module.kernels.size() - 1, {}, position, offset, bytes, -1}},
                  options);
}

std::vector<HistoryEntry> Debugger::expand(const HistoryEntry& entry, const HistoryOptions& options) {
    return Historian(*m_replayer, options).treeBelow(entry);
}

}  // namespace tilescope
