// Expects the gemms that overlap-gemms has left synchronous. Each wgmma is waited for only where its result, or the
// room of an operand, is next needed, and at the latest where its block ends. A slot that it reads is given back after
// that wait.

#include <algorithm>
#include <deque>

#include "core/ir/diagnostic.h"
#include "passes/passes.h"
#include "passes/schedule/statement_order.h"
#include "passes/schedule/steps.h"

namespace tilescope {
namespace {

bool refills(const Stmt& stmt) {
    return takes(stmt, Step::Fills) || takes(stmt, Step::Prefetches);
}

/// No gemm stays in flight across these.
bool isBoundary(const Stmt& stmt) {
    return refills(stmt) || anyStmt({stmt}, ordersOthers) || (holdsWgmma(stmt) && !isWgmma(stmt));
}

/// Takes the statements of a block in order, and puts the waits between them.
class WaitPlacer {
public:
    explicit WaitPlacer(Decisions& decisions) : m_decisions(decisions) {}

    Block place(const Block& block) {
        for (const Stmt& stmt : block) {
            if (onlyFrees(stmt) && !m_flights.empty()) {
                m_flights.back().releases.push_back(stmt);
                continue;
            }
            const auto clashing = std::find_if(m_flights.rbegin(), m_flights.rend(), [&](const Flight& flight) {
                return isBoundary(stmt) || takes(stmt, Step::Frees) || firstClash({stmt}, flight.gemm);
            });
            landAllBut(clashing - m_flights.rbegin(), stmt);
            if (isWgmma(stmt)) {
                m_flights.push_back({stmt, m_out.size()});
            }
            m_out.push_back(stmt);
        }
        landAllBut(0, nullptr);
        return std::move(m_out);
    }

private:
    struct Flight {
        Stmt gemm;
        std::size_t position;
        Block releases;  // of the slots that must wait for it
    };

    /// `next` is the statement that needs this; null at the end of the block.
    void landAllBut(std::size_t younger, const Stmt& next) {
        const bool overlapsNothing = m_flights.size() == 1 && m_flights.front().position + 1 == m_out.size();
        while (m_flights.size() > younger) {
            const auto [gemm, position, releases] = m_flights.front();
            m_flights.pop_front();
            if (!overlapsNothing) {
                m_out[position] = asynchronous(gemm);
                m_decisions.push_back({gemm->origin, gemm->args[2]->buffer->name,
                                       next ? fmt::format("in flight until line {}", next->origin.span.line)
                                            : "in flight until the end of its block"});
                if (m_flights.size() == younger || !releases.empty()) {
                    m_out.push_back(makeCall(gemm->origin, Op::WgmmaWait, {static_cast<int>(m_flights.size())}));
                }
            }
            append(m_out, releases);
        }
    }

    Decisions& m_decisions;
    Block m_out;
    std::deque<Flight> m_flights;
};

class WaitDelayer : public Rewriter {
public:
    explicit WaitDelayer(Decisions& decisions) : m_decisions(decisions) {}

    Block rewriteBlock(const Block& block) override {
        return WaitPlacer(m_decisions).place(Rewriter::rewriteBlock(block));
    }

private:
    Decisions& m_decisions;
};

Module run(const Module& module, Decisions& decisions) {
    return mapKernels(module, [&](Kernel kernel) {
        // Waits count groups, so those of the source or of overlap-gemms would be misled by more.
        const bool hasWaits = anyStmt(kernel.body, [](const Stmt& stmt) { return isCall(stmt, Op::WgmmaWait); });
        if (kernel.implicitOrdering && !hasWaits && anyStmt(kernel.body, isWgmma)) {
            kernel.body = WaitDelayer(decisions).rewriteBlock(kernel.body);
        }
        return kernel;
    });
}

}  // namespace

const Pass delayWaitsPass{"delay-waits", "Waits for each wgmma only where its result is needed.", run, true};

}  // namespace tilescope
