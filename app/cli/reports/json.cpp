#include "app/cli/reports/json.h"

namespace tilescope {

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

OrderedJson jsonOf(const std::vector<Diagnostic>& diagnostics) {
    OrderedJson list = OrderedJson::array();
    for (const Diagnostic& diagnostic : diagnostics) {
        list.push_back(jsonOf(diagnostic));
    }
    return list;
}

}  // namespace tilescope
