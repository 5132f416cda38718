#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "core/ir/origin.h"

namespace tilescope {

enum class Severity : std::uint8_t { Error, Warning };

struct Note {
    SourceSpan span;
    std::string message;
};

/// A user's mistake or a checker's finding, as data.
struct Diagnostic {
    std::string kind;  // "shape", "type", "unsupported", "race", ...; "internal" is our own mistake
    SourceSpan span;
    std::string message;
    std::vector<Note> notes;
    Severity severity = Severity::Error;
};

/// `FILE:LINE:COLUMN: error: [KIND] message`, then a line for each note. No final newline.
std::string toString(const Diagnostic& diagnostic);

class CompileError : public std::runtime_error {
public:
    explicit CompileError(Diagnostic diagnostic);
    const Diagnostic& diagnostic() const { return m_diagnostic; }

    /// The same error, placed at `span` if it had no place. Expression factories know none.
    CompileError placedAt(const SourceSpan& span) const;

private:
    Diagnostic m_diagnostic;
};

[[noreturn]] void throwError(std::string_view kind, const SourceSpan& span, std::string message);

template <typename... Args>
[[noreturn]] void fail(std::string_view kind, const SourceSpan& span, fmt::format_string<Args...> format,
                       Args&&... args) {
    throwError(kind, span, fmt::format(format, std::forward<Args>(args)...));
}

/// Our own assertion: throws an `[internal]` error that names `expectation`.
void ensure(bool condition, std::string_view expectation);

}  // namespace tilescope
