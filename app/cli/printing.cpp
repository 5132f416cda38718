#include "app/cli/command.h"

namespace tilescope {

void printDiagnostic(std::FILE* stream, const Diagnostic& diagnostic, const CommonOptions& options) {
    const std::string given = options.request.file.string();
    const std::string absolute = given.empty() ? "" : std::filesystem::absolute(given).lexically_normal().string();
    const auto shorten = [&](SourceSpan& span) { span.file = span.file == absolute ? given : span.file; };
    Diagnostic shown = diagnostic;
    shorten(shown.span);
    for (Note& note : shown.notes) {
        shorten(note.span);
    }
    clearProgress();
    fmt::print(stream, "{}\n", toString(shown));
}

OrderedJson jsonOf(const Diagnostic& diagnostic) {
    OrderedJson notes = OrderedJson::array();
    for (const Note& note : diagnostic.notes) {
        notes.push_back({{"file", note.span.file}, {"line", note.span.line}, {"message", note.message}});
    }
    return {{"kind", diagnostic.kind},
            {"severity", diagnostic.severity == Severity::Error ? "error" : "warning"},
            {"file", diagnostic.span.file},
            {"line", diagnostic.span.line},
            {"column", diagnostic.span.column},
            {"message", diagnostic.message},
            {"notes", notes}};
}

void printKernelsJson(OrderedJson kernels, const std::vector<Diagnostic>& diagnostics) {
    OrderedJson json{{"kernels", std::move(kernels)}, {"diagnostics", OrderedJson::array()}};
    std::ranges::transform(diagnostics, std::back_inserter(json["diagnostics"]), jsonOf);
    printJson(json);
}

void printJson(const OrderedJson& json) {
    clearProgress();
    fmt::print("{}\n", json.dump(2, ' ', false, OrderedJson::error_handler_t::replace));
}

std::string titleOf(const ChosenKernel& kernel) {
    const Module& source = kernel.compiled.source();
    return fmt::format("kernel {}: {} ({})", kernel.index, source.name, targetOf(source.arch).name);
}

}  // namespace tilescope
