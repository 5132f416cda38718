// Compiling and calling kernels from Python. resources/python/_tilescope/{devices,publishing,runtime}.py are the other
// end. A kernel or a call crosses the interface as its address.

#include <algorithm>

#include "app/capi/json_call.h"
#include "app/session/runtime/hang_watch.h"
#include "app/session/runtime/script_kernel.h"
#include "app/session/timeline/costs.h"
#include "core/launch/driver.h"
#include "core/launch/signature.h"

namespace tilescope {
namespace {

Json addressOf(const void* object) {
    return reinterpret_cast<std::uintptr_t>(object);
}

Json describeShape(const Exprs& shape) {
    Json extents = Json::array();
    for (const Expr& extent : shape) {
        extents.push_back(asInt(extent) ? Json(*asInt(extent)) : Json(toString(extent)));
    }
    return extents;
}

Json describeParams(const Module& module) {
    const std::vector<std::size_t> outputs = outputParams(module);
    const std::vector<ParamUse> uses = paramUses(module);
    Json params = Json::array();
    for (const std::size_t index : argumentParams(module)) {
        const auto& [buffer, var, kind] = module.params[index];
        params.push_back({{"name", buffer ? buffer->name : var->name},
                          {"dtype", nameOf(buffer ? buffer->type : var->type)},
                          {"shape", buffer ? describeShape(buffer->shape) : Json()},
                          {"is_output", std::ranges::count(outputs, index) > 0},
                          {"is_written", uses[index].written},
                          {"is_read", uses[index].read},
                          {"slot", index},
                          {"alignment", buffer ? buffer->alignment : 1}});
    }
    return params;
}

/// Null is a tensor that is left out.
ScriptCall::Input inputOf(const Json& json) {
    if (json.is_null()) {
        return {TensorRef{}};
    }
    if (json.is_string()) {
        return {readFloat(json)};
    }
    if (json.is_number()) {
        return {json.get<std::int64_t>()};
    }
    const std::optional<DType> type = dtypeNamed(json.at("dtype").get<std::string>());
    if (!type) {
        fail("type", {}, "kernels take no tensors of {}, but the call's '{}' is one",
             json.at("dtype").get<std::string>(), json.at("name").get<std::string>());
    }
    static std::byte present;
    return {TensorRef{&present, *type, json.at("shape"), json.at("strides")}, json.at("on_gpu")};
}

Json describeAllocations(const ScriptCall& call, const std::vector<std::size_t>& slots) {
    Json allocations = Json::array();
    for (const std::size_t slot : slots) {
        const auto& tensor = std::get<TensorRef>(call.bound().values[slot]);
        allocations.push_back(Json::array({slot, nameOf(tensor.type), tensor.shape, tensor.strides}));
    }
    return allocations;
}

std::vector<std::size_t> scratchParams(const Module& module) {
    std::vector<std::size_t> slots;
    for (std::size_t index = 0; index < module.params.size(); ++index) {
        if (module.params[index].kind == ParamKind::Scratch) {
            slots.push_back(index);
        }
    }
    return slots;
}

}  // namespace

extern "C" {

/// The major version, or 0 if no driver is to be used. It does not start the driver.
const char* tilescope_cuda_of_driver() {
    return respond([] { return Json(scriptProcess().mayUseGpu() && findDriver() ? driverVersion() / 1000 : 0); });
}

void tilescope_on_hang(void (*endProcess)()) {
    setHangEnding(endProcess);
}

const char* tilescope_device() {
    return respond([] {
        const ScriptProcess& process = scriptProcess();
        const bool onGpu = process.device() == Device::Gpu;
        const Target& target = targetOf(process.settings.arch ? *process.settings.arch : defaultArch({}));
        // Where nothing fixes the target, each kernel gets the one that it needs.
        const bool open = !process.settings.arch && !findGpu();
        Json capabilities = Json::array();
        for (const Target& other : allTargets()) {
            if (other.arch == target.arch || (open && other.arch == Arch::Sm100a)) {
                capabilities.push_back(other.computeCapability);
            }
        }
        return Json{{"is_gpu", onGpu},
                    {"announce", process.settings.device == Device::Auto},
                    {"name", onGpu ? findGpu()->name : "the simulator"},
                    {"arch", target.name},
                    {"capabilities", capabilities},
                    {"sm_count", onGpu ? findGpu()->smCount : profile::costsOf(target.arch).smCount},
                    {"threads_per_sm", target.threadsPerSm},
                    {"shared_bytes", target.sharedBytesPerBlock}};
    });
}

const char* tilescope_kernel_open(const char* moduleText) {
    return respond([&] {
        const ScriptKernel& kernel = ScriptKernel::withText(moduleText);
        const Module& source = kernel.source();
        return Json{{"kernel", addressOf(&kernel)},
                    {"name", source.name},
                    {"arch", targetOf(source.arch).name},
                    {"params", describeParams(source)}};
    });
}

const char* tilescope_kernel_publish(ScriptKernel* kernel, const char* identity) {
    return respond([&] {
        kernel->publish(identity);
        return Json(kernel->publishedIndex());
    });
}

const char* tilescope_kernel_lower(ScriptKernel* kernel) {
    return respond([&] {
        kernel->executed();
        return Json();
    });
}

const char* tilescope_kernel_cuda(ScriptKernel* kernel) {
    return respond([&] { return Json(kernel->cuda().listing.text()); });
}

const char* tilescope_kernel_ptx(ScriptKernel* kernel) {
    return respond([&] { return Json(kernel->ptx()); });
}

const char* tilescope_call_bind(ScriptKernel* kernel, const char* inputsJson, int gpu) {
    return respond(inputsJson, [&](const Json& described) {
        std::vector<ScriptCall::Input> inputs;
        std::ranges::transform(described, std::back_inserter(inputs), inputOf);
        auto call = std::make_unique<ScriptCall>(*kernel, inputs, gpu < 0 ? std::nullopt : std::optional(gpu));
        Json answer{{"slots", call->module().params.size()},
                    {"outputs", describeAllocations(*call, outputParams(call->module()))},
                    {"scratch", describeAllocations(*call, scratchParams(call->module()))}};
        answer["call"] = addressOf(call.release());
        return answer;
    });
}

void tilescope_call_free(ScriptCall* call) {
    delete call;
}

const char* tilescope_call_launch(ScriptCall* call, void* const* addresses, Stream stream, bool execute) {
    return respond([&] {
        const ScriptCall::Outcome outcome = call->launch({addresses, call->module().params.size()}, stream, execute);
        return Json{{"recorded_as", outcome.recordedAs ? Json(*outcome.recordedAs) : Json()},
                    {"executed", outcome.executed},
                    {"microseconds", outcome.microseconds},
                    {"quick", outcome.quickNextTime}};
    });
}

bool tilescope_call_launch_quickly(const ScriptCall* call, void* const* addresses, Stream stream) {
    return call->launchQuickly({addresses, call->module().params.size()}, stream);
}

}  // extern "C"

}  // namespace tilescope
