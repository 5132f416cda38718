#pragma once

#include <cstdint>

namespace tilescope::isa {

/// c[m, n] += a[m, k] * b[k, n], on dense row-major matrices of any size. Each sum runs in order of k; integers wrap.
void multiplyAdd(const float* a, const float* b, float* c, int m, int n, int k);
void multiplyAdd(const double* a, const double* b, double* c, int m, int n, int k);
void multiplyAdd(const std::int32_t* a, const std::int32_t* b, std::int32_t* c, int m, int n, int k);

}  // namespace tilescope::isa
