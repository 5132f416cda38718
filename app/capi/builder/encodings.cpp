#include "app/capi/builder/encodings.h"

#include <algorithm>
#include <utility>

#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "passes/common/tile_loops.h"

namespace tilescope::frontend {
namespace {

using enum DType;

/// Rounds to nearest even and saturates. The magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
Expr encodeFloat4(const Expr& given, const Binder& bind) {
    constexpr double midpoints[] = {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0};
    const Expr value = bind(cast(Float32, given));
    const Expr magnitude = math("abs", {value});
    Expr code = (reinterpret(Int32, value) >> 28) & 8;
    for (int below = 0; below < std::ssize(midpoints); ++below) {
        const Expr midpoint = floatImm(Float32, midpoints[below]);
        code = code + cast(Int32, negate(below % 2 == 0 ? le(magnitude, midpoint) : lt(magnitude, midpoint)));
    }
    return cast(UInt8, code);
}

/// Moved to the lowest exponents of a float16, the bits are the value divided by 2^14.
Expr decodeFloat4(const Expr& code) {
    const Expr bits = cast(Int32, code);
    return reinterpret(Float16, cast(UInt16, ((bits & 7) << 9) | ((bits & 8) << 12))) * floatImm(Float16, 1 << 14);
}

constexpr int float32MantissaBits = 23;
constexpr int smallestScaleBits = 1 << (float32MantissaBits - 1);  // 2^-127

/// A scale rounds up, so that what it divides stays in range.
Expr encodeScale(const Expr& given, const Binder& bind) {
    const Expr value = bind(cast(Float32, given));
    const Expr bits = reinterpret(Int32, value) & 0x7fffffff;
    const Expr exponent = minimum(((bits - 1) >> float32MantissaBits) + 1, 254);
    return cast(UInt8, select(math("isnan", {value}), 255, select(le(bits, smallestScaleBits), 0, exponent)));
}

Expr decodeScale(const Expr& code) {
    const Expr bits = cast(Int32, code) << float32MantissaBits;
    return reinterpret(Float32, select(either(eq(code, 0), eq(code, 255)), bits | smallestScaleBits, bits));
}

Expr encodeInteger(const Expr& value, const Binder& /*bind*/) {
    return cast(UInt8, cast(Int32, value) & 15);
}

constexpr Encoding allEncodings[] = {
    {"float4_e2m1fn", Float16, 4, encodeFloat4, decodeFloat4},
    {"float8_e8m0fnu", Float32, 8, encodeScale, decodeScale},
    {"int4", Int8, 4, encodeInteger, [](const Expr& code) { return cast(Int8, ((cast(Int32, code) & 15) ^ 8) - 8); }},
    {"uint4", UInt8, 4, encodeInteger, [](const Expr& code) { return cast(UInt8, code & 15); }},
};

Buffer asBytes(const Buffer& tensor, const Encoding& encoding) {
    BufferNode node = *tensor;
    node.type = UInt8;
    if (encoding.bits == 4) {
        if (node.shape.empty() || !node.strides.empty() || isInt(node.shape.back() % 2, 1)) {
            fail("shape", node.span, "'{}' is packed in pairs, so it must be contiguous and its last extent even",
                 node.name);
        }
        node.shape.back() = node.shape.back() / 2;
    }
    return makeBuffer(std::move(node));
}

class Encoder : public AnalyzingRewriter {
public:
    Encoder(const Module& module, const Kernel& kernel, const Encodings& encodings)
        : AnalyzingRewriter(module, kernel), m_encodings(encodings.of), m_bytes(encodings.bytes) {}

    Expr rewriteExpr(const Expr& expr) override {
        if (!m_bytes.contains(expr->buffer)) {
            return AnalyzingRewriter::rewriteExpr(expr);
        }
        const Encoding& encoding = *encodingOf(expr->buffer);
        if (expr->kind == ExprKind::Region) {
            failUse(expr->buffer);
        }
        Exprs indices = rewriteExprs(expr->args);
        if (encoding.bits == 8) {
            return encoding.decode(load(m_bytes.at(expr->buffer), indices));
        }
        const Expr position = std::exchange(indices.back(), indices.back() / 2);
        return encoding.decode(cast(Int32, load(m_bytes.at(expr->buffer), indices)) >> (position % 2 * 4));
    }

    void rewriteStmt(const Stmt& stmt, Block& out) override {
        try {
            rewriteOwn(stmt, out);
        } catch (const CompileError& error) {
            throw error.placedAt(stmt->origin.span);
        }
    }

private:
    const Encoding* encodingOf(const Buffer& buffer) const {
        const auto found = m_encodings.find(buffer);
        return found == m_encodings.end() ? nullptr : found->second;
    }

    [[noreturn]] void failUse(const Buffer& buffer) const {
        fail("unsupported", {}, "'{}' is of {}, so it can only be indexed, copied and filled here", buffer->name,
             encodingOf(buffer)->name);
    }

    static Binder binderInto(Block& out, const Origin& origin) {
        return [&out, origin](const Expr& value) {
            const Var var = makeVar(isFloat(value->type) ? "exact" : "code", value->type);
            out.push_back(makeLet(origin, var, value));
            return var;
        };
    }

    void rewriteOwn(const Stmt& stmt, Block& out) {
        if (const Buffer& view = stmt->buffer; view && encodingOf(view->base)) {
            if (view->scope == Scope::Global || encodingOf(view) != encodingOf(view->base)) {
                failUse(view->base);
            }
        }
        if (isLoop(stmt, LoopKind::Parallel)) {
            rewriteParallel(stmt, out);
            return;
        }
        if (stmt->kind == StmtKind::Store && encodingOf(stmt->args[0]->buffer)) {
            rewriteStore(stmt, out);
        } else if (isCall(stmt, Op::Copy) || isCall(stmt, Op::Fill)) {
            rewriteTransfer(stmt, out);
        } else {
            for (std::size_t i = 0; stmt->kind == StmtKind::Call && i < stmt->args.size(); ++i) {
                const Use use = useOf(stmt->op, i);
                if ((use == Use::Write || use == Use::ReadWrite) && encodingOf(stmt->args[i]->buffer)) {
                    failUse(stmt->args[i]->buffer);
                }
            }
            AnalyzingRewriter::rewriteStmt(stmt, out);
        }
    }

    /// The tile that `store` fills, if each of the loop's variables runs along one of its dimensions, in order.
    Expr tileFilledBy(const Stmt& store, const Stmt& loop, const Analyzer& lets) const {
        VarMap first;
        for (const Var& var : loop->vars) {
            first[var] = 0;
        }
        Exprs corner;
        Exprs extents;
        std::size_t next = 0;
        for (const Expr& given : store->args[0]->args) {
            const Expr index = lets.expandLets(given);
            corner.push_back(substitute(index, first));
            const bool runs =
                next < loop->vars.size() && lets.constantValue(index - corner.back() - loop->vars[next]) == 0;
            const auto declaredInside = [&](const Stmt& let) {
                return let->kind == StmtKind::Let && usesVar(index, let->vars[0]);
            };
            if ((!runs && !same(index, corner.back())) || !isPure(index) || anyStmt(loop->body, declaredInside)) {
                return {};
            }
            extents.push_back(runs ? loop->args[next++] : 1);
        }
        return next == loop->vars.size() && asShape(extents) ? region(store->args[0]->buffer, corner, extents) : Expr();
    }

    /// Iterations that store halves of bytes fill a fragment instead, which is then copied out in pairs.
    void rewriteParallel(const Stmt& loop, Block& out) {
        Analyzer lets;
        Block body;
        Block copies;
        for (const Stmt& stmt : loop->body) {
            if (stmt->kind == StmtKind::Let) {
                lets.bindValue(stmt->vars[0], stmt->args[0]);
            }
            const Buffer target = stmt->kind == StmtKind::Store ? stmt->args[0]->buffer : nullptr;
            const bool halves = m_bytes.contains(target) && encodingOf(target)->bits == 4;
            const Expr tile = halves ? tileFilledBy(stmt, loop, lets) : Expr();
            if (!tile) {
                body.push_back(stmt);
                continue;
            }
            const Expr value = unconverted(stmt->args[1]);
            const Buffer staged =
                makeBuffer(target->name + "_staged", value->type, Scope::Fragment, *asShape(loop->args), target->span);
            out.push_back(makeAlloc(stmt->origin, staged));
            body.push_back(makeStore(stmt->origin, staged, loop->vars, value));
            copies.push_back(makeCall(stmt->origin, Op::Copy, {wholeRegion(staged), tile}));
        }
        m_inParallel = true;
        AnalyzingRewriter::rewriteStmt(withBody(loop, std::move(body)), out);
        m_inParallel = false;
        append(out, rewriteBlock(copies));
    }

    /// A store converts to the wide type, which would round twice.
    static Expr unconverted(const Expr& value) {
        return value->kind == ExprKind::Cast && isFloat(value->args[0]->type) ? value->args[0] : value;
    }

    void rewriteStore(const Stmt& store, Block& out) {
        const Buffer& buffer = store->args[0]->buffer;
        const Encoding& encoding = *encodingOf(buffer);
        const Binder bind = binderInto(out, store->origin);
        const Exprs indices = rewriteExprs(store->args[0]->args);
        Expr value = rewriteExpr(unconverted(store->args[1]));
        const bool exact = store->args[1]->kind == ExprKind::Load && encodingOf(store->args[1]->buffer) == &encoding;

        if (!m_bytes.contains(buffer)) {
            value = exact ? value : encoding.round(value, bind);
            out.push_back(makeStore(store->origin, buffer, indices, value));
        } else if (encoding.bits == 8) {
            value = encoding.encode(value, bind);
            out.push_back(makeStore(store->origin, m_bytes.at(buffer), indices, value));
        } else {
            if (m_inParallel) {
                fail("unsupported", {}, "two iterations would share a byte of '{}'; write a tile of it with T.copy",
                     buffer->name);
            }
            Exprs place = indices;
            place.back() = indices.back() / 2;
            const Expr shift = indices.back() % 2 * 4;
            const Expr code = cast(Int32, encoding.encode(value, bind));
            const Expr kept = load(m_bytes.at(buffer), place) & (Expr(0xf0) >> shift);
            out.push_back(makeStore(store->origin, m_bytes.at(buffer), place, kept | code << shift));
        }
    }

    void rewriteTransfer(const Stmt& call, Block& out) {
        const bool isFill = call->op == Op::Fill;
        const Buffer& from = isFill ? Buffer() : call->args[0]->buffer;
        const Buffer& to = call->args[isFill ? 0 : 1]->buffer;
        const Encoding* written = encodingOf(to);
        if (written != nullptr && call->attrs.has("atomic")) {
            failUse(to);
        }
        if (m_bytes.contains(to) && written->bits == 4) {
            out.push_back(storePairs(call, *written));
        } else if (m_bytes.contains(from) || m_bytes.contains(to) || (written && written != encodingOf(from))) {
            append(out, rewriteBlock(asLoops(call, m_analyzer, m_kernel.implicitGuards)));
        } else {
            AnalyzingRewriter::rewriteStmt(call, out);
        }
    }

    Stmt storePairs(const Stmt& call, const Encoding& encoding) {
        const bool isFill = call->op == Op::Fill;
        const Expr& destination = call->args[isFill ? 0 : 1];
        const auto width = asInt(extentsOf(destination).back());
        if (width.value_or(1) % 2 != 0 || !m_analyzer.isMultipleOf(cornerOf(destination).back(), 2)) {
            fail("unsupported", {}, "{} must start and end at whole bytes", toString(destination));
        }
        TileSpace space = tileSpaceOf({destination}, m_analyzer);
        space.extents.back() = *width / 2;
        Block body;
        Expr byte = 0;
        Exprs offsets = space.vars;
        for (const int half : {0, 1}) {
            offsets.back() = space.vars.back() * 2 + half;
            const Expr value = isFill ? call->args[1] : load(call->args[0]->buffer, indicesAt(call->args[0], offsets));
            byte =
                byte | (cast(Int32, encoding.encode(rewriteExpr(value), binderInto(body, call->origin))) << half * 4);
        }
        Exprs indices = rewriteExprs(indicesAt(destination, offsets));
        indices.back() = m_analyzer.simplify(indices.back() / 2);
        body.push_back(makeStore(call->origin, m_bytes.at(destination->buffer), indices, byte));
        return parallelOver(call->origin, std::move(space), std::move(body));
    }

    const std::unordered_map<Buffer, const Encoding*>& m_encodings;
    const BufferMap& m_bytes;
    bool m_inParallel = false;
};

}  // namespace

const Encoding* findEncoding(std::string_view name) {
    const auto* found = std::ranges::find(allEncodings, name, &Encoding::name);
    return found == std::end(allEncodings) ? nullptr : found;
}

void Encodings::add(const Buffer& buffer, const Encoding& encoding) {
    of[buffer] = &encoding;
    if (buffer->scope == Scope::Global) {
        bytes[buffer] = asBytes(buffer, encoding);
    }
}

Kernel applyEncodings(const Kernel& kernel, const Encodings& encodings) {
    const Module noParameters;
    return encodings.of.empty() ? kernel : Encoder(noParameters, kernel, encodings).rewriteKernel();
}

}  // namespace tilescope::frontend
