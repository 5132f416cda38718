#include "core/ir/diagnostic.h"

namespace tilescope {
namespace {

std::string prefixOf(const SourceSpan& span) {
    if (span.line == 0) {
        return span.file.empty() ? "" : fmt::format("{}: ", span.file);
    }
    return fmt::format("{}:{}:{}: ", span.file, span.line, span.column);
}

}  // namespace

std::string toString(const Diagnostic& diagnostic) {
    std::string text =
        fmt::format("{}{}: [{}] {}", prefixOf(diagnostic.span),
                    diagnostic.severity == Severity::Error ? "error" : "warning", diagnostic.kind, diagnostic.message);
    for (const Note& note : diagnostic.notes) {
        text += fmt::format("\n{}note: {}", prefixOf(note.span), note.message);
    }
    return text;
}

CompileError::CompileError(Diagnostic diagnostic)
    : std::runtime_error(toString(diagnostic)), m_diagnostic(std::move(diagnostic)) {}

CompileError CompileError::placedAt(const SourceSpan& span) const {
    Diagnostic placed = m_diagnostic;
    if (placed.span.line == 0) {
        placed.span = span;
    }
    return CompileError(std::move(placed));
}

void throwError(std::string_view kind, const SourceSpan& span, std::string message) {
    throw CompileError({std::string(kind), span, std::move(message)});
}

void ensure(bool condition, std::string_view expectation) {
    if (!condition) {
        fail("internal", {}, "expected that {}", expectation);
    }
}

}  // namespace tilescope
