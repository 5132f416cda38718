#include "app/session/second_opinion/real_tilelang.h"

#include <fmt/format.h>

#include <algorithm>

#include "app/session/process/deadline.h"
#include "app/session/process/python.h"
#include "app/session/process/worker.h"
#include "app/session/verify/gpu_run.h"
#include "core/ir/effects.h"
#include "core/launch/signature.h"
#include "core/system/strings.h"

namespace tilescope {
namespace {

constexpr std::size_t keptOutputBytes = 4096;
constexpr std::size_t mostNotes = 12;

Command commandFor(const LoadRequest& request, const Module& source) {
    Settings settings = request.settings;
    settings.arch = source.arch;
    return hostCommand({{"task", "compare"}}, settings);
}

std::vector<Note> linesOf(const std::string& text) {
    std::vector<Note> lines;
    for (const std::string_view line : splitLines(text)) {
        if (line.find_first_not_of(" \t\r") != std::string::npos) {
            lines.push_back({{}, std::string(line)});
        }
    }
    return lines;
}

/// An error of nvcc's comes after the whole of the CUDA, and a crash after whatever else was printed.
std::vector<Note> lastOf(std::vector<Note> lines) {
    lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(std::min(lines.size(), mostNotes)));
    return lines;
}

/// The first line as the message, and the last ones as notes.
std::pair<std::string, std::vector<Note>> splitError(const std::string& text) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    return {text.substr(0, end), lastOf(linesOf(text.substr(end)))};
}

std::string describeDifferences(const Json& differences) {
    std::string text;
    for (const Json& each : differences) {
        text += fmt::format("{}{} is {} there and {} here", text.empty() ? "" : "; ", each.at(0).get<std::string>(),
                            each.at(2).get<std::string>(), each.at(1).get<std::string>());
    }
    return text;
}

}  // namespace

RealTileLang::RealTileLang(const LoadRequest& request, const Module& source, const std::string& identity,
                           double limitSeconds, const Job& job)
    : m_source(source),
      m_limitSeconds(limitSeconds),
      m_job(job),
      m_python(commandFor(request, source), [this](std::string_view text) {
          m_output += text;
          m_output.erase(0, m_output.size() - std::min(m_output.size(), keptOutputBytes));
      }) {
    m_python.send({{{"identity", identity}}});
    Message script = scriptMessage(request, request.text ? *request.text : sourceTextOf(request.file));
    script.body["execute"] = false;
    m_python.send(script);
}

void RealTileLang::giveUp(Standing standing, std::string kind, std::string message, std::vector<Note> notes) {
    m_python.describeEnd();  // a kernel that hangs would keep the GPU from ours
    const SourceSpan place = m_source.kernels.empty() ? SourceSpan{} : m_source.kernels.front().origin.span;
    throw TileLangFailure{standing, {std::move(kind), place, std::move(message), std::move(notes)}};
}

void RealTileLang::follow(const std::function<std::string()>& doing, Standing onError,
                          const std::function<bool(const std::string& type, const Json& body)>& take) {
    m_output.clear();
    Deadline deadline(m_limitSeconds);
    const std::stop_callback cancel(m_job.stop, [&] { deadline.expire(); });
    while (const std::optional<Message> message = m_python.receive(deadline.token())) {
        const Json& body = message->body;
        const std::string type = body.at("type");
        if (type == "failed") {
            const std::string kind = body.value("fault", "tilelang");
            const auto [first, rest] = splitError(body.at("message"));
            giveUp(kind == "gpu-hang" ? Standing::Hung : onError, kind,
                   fmt::format("TileLang failed while {}: {}", doing(), first), rest);
        }
        if (take(type, body)) {
            return;
        }
    }
    if (m_job.stop.stop_requested()) {
        throw Cancelled{};
    }
    if (deadline.expired()) {
        giveUp(Standing::Hung, "tilelang-hang",
               fmt::format("TileLang was still {} after {:g} s (--limit sets this time)", doing(), m_limitSeconds));
    }
    giveUp(Standing::Crashed, "tilelang-crash",
           fmt::format("TileLang crashed while {}: its Python {}", doing(), m_python.describeEnd()),
           lastOf(linesOf(m_output)));
}

void RealTileLang::findKernel(SecondOpinion& opinion) {
    m_job.report("Running the script under TileLang");
    std::string rejection;
    Json nearest;  // the differences of the most similar kernel from the same function
    std::vector<Note> stops;
    const auto take = [&](const std::string& type, const Json& body) {
        if (type == "absent") {
            throw UsageError(
                fmt::format("{0} has no TileLang to compare with. Install it with `{0} -m pip install tilelang`, or "
                            "choose a Python that has it with --python",
                            body.at("python").get<std::string>()));
        }
        if (type == "unusable") {
            throw UsageError(
                fmt::format("the TileLang in {} cannot be used: {}. Tilescope knows the hooks of version 0.1.16; "
                            "`pip install --upgrade tilelang` may help",
                            body.at("python").get<std::string>(), body.at("message").get<std::string>()));
        }
        if (type == "version") {
            opinion.tilelang.compiler += " " + body.at("version").get<std::string>();
        } else if (type == "rejected") {
            rejection = body.at("message");
        } else if (type == "candidate" && (nearest.is_null() || body.at("differences").size() < nearest.size())) {
            nearest = body.at("differences");
        } else if (type == "diagnostic") {
            const Diagnostic stop = body.at("diagnostic");
            stops.push_back({stop.span, splitError(stop.message).first});
        } else if (type == "end" && !rejection.empty()) {
            const auto [first, rest] = splitError(rejection);
            giveUp(Standing::CompileError, "tilelang", "TileLang failed while tracing the kernel: " + first, rest);
        } else if (type == "end") {
            if (!nearest.empty()) {
                stops.push_back({{}, "in the nearest that it made, " + describeDifferences(nearest)});
            }
            giveUp(Standing::NotMade, "not-made", "under TileLang, the script does not make this kernel",
                   lastOf(stops));
        }
        return type == "found";
    };
    follow([] { return "running the script"; }, Standing::NotMade, take);
}

bool RealTileLang::compile(SecondOpinion& opinion) {
    findKernel(opinion);
    std::string& current = opinion.failedPass;
    bool canRun = false;
    const auto take = [&](const std::string& type, const Json& body) {
        if (type == "entering") {
            current = body.at("name");
            m_job.report("TileLang is in " + current);
        } else if (type == "pass") {
            opinion.passes.push_back({body.at("name"), body.at("text"), body.at("ms")});
            current.clear();
        } else if (type == "cuda") {
            opinion.tilelang.cuda = body.at("text");
            m_job.report("Compiling TileLang's CUDA");
        } else if (type == "compiled") {
            canRun = true;
            m_runsOnGpu = body.at("on_gpu");
        }
        return canRun || type == "no-gpu";
    };
    const auto doing = [&]() -> std::string {
        if (!current.empty()) {
            return "in the pass " + current;
        }
        return opinion.tilelang.cuda.empty() ? "compiling the kernel" : "building its CUDA";
    };
    follow(doing, Standing::CompileError, take);
    return canRun;
}

Json RealTileLang::call(const HostArguments& arguments, bool timed) {
    Message request;
    request.body = {{"arguments", request.attach(arguments)}, {"timed", timed}};
    const std::vector<ParamUse> uses = paramUses(m_source);
    const std::vector<std::size_t> params = argumentParams(m_source);
    Json& written = request.body["written"] = Json::array();
    for (std::size_t position = 0; position < arguments.size(); ++position) {
        Json& attached = request.body["arguments"][position];
        if (const auto* real = std::get_if<double>(&arguments[position])) {
            attached = fmt::to_string(*real);  // JSON has no infinity
        } else if (uses[params[position]].written && attached.at("memory") >= 0) {
            written.push_back(attached.at("memory"));
        }
    }
    Json& sizes = request.body["sizes"] = Json::array();
    std::ranges::transform(request.memories, std::back_inserter(sizes), &SharedMemory::size);
    m_python.send(request);
    Json answer;
    follow([] { return "running the kernel"; }, Standing::RunError,
           [&](const std::string& type, const Json& body) {
               answer = body;
               return type == "ran";
           });
    return answer;
}

CallState RealTileLang::run(const CallState& start) {
    m_job.report("Running TileLang's kernel");
    CallState results = start.forkFor(m_source);
    call(results.arguments(), false);
    return results;
}

Timing RealTileLang::time(const HostArguments& arguments) {
    m_job.report("Timing TileLang's kernel");
    const Json answer = call(arguments, true).at("timing");
    return timingOf({answer.at("samples"), answer.at("calls")}, m_source, arguments);
}

}  // namespace tilescope
