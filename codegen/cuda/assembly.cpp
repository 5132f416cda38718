// PTX and SASS listings, as nvrtc.h declares them.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "codegen/cuda/lines.h"
#include "codegen/cuda/nvrtc.h"

namespace tilescope {
namespace {

using cuda::contains;
using cuda::numberAfter;

std::string_view trimmed(std::string_view line) {
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    return line.substr(0, line.find_last_not_of(" \t") + 1);
}

void addLine(AssemblyListing& assembly, const CudaSource& source, std::string_view line, int cudaLine) {
    std::string text(trimmed(line));
    if (text.empty()) {
        return;
    }
    std::ranges::replace(text, '\t', ' ');
    const bool known = cudaLine > 0 && cudaLine <= std::ssize(source.listing.origins);
    const bool indented = (cudaLine > 0 || line.front() == '\t') && !text.ends_with(':');
    assembly.listing.add(indented ? "    " + text : text, known ? source.listing.origins[cudaLine - 1] : Origin{});
    assembly.cudaLines.push_back(known ? cudaLine : 0);
}

/// What nvdisasm prints for the cubin, which it reads from a file that exists only in memory.
std::optional<std::string> disassemble(const std::string& cubin) {
    const int file = memfd_create("cubin", 0);
    std::optional<std::string> text;
    if (write(file, cubin.data(), cubin.size()) == std::ssize(cubin)) {
        const std::string command = fmt::format(
            "PATH=\"$PATH:${{CUDA_HOME:-/usr/local/cuda}}/bin\" nvdisasm -c -gi /proc/self/fd/{} 2>/dev/null", file);
        if (std::FILE* pipe = popen(command.c_str(), "r")) {
            text.emplace();
            std::array<char, 4096> chunk{};
            while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), pipe)) {
                text->append(chunk.data(), count);
            }
            text = pclose(pipe) == 0 ? text : std::nullopt;
        }
    }
    close(file);
    return text;
}

}  // namespace

AssemblyListing listPtx(const CudaBinary& binary, const CudaSource& source) {
    // `.loc 1 12 5, function_name f, inlined_at 1 80 9` names the place of its caller, which an earlier .loc gave.
    std::unordered_map<std::string_view, int> kernelLineAt;
    AssemblyListing assembly;
    int cudaLine = 0;
    for (const std::string_view line : cuda::splitLines(binary.ptx)) {
        const std::string_view text = trimmed(line);
        if (text.starts_with(".section")) {
            break;  // debug data follows
        }
        if (text.starts_with(".loc\t") || text.starts_with(".loc ")) {
            constexpr std::string_view inlined = "inlined_at ";
            const std::string_view place = trimmed(text.substr(4, text.find(',') - 4));
            cudaLine = contains(text, inlined) ? kernelLineAt[text.substr(text.find(inlined) + inlined.size())]
                                               : numberAfter(place, " ");
            kernelLineAt[place] = cudaLine;
        } else if (!text.starts_with("// begin inline asm") && !text.starts_with("// end inline asm") &&
                   !text.starts_with(".file")) {
            cudaLine = line.starts_with('}') ? 0 : cudaLine;
            addLine(assembly, source, line, cudaLine);
        }
    }
    return assembly;
}

std::optional<AssemblyListing> listSass(const CudaBinary& binary, const CudaSource& source) {
    const auto text = disassemble(binary.cubin);
    if (!text) {
        return std::nullopt;
    }
    AssemblyListing assembly;
    int cudaLine = 0;
    for (const std::string_view line : cuda::splitLines(*text)) {
        const std::string_view content = trimmed(line);
        if (content.starts_with("//## File")) {  // inlined calls come first, and the kernel's own line last
            cudaLine = numberAfter(content.substr(content.rfind("line ")), "line ");
        } else if (content.starts_with("/*")) {
            const std::size_t addressEnd = content.find("*/") + 2;
            addLine(assembly, source,
                    fmt::format("{} {}", content.substr(0, addressEnd), trimmed(content.substr(addressEnd))), cudaLine);
        } else if (content.ends_with(':') && !content.starts_with(".text")) {
            addLine(assembly, source, content, 0);
        }
    }
    return assembly;
}

}  // namespace tilescope
