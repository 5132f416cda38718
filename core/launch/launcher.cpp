#include "core/launch/launcher.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "core/ir/diagnostic.h"
#include "core/ir/visit.h"
#include "core/launch/driver.h"
#include "core/launch/element.h"

namespace tilescope {
namespace {

constexpr int maxDynamicSharedAttribute = 8;
constexpr int cooperativeLaunch = 2;
constexpr int dependentLaunch = 6;  // "programmatic stream serialization"
constexpr int promoteTo128Bytes = 2;
constexpr std::size_t largestMapRank = 5;
constexpr std::array unreadableCode{200, 209, 222};  // an invalid image, no binary for the GPU, too new a PTX

struct alignas(64) EncodedTensorMap {
    std::array<std::uint64_t, 16> words{};
};

/// The driver's code for an element type. Only reductions tell types of one size apart.
int tensorMapType(DType type) {
    switch (type) {
        case DType::Int16:
        case DType::UInt16: return 1;
        case DType::UInt32: return 2;
        case DType::Int32: return 3;
        case DType::UInt64: return 4;
        case DType::Int64: return 5;
        case DType::Float16: return 6;
        case DType::Float32: return 7;
        case DType::Float64: return 8;
        case DType::BFloat16: return 9;
        default: return 0;  // bytes
    }
}

int swizzleMode(int swizzleBytes) {
    return swizzleBytes == 128 ? 3 : swizzleBytes / 32;
}

/// The driver lists dimensions innermost first, and leaves out the innermost stride.
void encode(const BoundTensorMap& map, void* address, EncodedTensorMap& encoded) {
    const std::size_t rank = map.shape.size();
    ensure(rank >= 1 && rank <= largestMapRank, "a tensor map has 1 to 5 dimensions");
    std::array<std::uint64_t, largestMapRank> shape{};
    std::array<std::uint64_t, largestMapRank> strideBytes{};
    std::array<std::uint32_t, largestMapRank> box{};
    constexpr std::array<std::uint32_t, largestMapRank> elementStrides{1, 1, 1, 1, 1};
    for (std::size_t inner = 0; inner < rank; ++inner) {
        const std::size_t dim = rank - 1 - inner;
        shape[inner] = map.shape[dim];
        box[inner] = map.box[dim];
        strideBytes[inner] = map.strides[dim] * bytesOf(map.type);
    }
    constexpr int noInterleave = 0;
    constexpr int zeroFill = 0;
    checkDriver(driver().tensorMapEncodeTiled(&encoded, tensorMapType(map.type), rank, address, shape.data(),
                                              strideBytes.data() + 1, box.data(), elementStrides.data(), noInterleave,
                                              swizzleMode(map.swizzleBytes), promoteTo128Bytes, zeroFill),
                "build a TMA descriptor");
}

/// A kernel parameter's bytes, in the low end of a word.
std::uint64_t parameterBits(const Param& param, const Argument& value, void* address) {
    if (param.buffer) {
        return reinterpret_cast<std::uintptr_t>(address);
    }
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
        return *integer;
    }
    std::uint64_t bits = 0;
    writeElement(param.var->type, reinterpret_cast<std::byte*>(&bits), std::get<double>(value));
    return bits;
}

GpuHandle loadCode(const Gpu& gpu, Arch arch, const std::string& cubin, const std::string& ptx) {
    const Target& target = targetOf(arch);
    if (!gpu.canRun(arch)) {
        fail("gpu-error", {}, "{} cannot run code for {}", gpu.name, target.name);
    }
    Driver::Handle code = nullptr;
    const bool native = gpu.computeCapability / 10 == target.computeCapability / 10;
    const Driver::Result result = driver().moduleLoadData(&code, native ? cubin.data() : ptx.c_str());
    if (std::ranges::count(unreadableCode, result) > 0) {
        const int major = driverVersion() / 1000;
        fail("gpu-error", {},
             "the driver, which is for CUDA {}.{}, cannot read what NVRTC made: {}. Update the driver, or {}", major,
             driverVersion() % 1000 / 10, describeResult(result),
             native ? fmt::format("install an NVRTC of CUDA {}; `tilescope doctor` says how", major)
                    : "compile for this GPU's own target");
    }
    checkDriver(result, "load the kernel");
    return {code, driver().moduleUnload};
}

}  // namespace

Launcher::Launcher(const Gpu& gpu, const Module& module, const std::vector<std::string>& kernelNames,
                   const std::string& cubin, const std::string& ptx)
    : m_gpu(&gpu), m_params(module.params), m_uses(paramUses(module)), m_code(loadCode(gpu, module.arch, cubin, ptx)) {
    for (std::size_t index = 0; index < module.kernels.size(); ++index) {
        const Kernel& kernel = module.kernels[index];
        Function function{.inputs = inputsOf(module, kernel),
                          .threads = static_cast<unsigned>(kernel.threads),
                          .sharedBytes = static_cast<unsigned>(kernel.attrs.integer("shared_bytes")),
                          .cooperative = anyStmt(kernel.body, [](const Stmt& s) { return isCall(s, Op::SyncGrid); }),
                          .startsEarly = kernel.attrs.flag("starts_early")};
        checkDriver(driver().moduleGetFunction(&function.handle, m_code.get(), kernelNames.at(index).c_str()),
                    fmt::format("find the extern \"C\" kernel '{}'", kernelNames[index]));
        checkDriver(driver().funcSetAttribute(function.handle, maxDynamicSharedAttribute, function.sharedBytes),
                    fmt::format("get {} bytes of shared memory for a block on {}", function.sharedBytes, gpu.name));
        m_functions.push_back(std::move(function));
    }
}

void Launcher::launch(const BoundCall& call, std::span<void* const> addresses, Stream stream,
                      std::optional<std::size_t> onlyKernel) const {
    for (std::size_t kernel = 0; kernel < m_functions.size(); ++kernel) {
        const bool hasBlocks = std::ranges::min(call.grids[kernel]) > 0;
        if (hasBlocks && onlyKernel.value_or(kernel) == kernel) {
            launchOne(kernel, call, addresses, stream);
        }
    }
}

void Launcher::launchOne(std::size_t kernel, const BoundCall& call, std::span<void* const> addresses,
                         Stream stream) const {
    const Function& function = m_functions[kernel];
    boost::container::small_vector<std::uint64_t, 32> words(function.inputs.params.size());
    std::vector<EncodedTensorMap> maps(function.inputs.tensorMaps.size());
    boost::container::small_vector<void*, 40> params;
    for (std::size_t slot = 0; slot < words.size(); ++slot) {
        const std::size_t index = function.inputs.params[slot];
        words[slot] = parameterBits(m_params[index], call.values[index], addresses[index]);
        params.push_back(&words[slot]);
    }
    for (std::size_t slot = 0; slot < maps.size(); ++slot) {
        const BoundTensorMap& map = call.tensorMaps[function.inputs.tensorMaps[slot]];
        if (product(map.shape) > 0) {
            encode(map, addresses[map.param], maps[slot]);
        } else {
            // The driver describes no empty tensor, but loads from one must give zeros, and stores do nothing.
            BoundTensorMap oneElement = map;
            std::ranges::fill(oneElement.shape, 1);
            encode(oneElement, standInMemory(*m_gpu, m_uses[map.param].written, stream), maps[slot]);
        }
        params.push_back(&maps[slot]);
    }
    const auto [x, y, z] = call.grids[kernel];
    const Driver::LaunchAttribute attribute{function.cooperative ? cooperativeLaunch : dependentLaunch};
    const Driver::LaunchConfig config{
        .grid = {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)},
        .block = {function.threads, 1, 1},
        .sharedBytes = function.sharedBytes,
        .stream = stream,
        .attributes = &attribute,
        .attributeCount = function.cooperative || function.startsEarly ? 1U : 0U};
    checkDriver(driver().launchKernel(&config, function.handle, params.data(), nullptr),
                function.cooperative ? "launch all blocks at once, as a grid sync needs" : "launch the kernel");
}

}  // namespace tilescope
