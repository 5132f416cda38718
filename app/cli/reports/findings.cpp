#include "app/cli/reports/findings.h"

namespace tilescope {

OrderedJson jsonOfReport(const Compiled& compiled, const CheckReport& report) {
    OrderedJson findings = OrderedJson::array();
    for (const Finding& finding : report.findings) {
        findings.push_back(jsonOf(finding.diagnostic));
        findings.back()["snapshot"] = finding.snapshot;
    }
    return {{"name", compiled.source().name}, {"complete", report.complete},
            {"findings", findings},           {"arch", targetOf(compiled.source().arch).name},
            {"snapshots", report.snapshots},  {"summary", report.summary}};
}

}  // namespace tilescope
