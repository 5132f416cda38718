#include "app/session/verify/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>
#include <random>

#include "app/session/verify/unmapped.h"
#include "codegen/cpu/simulator.h"
#include "core/compare/npy.h"
#include "core/ir/effects.h"
#include "core/ir/text.h"
#include "core/launch/element.h"
#include "core/launch/signature.h"
#include "core/machine/isa/formats.h"
#include "core/system/integers.h"
#include "core/system/parallel.h"

namespace tilescope {
namespace {

constexpr std::int64_t defaultSize = 256;
constexpr std::int64_t filledTogether = 1 << 14;
constexpr double defaultFloat = 0.5;
constexpr std::uint64_t indexLimit = 8;  // wide integers are often indices or lengths, and these are valid as either

const std::string& nameOf(const Param& param) {
    return param.buffer ? param.buffer->name : param.var->name;
}

/// SplitMix64: the number at any position costs three multiplications, so parts of a tensor are filled side by side.
std::uint64_t randomAt(std::uint64_t seed, std::int64_t position) {
    std::uint64_t bits = seed + (position * 0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

std::vector<std::byte> randomElements(DType type, std::uint64_t seed, std::int64_t first, std::int64_t count) {
    const int bytes = bytesOf(type);
    std::vector<std::byte> elements(count * bytes);
    if (isFloat(type) && type != DType::Float64) {
        std::vector<float> floats(count);
        for (std::int64_t index = 0; index < count; ++index) {
            floats[index] = static_cast<float>(static_cast<std::int32_t>(randomAt(seed, first + index))) * 0x1p-31F;
        }
        isa::encodeFloats(type, floats.data(), elements.data(), count);
        return elements;
    }
    const std::uint64_t limit = type == DType::Bool ? 2 : bytes == 1 ? 256 : indexLimit;
    for (std::int64_t index = 0; index < count; ++index) {
        const std::uint64_t bits = randomAt(seed, first + index);
        const double value = isFloat(type) ? static_cast<std::int64_t>(bits) * 0x1p-63 : bits & (limit - 1);
        writeElement(type, &elements[index * bytes], value);
    }
    return elements;
}

/// Memory of the same type, size and seed is made once, for as long as anyone holds it.
std::shared_ptr<SharedMemory> randomMemory(DType type, std::int64_t bytes, std::uint64_t seed) {
    static std::mutex mutex;
    static std::map<std::tuple<DType, std::int64_t, std::uint64_t>, std::weak_ptr<SharedMemory>> made;
    const std::scoped_lock lock(mutex);
    std::erase_if(made, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<SharedMemory>& known = made[{type, bytes, seed}];
    if (std::shared_ptr<SharedMemory> memory = known.lock()) {
        return memory;
    }
    auto memory = std::make_shared<SharedMemory>(bytes);
    const std::int64_t count = bytes / bytesOf(type);
    forEachInParallel(divideUp(count, filledTogether), [&](std::int64_t part) {
        const std::int64_t first = part * filledTogether;
        writeUnmapped(*memory, first * bytesOf(type),
                      randomElements(type, seed, first, std::min(filledTogether, count - first)));
    });
    known = memory;
    return memory;
}

double numberFor(const Var& scalar, const std::string& text) {
    char* end = nullptr;
    const double number = std::strtod(text.c_str(), &end);
    if (text.empty() || *end != '\0') {
        throw UsageError(fmt::format("'{}' is a scalar, and '{}' is not a number", scalar->name, text));
    }
    if (!isFloat(scalar->type) && (!std::isfinite(number) || number != std::trunc(number))) {
        throw UsageError(fmt::format("'{}' is an integer, and '{}' is not one", scalar->name, text));
    }
    return number;
}

class RandomCall {
public:
    RandomCall(const Module& source, const GivenInputs& given, std::uint64_t seed) : m_source(source), m_random(seed) {
        for (const auto& [name, value] : given) {
            const auto param = std::ranges::find(source.params, name, [](const Param& p) { return nameOf(p); });
            if (param == source.params.end() || param->kind != ParamKind::Size) {
                argumentNamed(source, name);  // throws unless a call passes it
            }
            if (!param->buffer) {
                m_numbers[param->var] = numberFor(param->var, value);
                continue;
            }
            const HostTensor& tensor = m_files[param->buffer] = readNpy(value);
            for (std::size_t dim = 0; dim < std::min(tensor.shape.size(), param->buffer->shape.size()); ++dim) {
                m_numbers.emplace(param->buffer->shape[dim], tensor.shape[dim]);
            }
        }
        for (const Param& param : source.params) {
            if (param.var && !isFloat(param.var->type) && !isStride(param.var)) {
                const std::int64_t fallback = bytesOf(param.var->type) == 1 ? 1 : defaultSize;
                m_sizes[param.var] = std::llround(m_numbers.emplace(param.var, fallback).first->second);
            }
        }
    }

    HostArguments arguments() {
        const std::vector<ParamUse> uses = paramUses(m_source);
        HostArguments values;
        for (const std::size_t index : argumentParams(m_source)) {
            values.emplace_back(m_source.params[index].buffer ? HostArgument(tensor(index, uses[index].read)) : 0.0);
        }
        // Scalars come second, since one may be a stride that its tensor has just chosen.
        for (std::size_t position = 0; const std::size_t index : argumentParams(m_source)) {
            if (const Var& var = m_source.params[index].var) {
                values[position] = isFloat(var->type) ? HostArgument(m_numbers.emplace(var, defaultFloat).first->second)
                                                      : HostArgument(m_sizes[var]);
            }
            ++position;
        }
        return values;
    }

private:
    bool isStride(const Var& var) const {
        const auto holds = [&](Exprs BufferNode::* field) {
            return std::ranges::any_of(m_source.params, [&](const Param& param) {
                return param.buffer && std::ranges::count((*param.buffer).*field, var) > 0;
            });
        };
        return holds(&BufferNode::strides) && !holds(&BufferNode::shape) && !m_numbers.contains(var);
    }

    HostTensor tensor(std::size_t param, bool isRead) {
        const Buffer& buffer = m_source.params[param].buffer;
        Shape shape;
        for (const Expr& extent : buffer->shape) {
            shape.push_back(std::max<std::int64_t>(evaluate(extent, m_sizes).value_or(0), 0));
        }
        Shape strides = rowMajorStrides(shape);
        for (std::size_t dim = 0; dim < buffer->strides.size(); ++dim) {
            if (buffer->strides[dim]->kind == ExprKind::Variable) {
                m_sizes.emplace(buffer->strides[dim], strides[dim]);
            }
            strides[dim] = evaluate(buffer->strides[dim], m_sizes).value_or(strides[dim]);
        }
        HostTensor result = HostTensor::allocate(buffer->type, shape, strides);
        if (const auto file = m_files.find(buffer); file != m_files.end()) {
            convert(file->second, result, buffer->name);
        } else if (isRead) {
            result.memory = randomMemory(result.type, spannedBytes(result.ref()), m_random());
        }
        return result;
    }

    /// By value, since NumPy has no bfloat16 or FP8 to save.
    static void convert(const HostTensor& from, const HostTensor& to, const std::string& name) {
        if (from.shape != to.shape) {
            throw UsageError(fmt::format("'{}' has shape {}, but its file holds {}", name, toString(to.shape),
                                         toString(from.shape)));
        }
        for (std::int64_t position = 0; position < to.size(); ++position) {
            if (from.type == to.type) {
                std::memcpy(to.address(position), from.address(position), bytesOf(to.type));
            } else {
                writeElement(to.type, to.address(position), from.at(position));
            }
        }
    }

    const Module& m_source;
    std::mt19937_64 m_random;
    std::unordered_map<Buffer, HostTensor> m_files;
    std::unordered_map<Expr, double> m_numbers;
    Bindings m_sizes;
};

std::string describeSizes(const Module& source, const HostArguments& arguments) {
    const BoundCall call = bindCall(source, refsOf(arguments), simulatedSmCount);
    std::string text;
    for (std::size_t index = 0; index < source.params.size(); ++index) {
        const auto* integer = std::get_if<std::int64_t>(&call.values[index]);
        if (const Var& var = source.params[index].var) {
            text +=
                fmt::format(", {} = {}", var->name,
                            integer ? fmt::to_string(*integer) : fmt::to_string(std::get<double>(call.values[index])));
        }
    }
    return text.empty() ? "" : " with" + text.substr(1);
}

}  // namespace

std::vector<TrialCall> trialCalls(const Module& source, const Evidence& evidence, const Settings& settings) {
    const GivenInputs& given = settings.inputs;
    std::vector<TrialCall> calls;
    if (evidence.calls.empty() || !given.empty()) {
        calls.push_back({{RandomCall(source, given, settings.seed).arguments()},
                         given.empty() ? fmt::format("random inputs (seed {})", settings.seed) : "the given inputs"});
    } else {
        for (const RecordedCall& call : evidence.calls) {
            calls.push_back({call, "the script's call"});
        }
    }
    for (TrialCall& trial : calls) {
        trial.description += describeSizes(source, trial.call.arguments);
    }
    return calls;
}

std::size_t argumentNamed(const Module& source, const std::string& name) {
    std::string names;
    for (std::size_t position = 0; const std::size_t index : argumentParams(source)) {
        if (nameOf(source.params[index]) == name) {
            return position;
        }
        names += (position++ > 0 ? ", " : "") + nameOf(source.params[index]);
    }
    throw UsageError(fmt::format("'{}' has no parameter '{}'; it has {}", source.name, name, names));
}

}  // namespace tilescope
