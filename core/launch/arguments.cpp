#include "core/launch/arguments.h"

#include <algorithm>
#include <utility>

#include "core/ir/diagnostic.h"
#include "core/ir/effects.h"
#include "core/ir/limits.h"
#include "core/ir/text.h"
#include "core/ir/visit.h"

namespace tilescope {
namespace {

constexpr std::array<std::int64_t, 3> largestGrid{(std::int64_t{1} << 31) - 1, 65535, 65535};
constexpr std::int64_t tensorMapStrideBytes = 16;
constexpr std::int64_t tensorMapStrideLimit = std::int64_t{1} << 40;

bool isAbsent(const TensorRef& tensor) {
    return tensor.data == nullptr && tensor.shape.empty();
}

class Binder {
public:
    Binder(const Module& module, int smCount) : m_module(module) {
        m_call.smCount = smCount;
        m_call.values.resize(module.params.size());
    }

    BoundCall bind(const std::vector<Argument>& arguments) {
        takeArguments(arguments);
        readSizes();
        for (std::size_t index = 0; index < m_module.params.size(); ++index) {
            finishParam(index);
        }
        for (const TensorMap& map : m_module.tensorMaps) {
            m_call.tensorMaps.push_back(bindTensorMap(map));
        }
        for (const Kernel& kernel : m_module.kernels) {
            m_call.grids.push_back(bindGrid(kernel));
        }
        return std::move(m_call);
    }

private:
    SourceSpan placeOf(const Buffer& buffer = nullptr) const {
        if (buffer && buffer->span.line > 0) {
            return buffer->span;
        }
        return m_module.kernels.empty() ? SourceSpan{} : m_module.kernels.front().origin.span;
    }

    void takeArguments(const std::vector<Argument>& arguments) {
        const auto wanted = std::ranges::count(m_module.params, ParamKind::Argument, &Param::kind);
        if (std::cmp_not_equal(wanted, arguments.size())) {
            fail("type", placeOf(), "'{}' takes {} arguments, but the call has {}", m_module.name, wanted,
                 arguments.size());
        }
        auto next = arguments.begin();
        for (std::size_t index = 0; index < m_module.params.size(); ++index) {
            const Param& param = m_module.params[index];
            if (param.kind != ParamKind::Argument) {
                continue;
            }
            const Argument& argument = *next++;
            if (param.buffer && !std::holds_alternative<TensorRef>(argument)) {
                fail("type", placeOf(param.buffer), "'{}' is a tensor, but the call passes a number",
                     param.buffer->name);
            }
            m_call.values[index] = param.buffer ? argument : bindScalar(param.var, argument);
        }
    }

    Argument bindScalar(const Var& var, const Argument& argument) {
        const auto* integer = std::get_if<std::int64_t>(&argument);
        const auto* real = std::get_if<double>(&argument);
        if (isFloat(var->type) && (integer || real)) {
            return roundTo(var->type, real ? *real : static_cast<double>(*integer));
        }
        if (!integer) {
            fail("type", placeOf(), "'{}' is a scalar of type {}, but the call passes {}", var->name, nameOf(var->type),
                 real ? fmt::format("the float {}", *real) : "a tensor");
        }
        if (var->type != DType::Bool && wrapTo(var->type, *integer) != *integer) {
            fail("type", placeOf(), "{} does not fit '{}', which is of type {}", *integer, var->name,
                 nameOf(var->type));
        }
        return m_bindings[var] = var->type == DType::Bool ? std::int64_t{*integer != 0} : *integer;
    }

    /// Extents come before strides, because the stride of a dimension of extent 1 is arbitrary.
    void readSizes() {
        for (const bool fromStrides : {false, true}) {
            for (std::size_t index = 0; index < m_module.params.size(); ++index) {
                const Param& param = m_module.params[index];
                if (param.buffer && param.kind == ParamKind::Argument) {
                    const auto& tensor = std::get<TensorRef>(m_call.values[index]);
                    readSizes(fromStrides ? param.buffer->strides : param.buffer->shape,
                              fromStrides ? tensor.strides : tensor.shape);
                }
            }
        }
        for (const Param& param : m_module.params) {
            if (param.kind == ParamKind::Size) {
                m_bindings.emplace(param.var, 0);  // only tensors that were left out have this size
            }
        }
    }

    void readSizes(const Exprs& declared, const Shape& actual) {
        for (std::size_t dim = 0; declared.size() == actual.size() && dim < actual.size(); ++dim) {
            const Expr& size = declared[dim]->kind == ExprKind::Cast ? declared[dim]->args[0] : declared[dim];
            if (size->kind != ExprKind::Variable) {
                continue;
            }
            if (wrapTo(size->type, actual[dim]) != actual[dim]) {
                fail("shape", placeOf(), "the size '{}' is {}, which does not fit {}", size->name, actual[dim],
                     nameOf(size->type));
            }
            m_bindings.emplace(size, actual[dim]);
        }
    }

    std::int64_t valueOf(const Expr& expr) const {
        std::optional<std::int64_t> value = evaluate(expr, m_bindings);
        if (!value) {
            const auto withSmCount = [&](const Expr& part) {
                return part->kind == ExprKind::SmCount ? intImm(part->type, m_call.smCount) : part;
            };
            value = evaluate(mapExprs(expr, withSmCount), m_bindings);
        }
        if (!value) {
            fail("shape", placeOf(), "the size {} cannot be computed from this call's arguments", toString(expr));
        }
        return *value;
    }

    Shape valuesOf(const Exprs& exprs) const {
        Shape values(exprs.size());
        std::ranges::transform(exprs, values.begin(), [&](const Expr& expr) { return valueOf(expr); });
        return values;
    }

    void finishParam(std::size_t index) {
        const Param& param = m_module.params[index];
        if (param.kind == ParamKind::Size) {
            m_call.values[index] = m_bindings.at(param.var);
        } else if (param.kind == ParamKind::Scratch) {
            m_call.values[index] = declaredTensor(param.buffer);
        } else if (param.buffer) {
            auto& tensor = std::get<TensorRef>(m_call.values[index]);
            TensorRef declared = declaredTensor(param.buffer);
            if (isAbsent(tensor)) {
                checkUntouched(index);
            } else {
                checkTensor(param.buffer, declared, tensor);
            }
            declared.data = tensor.data;
            tensor = std::move(declared);
        }
    }

    TensorRef declaredTensor(const Buffer& buffer) const {
        TensorRef tensor{.type = buffer->type, .shape = valuesOf(buffer->shape)};
        if (std::ranges::any_of(tensor.shape, [](std::int64_t extent) { return extent < 0; })) {
            fail("shape", placeOf(buffer), "'{}' would have shape {} in this call", buffer->name,
                 toString(tensor.shape));
        }
        checkTensorSize(buffer, tensor.shape);
        tensor.strides = buffer->strides.empty() ? rowMajorStrides(tensor.shape) : valuesOf(buffer->strides);
        return tensor;
    }

    void checkUntouched(std::size_t index) const {
        const ParamUse use = paramUses(m_module)[index];
        if (use.read || use.written) {
            const Buffer& buffer = m_module.params[index].buffer;
            fail("type", placeOf(buffer), "the call passes None for '{}', which the kernel {}", buffer->name,
                 use.written ? "writes" : "reads");
        }
    }

    void checkTensor(const Buffer& buffer, const TensorRef& declared, const TensorRef& given) const {
        const SourceSpan place = placeOf(buffer);
        if (given.type != declared.type) {
            fail("type", place, "'{}' holds {}, but the call passes a tensor of {}", buffer->name,
                 nameOf(declared.type), nameOf(given.type));
        }
        if (given.shape != declared.shape) {
            const bool showValues = !asShape(buffer->shape) && given.shape.size() == declared.shape.size();
            fail("shape", place, "'{}' has shape {}{}, but the call passes a tensor of shape {}", buffer->name,
                 toString(buffer->shape), showValues ? ", here " + toString(declared.shape) : "",
                 toString(given.shape));
        }
        if (product(given.shape) == 0) {
            return;
        }
        ensure(given.strides.size() == given.shape.size(), "a tensor has a stride for each dimension");
        for (std::size_t dim = 0; dim < given.shape.size(); ++dim) {
            if (given.shape[dim] > 1 && given.strides[dim] < 0) {
                fail("shape", place, "kernels take no negative strides, but the call's '{}' has the strides {}",
                     buffer->name, toString(given.strides));
            }
            if (given.shape[dim] > 1 && given.strides[dim] != declared.strides[dim]) {
                fail("shape", place, "'{}' has strides {}, but the call passes a tensor with strides {}", buffer->name,
                     toString(declared.strides), toString(given.strides));
            }
        }
        if (const auto excess = reinterpret_cast<std::uintptr_t>(given.data) % buffer->alignment; excess != 0) {
            fail("shape", place, "'{}' must start at a multiple of {} bytes, but the call's tensor is {} past one",
                 buffer->name, buffer->alignment, excess);
        }
    }

    BoundTensorMap bindTensorMap(const TensorMap& map) const {
        const auto param = std::ranges::find(m_module.params, storageOf(map.tensor), &Param::buffer);
        ensure(param != m_module.params.end(), "a tensor map describes a parameter");
        BoundTensorMap bound{.param = static_cast<std::size_t>(param - m_module.params.begin()),
                             .type = map.type,
                             .shape = valuesOf(map.shape),
                             .strides = valuesOf(map.strides),
                             .box = map.box,
                             .swizzleBytes = map.swizzleBytes};
        for (std::size_t dim = 0; dim + 1 < bound.shape.size(); ++dim) {
            // A stride that is never taken may be anything in the call, but not for the driver.
            if (bound.shape[dim] == 1 || product(bound.shape) == 0) {
                bound.strides[dim] = tensorMapStrideBytes / bytesOf(bound.type);
            }
            const std::int64_t bytes = bound.strides[dim] * bytesOf(bound.type);
            if (bytes % tensorMapStrideBytes != 0) {
                fail("shape", placeOf(map.tensor), "TMA needs strides that are multiples of {} bytes, but '{}' has {}",
                     tensorMapStrideBytes, map.tensor->name, bytes);
            }
            if (bytes >= tensorMapStrideLimit) {
                fail("shape", placeOf(map.tensor), "TMA needs strides below 2^40 bytes, but '{}' has {}",
                     map.tensor->name, bytes);
            }
        }
        return bound;
    }

    std::array<std::int64_t, 3> bindGrid(const Kernel& kernel) const {
        std::array<std::int64_t, 3> grid{};
        for (std::size_t axis = 0; axis < grid.size(); ++axis) {
            grid[axis] = std::max<std::int64_t>(valueOf(kernel.grid[axis]), 0);
            if (grid[axis] > largestGrid[axis]) {
                fail("shape", kernel.origin.span, "the grid has {} blocks along {}, and CUDA allows {}", grid[axis],
                     "xyz"[axis], largestGrid[axis]);
            }
        }
        if (hasClusters(kernel) && grid[0] % blocksPerCluster != 0) {
            fail("shape", kernel.origin.span, "the grid has {} blocks along x, which do not make whole clusters of {}",
                 grid[0], blocksPerCluster);
        }
        return grid;
    }

    const Module& m_module;
    Bindings m_bindings;
    BoundCall m_call;
};

}  // namespace

std::int64_t spannedBytes(const TensorRef& tensor) {
    std::int64_t last = 0;
    for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
        last += (tensor.shape[dim] - 1) * tensor.strides[dim];
    }
    return product(tensor.shape) == 0 ? 0 : (last + 1) * bytesOf(tensor.type);
}

BoundCall bindCall(const Module& module, const std::vector<Argument>& arguments, int smCount) {
    return Binder(module, smCount).bind(arguments);
}

}  // namespace tilescope
