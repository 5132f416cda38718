#pragma once

// The shared-memory accesses of a kernel, at any level of lowering, and the waits that end the asynchronous ones.

#include <unordered_map>

#include "core/ir/module.h"

namespace tilescope {

/// What makes an access: the thread itself, or a unit that goes on working after the statement.
enum class AccessUnit : std::uint8_t { Thread, CpAsync, TmaLoad, TmaStore, Wgmma, TensorCore };

AccessUnit unitOf(const Stmt& stmt);

/// These units see what threads wrote only after a proxy fence.
inline bool usesAsyncProxy(AccessUnit unit) {
    return unit != AccessUnit::Thread && unit != AccessUnit::CpAsync;
}

/// The mbarrier operand of a Call, if it has one.
Expr barrierOf(const Stmt& stmt);

struct SharedAccess {
    Expr place;  // a Load or a Region
    Stmt stmt;
    bool writes = false;
    AccessUnit unit = AccessUnit::Thread;

    const Buffer& buffer() const { return place->buffer; }
    bool isBarrier() const { return buffer()->type == DType::MBarrier; }
    bool operator==(const SharedAccess&) const = default;
};

class SharedAccesses {
public:
    using List = std::vector<SharedAccess>;

    explicit SharedAccesses(const Kernel& kernel);

    /// The accesses that `stmt` itself makes or starts. An operand given by descriptor is read, whole, by the
    /// instruction that takes the descriptor.
    const List& startedBy(const Stmt& stmt) const;

    /// The asynchronous accesses that may end at `stmt`.
    const List& endedBy(const Stmt& stmt) const;

    /// Those that may still be going on when the kernel ends.
    const List& neverEnded() const { return m_neverEnded; }

    /// The bytes of its storage that a shared buffer spans.
    struct Bytes {
        Buffer storage;
        std::int64_t begin = 0;
        std::int64_t end = 0;

        bool overlaps(const Bytes& other) const {
            return storage == other.storage && begin < other.end && other.begin < end;
        }
    };
    const Bytes& bytesOf(const Buffer& buffer) const { return m_bytes.at(buffer); }
    bool overlap(const Buffer& a, const Buffer& b) const;

    /// The attributes of the Alloc that declares `buffer`.
    const Attrs& attrsOf(const Buffer& buffer) const { return m_allocs.at(buffer)->attrs; }

private:
    void collect(const Stmt& stmt);
    std::vector<Buffer> describedBuffers(const Exprs& values) const;

    std::unordered_map<Buffer, Stmt> m_allocs;
    std::unordered_map<Buffer, Bytes> m_bytes;
    std::unordered_map<Var, std::vector<Buffer>> m_descriptors;
    std::unordered_map<Stmt, List> m_started;
    std::unordered_map<Stmt, List> m_ended;
    List m_neverEnded;
};

/// For `if threads(...)` and its `elif`s, each of those statements in order; else nothing.
std::vector<Stmt> roleChain(const Stmt& stmt);

}  // namespace tilescope
