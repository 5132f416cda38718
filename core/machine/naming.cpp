#include "core/machine/naming.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/machine/addressing.h"

namespace tilescope::machine {
namespace {

/// The index of the view's element that lies at `address`, if there is one and the view's shape is known.
std::optional<Shape> indexAt(const View& view, const Memory& memory, const std::byte* address) {
    if (!view.origin || view.shape.size() != view.strides.size()) {
        return std::nullopt;
    }
    std::int64_t offset = address - memory.data;
    if (view.scope == Scope::Local) {
        offset %= memory.storage->threadStride;
    }
    const bool replicated = view.placement && !view.placement->replicas.empty();
    const std::vector<std::int32_t> replicas = replicated ? view.placement->replicas : std::vector<std::int32_t>{0};
    Shape index(view.shape.size());
    for (bool more = product(view.shape) > 0; more; more = nextIndex(index, view.shape)) {
        const std::int64_t element =
            std::inner_product(index.begin(), index.end(), view.strides.begin(), std::int64_t{0});
        const std::int64_t distance = offset - byteOffset(view, element, *view.origin);
        if (std::ranges::any_of(replicas, [&](std::int32_t replica) {
                return distance >= replica && distance < replica + view.elementBytes;
            })) {
            return index;
        }
    }
    return std::nullopt;
}

std::string describeBlock(const ThreadBlock& block) {
    return block.launch().blockCount() == 1 ? "" : fmt::format(" of block ({})", fmt::join(block.index(), ", "));
}

}  // namespace

const View* viewFor(const ThreadBlock& block, const Instruction& instruction, const Memory& memory, Mode mode) {
    const View* found = nullptr;
    for (const Place& place : instruction.places) {
        const bool inShared = &memory == &block.sharedMemory() && place.view->scope == Scope::Shared;
        // Sources come before destinations.
        if ((inShared || &block.memoryOf(*place.view) == &memory) && place.view->type != DType::MBarrier &&
            (found == nullptr || mode != Mode::Read)) {
            found = place.view;
        }
    }
    return found;
}

Element locateElement(const ThreadBlock& block, const Memory& memory, const std::byte* address,
                      std::initializer_list<const Instruction*> users) {
    const Storage& storage = *memory.storage;
    const std::int64_t offset = address - memory.data;
    if (storage.space == Space::Tensor) {
        const auto multipliesIntegers = [](const Instruction& each) {
            return each.op == Op::TcMma && each.attrs.text("kind") == "i8";
        };
        return {"tensor_memory",
                {offset / isa::TensorMemory::columns, offset % isa::TensorMemory::columns},
                std::ranges::any_of(block.program().instructions, multipliesIntegers) ? DType::Int32 : DType::Float32};
    }
    if (storage.space == Space::Global) {
        return {storage.name, memory.indexAt(address), memory.type, tilescope::bytesOf(memory.type)};
    }
    std::vector<const View*> views;
    for (const Instruction* user : users) {
        views.insert(views.end(), user->described.begin(), user->described.end());
        for (const Place& place : user->places) {
            views.push_back(place.view);
        }
    }
    // Newest first, since the arena that holds all of shared memory is declared before its parts.
    std::transform(block.program().views.rbegin(), block.program().views.rend(), std::back_inserter(views),
                   [](const View& view) { return &view; });
    for (const View* view : views) {
        const Memory& own = block.memoryOf(*view);
        if (view->scope != Scope::Global && address >= own.data && address < own.data + own.bytes) {
            if (std::optional<Shape> index = indexAt(*view, own, address)) {
                return {view->name, std::move(*index), view->type, view->elementBytes};
            }
        }
    }
    return {fmt::format("bytes of {}", storage.name), {offset}};
}

std::string describeElement(const ThreadBlock& block, const Memory& memory, const std::byte* address,
                            std::initializer_list<const Instruction*> users) {
    const Element element = locateElement(block, memory, address, users);
    return describeElement(element.buffer, element.index);
}

std::string describeElement(std::string_view buffer, const Shape& index) {
    return index.empty() ? std::string(buffer) : fmt::format("{}[{}]", buffer, fmt::join(index, ", "));
}

std::string describeThread(const ThreadBlock& block, int thread) {
    return fmt::format("thread {}{}", thread, describeBlock(block));
}

std::string describeLane(const Warp& warp, int lane) {
    return fmt::format("thread {}{}", warp.firstThread + lane, describeWhereabouts(warp));
}

std::string describeIteration(const Warp& warp) {
    std::string text;
    for (const Variable& loop : warp.current->loops) {
        text += fmt::format("{}{} = {}", text.empty() ? "" : ", ", loop.name, warp.integer(loop.value, 0));
    }
    return text;
}

std::string describeWhereabouts(const Warp& warp) {
    return describeBlock(warp.block) + (warp.current->loops.empty() ? "" : " at " + describeIteration(warp));
}

}  // namespace tilescope::machine
