#include "app/session/capture/capture.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "app/session/capture/format.h"
#include "app/session/load/script.h"
#include "app/session/process/channel.h"
#include "app/session/process/environment.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;

fs::path folderOf(const fs::path& file) {
    return fs::absolute(file).parent_path();
}

bool sameSnapshot(const Snapshot& a, const Snapshot& b) {
    return a.pass == b.pass && a.disabled == b.disabled && listModule(a.module).lines == listModule(b.module).lines;
}

bool sameBuild(const Compiled& a, const Compiled& b) {
    return a.cuda.has_value() == b.cuda.has_value() && (!a.cuda || a.cuda->listing.lines == b.cuda->listing.lines) &&
           std::ranges::equal(a.lowering.snapshots, b.lowering.snapshots, sameSnapshot);
}

bool sameSources(const Capture& a, const Capture& b) {
    return std::ranges::all_of(a.sources, [&](const auto& source) {
        const auto other = b.sources.find(source.first);
        return other == b.sources.end() || other->second == source.second;
    });
}

void addOlder(Capture& capture, Capture older) {
    for (CapturedKernel& kernel : std::exchange(capture.kernels, std::move(older.kernels))) {
        capture.add(std::move(kernel));
    }
    capture.sources.merge(older.sources);
}

/// What is at `target`, if anything. Throws if `capture` may not take its place.
std::optional<Capture> olderAt(const fs::path& target, const Capture& capture) {
    if (!fs::exists(target) || (fs::is_regular_file(target) && fs::is_empty(target))) {
        return std::nullopt;
    }
    const auto refuse = [&](std::string_view reason) {
        return UsageError(fmt::format("{}. It was left as it is; remove it, or save under another name", reason));
    };
    if (!isCapture(target)) {
        throw refuse(target.string() + " is not a capture");
    }
    Capture older;
    try {
        older = readCapture(target);
    } catch (const UsageError& error) {
        throw refuse(error.what());
    }
    if (older.file != capture.file) {
        throw refuse(fmt::format("{} is a capture of another file, {}", target.string(), older.file));
    }
    return older;
}

}  // namespace

void CapturedKernel::addToVariant(std::string_view words) {
    variant += fmt::format("{}{}", variant.empty() || words.empty() ? "" : ", ", words);
}

void Capture::add(CapturedKernel kernel) {
    const auto known = std::ranges::find_if(
        kernels, [&](const CapturedKernel& other) { return sameBuild(other.compiled, kernel.compiled); });
    if (known == kernels.end()) {
        kernels.push_back(std::move(kernel));
    } else {
        known->results.update(kernel.results);
        known->assembly = kernel.assembly ? kernel.assembly : known->assembly;
    }
}

LoadedFile Capture::asLoadedFile() const {
    LoadedFile loaded{.diagnostics = diagnostics};
    for (const CapturedKernel& kernel : kernels) {
        loaded.kernels.push_back({kernel.compiled.source(), {.ownCheckDetail = std::string(whyNoOwnCheck)}});
    }
    return loaded;
}

std::string Capture::describe() const {
    return fmt::format("{}, saved by {} at {}", fs::path(file).filename().string(), savedBy, savedAt);
}

Capture readCapture(const fs::path& file) {
    try {
        return decodeCapture(unpack(readFile(file, 2 * mostDataBytes)));
    } catch (const BadCapture& error) {
        throw UsageError(fmt::format("{} {}", file.string(), error.what()));
    } catch (const std::system_error& error) {
        throw UsageError(error.what());
    } catch (const CompileError& error) {
        throw UsageError(fmt::format("cannot open {}: {}", file.string(), error.diagnostic().message));
    }
}

Capture startCapture(const LoadRequest& request) {
    std::string text = request.text ? *request.text : sourceTextOf(request.file);
    const fs::path file = isModuleText(text) ? request.file : fs::absolute(request.file).lexically_normal();
    return {.file = file, .sources = {{file, std::move(text)}}};
}

std::string variantOf(const LoadRequest& request) {
    std::vector<std::string> parts;
    for (const auto& [name, value] : request.arguments) {
        parts.push_back(fmt::format("{}={}", name, value));
    }
    for (const std::string& pass : request.settings.disabledPasses) {
        parts.push_back("without " + pass);
    }
    return fmt::to_string(fmt::join(parts, ", "));
}

Sources withSourcesOf(const Module& source, Sources sources) {
    for (const Origin& origin : listModule(source).origins) {
        const std::string file(origin.span.file);
        try {
            if (std::error_code ignored; !sources.contains(file) && fs::is_regular_file(file, ignored)) {
                sources.emplace(file, sourceTextOf(file));
            }
        } catch (const UsageError&) {
            continue;  // the views do without it
        }
    }
    return sources;
}

void assembleKernels(Capture& capture, const Job& job) {
    double done = 0;
    for (CapturedKernel& kernel : capture.kernels) {
        job.report("Assembling for the capture", done++ / static_cast<double>(capture.kernels.size()));
        try {
            if (!kernel.assembly && kernel.compiled.cuda && !job.stop.stop_requested()) {
                kernel.assembly = assemblyOf(kernel.compiled.last(), *kernel.compiled.cuda);
            }
        } catch (const CompileError&) {
            continue;  // the rest is worth keeping without it
        }
    }
}

std::string describe(Saved saved, const fs::path& target) {
    switch (saved) {
        case Saved::New: return "Saved " + target.string();
        case Saved::Added: return "Added to " + target.string();
        default: return fmt::format("Saved {} anew, since the source has changed", target.string());
    }
}

void checkCaptureTarget(const fs::path& target, const Capture& capture) {
    if (access(folderOf(target).c_str(), W_OK) != 0) {
        throw UsageError(fmt::format("cannot write {}: {}", target.string(), std::generic_category().message(errno)));
    }
    olderAt(target, capture);
}

Saved saveCapture(const fs::path& target, Capture capture) {
    // Commands that run side by side take turns. The lock is on the folder, since saving replaces the file.
    const Descriptor folder(open(folderOf(target).c_str(), O_RDONLY | O_CLOEXEC));
    flock(folder.get(), LOCK_EX);

    std::optional<Capture> older = olderAt(target, capture);
    const Saved outcome = !older ? Saved::New : sameSources(*older, capture) ? Saved::Added : Saved::Replaced;
    if (outcome == Saved::Added) {
        addOlder(capture, std::move(*older));
    }
    capture.savedBy = fmt::format("Tilescope {}", version());
    capture.savedAt = fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr)));
    try {
        const std::string bytes = pack(encodeCapture(capture));
        decodeCapture(unpack(bytes));  // never replace a file that opens by one that does not
        writeFile(target, bytes);
    } catch (const BadCapture& error) {
        throw UsageError(fmt::format("cannot write {}: the new capture {}", target.string(), error.what()));
    } catch (const std::system_error& error) {
        throw UsageError(error.what());
    }
    return outcome;
}

}  // namespace tilescope
