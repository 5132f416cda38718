#include "app/session/results.h"

namespace tilescope {

void Results::update(const Results& newer) {
    const auto take = [](auto& part, const auto& other) { part = other ? other : part; };
    take(verdict, newer.verdict);
    take(check, newer.check);
    take(benchmark, newer.benchmark);
    take(secondOpinion, newer.secondOpinion);
    const auto takeAll = [](auto& parts, const auto& others) {
        for (const auto& [launch, other] : others) {
            if (other) {
                parts[launch] = other;
            }
        }
    };
    takeAll(modellings, newer.modellings);
    takeAll(measurements, newer.measurements);
}

}  // namespace tilescope
