#include "app/capi/json_values.h"

#include <mutex>

#include "core/ir/diagnostic.h"
#include "core/ir/layout.h"
#include "core/ir/limits.h"
#include "core/ir/text.h"

namespace tilescope::frontend {
namespace {

struct Handles {
    std::mutex mutex;
    std::unordered_map<std::int64_t, Object> objects;
    std::int64_t last = 0;
};

Handles& handles() {
    static auto* all = new Handles;  // Python may release one while the process exits
    return *all;
}

}  // namespace

Json hold(Object object) {
    const std::scoped_lock lock(handles().mutex);
    handles().objects.emplace(++handles().last, std::move(object));
    return {{"handle", handles().last}};
}

Object heldAt(const Json& reference) {
    const std::scoped_lock lock(handles().mutex);
    return handles().objects.at(reference.at("handle").get<std::int64_t>());
}

void release(std::int64_t handle) {
    const std::scoped_lock lock(handles().mutex);
    handles().objects.erase(handle);
}

Operand readOperand(const Json& value) {
    if (value.is_boolean()) {
        return {boolImm(value.get<bool>()), true};
    }
    if (value.is_number_unsigned() && value.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max()) {
        return {intImm(DType::UInt64, value.get<std::int64_t>()), true};
    }
    if (value.is_number_integer()) {
        return {value.get<std::int64_t>(), true};
    }
    if (value.is_number() || value.contains("float")) {
        const double number = value.is_number() ? value.get<double>() : readFloat(value["float"]);
        return {floatImm(DType::Float64, number), true};
    }
    const Object object = heldAt(value);
    return {std::holds_alternative<Buffer>(object) ? wholeRegion(std::get<Buffer>(object)) : std::get<Expr>(object)};
}

Expr readExpr(const Json& value) {
    return value.is_null() ? Expr() : readOperand(value).typed();
}

Exprs readExprs(const Json& values) {
    Exprs exprs;
    for (const Json& value : values) {
        exprs.push_back(readExpr(value));
    }
    return exprs;
}

Shape readShape(const Json& values, std::string_view what) {
    const Exprs extents = readExprs(values);
    const auto shape = asShape(extents);
    if (!shape) {
        fail("shape", {}, "{} must be integers that are known when compiling, not {}", what, toString(extents));
    }
    return *shape;
}

DType readType(const Json& name) {
    const auto type = dtypeNamed(name.get<std::string>());
    const Encoding* encoding = findEncoding(name.get<std::string>());
    if (!type && encoding == nullptr) {
        fail("unsupported", {}, "the type {} is not supported", name.get<std::string>());
    }
    return type ? *type : encoding->wide;
}

Scope readScope(const Json& name) {
    for (const Scope scope : {Scope::Global, Scope::Shared, Scope::Fragment, Scope::Local, Scope::Tensor}) {
        if (nameOf(scope) == name.get<std::string>()) {
            return scope;
        }
    }
    fail("unsupported", {}, "there is no scope '{}'", name.get<std::string>());
}

LoopKind readLoopKind(const Json& name) {
    return name == "unrolled"     ? LoopKind::Unrolled
           : name == "vectorized" ? LoopKind::Vectorized
           : name == "pipelined"  ? LoopKind::Pipelined
                                  : LoopKind::Serial;
}

Op readOp(const Json& name) {
    const OpInfo* info = findOp(name.get<std::string>());
    if (info == nullptr) {
        fail("unsupported", {}, "there is no operation '{}'", name.get<std::string>());
    }
    return info->op;
}

Attrs readAttrs(const Json& object) {
    Attrs attrs;
    for (const auto& [name, value] : object.items()) {
        if (value.is_boolean()) {
            attrs = attrs.withFlag(name, value.get<bool>());
        } else if (value.is_string()) {
            attrs = attrs.with(name, value.get<std::string>());
        } else if (value.is_array()) {
            attrs = attrs.with(name, readShape(value, name));
        } else if (!value.is_null()) {
            attrs = attrs.with(name, readShape(Json::array({value}), name)[0]);
        }
    }
    return attrs;
}

LayoutRef readLayout(const Json& reference) {
    return reference.is_null() ? nullptr : objectAt<LayoutRef>(reference);
}

BufferNode readBufferNode(const Json& fields) {
    BufferNode node{.name = fields[0], .type = readType(fields[1]), .shape = readExprs(fields[2])};
    const Exprs strides = readExprs(fields[3]);
    node.strides = strides.empty() || same(strides, stridesOf(makeBuffer(node))) ? Exprs{} : strides;
    return node;
}

Json write(const Expr& expr) {
    if (!expr) {
        return nullptr;
    }
    checkLimits(expr);
    Json written = hold(expr);
    written["type"] = nameOf(expr->type);
    written["kind"] = expr->kind == ExprKind::Region     ? "region"
                      : expr->kind == ExprKind::Load     ? "load"
                      : expr->kind == ExprKind::Variable ? "variable"
                                                         : "value";
    if (expr->kind == ExprKind::IntImm) {
        written["integer"] =
            expr->type == DType::UInt64 ? Json(static_cast<std::uint64_t>(expr->intValue)) : Json(expr->intValue);
    } else if (expr->kind == ExprKind::FloatImm) {
        written["float"] = fmt::format("{}", expr->floatValue);
    }
    return written;
}

Json write(const Exprs& exprs) {
    Json written = Json::array();
    for (const Expr& expr : exprs) {
        written.push_back(asInt(expr) ? Json(expr->intValue) : write(expr));
    }
    return written;
}

Json write(const Buffer& buffer) {
    Json written = hold(buffer);
    written["shape"] = write(buffer->shape);
    return written;
}

Json write(Layout layout) {
    return hold(std::make_shared<const Layout>(std::move(layout)));
}

}  // namespace tilescope::frontend
