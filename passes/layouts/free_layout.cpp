#include "passes/layouts/free_layout.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/layout/algebra.h"
#include "core/system/integers.h"
#include "core/target/multiprocessor.h"

namespace tilescope {
namespace {

constexpr double stepCost = 2;  // an address and an access, besides one for each element
constexpr double shuffleCost = 2;
constexpr double paddingFactor = 1.1;  // a test at each step, and a layout that reshapes badly

std::int64_t powerOfTwoIn(std::int64_t value) {
    return value & -value;
}

/// Tries the ways to give each dimension a number of threads. Positions count along the site's dimOrder.
class Search {
public:
    explicit Search(const Site& site) : m_site(site), m_order(site.pattern.dimOrder) {
        const std::int64_t widest = std::gcd(site.pattern.width, extentAt(0));
        const std::int64_t narrowest = std::clamp<std::int64_t>(minCpAsyncBytes / site.pattern.elementBytes, 1, widest);
        for (m_current.width = widest; m_current.width >= narrowest; m_current.width /= 2) {
            chooseThreads(site.role.size());
        }
    }

    Layout best() const {
        std::vector<Digit> digits{{m_order[0], 1, m_best.width, Axis::Register, 1}};
        std::int64_t threadStride = 1;
        std::int64_t registerStride = m_best.width;
        for (std::size_t position = 0; position < m_order.size(); ++position) {
            const std::int64_t divisor = position == 0 ? m_best.width : 1;
            const std::int64_t threads = m_best.threads[position];
            const std::int64_t steps = divideUp(extentAt(position) / divisor, threads);
            digits.push_back({m_order[position], divisor, threads, Axis::Thread, threadStride});
            digits.push_back({m_order[position], divisor * threads, steps, Axis::Register, registerStride});
            threadStride *= threads;
            registerStride *= steps;
        }
        return {*m_site.shape, std::move(digits), {}, m_site.role.begin};
    }

private:
    struct Split {
        std::int64_t width = 1;
        Shape threads;
    };

    std::int64_t extentAt(std::size_t position) const { return (*m_site.shape)[m_order[position]]; }
    std::int64_t countAt(std::size_t position) const {
        return extentAt(position) / (position == 0 ? m_current.width : 1);
    }

    /// From the most threads down, so that a tie goes to the longer contiguous run.
    void chooseThreads(std::int64_t available) {
        const std::size_t position = m_current.threads.size();
        if (position == m_order.size()) {
            if (const double cost = currentCost(); cost < m_leastCost) {
                m_leastCost = cost;
                m_best = m_current;
            }
            return;
        }
        const std::int64_t most = std::min(available, countAt(position));
        for (std::int64_t threads = most; threads >= 1; --threads) {
            if (threads == most || countAt(position) % threads == 0 || powerOfTwoIn(threads) == threads) {
                m_current.threads.push_back(threads);
                chooseThreads(available / threads);
                m_current.threads.pop_back();
            }
        }
    }

    double currentCost() const {
        double steps = 1;
        double factor = 1;
        for (std::size_t position = 0; position < m_order.size(); ++position) {
            steps *= static_cast<double>(divideUp(countAt(position), m_current.threads[position]));
            factor *= countAt(position) % m_current.threads[position] == 0 ? 1 : paddingFactor;
        }
        const std::int64_t runBytes = m_current.threads[0] * m_current.width * m_site.pattern.elementBytes;
        if (m_site.pattern.weight > 0 && m_current.threads[0] < countAt(0) && runBytes < lineBytes) {
            factor *= (runBytes < sectorBytes ? 2 : 1) + 0.25 * std::log2(static_cast<double>(lineBytes) / runBytes);
        }
        return steps * (static_cast<double>(m_current.width) + stepCost) * factor + reductionCost(steps);
    }

    double reductionCost(double steps) const {
        std::int64_t stride = 1;
        for (std::size_t position = 0; position < m_order.size(); ++position) {
            const std::int64_t threads = m_current.threads[position];
            if (m_order[position] == m_site.reducedDim) {
                const bool onLaneBits = powerOfTwoIn(stride) == stride && stride < warpSize;
                const std::int64_t lanes = onLaneBits ? std::min(powerOfTwoIn(threads), warpSize / stride) : 1;
                const double rows = steps / static_cast<double>(divideUp(countAt(position), threads)) *
                                    static_cast<double>(position == 0 ? 1 : m_current.width);
                const std::int64_t groups = threads / lanes;
                return rows * shuffleCost * std::log2(lanes) +
                       (groups > 1 ? barrierCost + rows * static_cast<double>(groups) : 0);
            }
            stride *= threads;
        }
        return 0;
    }

    const Site& m_site;
    const std::vector<int>& m_order;
    Split m_current;
    Split m_best;
    double m_leastCost = std::numeric_limits<double>::infinity();
};

}  // namespace

Layout freeLayout(const Site& site) {
    return Search(site).best();
}

std::int64_t shuffledRadix(const Layout& layout, const Digit& digit, ThreadRange role) {
    if (role.begin % warpSize != 0 || role.size() % warpSize != 0 || powerOfTwoIn(digit.stride) != digit.stride) {
        return 1;
    }
    // Flipping a lane bit must change this digit alone, so all that lies above it has to start on a higher bit.
    std::int64_t above = warpSize | layout.firstThread() | digit.stride * digit.radix;
    for (const Digit& other : digitsOn(layout, Axis::Thread)) {
        above |= other.stride > digit.stride ? other.stride : 0;
    }
    return std::max<std::int64_t>(powerOfTwoIn(above) / digit.stride, 1);
}

}  // namespace tilescope
