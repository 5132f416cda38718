// The C interface of the builder. A request is [command, arguments...], and resources/python/_tilescope/ir.py
// makes them. An expression, a buffer, a layout or a builder travels as {"handle": number}, a number that is not
// finite as {"float": text}, and any other number as itself.

#include <mutex>

#include "app/capi/builder/operators.h"
#include "app/capi/builder/reducers.h"
#include "app/capi/builder/tile_ops.h"
#include "app/capi/json_call.h"
#include "core/ir/diagnostic.h"
#include "core/ir/limits.h"
#include "core/ir/text.h"
#include "core/layout/algebra.h"
#include "core/layout/fit.h"
#include "core/layout/inverse.h"

namespace tilescope::frontend {
namespace {

using nlohmann::json;
using Object = std::variant<Expr, Buffer, LayoutRef, std::shared_ptr<Builder>>;

/// The objects that Python holds.
class Handles {
public:
    static Handles& instance() {
        static auto* handles = new Handles;  // Python may release one while the process exits
        return *handles;
    }

    json add(Object object) {
        const std::scoped_lock lock(m_mutex);
        m_objects.emplace(++m_last, std::move(object));
        return {{"handle", m_last}};
    }

    Object at(const json& reference) {
        const std::scoped_lock lock(m_mutex);
        return m_objects.at(reference.at("handle").get<std::int64_t>());
    }

    void release(std::int64_t handle) {
        const std::scoped_lock lock(m_mutex);
        m_objects.erase(handle);
    }

private:
    std::mutex m_mutex;
    std::unordered_map<std::int64_t, Object> m_objects;
    std::int64_t m_last = 0;
};

template <typename Kind>
Kind objectAt(const json& reference) {
    return std::get<Kind>(Handles::instance().at(reference));
}

/// A whole buffer reads as its region.
Operand readOperand(const json& value) {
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
        const double number = value.is_number() ? value.get<double>() : std::stod(value["float"].get<std::string>());
        return {floatImm(DType::Float64, number), true};
    }
    const Object object = Handles::instance().at(value);
    return {std::holds_alternative<Buffer>(object) ? wholeRegion(std::get<Buffer>(object)) : std::get<Expr>(object)};
}

Expr readExpr(const json& value) {
    return value.is_null() ? Expr() : readOperand(value).typed();
}

Exprs readExprs(const json& values) {
    Exprs exprs;
    for (const json& value : values) {
        exprs.push_back(readExpr(value));
    }
    return exprs;
}

Shape readShape(const json& values, std::string_view what) {
    const Exprs extents = readExprs(values);
    const auto shape = asShape(extents);
    if (!shape) {
        fail("shape", {}, "{} must be integers that are known when compiling, not {}", what, toString(extents));
    }
    return *shape;
}

DType readType(const json& name) {
    const auto type = dtypeNamed(name.get<std::string>());
    const Encoding* encoding = findEncoding(name.get<std::string>());
    if (!type && encoding == nullptr) {
        fail("unsupported", {}, "the type {} is not supported", name.get<std::string>());
    }
    return type ? *type : encoding->wide;
}

Scope readScope(const json& name) {
    for (const Scope scope : {Scope::Global, Scope::Shared, Scope::Fragment, Scope::Local, Scope::Tensor}) {
        if (nameOf(scope) == name.get<std::string>()) {
            return scope;
        }
    }
    fail("unsupported", {}, "there is no scope '{}'", name.get<std::string>());
}

LoopKind readLoopKind(const json& name) {
    return name == "unrolled"     ? LoopKind::Unrolled
           : name == "vectorized" ? LoopKind::Vectorized
           : name == "pipelined"  ? LoopKind::Pipelined
                                  : LoopKind::Serial;
}

Op readOp(const json& name) {
    const OpInfo* info = findOp(name.get<std::string>());
    if (info == nullptr) {
        fail("unsupported", {}, "there is no operation '{}'", name.get<std::string>());
    }
    return info->op;
}

/// Null and false leave an attribute out.
Attrs readAttrs(const json& object) {
    Attrs attrs;
    for (const auto& [name, value] : object.items()) {
        if (value.is_boolean()) {
            attrs = attrs.withFlag(name, value.get<bool>());
        } else if (value.is_string()) {
            attrs = attrs.with(name, value.get<std::string>());
        } else if (value.is_array()) {
            attrs = attrs.with(name, readShape(value, name));
        } else if (!value.is_null()) {
            attrs = attrs.with(name, readShape(json::array({value}), name)[0]);
        }
    }
    return attrs;
}

LayoutRef readLayout(const json& reference) {
    return reference.is_null() ? nullptr : objectAt<LayoutRef>(reference);
}

SourceSpan readSpan(const json& span) {
    return {internFileName(span[0].get<std::string>()), span[1], span[2], span[3]};
}

/// [name, type, shape, strides]. Strides that are the row-major ones are dropped.
BufferNode readBufferNode(const json& fields) {
    BufferNode node{.name = fields[0], .type = readType(fields[1]), .shape = readExprs(fields[2])};
    const Exprs strides = readExprs(fields[3]);
    node.strides = strides.empty() || same(strides, stridesOf(makeBuffer(node))) ? Exprs{} : strides;
    return node;
}

json write(const Expr& expr) {
    if (!expr) {
        return nullptr;
    }
    checkLimits(expr);
    json written = Handles::instance().add(expr);
    written["type"] = nameOf(expr->type);
    written["kind"] = expr->kind == ExprKind::Region     ? "region"
                      : expr->kind == ExprKind::Load     ? "load"
                      : expr->kind == ExprKind::Variable ? "variable"
                                                         : "value";
    if (expr->kind == ExprKind::IntImm) {
        written["integer"] =
            expr->type == DType::UInt64 ? json(static_cast<std::uint64_t>(expr->intValue)) : json(expr->intValue);
    } else if (expr->kind == ExprKind::FloatImm) {
        written["float"] = fmt::format("{}", expr->floatValue);
    }
    return written;
}

/// Integer constants are written as plain numbers.
json write(const Exprs& exprs) {
    json written = json::array();
    for (const Expr& expr : exprs) {
        written.push_back(asInt(expr) ? json(expr->intValue) : write(expr));
    }
    return written;
}

json write(const Buffer& buffer) {
    json written = Handles::instance().add(buffer);
    written["shape"] = write(buffer->shape);
    return written;
}

json write(Layout layout) {
    return Handles::instance().add(std::make_shared<const Layout>(std::move(layout)));
}

json applyNamed(const json& request) {
    std::vector<Operand> operands;
    for (const json& operand : request[2]) {
        operands.push_back(readOperand(operand));
    }
    return write(applyOperator(request[1].get<std::string>(), operands));
}

json makeTensor(const json& request) {
    BufferNode node = readBufferNode(request[1]);
    node.span = readSpan(request[2]);
    return write(makeBuffer(std::move(node)));
}

/// Null if the function is not a sum of digits.
json fitFragment(const json& request) {
    const Shape shape = readShape(request[1], "the extents of a fragment layout");
    FragmentFunction function{.indices = readExprs(request[2]),
                              .thread = readExpr(request[3]),
                              .reg = readExprs(request[4]),
                              .replica = readExpr(request[5]),
                              .replicas = request[6]};
    auto layout = fitFragmentLayout(shape, function);
    if (!layout) {
        function.reg.clear();  // the order of a thread's registers changes nothing
        layout = fitFragmentLayout(shape, function);
    }
    return layout ? write(std::move(*layout)) : json();
}

/// One digit for each dimension, all on one axis.
json makeStridedLayout(const json& request) {
    const Shape shape = readShape(request[1], "the extents of a layout");
    const Shape strides = readShape(request[2], "the strides of a layout");
    const Axis axis = request[3] == "thread" ? Axis::Thread : Axis::Register;
    std::vector<Digit> digits;
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
        digits.push_back({.dim = dim, .radix = shape[dim], .axis = axis, .stride = strides.at(dim)});
    }
    return write(Layout(shape, std::move(digits)));
}

/// Commands that need no builder.
std::optional<json> answerAlone(std::string_view command, const json& request) {
    if (command == "apply") {
        return applyNamed(request);
    }
    if (command == "cast") {
        return write(cast(readType(request[1]), asValue(readOperand(request[2]).value)));
    }
    if (command == "reinterpret") {
        return write(reinterpretOperand(readType(request[1]), request[2], readExpr(request[3])));
    }
    if (command == "limit") {
        return write(request[2].get<bool>() ? highestValue(readType(request[1])) : lowestValue(readType(request[1])));
    }
    if (command == "variable") {
        return write(makeVar(request[1], readType(request[2])));
    }
    if (command == "extract_lane") {
        return write(extractLane(readExpr(request[1]), readExpr(request[2])));
    }
    if (command == "lane") {
        return write(laneVariable(request[1]));
    }
    if (command == "tensor") {
        return makeTensor(request);
    }
    if (command == "corner" || command == "extents") {
        return write(command == "corner" ? cornerOf(readExpr(request[1])) : extentsOf(readExpr(request[1])));
    }
    if (command == "strides") {
        return write(stridesOf(objectAt<Buffer>(request[1])));
    }
    if (command == "text") {
        return toString(readExpr(request[1]));
    }
    if (command == "output_shape") {
        const auto shape = outputShape(readShape(request[1], "a shape"), readExprs(request[2]), readExprs(request[3]));
        return shape ? json(*shape) : json();
    }
    if (command == "fit_fragment") {
        return fitFragment(request);
    }
    if (command == "strided_layout") {
        return makeStridedLayout(request);
    }
    if (command == "compose") {
        return write(compose(*readLayout(request[1]), *readLayout(request[2])));
    }
    if (command == "held_element") {
        return write(heldElement(*readLayout(request[1]), readExpr(request[2]), readExpr(request[3])).index);
    }
    if (command == "builder") {
        return Handles::instance().add(std::make_shared<Builder>(request[1], request[2]));
    }
    return std::nullopt;
}

json access(Builder& builder, const json& args) {
    std::vector<Subscript> subscripts;
    for (const json& item : args[1]) {
        subscripts.push_back(item.is_array() ? Subscript{readExpr(item[0]), readExpr(item[1]), true}
                                             : Subscript{readExpr(item)});
    }
    return write(builder.access(objectAt<Buffer>(args[0]), subscripts));
}

json allocate(Builder& builder, const json& args) {
    BufferNode node = readBufferNode(args[0]);
    node.scope = readScope(args[1]);
    node.alignment = args[2];
    return write(builder.allocate(std::move(node), readAttrs(args[3])));
}

json openKernel(Builder& builder, const json& args) {
    const Kernel& kernel = builder.openKernel({readExprs(args[0]), readShape(args[1], "the extents of a block")});
    return write({kernel.blockIndex[0], kernel.blockIndex[1], kernel.blockIndex[2], kernel.threadIndex});
}

json finish(Builder& builder, const json& args) {
    std::vector<Param> params;
    for (const json& reference : args[0]) {
        const Object object = Handles::instance().at(reference);
        params.push_back(std::holds_alternative<Buffer>(object) ? Param{.buffer = std::get<Buffer>(object)}
                                                                : Param{.var = std::get<Expr>(object)});
    }
    return printModule(builder.finish(std::move(params), readAttrs(args[1])));
}

/// [what, encoded type, value], where `what` is "round", "encode" or "decode".
json convert(Builder& builder, const json& args) {
    const Encoding& encoding = *findEncoding(args[1].get<std::string>());
    const Binder bind = [&](const Expr& value) { return builder.bind("_", value); };
    const Expr value = asValue(readExpr(args[2]));
    return write(args[0] == "round"    ? encoding.round(value, bind)
                 : args[0] == "encode" ? encoding.encode(value, bind)
                                       : encoding.decode(bind(cast(DType::UInt8, value))));
}

using Query = json (*)(Builder&, const json&);
using Action = void (*)(Builder&, const json&);

const std::unordered_map<std::string_view, Query> queries = {
    {"access", access},
    {"allocate", allocate},
    {"open_kernel", openKernel},
    {"finish", finish},
    {"convert", convert},
    {"bounds",
     [](Builder& builder, const json& args) {
         const Interval bounds = builder.analyzer().boundsOf(readExpr(args[0]));
         return json::array({bounds.min, bounds.max});
     }},
    {"view",
     [](Builder& builder, const json& args) {
         return write(builder.view(readBufferNode(args[0]), objectAt<Buffer>(args[1]), readExpr(args[2])));
     }},
    {"reshape",
     [](Builder& builder, const json& args) {
         return write(emitReshape(builder, objectAt<Buffer>(args[0]), readType(args[1]), readExprs(args[2])));
     }},
    {"bind", [](Builder& builder, const json& args) { return write(builder.bind(args[0], readExpr(args[1]))); }},
    {"open_loop",
     [](Builder& builder, const json& args) {
         return write(builder.openLoop(readLoopKind(args[0]), readExpr(args[1]), readExpr(args[2]), readExpr(args[3]),
                                       readAttrs(args[4]), args.size() > 5 ? readLayout(args[5]) : nullptr));
     }},
    {"open_parallel",
     [](Builder& builder, const json& args) {
         return write(builder.openParallel(readExprs(args[0]), readLayout(args[1])));
     }},
    {"close_choice", [](Builder& builder,
                        const json& args) { return write(builder.closeChoice(readExpr(args[0]), readExpr(args[1]))); }},
    {"atomic",
     [](Builder& builder, const json& args) {
         return write(
             emitAtomic(builder, readExpr(args[0]), readOperand(args[1]).value, readExpr(args[2]), readAttrs(args[3])));
     }},
};

void jump(Builder& builder, const json& args) {
    const StmtKind kind = args[0] == "break"      ? StmtKind::Break
                          : args[0] == "continue" ? StmtKind::Continue
                                                  : StmtKind::Return;
    builder.emit(makeJump(builder.origin(), kind));
}

void annotateKernel(Builder& builder, const json& args) {
    const Attrs added = readAttrs(args[0]);
    for (const auto& [name, value] : added.entries()) {
        builder.annotations().attrs = builder.annotations().attrs.with(name, value);
    }
}

void annotateFragment(Builder& builder, const json& args) {
    const Buffer buffer = objectAt<Buffer>(args[0]);
    const LayoutRef layout = objectAt<LayoutRef>(args[1]);
    if (buffer->scope != Scope::Fragment || shapeOf(buffer) != layout->shape()) {
        fail("shape", {}, "the {} buffer '{}', of shape {}, cannot take the layout of a fragment of shape {}",
             nameOf(buffer->scope), buffer->name, toString(buffer->shape), toString(layout->shape()));
    }
    builder.annotations().layouts[buffer] = layout;
}

void annotateSafeValue(Builder& builder, const json& args) {
    const Buffer buffer = objectAt<Buffer>(args[0]);
    if (buffer->scope != Scope::Global) {
        fail("unsupported", {}, "only reads of a global tensor have a safe value, and '{}' is not one", buffer->name);
    }
    builder.annotations().safeValues.emplace_back(buffer, cast(buffer->type, readOperand(args[1]).value));
}

const std::unordered_map<std::string_view, Action> actions = {
    {"name", [](Builder& builder, const json& args) { builder.adoptName(objectAt<Buffer>(args[0]), args[1]); }},
    {"store", [](Builder& builder, const json& args) { builder.store(readExpr(args[0]), readOperand(args[1]).value); }},
    {"call",
     [](Builder& builder, const json& args) { builder.call(readOp(args[0]), readExprs(args[1]), readAttrs(args[2])); }},
    {"encode",
     [](Builder& builder, const json& args) {
         builder.encode(objectAt<Buffer>(args[0]), *findEncoding(args[1].get<std::string>()));
     }},
    {"jump", jump},
    {"open_while", [](Builder& builder, const json&) { builder.openWhile(); }},
    {"loop_condition", [](Builder& builder, const json& args) { builder.setLoopCondition(readExpr(args[0])); }},
    {"open_if", [](Builder& builder, const json& args) { builder.openIf(readExpr(args[0])); }},
    {"open_else", [](Builder& builder, const json&) { builder.openElse(); }},
    {"open_role", [](Builder& builder, const json& args) { builder.openRole({args[0], args[1]}); }},
    {"close", [](Builder& builder, const json&) { builder.close(); }},
    {"copy",
     [](Builder& builder, const json& args) {
         emitCopy(builder, readOp(args[0]), readExpr(args[1]), readExpr(args[2]), readExpr(args[3]),
                  readAttrs(args[4]));
     }},
    {"fill",
     [](Builder& builder, const json& args) { emitFill(builder, readExpr(args[0]), readOperand(args[1]).value); }},
    {"reduce", [](Builder& builder,
                  const json& args) { emitReduce(builder, readExpr(args[0]), readExpr(args[1]), readAttrs(args[2])); }},
    {"scan", [](Builder& builder,
                const json& args) { emitScan(builder, readExpr(args[0]), readExpr(args[1]), readAttrs(args[2])); }},
    {"transpose",
     [](Builder& builder, const json& args) { emitTranspose(builder, readExpr(args[0]), readExpr(args[1])); }},
    {"require_guards", [](Builder& builder, const json&) { builder.requireGuards(); }},
    {"annotate_kernel", annotateKernel},
    {"annotate_fragment", annotateFragment},
    {"annotate_safe_value", annotateSafeValue},
    {"annotate_placement",
     [](Builder& builder, const json& args) {
         builder.annotations().place(
             {objectAt<Buffer>(args[0]), readExprs(args[1]), readExprs(args[2]), builder.origin().span});
     }},
    {"annotate_swizzle",
     [](Builder& builder, const json& args) {
         builder.annotations().swizzle(objectAt<Buffer>(args[0]),
                                       args[1].is_null() ? std::nullopt : std::optional(args[1].get<int>()));
     }},
    {"annotate_reducer",
     [](Builder& builder, const json& args) { builder.annotations().reducers[objectAt<Buffer>(args[0])] = args[1]; }},
    {"start_reducer",
     [](Builder& builder, const json& args) {
         builder.emit(makeStart(builder.origin(), objectAt<Buffer>(args[0]), args[1]));
     }},
    {"finalize_reducer",
     [](Builder& builder, const json& args) {
         builder.emit(makeFinalize(builder.origin(), objectAt<Buffer>(args[0])));
     }},
};

/// [command, builder, span, [arguments...]].
json answerWithBuilder(std::string_view command, const json& request) {
    const auto builder = objectAt<std::shared_ptr<Builder>>(request[1]);
    builder->moveTo(readSpan(request[2]));
    try {
        if (const auto query = queries.find(command); query != queries.end()) {
            return query->second(*builder, request[3]);
        }
        actions.at(command)(*builder, request[3]);
        return nullptr;
    } catch (const CompileError& error) {
        throw error.placedAt(builder->origin().span);
    }
}

}  // namespace
}  // namespace tilescope::frontend

extern "C" const char* tilescope_build(const char* text) {
    using namespace tilescope;
    using namespace tilescope::frontend;
    return respond(text, [](const json& request) {
        const std::string command = request.at(0);
        auto answer = answerAlone(command, request);
        return answer ? std::move(*answer) : answerWithBuilder(command, request);
    });
}

extern "C" void tilescope_release(std::int64_t handle) {
    tilescope::frontend::Handles::instance().release(handle);
}
