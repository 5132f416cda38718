#include "codegen/cpu/storage_plan.h"

#include <algorithm>
#include <unordered_set>

#include "core/ir/diagnostic.h"
#include "core/ir/layout.h"
#include "core/ir/visit.h"
#include "core/system/integers.h"

namespace tilescope::cpu {
namespace {

using machine::Space;

/// Far above any GPU's, and low enough for 32-bit offsets.
constexpr std::int64_t maxBlockBytes = std::int64_t{1} << 30;

void findStoresOutsideParallel(const Block& block, std::unordered_set<Buffer>& fragments) {
    for (const Stmt& stmt : block) {
        if (stmt->kind == StmtKind::Store && stmt->args[0]->buffer->scope == Scope::Fragment) {
            fragments.insert(storageOf(stmt->args[0]->buffer));
        } else if (!isLoop(stmt, LoopKind::Parallel)) {
            findStoresOutsideParallel(stmt->body, fragments);
            findStoresOutsideParallel(stmt->orElse, fragments);
        }
    }
}

class Planner {
public:
    Planner(const Kernel& kernel, machine::Program& program) : m_kernel(kernel), m_program(program) {
        findStoresOutsideParallel(kernel.body, m_storedByEachThread);
        forEachExpr(kernel.body, [&](const Expr& expr) {
            if (expr->kind == ExprKind::MatrixDescriptor) {
                m_describedToHardware.insert(storageOf(expr->args[0]->buffer));
            }
            if (expr->buffer && expr->buffer->scope != Scope::Global && expr->buffer->scope != Scope::Local) {
                program.smallestElement = std::min(program.smallestElement, bytesOf(expr->buffer->type));
            }
        });
    }

    void addParameter(const Param& param);
    void addAllocation(const Stmt& alloc);
    ViewTable finish();

private:
    LayoutRef layoutOf(const Buffer& buffer) const;
    machine::Storage storageFor(const Buffer& buffer) const;
    machine::View& addView(const Buffer& buffer, int storage);

    const Kernel& m_kernel;
    machine::Program& m_program;
    std::unordered_set<Buffer> m_storedByEachThread;
    std::unordered_set<Buffer> m_describedToHardware;
    std::vector<Buffer> m_owners;  // of each storage
    ViewTable m_views;
};

/// A fragment that is stored outside Parallel loops has a copy in each thread even before it has a layout.
LayoutRef Planner::layoutOf(const Buffer& buffer) const {
    if (buffer->scope == Scope::Tensor || buffer->scope == Scope::Global) {
        return nullptr;
    }
    if (buffer->layout || !m_storedByEachThread.contains(buffer)) {
        return buffer->layout;
    }
    std::vector<Digit> digits = Layout::rowMajor(shapeOf(buffer), Axis::Register).digits();
    digits.push_back({replicaDim, 1, m_kernel.threads, Axis::Thread, 1});
    return std::make_shared<const Layout>(shapeOf(buffer), std::move(digits));
}

machine::Storage Planner::storageFor(const Buffer& buffer) const {
    const LayoutRef layout = layoutOf(buffer);
    if (buffer->scope == Scope::Shared) {
        return {buffer->name, Space::Shared, 0, storageBytes(buffer)};
    }
    if (buffer->scope != Scope::Local && !layout) {
        return {buffer->name, Space::Tile, 0, product(shapeOf(buffer)) * bytesOf(buffer->type)};
    }
    const std::int64_t bytes = layout ? layout->extent(Axis::Register) * bytesOf(buffer->type) : storageBytes(buffer);
    // Lanes that are a large power of two apart would all fall into a few cache sets.
    return {buffer->name, Space::Registers, 0, bytes, std::max<std::int64_t>(1, bytes % 256 == 0 ? bytes + 16 : bytes)};
}

machine::View& Planner::addView(const Buffer& buffer, int storage) {
    machine::View& view = m_program.views.emplace_back(machine::View{.name = buffer->name,
                                                                     .type = buffer->type,
                                                                     .scope = buffer->scope,
                                                                     .elementBytes = bytesOf(buffer->type),
                                                                     .storage = storage});
    view.guarded = buffer->scope == Scope::Global && m_kernel.implicitGuards;
    m_views[buffer] = &view;
    const std::optional<Shape> shape = asShape(buffer->shape);
    const std::optional<Shape> strides = asShape(stridesOf(buffer));
    if (shape && strides) {
        view.shape = *shape;
        view.strides = *strides;
        view.origin = 0;
    }
    return view;
}

void Planner::addParameter(const Param& param) {
    m_program.storages.push_back({param.buffer ? param.buffer->name : param.var->name});
    m_owners.push_back(param.buffer);
    if (param.buffer) {
        if (param.buffer->layout) {
            fail("unsupported", param.buffer->span, "the tensor {} has a layout", param.buffer->name);
        }
        addView(param.buffer, static_cast<int>(m_owners.size()) - 1);
    }
}

void Planner::addAllocation(const Stmt& alloc) {
    const Buffer& buffer = alloc->buffer;
    if (m_views.contains(buffer)) {
        return;
    }
    if (!buffer->base) {
        m_program.storages.push_back(storageFor(buffer));
        m_owners.push_back(buffer);
    }
    const machine::View* base = buffer->base ? m_views.at(buffer->base) : nullptr;
    machine::View& view = addView(buffer, base != nullptr ? base->storage : static_cast<int>(m_owners.size()) - 1);
    const machine::Storage& storage = m_program.storages[view.storage];
    if (base != nullptr && view.origin) {
        view.origin = asInt(alloc->args[0]);
    }
    if (storage.bytes * (storage.space == Space::Registers ? m_kernel.threads : 1) > maxBlockBytes) {
        fail("unsupported", alloc->origin.span, "{} takes {} bytes, which is too much to simulate", buffer->name,
             storage.bytes);
    }

    const LayoutRef layout = storage.space == Space::Tile ? nullptr : layoutOf(buffer);
    if (layout && buffer->scope == Scope::Fragment) {
        const std::int64_t bytes =
            view.origin.value_or(storage.bytes) + layout->extent(Axis::Register) * view.elementBytes;
        if (layout->firstThread() < 0 || layout->firstThread() + layout->extent(Axis::Thread) > m_kernel.threads ||
            bytes > storage.bytes) {
            fail("shape", alloc->origin.span, "the layout of {} needs more threads or registers than there are",
                 buffer->name);
        }
        view.placement = std::make_shared<machine::Placement>(
            machine::placeInRegisters(*layout, view.elementBytes, storage.threadStride, m_kernel.threads));
    } else if (layout) {
        view.placement = std::make_shared<machine::Placement>(machine::placeInMemory(*layout, view.elementBytes));
    } else if (base != nullptr && base->scope == buffer->scope) {
        view.placement = base->placement;
        view.placementIsBases = true;
    } else if (base != nullptr && storage.space != Space::Registers) {
        fail("unsupported", alloc->origin.span, "{} names the registers of {}, which has no layout yet", buffer->name,
             base->name);
    }
}

ViewTable Planner::finish() {
    std::int64_t end = machine::firstSharedAddress;
    const auto place = [&](Space space, std::optional<bool> described = std::nullopt) {
        for (std::size_t position = 0; position < m_owners.size(); ++position) {
            machine::Storage& storage = m_program.storages[position];
            const Buffer& owner = m_owners[position];
            if (storage.space == space && (!described || *described == m_describedToHardware.contains(owner))) {
                storage.address = roundUp(end, std::max(owner->alignment, 16));
                end = storage.address +
                      (space == Space::Registers ? storage.threadStride * m_kernel.threads : storage.bytes);
            }
        }
        end = roundUp(end, 16);
        return end;
    };
    // Descriptors hold short addresses, and buffers that will later share memory are still apart.
    place(Space::Shared, true);
    m_program.sharedEnd = place(Space::Shared, false);
    m_program.tilesEnd = place(Space::Tile);
    m_program.memoryBytes = place(Space::Registers);
    return std::move(m_views);
}

}  // namespace

ViewTable planStorage(const Module& module, const Kernel& kernel, machine::Program& program) {
    Planner planner(kernel, program);
    for (const Param& param : module.params) {
        planner.addParameter(param);
    }
    forEachStmt(kernel.body, [&](const Stmt& stmt) {
        if (stmt->kind == StmtKind::Alloc) {
            planner.addAllocation(stmt);
        }
    });
    return planner.finish();
}

}  // namespace tilescope::cpu
