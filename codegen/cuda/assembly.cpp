// PTX and SASS listings, as nvrtc.h declares them.

#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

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

/// Runs the first nvdisasm that starts, from the PATH or the toolkit, on two open files.
bool runNvdisasm(int cubin, int listing) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, cubin, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, listing, STDOUT_FILENO);
    const char* const toolkit = std::getenv("CUDA_HOME");
    int status = -1;
    for (const std::string& program :
         {std::string("nvdisasm"), fmt::format("{}/bin/nvdisasm", toolkit != nullptr ? toolkit : "/usr/local/cuda")}) {
        std::array<const char*, 5> arguments{program.c_str(), "-c", "-gi", "/dev/stdin"};
        if (pid_t child = 0;
            posix_spawnp(&child, arguments[0], &actions, nullptr, const_cast<char**>(arguments.data()), environ) == 0) {
            TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
            break;
        }
    }
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

std::optional<std::string> disassemble(const std::string& cubin) {
    const int input = memfd_create("cubin", MFD_CLOEXEC);
    const int output = memfd_create("sass", MFD_CLOEXEC);
    std::optional<std::string> text;
    if (write(input, cubin.data(), cubin.size()) == std::ssize(cubin) && runNvdisasm(input, output)) {
        text.emplace(lseek(output, 0, SEEK_END), '\0');
        text->resize(std::max<ssize_t>(pread(output, text->data(), text->size(), 0), 0));
    }
    close(input);
    close(output);
    return text;
}

}  // namespace

AssemblyListing listPtx(const CudaBinary& binary, const CudaSource& source) {
    // `.loc 1 12 5, function_name f, inlined_at 1 80 9` names the place of its caller, which an earlier .loc gave.
    std::unordered_map<std::string_view, int> kernelLineAt;
    AssemblyListing assembly;
    int cudaLine = 0;
    for (const std::string_view line : splitLines(binary.ptx)) {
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
    for (const std::string_view line : splitLines(*text)) {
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
