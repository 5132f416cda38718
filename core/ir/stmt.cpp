#include "core/ir/stmt.h"

#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

template <typename T>
const T* findAttr(const Attrs::Map& entries, std::string_view name) {
    const auto found = entries.find(name);
    if (found == entries.end()) {
        return nullptr;
    }
    const T* value = std::get_if<T>(&found->second);
    if (value == nullptr) {
        fail("type", {}, "the attribute '{}' has a value of the wrong kind", name);
    }
    return value;
}

bool takesRegion(Use use, const Expr& operand) {
    // An operand that may be either is registers unless it is a 64-bit descriptor.
    return use == Use::ValueOrRead ? operand->type != DType::UInt64 : use != Use::Value;
}

/// Whatever built the node, its operands get the types and forms that its kind promises.
void normalize(StmtNode& node) {
    for (const Expr& arg : node.args) {
        ensure(static_cast<bool>(arg), "an operand is set");
    }
    switch (node.kind) {
        case StmtKind::Let: node.args[0] = cast(node.vars[0]->type, node.args[0]); break;
        case StmtKind::Store: node.args[1] = cast(node.args[0]->type, node.args[1]); break;
        case StmtKind::If:
        case StmtKind::While: node.args[0] = cast(DType::Bool, node.args[0]); break;
        case StmtKind::For:
            ensure(node.vars.size() == node.args.size(), "a loop has one extent for each variable");
            for (std::size_t i = 0; i < node.args.size(); ++i) {
                if (!isInteger(node.args[i]->type)) {
                    fail("type", node.origin.span, "a loop's extent must be an integer, not {}",
                         nameOf(node.args[i]->type));
                }
                node.args[i] = cast(node.vars[i]->type, node.args[i]);
            }
            break;
        case StmtKind::Call:
            for (std::size_t i = 0; i < node.args.size(); ++i) {
                Expr& arg = node.args[i];
                if (arg->kind == ExprKind::Load && takesRegion(useOf(node.op, i), arg)) {
                    arg = elementRegion(arg->buffer, arg->args);
                }
            }
            if ((node.op == Op::Fill || node.op == Op::Atomic) && node.args.size() >= 2) {
                for (std::size_t i = 1; i < node.args.size(); i += 2) {
                    node.args[i] = cast(node.args[0]->type, node.args[i]);
                }
            }
            break;
        default: break;
    }
}

}  // namespace

Attrs::Attrs(std::initializer_list<Map::value_type> entries) : m_entries(entries) {}

bool Attrs::has(std::string_view name) const {
    return m_entries.contains(name);
}

bool Attrs::flag(std::string_view name) const {
    return integer(name) != 0;
}

std::int64_t Attrs::integer(std::string_view name, std::int64_t fallback) const {
    const auto* value = findAttr<std::int64_t>(m_entries, name);
    return value != nullptr ? *value : fallback;
}

std::string Attrs::text(std::string_view name, std::string_view fallback) const {
    const auto* value = findAttr<std::string>(m_entries, name);
    return value != nullptr ? *value : std::string(fallback);
}

Shape Attrs::list(std::string_view name) const {
    const auto* value = findAttr<Shape>(m_entries, name);
    return value != nullptr ? *value : Shape{};
}

Attrs Attrs::with(std::string name, Value value) const {
    Attrs result = *this;
    result.m_entries.insert_or_assign(std::move(name), std::move(value));
    return result;
}

Attrs Attrs::withFlag(std::string name, bool on) const {
    return on ? with(std::move(name), std::int64_t{1}) : without(name);
}

Attrs Attrs::without(std::string_view name) const {
    Attrs result = *this;
    result.m_entries.erase(std::string(name));
    return result;
}

Stmt makeStmt(StmtNode node) {
    normalize(node);
    return std::make_shared<const StmtNode>(std::move(node));
}

Stmt makeLet(const Origin& origin, Var var, Expr value) {
    return makeStmt({.kind = StmtKind::Let, .origin = origin, .vars = {std::move(var)}, .args = {std::move(value)}});
}

Stmt makeStore(const Origin& origin, Buffer buffer, Exprs indices, Expr value) {
    return makeStmt({.kind = StmtKind::Store,
                     .origin = origin,
                     .args = {load(std::move(buffer), std::move(indices)), std::move(value)}});
}

Stmt makeAlloc(const Origin& origin, Buffer buffer, Attrs attrs) {
    Exprs offset = buffer->base ? Exprs{0} : Exprs{};
    return makeStmt({.kind = StmtKind::Alloc,
                     .origin = origin,
                     .args = std::move(offset),
                     .buffer = std::move(buffer),
                     .attrs = std::move(attrs)});
}

Stmt makeView(const Origin& origin, Buffer view, Expr byteOffset) {
    ensure(view->base != nullptr, "a view has a base");
    return makeStmt(
        {.kind = StmtKind::Alloc, .origin = origin, .args = {std::move(byteOffset)}, .buffer = std::move(view)});
}

Stmt makeCall(const Origin& origin, Op op, Exprs args, Attrs attrs) {
    return makeStmt(
        {.kind = StmtKind::Call, .origin = origin, .op = op, .args = std::move(args), .attrs = std::move(attrs)});
}

Stmt makeIf(const Origin& origin, Expr condition, Block body, Block orElse) {
    return makeStmt({.kind = StmtKind::If,
                     .origin = origin,
                     .args = {std::move(condition)},
                     .body = std::move(body),
                     .orElse = std::move(orElse)});
}

Stmt makeRole(const Origin& origin, ThreadRange threads, Block body, Block otherRoles) {
    return makeIf(origin, intrinsic(ExprKind::InThreads, {threads.begin, threads.end}), std::move(body),
                  std::move(otherRoles));
}

Stmt makeFor(const Origin& origin, Var var, Expr extent, Block body, LoopKind kind, Attrs attrs) {
    return makeStmt({.kind = StmtKind::For,
                     .origin = origin,
                     .loop = kind,
                     .vars = {std::move(var)},
                     .args = {std::move(extent)},
                     .attrs = std::move(attrs),
                     .body = std::move(body)});
}

Stmt makeParallel(const Origin& origin, std::vector<Var> vars, Exprs extents, Block body, LayoutRef layout,
                  Attrs attrs) {
    return makeStmt({.kind = StmtKind::For,
                     .origin = origin,
                     .loop = LoopKind::Parallel,
                     .vars = std::move(vars),
                     .args = std::move(extents),
                     .layout = std::move(layout),
                     .attrs = std::move(attrs),
                     .body = std::move(body)});
}

Stmt makeWhile(const Origin& origin, Expr condition, Block body) {
    return makeStmt(
        {.kind = StmtKind::While, .origin = origin, .args = {std::move(condition)}, .body = std::move(body)});
}

Stmt makeJump(const Origin& origin, StmtKind kind) {
    ensure(kind >= StmtKind::Break, "a jump is break, continue or return");
    return makeStmt({.kind = kind, .origin = origin});
}

Stmt withArgs(const Stmt& stmt, Exprs args) {
    if (args == stmt->args) {
        return stmt;
    }
    StmtNode node = *stmt;
    node.args = std::move(args);
    return makeStmt(std::move(node));
}

Stmt withBody(const Stmt& stmt, Block body) {
    return withBodies(stmt, std::move(body), stmt->orElse);
}

Stmt withBodies(const Stmt& stmt, Block body, Block orElse) {
    if (body == stmt->body && orElse == stmt->orElse) {
        return stmt;
    }
    StmtNode node = *stmt;
    node.body = std::move(body);
    node.orElse = std::move(orElse);
    return makeStmt(std::move(node));
}

Stmt withAttrs(const Stmt& stmt, Attrs attrs) {
    if (attrs == stmt->attrs) {
        return stmt;
    }
    StmtNode node = *stmt;
    node.attrs = std::move(attrs);
    return makeStmt(std::move(node));
}

Stmt withLoopLayout(const Stmt& stmt, LayoutRef layout) {
    if (layout == stmt->layout) {
        return stmt;
    }
    StmtNode node = *stmt;
    node.layout = std::move(layout);
    return makeStmt(std::move(node));
}

bool isCall(const Stmt& stmt, Op op) {
    return stmt->kind == StmtKind::Call && stmt->op == op;
}

bool isLoop(const Stmt& stmt) {
    return stmt->kind == StmtKind::For || stmt->kind == StmtKind::While;
}

bool isLoop(const Stmt& stmt, LoopKind kind) {
    return stmt->kind == StmtKind::For && stmt->loop == kind;
}

bool isLoopJump(const Stmt& stmt) {
    return stmt->kind == StmtKind::Break || stmt->kind == StmtKind::Continue;
}

bool isJump(const Stmt& stmt) {
    return isLoopJump(stmt) || stmt->kind == StmtKind::Return;
}

bool isTileOp(const Stmt& stmt) {
    return stmt->kind == StmtKind::Call && isTileOp(stmt->op);
}

bool isCollective(const Stmt& stmt) {
    return isTileOp(stmt) || isLoop(stmt, LoopKind::Parallel) || isCall(stmt, Op::SyncThreads);
}

std::optional<ThreadRange> roleOf(const Stmt& stmt) {
    if (stmt->kind != StmtKind::If || stmt->args[0]->kind != ExprKind::InThreads) {
        return std::nullopt;
    }
    const Exprs& ends = stmt->args[0]->args;
    return ThreadRange{static_cast<int>(ends[0]->intValue), static_cast<int>(ends[1]->intValue)};
}

void append(Block& block, const Block& more) {
    block.insert(block.end(), more.begin(), more.end());
}

}  // namespace tilescope
