#pragma once

// Statements. A block is a flat list, and what a Let or an Alloc declares lives to the end of its block.
//
// Roles. `if threads(begin, end):` gives its body to those threads of the block; they are the body's role.
// The kernel's own body has all threads as its role. Roles chained by `elif` run concurrently.
// Tile operations, Parallel loops and SyncThreads are collective: every thread of the role reaches them
// together, so between them and their role there is no condition or loop bound that differs among its threads.

#include <map>
#include <variant>

#include "core/ir/expr.h"
#include "core/ir/op.h"

namespace tilescope {

struct StmtNode;
using Stmt = std::shared_ptr<const StmtNode>;
using Block = std::vector<Stmt>;

/// Compile-time settings of a statement or a module. A flag is the integer 1, and absent when off.
class Attrs {
public:
    using Value = std::variant<std::int64_t, std::string, Shape>;
    using Map = std::map<std::string, Value, std::less<>>;

    Attrs() = default;
    Attrs(std::initializer_list<Map::value_type> entries);

    bool has(std::string_view name) const;
    bool flag(std::string_view name) const;
    std::int64_t integer(std::string_view name, std::int64_t fallback = 0) const;
    std::string text(std::string_view name, std::string_view fallback = "") const;
    Shape list(std::string_view name) const;

    [[nodiscard]] Attrs with(std::string name, Value value) const;
    [[nodiscard]] Attrs withFlag(std::string name, bool on = true) const;
    [[nodiscard]] Attrs without(std::string_view name) const;

    const Map& entries() const { return m_entries; }
    bool operator==(const Attrs&) const = default;

private:
    Map m_entries;
};

enum class StmtKind : std::uint8_t {
    Let,    // vars[0] = args[0], evaluated once, here
    Store,  // args[0], a Load, is set to args[1]
    Alloc,  // declares `buffer`, uninitialised. A view starts args[0] bytes into its base.
            // mbarriers with [arrivals: a list] are ready for all threads after this statement
    Call,   // op(args...)
    If,     // if args[0]: body, else: orElse
    For,    // each of vars runs from 0 to below its extent in args, which is evaluated once. For implicit
            // ordering, a Parallel loop and one marked [independent] are each a single statement
    While,  // while args[0]: body
    Break,
    Continue,
    Return,
};

enum class LoopKind : std::uint8_t {
    Serial,
    Unrolled,
    Vectorized,  // an unrolled loop whose iterations are independent, so its accesses may be widened
    Pipelined,   // a serial loop with [num_stages]
    Parallel,    // the only kind with several variables: its iterations are shared among the role's threads
};

struct StmtNode {
    StmtKind kind = StmtKind::Call;
    Origin origin;
    Op op = Op::SyncThreads;
    LoopKind loop = LoopKind::Serial;
    std::vector<Var> vars;
    Exprs args;
    Buffer buffer;
    LayoutRef layout;  // of a Parallel loop, once known: the threads that run each iteration
    Attrs attrs;
    Block body;
    Block orElse;
};

/// Threads of a block, by their linear index.
struct ThreadRange {
    int begin = 0;
    int end = 0;

    int size() const { return end - begin; }
    bool operator==(const ThreadRange&) const = default;
};

Stmt makeLet(const Origin& origin, Var var, Expr value);
Stmt makeStore(const Origin& origin, Buffer buffer, Exprs indices, Expr value);  // casts to the buffer's type
Stmt makeAlloc(const Origin& origin, Buffer buffer, Attrs attrs = {});
Stmt makeView(const Origin& origin, Buffer view, Expr byteOffset = 0);
Stmt makeCall(const Origin& origin, Op op, Exprs args = {}, Attrs attrs = {});  // a Load may stand for a region
Stmt makeIf(const Origin& origin, Expr condition, Block body, Block orElse = {});
Stmt makeRole(const Origin& origin, ThreadRange threads, Block body, Block otherRoles = {});
Stmt makeFor(const Origin& origin, Var var, Expr extent, Block body, LoopKind kind = LoopKind::Serial,
             Attrs attrs = {});
Stmt makeParallel(const Origin& origin, std::vector<Var> vars, Exprs extents, Block body, LayoutRef layout = nullptr,
                  Attrs attrs = {});
Stmt makeWhile(const Origin& origin, Expr condition, Block body);
Stmt makeJump(const Origin& origin, StmtKind kind);

/// For a copy of a node with some fields changed.
Stmt makeStmt(StmtNode node);

// These return `stmt` itself when nothing differs.
Stmt withArgs(const Stmt& stmt, Exprs args);
Stmt withBody(const Stmt& stmt, Block body);
Stmt withBodies(const Stmt& stmt, Block body, Block orElse);
Stmt withAttrs(const Stmt& stmt, Attrs attrs);
Stmt withLoopLayout(const Stmt& stmt, LayoutRef layout);

bool isCall(const Stmt& stmt, Op op);
bool isLoop(const Stmt& stmt);  // a For or a While
bool isLoop(const Stmt& stmt, LoopKind kind);
bool isLoopJump(const Stmt& stmt);  // break or continue
bool isJump(const Stmt& stmt);      // those, or return
bool isTileOp(const Stmt& stmt);
bool isCollective(const Stmt& stmt);
std::optional<ThreadRange> roleOf(const Stmt& stmt);  // if it is `if threads(begin, end):`

void append(Block& block, const Block& more);

}  // namespace tilescope
