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

void printKernelsJson(OrderedJson kernels, const std::vector<Diagnostic>& diagnostics) {
    printJson({{"kernels", std::move(kernels)}, {"diagnostics", jsonOf(diagnostics)}});
}

void printJson(const OrderedJson& json) {
    clearProgress();
    fmt::print("{}\n", json.dump(2, ' ', false, OrderedJson::error_handler_t::replace));
}

std::string describe(const Decision& decision) {
    return fmt::format("line {}: {}: {}{}", decision.origin.span.line, decision.subject, decision.choice,
                       decision.reason.empty() ? "" : " (" + decision.reason + ")");
}

std::string titleOf(const ChosenKernel& kernel) {
    const Module& source = kernel.compiled.source();
    return fmt::format("kernel {}: {} ({})", kernel.index, source.name, targetOf(source.arch).name);
}

}  // namespace tilescope
