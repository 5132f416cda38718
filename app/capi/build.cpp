// The C interface of the builder. A request is [command, arguments...], and resources/python/_tilescope/ir.py
// makes them.

#include "app/capi/builder/reducers.h"
#include "app/capi/builder/tile_ops.h"
#include "app/capi/json_call.h"
#include "app/capi/json_values.h"
#include "core/ir/diagnostic.h"
#include "core/ir/text.h"
#include "core/layout/algebra.h"
#include "core/layout/fit.h"
#include "core/layout/inverse.h"

namespace tilescope::frontend {
namespace {

Json applyNamed(const Json& request) {
    std::vector<Operand> operands;
    for (const Json& operand : request[2]) {
        operands.push_back(readOperand(operand));
    }
    return write(applyOperator(request[1].get<std::string>(), operands));
}

Json makeTensor(const Json& request) {
    BufferNode node = readBufferNode(request[1]);
    node.span = request[2];
    return write(makeBuffer(std::move(node)));
}

/// Null if the function is not a sum of digits.
Json fitFragment(const Json& request) {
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
    return layout ? write(std::move(*layout)) : Json();
}

/// One digit for each dimension, all on one axis.
Json makeStridedLayout(const Json& request) {
    const Shape shape = readShape(request[1], "the extents of a layout");
    const Shape strides = readShape(request[2], "the strides of a layout");
    const Axis axis = request[3] == "thread" ? Axis::Thread : Axis::Register;
    std::vector<Digit> digits;
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
        digits.push_back({.dim = dim, .radix = shape[dim], .axis = axis, .stride = strides.at(dim)});
    }
    return write(Layout(shape, std::move(digits)));
}

Json outputShapeOf(const Json& request) {
    const auto shape = outputShape(readShape(request[1], "a shape"), readExprs(request[2]), readExprs(request[3]));
    return shape ? Json(*shape) : Json();
}

Json limitOf(const Json& request) {
    const DType type = readType(request[1]);
    return write(request[2].get<bool>() ? highestValue(type) : lowestValue(type));
}

/// The commands that need no builder. Each gets the whole request.
const std::unordered_map<std::string_view, Json (*)(const Json&)> functions = {
    {"apply", applyNamed},
    {"limit", limitOf},
    {"tensor", makeTensor},
    {"output_shape", outputShapeOf},
    {"fit_fragment", fitFragment},
    {"strided_layout", makeStridedLayout},
    {"cast",
     [](const Json& request) { return write(cast(readType(request[1]), asValue(readOperand(request[2]).value))); }},
    {"reinterpret",
     [](const Json& request) {
         return write(reinterpretOperand(readType(request[1]), request[2], readExpr(request[3])));
     }},
    {"variable", [](const Json& request) { return write(makeVar(request[1], readType(request[2]))); }},
    {"extract_lane",
     [](const Json& request) { return write(extractLane(readExpr(request[1]), readExpr(request[2]))); }},
    {"lane", [](const Json& request) { return write(laneVariable(request[1])); }},
    {"corner", [](const Json& request) { return write(cornerOf(readExpr(request[1]))); }},
    {"extents", [](const Json& request) { return write(extentsOf(readExpr(request[1]))); }},
    {"strides", [](const Json& request) { return write(stridesOf(objectAt<Buffer>(request[1]))); }},
    {"text", [](const Json& request) { return Json(toString(readExpr(request[1]))); }},
    {"compose", [](const Json& request) { return write(compose(*readLayout(request[1]), *readLayout(request[2]))); }},
    {"held_element",
     [](const Json& request) {
         return write(heldElement(*readLayout(request[1]), readExpr(request[2]), readExpr(request[3])).index);
     }},
    {"builder", [](const Json& request) { return hold(std::make_shared<Builder>(request[1], request[2])); }},
};

Json access(Builder& builder, const Json& args) {
    std::vector<Subscript> subscripts;
    for (const Json& item : args[1]) {
        subscripts.push_back(item.is_array() ? Subscript{readExpr(item[0]), readExpr(item[1]), true}
                                             : Subscript{readExpr(item)});
    }
    return write(builder.access(objectAt<Buffer>(args[0]), subscripts));
}

Json allocate(Builder& builder, const Json& args) {
    BufferNode node = readBufferNode(args[0]);
    node.scope = readScope(args[1]);
    return write(builder.allocate(std::move(node), readAttrs(args[2])));
}

Json openKernel(Builder& builder, const Json& args) {
    const Kernel& kernel = builder.openKernel({readExprs(args[0]), readShape(args[1], "the extents of a block")});
    return write({kernel.blockIndex[0], kernel.blockIndex[1], kernel.blockIndex[2], kernel.threadIndex});
}

Json finish(Builder& builder, const Json& args) {
    std::vector<Param> params;
    for (const Json& reference : args[0]) {
        const Object object = heldAt(reference);
        params.push_back(std::holds_alternative<Buffer>(object) ? Param{.buffer = std::get<Buffer>(object)}
                                                                : Param{.var = std::get<Expr>(object)});
    }
    return printModule(builder.finish(std::move(params), readAttrs(args[1])));
}

/// [what, encoded type, value], where `what` is "round", "encode" or "decode".
Json convert(Builder& builder, const Json& args) {
    const Encoding& encoding = *findEncoding(args[1].get<std::string>());
    const Binder bind = [&](const Expr& value) { return builder.bind("_", value); };
    const Expr value = asValue(readExpr(args[2]));
    return write(args[0] == "round"    ? encoding.round(value, bind)
                 : args[0] == "encode" ? encoding.encode(value, bind)
                                       : encoding.decode(bind(cast(DType::UInt8, value))));
}

// The commands of a builder. A query has an answer, and an action has none.
using Query = Json (*)(Builder&, const Json&);
using Action = void (*)(Builder&, const Json&);

const std::unordered_map<std::string_view, Query> queries = {
    {"access", access},
    {"allocate", allocate},
    {"open_kernel", openKernel},
    {"finish", finish},
    {"convert", convert},
    {"bounds",
     [](Builder& builder, const Json& args) {
         const Interval bounds = builder.analyzer().boundsOf(readExpr(args[0]));
         return Json::array({bounds.min, bounds.max});
     }},
    {"view",
     [](Builder& builder, const Json& args) {
         return write(builder.view(readBufferNode(args[0]), objectAt<Buffer>(args[1]), readExpr(args[2])));
     }},
    {"reshape",
     [](Builder& builder, const Json& args) {
         return write(emitReshape(builder, objectAt<Buffer>(args[0]), readType(args[1]), readExprs(args[2])));
     }},
    {"bind", [](Builder& builder, const Json& args) { return write(builder.bind(args[0], readExpr(args[1]))); }},
    {"open_loop",
     [](Builder& builder, const Json& args) {
         return write(builder.openLoop(readLoopKind(args[0]), readExpr(args[1]), readExpr(args[2]), readExpr(args[3]),
                                       readAttrs(args[4]), args.size() > 5 ? readLayout(args[5]) : nullptr));
     }},
    {"open_parallel",
     [](Builder& builder, const Json& args) {
         return write(builder.openParallel(readExprs(args[0]), readLayout(args[1])));
     }},
    {"close_choice", [](Builder& builder,
                        const Json& args) { return write(builder.closeChoice(readExpr(args[0]), readExpr(args[1]))); }},
    {"atomic",
     [](Builder& builder, const Json& args) {
         return write(
             emitAtomic(builder, readExpr(args[0]), readOperand(args[1]).value, readExpr(args[2]), readAttrs(args[3])));
     }},
};

void jump(Builder& builder, const Json& args) {
    const StmtKind kind = args[0] == "break"      ? StmtKind::Break
                          : args[0] == "continue" ? StmtKind::Continue
                                                  : StmtKind::Return;
    builder.emit(makeJump(builder.origin(), kind));
}

void annotateKernel(Builder& builder, const Json& args) {
    const Attrs added = readAttrs(args[0]);
    for (const auto& [name, value] : added.entries()) {
        builder.annotations().attrs = builder.annotations().attrs.with(name, value);
    }
}

void annotateFragment(Builder& builder, const Json& args) {
    const Buffer buffer = objectAt<Buffer>(args[0]);
    const LayoutRef layout = objectAt<LayoutRef>(args[1]);
    if (buffer->scope != Scope::Fragment || shapeOf(buffer) != layout->shape()) {
        fail("shape", {}, "the {} buffer '{}', of shape {}, cannot take the layout of a fragment of shape {}",
             nameOf(buffer->scope), buffer->name, toString(buffer->shape), toString(layout->shape()));
    }
    builder.annotations().layouts[buffer] = layout;
}

void annotateSafeValue(Builder& builder, const Json& args) {
    const Buffer buffer = objectAt<Buffer>(args[0]);
    if (buffer->scope != Scope::Global) {
        fail("unsupported", {}, "only reads of a global tensor have a safe value, and '{}' is not one", buffer->name);
    }
    builder.annotations().safeValues.emplace_back(buffer, cast(buffer->type, readOperand(args[1]).value));
}

const std::unordered_map<std::string_view, Action> actions = {
    {"name", [](Builder& builder, const Json& args) { builder.adoptName(objectAt<Buffer>(args[0]), args[1]); }},
    {"store", [](Builder& builder, const Json& args) { builder.store(readExpr(args[0]), readOperand(args[1]).value); }},
    {"call",
     [](Builder& builder, const Json& args) { builder.call(readOp(args[0]), readExprs(args[1]), readAttrs(args[2])); }},
    {"encode",
     [](Builder& builder, const Json& args) {
         builder.encode(objectAt<Buffer>(args[0]), *findEncoding(args[1].get<std::string>()));
     }},
    {"jump", jump},
    {"open_while", [](Builder& builder, const Json&) { builder.openWhile(); }},
    {"loop_condition", [](Builder& builder, const Json& args) { builder.setLoopCondition(readExpr(args[0])); }},
    {"open_if", [](Builder& builder, const Json& args) { builder.openIf(readExpr(args[0])); }},
    {"open_else", [](Builder& builder, const Json&) { builder.openElse(); }},
    {"open_role", [](Builder& builder, const Json& args) { builder.openRole({args[0], args[1]}); }},
    {"close", [](Builder& builder, const Json&) { builder.close(); }},
    {"copy",
     [](Builder& builder, const Json& args) {
         emitCopy(builder, readOp(args[0]), readExpr(args[1]), readExpr(args[2]), readExpr(args[3]),
                  readAttrs(args[4]));
     }},
    {"fill",
     [](Builder& builder, const Json& args) { emitFill(builder, readExpr(args[0]), readOperand(args[1]).value); }},
    {"reduce", [](Builder& builder,
                  const Json& args) { emitReduce(builder, readExpr(args[0]), readExpr(args[1]), readAttrs(args[2])); }},
    {"scan", [](Builder& builder,
                const Json& args) { emitScan(builder, readExpr(args[0]), readExpr(args[1]), readAttrs(args[2])); }},
    {"transpose",
     [](Builder& builder, const Json& args) { emitTranspose(builder, readExpr(args[0]), readExpr(args[1])); }},
    {"require_guards", [](Builder& builder, const Json&) { builder.requireGuards(); }},
    {"annotate_kernel", annotateKernel},
    {"annotate_fragment", annotateFragment},
    {"annotate_safe_value", annotateSafeValue},
    {"annotate_placement",
     [](Builder& builder, const Json& args) {
         builder.annotations().place(
             {objectAt<Buffer>(args[0]), readExprs(args[1]), readExprs(args[2]), builder.origin().span});
     }},
    {"annotate_swizzle",
     [](Builder& builder, const Json& args) {
         builder.annotations().swizzle(objectAt<Buffer>(args[0]),
                                       args[1].is_null() ? std::nullopt : std::optional(args[1].get<int>()));
     }},
    {"annotate_reducer",
     [](Builder& builder, const Json& args) { builder.annotations().reducers[objectAt<Buffer>(args[0])] = args[1]; }},
    {"start_reducer",
     [](Builder& builder, const Json& args) {
         builder.emit(makeStart(builder.origin(), objectAt<Buffer>(args[0]), args[1]));
     }},
    {"finalize_reducer",
     [](Builder& builder, const Json& args) {
         builder.emit(makeFinalize(builder.origin(), objectAt<Buffer>(args[0])));
     }},
};

/// [command, builder, span, [arguments...]].
Json answerWithBuilder(std::string_view command, const Json& request) {
    const auto builder = objectAt<std::shared_ptr<Builder>>(request[1]);
    builder->moveTo(request[2]);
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
    return respond(text, [](const Json& request) {
        const std::string command = request.at(0);
        const auto function = functions.find(command);
        return function == functions.end() ? answerWithBuilder(command, request) : function->second(request);
    });
}

extern "C" void tilescope_release(std::int64_t handle) {
    tilescope::frontend::release(handle);
}
