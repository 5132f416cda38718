// Tile operations. The threads of the role meet, and one warp does the work of all.

#include <algorithm>
#include <cmath>

#include "core/machine/isa/formats.h"
#include "core/machine/isa/matmul.h"
#include "core/machine/ops/ops.h"

namespace tilescope::machine {
namespace {

/// The elements of a tile, in row-major order.
struct Values {
    DType type;
    std::size_t count;
    std::vector<std::byte> bytes;
    std::vector<Taint> taints;  // empty in an unchecked run

    Values(const Actor& actor, DType elementType, std::size_t elements)
        : type(elementType),
          count(elements),
          bytes(count * tilescope::bytesOf(type)),
          taints(actor.block.program().checked ? count : 0) {}

    std::byte* at(std::size_t position) { return bytes.data() + position * tilescope::bytesOf(type); }
    Taint* taintData() { return taints.empty() ? nullptr : taints.data(); }

    template <typename T>
    T* as() {
        return reinterpret_cast<T*>(bytes.data());
    }

    void convertTo(DType other) {
        if (other != type) {
            std::vector<std::byte> converted(count * tilescope::bytesOf(other));
            convert(type, bytes.data(), other, converted.data(), count);
            bytes = std::move(converted);
            type = other;
        }
    }
};

std::vector<std::byte*> shifted(const Tile& tile, std::int32_t distance) {
    std::vector<std::byte*> addresses = tile.addresses;
    for (std::byte*& address : addresses) {
        address = address == nullptr ? nullptr : address + distance;
    }
    return addresses;
}

/// Elements outside the buffer get the bits of `safeValue`.
Values read(const Actor& actor, const Tile& tile, std::uint64_t safeValue = 0) {
    const View& view = *tile.view;
    Values values(actor, view.type, tile.addresses.size());
    for (std::size_t position = 0; safeValue != 0 && position < values.count; ++position) {
        std::memcpy(values.at(position), &safeValue, view.elementBytes);
    }
    const bool inRegisters = view.scope == Scope::Fragment && view.placement;
    const std::int32_t replica = inRegisters ? view.placement->ownReplica[actor.thread] : 0;
    gather(actor, *tile.memory, replica == 0 ? Addresses(tile.addresses) : shifted(tile, replica), view.elementBytes,
           values.bytes.data(), values.taintData());
    return values;
}

void write(const Actor& actor, const Tile& tile, Values& values) {
    const View& view = *tile.view;
    values.convertTo(view.type);
    const auto writeAt = [&](Addresses addresses) {
        scatter(actor, *tile.memory, addresses, view.elementBytes, values.bytes.data(), view.elementBytes,
                values.taintData());
    };
    writeAt(tile.addresses);
    if (view.scope == Scope::Fragment && view.placement) {
        for (const std::int32_t replica : std::span(view.placement->replicas).subspan(1)) {
            writeAt(shifted(tile, replica));
        }
    }
}

void writeAtomically(const Actor& actor, const Tile& tile, Values& values) {
    if (tile.view->scope == Scope::Global) {
        actor.block.takeTurn();
    }
    values.convertTo(tile.view->type);
    Values totals = read(actor, tile);
    for (std::size_t position = 0; position < totals.count; ++position) {
        combineInto(actor.instruction.combine, totals.type, totals.at(position), values.at(position));
    }
    for (std::size_t position = 0; position < totals.taints.size(); ++position) {
        totals.taints[position] = std::max(totals.taints[position], values.taints[position]);
    }
    write(actor, tile, totals);
}

/// Extents that are only known at run time may disagree.
void requireRoomFor(std::int64_t results, const Tile& destination, std::string_view operation) {
    if (results != std::ssize(destination.addresses)) {
        throw isa::Fault("out-of-bounds", fmt::format("a {} gives {} elements to a region of {} that has {}", operation,
                                                      results, destination.view->name, destination.addresses.size()));
    }
}

/// One performance of a tile operation: for the role, or for one lane if an operand is private to it.
class TileOperation {
public:
    TileOperation(Warp& warp, int lane, int thread)
        : m_warp(warp), m_lane(lane), m_actor{warp.block, *warp.current, thread} {}

    void copy();
    void fill();
    void gemm();
    void reduce();
    void scan();

private:
    const Attrs& attrs() const { return m_actor.instruction.attrs; }
    Tile tile(std::size_t position, bool clipped = false) {
        return addressTile(m_warp, m_warp.place(position), m_lane, clipped);
    }

    void announce(const Tile& tile, Mode mode, Engine engine = Engine::Thread, const Signal* signal = nullptr) {
        machine::announce(
            m_warp, {*tile.memory, mode, tile.addresses, tile.view->elementBytes, m_actor.thread, engine, signal});
    }

    /// Announces a write with its values, and makes it.
    void store(const Tile& tile, Values& values) {
        const int bytes = tile.view->elementBytes;
        values.convertTo(tile.view->type);
        machine::announce(m_warp, {.memory = *tile.memory,
                                   .mode = Mode::Write,
                                   .addresses = tile.addresses,
                                   .bytes = bytes,
                                   .thread = m_actor.thread,
                                   .values = values.bytes.data(),
                                   .valueStride = bytes});
        write(m_actor, tile, values);
    }

    /// Asynchronous work belongs to the role's first thread.
    Warp& issuer() const { return m_actor.block.warpOf(m_actor.thread); }
    LaneMask issuerLane() const { return 1U << m_actor.thread % warpSize; }
    void issue(AsyncQueue& queue, std::function<void()> work) {
        queue.issue(m_actor.instruction, issuerLane(), m_actor.block.now(),
                    [work = std::move(work)](LaneMask) { work(); });
    }
    void fly(Engine engine, const Mbarrier& barrier, std::function<void()> work) {
        m_actor.block.fly(m_warp, {.engine = engine, .firstThread = issuer().firstThread, .lanes = issuerLane()},
                          barrier, std::move(work));
    }

    Warp& m_warp;
    int m_lane;
    Actor m_actor;
};

void TileOperation::copy() {
    const Op op = m_actor.instruction.op;
    Tile source = tile(0, true);
    Tile destination = tile(1, true);
    requireRoomFor(std::ssize(source.addresses), destination, "copy");
    std::uint64_t safeValue = 0;
    std::memcpy(&safeValue, m_warp.at(m_warp.place(0).safeValue, m_lane), source.view->elementBytes);
    const bool isAtomic = attrs().has("atomic");
    const Mode mode = isAtomic ? Mode::Atomic : Mode::Write;
    if (op == Op::Copy && !isAtomic) {
        announce(source, Mode::Read);
        Values values = read(m_actor, source, safeValue);
        store(destination, values);
        return;
    }

    Mbarrier* barrier = m_actor.instruction.places.size() > 2 ? &mbarrierAt(m_warp, m_warp.place(2), m_lane) : nullptr;
    const Engine tma = barrier != nullptr ? Engine::TmaLoad : Engine::TmaStore;
    const Engine engine = op == Op::Copy ? Engine::Thread : op == Op::AsyncCopy ? Engine::CpAsync : tma;
    announce(source, Mode::Read, engine, barrier);
    announce(destination, mode, engine, barrier);
    const std::int64_t bytes = std::ssize(destination.addresses) * destination.view->elementBytes;
    auto work = [=, actor = m_actor, source = std::move(source), destination = std::move(destination)] {
        Values values = read(actor, source, safeValue);
        isAtomic ? writeAtomically(actor, destination, values) : write(actor, destination, values);
        if (barrier != nullptr) {
            signal(actor, *barrier, 0, bytes);
        }
    };
    if (engine == Engine::Thread) {
        work();
    } else if (engine == Engine::CpAsync) {
        issue(issuer().cpAsyncs, std::move(work));
    } else if (engine == Engine::TmaLoad) {
        barrier->expectedBytes += bytes;
        fly(engine, *barrier, std::move(work));
    } else {
        issue(issuer().tmaStores, std::move(work));
        issuer().tmaStores.commit(issuerLane(), m_actor.block.tick());
    }
}

void TileOperation::fill() {
    const Tile destination = tile(0, m_warp.place(0).view->scope == Scope::Global);
    const Operand& value = m_warp.value(0);
    Values values(m_actor, destination.view->type, destination.addresses.size());
    if (values.count == 0) {
        return;
    }
    convert(value.type, m_warp.at(value, m_lane), values.type, values.bytes.data(), 1);
    for (std::size_t byte = destination.view->elementBytes; byte < values.bytes.size(); ++byte) {
        values.bytes[byte] = values.bytes[byte - destination.view->elementBytes];
    }
    if (const Taint* taints = m_warp.taintsOf(value)) {
        std::ranges::fill(values.taints, taints[m_lane]);
    }
    store(destination, values);
}

/// Reorders a tile that is stored as [columns, rows].
void transpose(Tile& tile, std::int64_t rows, std::int64_t columns) {
    const std::vector<std::byte*> stored = tile.addresses;
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t column = 0; column < columns; ++column) {
            tile.addresses[row * columns + column] = stored[column * rows + row];
        }
    }
}

void taintProduct(const Values& a, const Values& b, Values& c, int m, int n, int k) {
    std::vector<Taint> columns(n);
    for (std::size_t position = 0; position < b.taints.size(); ++position) {
        columns[position % n] = std::max(columns[position % n], b.taints[position]);
    }
    for (int row = 0; row < m; ++row) {
        const Taint ofRow = std::ranges::max(std::span(a.taints).subspan(row * k, k));
        for (int column = 0; column < n; ++column) {
            c.taints[row * n + column] = std::max({c.taints[row * n + column], ofRow, columns[column]});
        }
    }
}

void multiply(const Actor& actor, const Tile& tileA, const Tile& tileB, const Tile& tileC, bool clear) {
    const Attrs& attrs = actor.instruction.attrs;
    const auto m = static_cast<int>(attrs.integer("m"));
    const auto n = static_cast<int>(attrs.integer("n"));
    const auto k = static_cast<int>(attrs.integer("k"));
    const DType accumulator = tileC.view->type;
    const DType floatType = accumulator == DType::Float64 ? DType::Float64 : DType::Float32;
    const DType type = isFloat(accumulator) ? floatType : DType::Int32;
    const auto operand = [&](const Tile& tile) {
        Values values = read(actor, tile);
        if (values.type == DType::Float32) {
            isa::truncateToTf32(values.as<float>(), values.count);
        }
        values.convertTo(type);
        return values;
    };
    Values a = operand(tileA);
    Values b = operand(tileB);
    Values c = clear ? Values(actor, type, tileC.addresses.size()) : read(actor, tileC);
    c.convertTo(type);
    if (type == DType::Float32) {
        isa::multiplyAdd(a.as<float>(), b.as<float>(), c.as<float>(), m, n, k);
    } else if (type == DType::Float64) {
        isa::multiplyAdd(a.as<double>(), b.as<double>(), c.as<double>(), m, n, k);
    } else {
        isa::multiplyAdd(a.as<std::int32_t>(), b.as<std::int32_t>(), c.as<std::int32_t>(), m, n, k);
    }
    if (!c.taints.empty()) {
        taintProduct(a, b, c, m, n, k);
    }
    write(actor, tileC, c);
}

void TileOperation::gemm() {
    ThreadBlock& block = m_actor.block;
    Tile a = tile(0);
    Tile b = tile(1);
    Tile c = tile(2);
    if (attrs().flag("transpose_a")) {
        transpose(a, attrs().integer("m"), attrs().integer("k"));
    }
    if (attrs().flag("transpose_b")) {
        transpose(b, attrs().integer("k"), attrs().integer("n"));
    }
    const bool clear = control(m_warp, 0, m_lane) != 0;
    Mbarrier* barrier = m_actor.instruction.places.size() > 3 ? &mbarrierAt(m_warp, m_warp.place(3), m_lane) : nullptr;
    const bool inTensorMemory = c.view->scope == Scope::Tensor;
    const Engine unit = inTensorMemory ? Engine::TensorCore : Engine::Wgmma;
    const Engine engine = attrs().flag("asynchronous") ? unit : Engine::Thread;
    announce(a, Mode::Read, engine);
    announce(b, Mode::Read, engine);
    if (!clear) {
        announce(c, Mode::Read, engine);
    }
    announce(c, Mode::Write, engine);

    auto work = [actor = m_actor, a = std::move(a), b = std::move(b), c = std::move(c), clear] {
        multiply(actor, a, b, c, clear);
    };
    if (engine == Engine::Thread) {
        work();
    } else if (engine == Engine::Wgmma) {
        issue(issuer().wgmmas, std::move(work));
        issuer().wgmmas.commit(issuerLane(), block.tick());
    } else {
        issue(block.tensorCore(), std::move(work));
    }
    if (barrier != nullptr) {
        fly(Engine::TensorCore, *barrier, [actor = m_actor, barrier, time = block.tick()] {
            actor.block.tensorCore().landBefore(allLanes, time);
            signal(actor, *barrier, 1, 0);
        });
    }
}

/// A running total. Floats are summed in double precision, so that a reference does not depend on their order.
struct Total {
    double number = 0;
    std::int64_t integer = 0;
    Taint taint = 0;

    void add(Combine kind, Values& values, std::size_t position, bool first) {
        const bool absolute = kind == Combine::AbsSum || kind == Combine::AbsMax;
        const Combine step = first && !absolute ? Combine::Store : kind;
        if (isFloat(values.type)) {
            number = combine(step, number, readNumber(values.type, values.at(position)));
            // A maximum or minimum starts from an infinity, which is all that is left of a line of NaNs.
            if (std::isnan(number) && (kind == Combine::Max || kind == Combine::Min)) {
                number = kind == Combine::Max ? -INFINITY : INFINITY;
            }
        } else {
            integer = combine(step, values.type, integer, readInteger(values.type, values.at(position)));
        }
        taint = values.taints.empty() ? Taint{0} : std::max(taint, values.taints[position]);
    }

    void storeIn(Values& values, std::size_t position) const {
        isFloat(values.type) ? writeNumber(values.type, values.at(position), number)
                             : writeInteger(values.type, values.at(position), integer);
        if (!values.taints.empty()) {
            values.taints[position] = taint;
        }
    }
};

/// A narrow float is rounded only once it is a result.
DType workingTypeFor(const Tile& destination) {
    return isNarrowFloat(destination.view->type) ? DType::Float32 : destination.view->type;
}

void TileOperation::reduce() {
    const Tile source = tile(0);
    const Tile destination = tile(1);
    const Combine kind = m_actor.instruction.combine;
    const bool accumulate = attrs().flag("accumulate");
    const Lines lines(source.extents, attrs().integer("dim"));
    requireRoomFor(lines.count, destination, "reduction");
    announce(source, Mode::Read);
    if (accumulate) {
        announce(destination, Mode::Read);
    }
    Values values = read(m_actor, source);
    values.convertTo(workingTypeFor(destination));
    Values results = accumulate ? read(m_actor, destination) : Values(m_actor, values.type, lines.count);
    results.convertTo(values.type);
    for (std::int64_t line = 0; line < lines.count; ++line) {
        Total total;
        if (accumulate) {
            total.add(Combine::Store, results, line, true);
        }
        for (std::int64_t along = 0; along < lines.length; ++along) {
            total.add(kind, values, lines.at(line, along), along == 0 && !accumulate);
        }
        total.storeIn(results, line);
    }
    store(destination, results);
}

void TileOperation::scan() {
    const Tile source = tile(0);
    const Tile destination = tile(1);
    const bool reverse = attrs().flag("reverse");
    const Lines lines(source.extents, attrs().integer("dim"));
    requireRoomFor(std::ssize(source.addresses), destination, "scan");
    announce(source, Mode::Read);
    Values values = read(m_actor, source);
    values.convertTo(workingTypeFor(destination));
    for (std::int64_t line = 0; line < lines.count; ++line) {
        Total total;
        for (std::int64_t along = 0; along < lines.length; ++along) {
            const std::int64_t position = lines.at(line, reverse ? lines.length - 1 - along : along);
            total.add(m_actor.instruction.combine, values, position, along == 0);
            total.storeIn(values, position);
        }
    }
    store(destination, values);
}

void perform(Warp& warp, void (TileOperation::*operation)()) {
    const auto isPrivate = [](const Place& place) { return place.view->scope == Scope::Local; };
    if (std::ranges::any_of(warp.current->places, isPrivate)) {
        forEachLane(warp.active, [&](int lane) { (TileOperation(warp, lane, warp.firstThread + lane).*operation)(); });
    } else if (meet(warp)) {
        const ThreadRange role = warp.block.program().roles[warp.current->role];
        warp.block.notify(&Observer::threadsJoined, role);
        (TileOperation(warp, warp.firstLane(), role.begin).*operation)();
        warp.block.notify(&Observer::threadsJoined, role);
    }
}

}  // namespace

void copyTile(Warp& warp) {
    perform(warp, &TileOperation::copy);
}

void fillTile(Warp& warp) {
    perform(warp, &TileOperation::fill);
}

void gemmTile(Warp& warp) {
    perform(warp, &TileOperation::gemm);
}

void reduceTile(Warp& warp) {
    perform(warp, &TileOperation::reduce);
}

void scanTile(Warp& warp) {
    perform(warp, &TileOperation::scan);
}

}  // namespace tilescope::machine
