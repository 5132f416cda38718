#include "passes/common/building.h"

#include "core/ir/diagnostic.h"
#include "core/ir/layout.h"

namespace tilescope {

Block unrolled(const Origin& origin, const std::string& name, std::int64_t extent,
               const std::function<Block(const Expr& index)>& body, const Attrs& attrs) {
    if (extent == 1) {
        return body(0);
    }
    const Var index = makeVar(name);
    return {makeFor(origin, index, extent, body(index), LoopKind::Unrolled, attrs)};
}

Block guardedBy(const Origin& origin, const Expr& condition, Block body) {
    if (const std::optional<std::int64_t> known = asInt(condition)) {
        return *known != 0 ? std::move(body) : Block{};
    }
    return {makeIf(origin, condition, std::move(body))};
}

Expr named(const Origin& origin, const std::string& name, const Expr& value, Block& out) {
    if (asInt(value) || value->kind == ExprKind::Variable) {
        return value;
    }
    Var var = makeVar(name, value->type);
    out.push_back(makeLet(origin, var, value));
    return var;
}

Buffer makeRegisterView(const Buffer& fragment) {
    ensure(fragment->layout != nullptr, "a fragment has its layout before its registers are used");
    return makeBuffer({.name = fragment->name + "_regs",
                       .type = fragment->type,
                       .scope = Scope::Local,
                       .shape = {fragment->layout->extent(Axis::Register)},
                       .base = storageOf(fragment),
                       .span = fragment->span});
}

}  // namespace tilescope
