#include "app/session/load/script.h"

#include <algorithm>
#include <mutex>

#include "app/session/compile.h"
#include "app/session/load/capture_file.h"
#include "app/session/load/notebook.h"
#include "app/session/process/python.h"
#include "app/session/process/warm_python.h"
#include "codegen/cuda/nvrtc.h"
#include "core/ir/limits.h"
#include "core/launch/gpu.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

std::string contentOf(const std::filesystem::path& file) {
    try {
        return readFile(file, limits::textBytes);
    } catch (const std::system_error& error) {
        throw UsageError(error.what());
    }
}

LoadedFile loadSnapshot(const LoadRequest& request, const std::string& text, const LoadEvents& events) {
    if (!request.arguments.empty()) {
        throw UsageError(
            fmt::format("{} is a snapshot, whose sizes are fixed; --arg needs a script", request.file.string()));
    }
    LoadedFile loaded;
    try {
        Module module = parseModule(text, request.file.string());
        const Arch wanted = request.settings.arch.value_or(module.arch);
        if (wanted != module.arch && !module.nextPass.empty()) {
            throw UsageError(fmt::format("{} is already partly lowered for {}; only a source snapshot takes --arch",
                                         request.file.string(), targetOf(module.arch).name));
        }
        module.arch = wanted;
        loaded.kernels.push_back({std::move(module)});
    } catch (const CompileError& error) {
        loaded.diagnostics.push_back(error.diagnostic());
    }
    if (events.onKernel && !loaded.kernels.empty()) {
        events.onKernel(0, loaded.kernels.front().module);
    }
    return loaded;
}

/// The earliest time for a file that is gone.
std::filesystem::file_time_type writeTimeOf(const std::filesystem::path& file) {
    std::error_code ignored;
    return std::filesystem::last_write_time(file, ignored);
}

Factory factoryOf(const Json& json) {
    Factory factory{json.at("name"), json.at("line"), json.at("end_line")};
    for (const Json& parameter : json.at("parameters")) {
        factory.parameters.push_back({parameter.at(0), parameter.at(1)});
    }
    return factory;
}

/// One failed comparison outweighs any number that pass.
void takeOwnCheck(Evidence& evidence, OwnCheck outcome, const std::string& detail) {
    if (outcome > evidence.ownCheck || (outcome == evidence.ownCheck && evidence.ownCheckDetail.empty())) {
        evidence.ownCheck = outcome;
        evidence.ownCheckDetail = detail;
    }
}

void takeEvidence(Evidence& evidence, const Message& message) {
    const Json& body = message.body;
    if (body.at("type") == "call") {
        evidence.calls.push_back({message.argumentsAt(body.at("arguments"))});
    } else if (body.at("type") == "expected") {
        const ExpectedTensor expected{message.tensorAt(body.at("tensor")), body.at("rtol"), body.at("atol")};
        evidence.calls.at(body.at("call")).expected.emplace(body.at("argument").get<std::size_t>(), expected);
    } else if (body.at("type") == "check") {
        takeOwnCheck(evidence, body.at("outcome"), body.at("detail"));
    } else if (!evidence.callError) {
        evidence.callError = body.at("diagnostic").get<Diagnostic>();
    }
}

/// Returns whether to go on.
bool takeMessage(LoadedFile& loaded, const Message& message, const LoadEvents& events) {
    const Json& body = message.body;
    if (body.at("type") == "kernel") {
        loaded.kernels.push_back({parseModule(body.at("text").get<std::string>()), {.identity = body.at("identity")}});
        return !events.onKernel || events.onKernel(loaded.kernels.size() - 1, loaded.kernels.back().module);
    }
    if (body.contains("kernel")) {
        takeEvidence(loaded.kernels.at(body.at("kernel")).evidence, message);
    } else if (body.at("type") == "diagnostic") {
        loaded.diagnostics.push_back(body.at("diagnostic"));
    } else if (body.at("type") == "factories") {
        loaded.factories.clear();
        std::ranges::transform(body.at("factories"), std::back_inserter(loaded.factories), factoryOf);
        if (events.onFactories) {
            events.onFactories(loaded.factories);
        }
    } else if (body.at("type") == "syntax") {
        loaded.brokenDefinition = body.at("in_definition");
    } else if (body.at("type") == "users-module") {
        loaded.imported.emplace(body.at("file").get<std::string>(), writeTimeOf(body.at("file").get<std::string>()));
    } else if (body.at("type") == "site-packages") {
        addNvrtcSearchPath(body.at("folder"));
    } else if (body.at("type") == "usage") {
        throw UsageError(body.at("message").get<std::string>());
    }
    return body.at("type") != "end";
}

/// Nothing if `script` came from the warm Python and cannot stand in for a new one. `imports` gains what it imported.
std::optional<LoadedFile> follow(Child& script, bool isWarm, const LoadRequest& request, const LoadEvents& events,
                                 const Job& job, Json& imports) {
    LoadedFile loaded;
    bool started = false;
    while (const std::optional<Message> message = script.receive(job.stop)) {
        const Json& body = message->body;
        started = true;
        if (body.contains("progress")) {
            job.report("Simulating the script's call", body["progress"]);
        } else if (body.at("type") == "stale") {
            return std::nullopt;
        } else if (body.at("type") == "imported") {
            imports[body.at("module").get<std::string>()] = body.at("conditions");
        } else if (!takeMessage(loaded, *message, events)) {
            return loaded;
        } else if (body.at("type") == "call") {
            if (const std::size_t kernel = body.at("kernel"); events.onCall) {
                events.onCall(kernel, loaded.kernels[kernel].evidence.calls.back());
            }
            script.send({});
        }
    }
    loaded.cancelled = job.stop.stop_requested();
    if (loaded.cancelled) {
        return loaded;
    }
    if (isWarm && !started) {
        return std::nullopt;
    }
    const std::string message = fmt::format("the Python that ran {} {}", request.file.string(), script.describeEnd());
    loaded.diagnostics.push_back({.kind = "python", .message = message, .severity = Severity::Warning});
    return loaded;
}

LoadedFile runScript(const LoadRequest& request, const std::string& text, const LoadEvents& events, const Job& job) {
    const Message task = scriptMessage(request, text);
    const Command command = hostCommand({{"task", "load"}}, request.settings, request.at);
    Json imports = Json::object();
    std::optional<LoadedFile> loaded;
    if (const std::unique_ptr<Child> script = takeWarmPython(command, events.onOutput)) {
        script->send(task);
        loaded = follow(*script, true, request, events, job, imports);
        if (!loaded) {
            dropWarmPython();
        }
    }
    if (!loaded) {
        Child script(command, events.onOutput);
        script.send(task);
        loaded = follow(script, false, request, events, job, imports);
    }
    warmUpPython(command, imports, request.execute);
    return std::move(loaded).value();
}

LoadedFile loadScript(const LoadRequest& request, const std::string& text, const LoadEvents& events, const Job& job) {
    job.report(request.execute ? "Running the script" : "Loading the script");
    LoadedFile loaded = runScript(request, text, events, job);
    for (Diagnostic& diagnostic : loaded.diagnostics) {
        diagnostic.severity = loaded.kernels.empty() ? Severity::Error : diagnostic.severity;
    }
    const auto stop = std::ranges::find(loaded.diagnostics, "python", &Diagnostic::kind);
    for (LoadedKernel& kernel : loaded.kernels) {
        if (stop != loaded.diagnostics.end()) {
            takeOwnCheck(kernel.evidence, OwnCheck::NotRun, stop->message);
        }
    }
    return loaded;
}

struct ExecutedRun {
    LoadRequest request;
    std::string content;
    int gpu = chosenGpu();
    LoadedFile loaded;

    bool standsFor(const ExecutedRun& wanted) const {
        return request == wanted.request && content == wanted.content && gpu == wanted.gpu &&
               !anyHasChanged(loaded.imported);
    }

    const Evidence* evidenceOf(const Module& source) const {
        const auto textOf = [](const LoadedKernel& kernel) { return printModule(kernel.module); };
        const auto found = std::ranges::find(loaded.kernels, printModule(source), textOf);
        return found == loaded.kernels.end() ? nullptr : &found->evidence;
    }
};

/// The run that gatherEvidence made last. Each load forgets it, since anything that the script reads may have changed.
struct KeptRun {
    std::mutex mutex;
    std::int64_t loads = 0;
    std::optional<ExecutedRun> run;
};

KeptRun& kept() {
    static KeptRun state;
    return state;
}

LoadedFile load(const LoadRequest& request, const LoadEvents& events, const Job& job) {
    if (isCapture(request.file)) {
        throw UsageError(fmt::format("{} is a capture, and this needs a script", request.file.string()));
    }
    if (request.settings.device == Device::Gpu) {
        chooseDevice(Device::Gpu, request.settings.arch);
    }
    const std::string text = request.text ? *request.text : sourceTextOf(request.file);
    return isModuleText(text) ? loadSnapshot(request, text, events) : loadScript(request, text, events, job);
}

}  // namespace

std::string_view nameOf(OwnCheck check) {
    switch (check) {
        case OwnCheck::Passed: return "passed";
        case OwnCheck::Failed: return "failed";
        default: return "not run";
    }
}

bool anyHasChanged(const ImportedFiles& files) {
    return std::ranges::any_of(files, [](const auto& file) { return writeTimeOf(file.first) != file.second; });
}

bool isKernelNamed(const std::string& name, std::size_t index, const Module& module,
                   const std::vector<Factory>& factories) {
    const auto factory = std::ranges::find(factories, name, &Factory::name);
    const auto isNamed = [&](const Kernel& kernel) {
        const int line = kernel.origin.span.line;
        return kernel.name == name || (factory != factories.end() && line >= factory->line && line <= factory->endLine);
    };
    return name.empty() || name == std::to_string(index) || name == module.name ||
           std::ranges::any_of(module.kernels, isNamed);
}

std::string sourceTextOf(const std::filesystem::path& file) {
    return file.extension() == ".ipynb" ? notebookAsPython(contentOf(file), file.string()) : contentOf(file);
}

Message scriptMessage(const LoadRequest& request, const std::string& text) {
    // The content goes as bytes: a file's encoding is for Python to work out. An edit has been decoded already.
    return {{{"file", request.file.string()},
             {"content", Json::binary({text.begin(), text.end()})},
             {"decoded", request.text.has_value()},
             {"script_arguments", request.scriptArguments},
             {"factory", request.factory},
             {"arguments", request.arguments},
             {"execute", request.execute}}};
}

LoadedFile loadFile(const LoadRequest& request, const LoadEvents& events, const Job& job) {
    {
        const std::scoped_lock lock(kept().mutex);
        ++kept().loads;
        kept().run.reset();
    }
    return load(request, events, job);
}

Evidence gatherEvidence(const LoadRequest& request, const Module& source, const LoadEvents& events, const Job& job,
                        bool execute) {
    if (isCapture(request.file)) {
        return {.ownCheckDetail = std::string(whyNoOwnCheck)};
    }
    ExecutedRun run{request, request.text ? *request.text : sourceTextOf(request.file)};
    run.request.execute = execute;
    std::unique_lock lock(kept().mutex);
    // A kernel that the kept run lacks comes from a change elsewhere, such as in a file of settings.
    if (const Evidence* evidence =
            kept().run && kept().run->standsFor(run) ? kept().run->evidenceOf(source) : nullptr) {
        return *evidence;
    }
    const std::int64_t loadsBefore = kept().loads;
    lock.unlock();
    run.loaded = load(run.request, {.onOutput = events.onOutput}, job);
    lock.lock();
    if (!run.loaded.cancelled && kept().loads == loadsBefore) {
        kept().run = run;
    }
    const Evidence* evidence = run.evidenceOf(source);
    return evidence ? *evidence : Evidence{.ownCheckDetail = "the script does not make this kernel"};
}

}  // namespace tilescope
