// Random kernels of reads, writes, atomics and barriers. The race checker must agree with a model that compares every
// pair of accesses.

#include <random>
#include <set>

#include "tests/simulator/small_kernels.h"

namespace tilescope {
namespace {

constexpr int threadCount = 96;

enum class Kind : std::uint8_t { Read, Write, Add };

class RandomKernel {
public:
    explicit RandomKernel(int seed) : m_random(seed) {
        for (int step = 0; step < 16; ++step) {
            below(5) == 0 ? addAccess() : addBarrier();
        }
    }

    const std::string& body() const { return m_body; }
    bool races() const { return m_races; }

private:
    int below(int limit) { return static_cast<int>(m_random() % limit); }

    void addAccess() {
        const auto kind = static_cast<Kind>(below(3));
        const int first = below(threadCount);
        const int end = kind == Kind::Write ? first + 1 : first + 1 + below(threadCount - first);
        const std::string statements[] = {"Y[tid] = S[0]", fmt::format("S[0] = {}", 1000 * m_body.size()),
                                          "atomic(S[0], 1, kind=\"add\")"};
        m_body += fmt::format("if tid >= {} and tid < {}:\n    {}\n", first, end, statements[static_cast<int>(kind)]);
        for (int thread = first; thread < end; ++thread) {
            for (std::size_t earlier = 0; earlier < m_accesses.size(); ++earlier) {
                const bool conflict = kind == Kind::Write || kind != m_accesses[earlier];
                m_races = m_races || (conflict && !m_follows[thread].contains(earlier));
            }
            m_follows[thread].insert(m_accesses.size());
            m_accesses.push_back(kind);
        }
    }

    /// Of all warps but one, or of one alone.
    void addBarrier() {
        const int warp = below(3);
        const bool alone = below(4) == 0;
        m_body += alone ? fmt::format("if tid // 32 == {}:\n    sync_warp(uint32(4294967295))\n", warp)
                        : fmt::format("if tid // 32 != {}:\n    barrier_sync({}, 64)\n", warp, warp + 1);
        std::set<std::size_t> joined;
        for (int round = 0; round < 2; ++round) {
            for (int thread = 0; thread < threadCount; ++thread) {
                if ((thread / 32 == warp) == alone) {
                    joined.insert(m_follows[thread].begin(), m_follows[thread].end());
                    m_follows[thread] = joined;
                }
            }
        }
    }

    std::mt19937 m_random;
    std::string m_body = "S = shared(int32, (1,))\nif tid == 0:\n    S[0] = 0\nsync_threads()\n";
    std::vector<Kind> m_accesses;
    std::array<std::set<std::size_t>, threadCount> m_follows;  // for each thread, the accesses that it is ordered after
    bool m_races = false;
};

TEST(RaceChecker, AgreesWithAModelOnRandomKernels) {
    constexpr int kernels = 100;
    int racy = 0;
    for (int seed = 0; seed < kernels; ++seed) {
        const RandomKernel kernel(seed);
        const std::string findings = check(kernel.body(), {.threads = threadCount});
        ASSERT_EQ(!findings.empty(), kernel.races()) << kernel.body() << findings;
        racy += kernel.races() ? 1 : 0;
    }
    EXPECT_GT(racy, kernels / 5);
    EXPECT_LT(racy, kernels * 4 / 5);
}

}  // namespace
}  // namespace tilescope
