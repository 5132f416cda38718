#include "codegen/cuda/nvrtc.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "codegen/cuda/binary_cache.h"
#include "codegen/cuda/lines.h"

namespace tilescope {
namespace {

using cuda::contains;
using cuda::numberAfter;

std::vector<std::string> optionsFor(Arch arch, const NvrtcInfo& nvrtc) {
    std::vector<std::string> options{fmt::format("--gpu-architecture={}", targetOf(arch).name), "--std=c++17",
                                     "--generate-line-info", "--ptxas-options=--verbose"};
    if (std::pair(nvrtc.major, nvrtc.minor) >= std::pair(12, 9)) {
        options.emplace_back("--no-cache");  // its own cache starts the driver, and loses what ptxas said
    }
    return options;
}

SourceSpan firstSpan(const Module& module) {
    return module.kernels.empty() ? SourceSpan{} : module.kernels.front().origin.span;
}

[[noreturn]] void reportFailure(const Module& module, const CudaSource& source, std::string_view log) {
    const std::vector<std::string_view> lines = splitLines(log);
    const auto error = std::ranges::find_if(
        lines, [](std::string_view line) { return contains(line, "error") || contains(line, "fatal"); });
    const std::string_view message = error == lines.end() ? log : *error;
    Diagnostic diagnostic{"cuda", firstSpan(module), fmt::format("NVRTC rejected the CUDA: {}", message)};
    if (const int line = numberAfter(message, "kernel.cu("); line > 0 && line <= std::ssize(source.listing.lines)) {
        if (const SourceSpan& span = source.listing.origins[line - 1].span; span.line > 0) {
            diagnostic.span = span;
        }
        diagnostic.notes.push_back({diagnostic.span, "in this line: " + source.listing.lines[line - 1]});
    }
    throw CompileError(diagnostic);
}

void readLog(const Module& module, const CudaSource& source, std::string_view log, CudaBinary& binary) {
    const std::vector<std::string>& names = source.kernelNames;
    for (const std::string& name : names) {
        binary.kernels.push_back({name});
    }
    const auto warn = [&](std::size_t kernel, std::string message) {
        binary.warnings.push_back({"performance",
                                   kernel < names.size() ? module.kernels[kernel].origin.span : firstSpan(module),
                                   std::move(message),
                                   {},
                                   Severity::Warning});
    };
    std::size_t current = names.size();  // the function that the next figures are about
    for (const std::string_view line : splitLines(log)) {
        const auto isNamed = [&](const std::string& name) {
            return line.ends_with(" " + name) || contains(line, "'" + name + "'");
        };
        const std::size_t named = std::ranges::find_if(names, isNamed) - names.begin();
        if (contains(line, "Function properties for")) {
            current = named;
        } else if (const std::size_t loss = line.find("Potential Performance Loss"); loss != std::string_view::npos) {
            warn(named, fmt::format("ptxas note C{}{}", numberAfter(line, "(C"), line.substr(line.find(':', loss))));
        } else if (current < names.size() && contains(line, "bytes stack frame")) {
            KernelResources& kernel = binary.kernels[current];
            kernel.stackBytes = numberAfter(line.substr(line.find_first_of("0123456789")), "");
            kernel.spillStoreBytes = numberAfter(line, "stack frame, ");
            kernel.spillLoadBytes = numberAfter(line, "spill stores, ");
        } else if (current < names.size() && contains(line, ": Used ")) {
            KernelResources& kernel = binary.kernels[current];
            kernel.registers = numberAfter(line, ": Used ");
            if (kernel.spillStoreBytes > 0) {
                warn(current, fmt::format("{} registers a thread are too few: {} bytes are spilled to local memory",
                                          kernel.registers, kernel.spillStoreBytes));
            }
        }
    }
}

}  // namespace

CudaBinary compileCuda(const Module& module, const CudaSource& source, const CudaOptions& options) {
    const auto start = std::chrono::steady_clock::now();
    const NvrtcInfo nvrtc = cuda::requireNvrtc();
    const std::vector<std::string> flags = optionsFor(module.arch, nvrtc);
    const std::string text = source.listing.text();
    const std::string key = fmt::format("{}.{} {}\n{}", nvrtc.major, nvrtc.minor, fmt::join(flags, " "), text);
    std::optional<cuda::CompilerOutput> output = options.useCache ? cuda::loadCached(key) : std::nullopt;
    CudaBinary binary{.cached = output.has_value()};
    if (!output) {
        output = cuda::runNvrtc(text, flags);
        if (output->cubin.empty()) {
            reportFailure(module, source, output->log);
        }
        if (options.useCache) {
            cuda::storeCached(key, *output);
        }
    }
    binary.cubin = std::move(output->cubin);
    binary.ptx = std::move(output->ptx);
    readLog(module, source, output->log, binary);
    binary.milliseconds = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    return binary;
}

}  // namespace tilescope
