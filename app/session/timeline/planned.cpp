#include "app/session/timeline/planned.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/ir/effects.h"
#include "core/ir/visit.h"
#include "passes/passes.h"
#include "passes/schedule/pipeline_plan.h"
#include "passes/schedule/steps.h"

namespace tilescope::profile {
namespace {

constexpr std::int64_t mostIterations = 4096;

/// "gemm into C_local". Empty for a statement that only names a value.
std::string describeStatement(const Stmt& stmt) {
    std::string written;
    for (const Access& access : accessesIn({stmt})) {
        written = access.writes ? access.buffer()->name : written;
    }
    if (written.empty()) {
        return stmt->kind == StmtKind::Call ? std::string(infoOf(stmt->op).name) : "";
    }
    return fmt::format(
        "{} {}", stmt->kind == StmtKind::Call ? fmt::format("{} into", infoOf(stmt->op).name) : "compute", written);
}

class Scheduler {
public:
    Scheduler(const LoopPlan& plan, int stages, bool runsAhead)
        : m_plan(plan),
          m_stages(stages),
          m_lead(runsAhead ? stages - 1 : 0),
          m_iterations(static_cast<int>(std::min(asInt(plan.loop->args[0]).value_or(2 * stages + 2), mostIterations))) {
    }

    Timeline build() {
        const std::string& name = m_plan.loop->vars[0]->name;
        m_timeline.title = fmt::format("loop {} on line {}", name, m_plan.loop->origin.span.line);
        m_timeline.duration = m_iterations + m_lead;
        addPhases();
        addStatements(m_plan.loop->body);
        std::vector<std::string> staged;
        for (const LoadGroup& group : m_plan.groups) {
            for (const Buffer& buffer : group.buffers) {
                addSlots(group, buffer);
                staged.push_back(buffer->name);
            }
        }
        m_timeline.summary = m_lead == 0
                                 ? fmt::format("Each iteration of loop {} loads {} and then uses what it loaded.", name,
                                               listNames(staged))
                                 : fmt::format("Loop {} has {} stages: the loads of {} run {} iteration{} ahead.", name,
                                               m_stages, listNames(staged), m_lead, m_lead == 1 ? "" : "s");
        if (!isInt(m_plan.loop->args[0], m_iterations)) {
            m_timeline.notes.push_back(fmt::format(
                "It is drawn with {} iterations; its own number is larger, or known only at run time.", m_iterations));
        }
        for (const SynchronousLoad& load : m_plan.synchronous) {
            m_timeline.notes.push_back(fmt::format("{} is loaded synchronously: {}.", load.buffer->name, load.reason));
        }
        return std::move(m_timeline);
    }

private:
    // With no lead, a step has a half for loading and a half for using.
    double loadEnd(int iteration) const { return iteration + (m_lead == 0 ? 0.5 : 1); }
    double useBegin(int iteration) const { return iteration + (m_lead == 0 ? 0.5 : m_lead); }
    double useEnd(int iteration) const { return iteration + m_lead + 1; }

    void add(double begin, double end, const SpanLabel& label, int iteration = -1) {
        if (end > begin) {
            m_timeline.lanes.back().spans.push_back({begin, end, m_timeline.labelFor(label), iteration});
        }
    }

    void addPhases() {
        const Origin& origin = m_plan.loop->origin;
        const int drain = std::max(m_iterations, m_lead);
        m_timeline.lanes.push_back({"phase"});
        add(0, m_lead, {"prologue", SpanKind::Issue, origin});
        add(m_lead, drain, {"steady state", SpanKind::Compute, origin});
        add(drain, m_timeline.duration, {"drain", SpanKind::Issue, origin});
    }

    bool isStagedLoad(const Stmt& stmt) const {
        return std::ranges::any_of(m_plan.groups, [&](const LoadGroup& group) {
            return std::ranges::find(group.loads, stmt) != group.loads.end();
        });
    }

    /// A condition may hold both loads and their uses.
    void addStatements(const Block& block) {
        for (const Stmt& stmt : block) {
            if (!isStagedLoad(stmt) && anyStmt({stmt}, [&](const Stmt& part) { return isStagedLoad(part); })) {
                addStatements(stmt->body);
                addStatements(stmt->orElse);
            } else {
                addStatement(stmt, isStagedLoad(stmt));
            }
        }
    }

    void addStatement(const Stmt& stmt, bool loads) {
        const std::string text = describeStatement(stmt);
        if (text.empty()) {
            return;
        }
        const SpanKind kind = loads                    ? SpanKind::Copy
                              : isCall(stmt, Op::Gemm) ? SpanKind::TensorCore
                                                       : SpanKind::Compute;
        m_timeline.lanes.push_back({fmt::format("stage {}: {}", loads ? 0 : m_lead, text)});
        for (int i = 0; i < m_iterations; ++i) {
            add(loads ? i : useBegin(i), loads ? loadEnd(i) : useEnd(i), {text, kind, stmt->origin}, i);
        }
    }

    void addSlots(const LoadGroup& group, const Buffer& buffer) {
        const Origin& load =
            (*std::ranges::find_if(group.loads, [&](const Stmt& stmt) { return writes({stmt}, buffer); }))->origin;
        for (int slot = 0; slot < m_stages; ++slot) {
            m_timeline.lanes.push_back({fmt::format("{}: slot {}", buffer->name, slot)});
            for (int i = slot; i < m_iterations; i += m_stages) {
                add(i, loadEnd(i), {"filling", SpanKind::Filling, load}, i);
                add(loadEnd(i), useBegin(i), {"full", SpanKind::Full, load}, i);
                add(useBegin(i), useEnd(i), {"being read", SpanKind::BeingRead, group.firstUse->origin}, i);
            }
        }
    }

    const LoopPlan& m_plan;
    int m_stages;
    int m_lead;
    int m_iterations;
    Timeline m_timeline{.basis = Basis::Planned};
};

/// The stages that the pass gave the loop, which are fewer than it asked for if those did not fit.
/// The loop is known by its place and name, since the snapshots of a capture share no variables.
int stagesGiven(const Kernel& staged, const Stmt& loop) {
    int stages = 0;
    forEachStmt(staged.body, [&](const Stmt& stmt) {
        if (isStagedLoop(stmt) && stmt->origin.span == loop->origin.span &&
            stmt->vars[0]->name == loop->vars[0]->name) {
            stages = static_cast<int>(stmt->attrs.integer("stages"));
        }
    });
    return stages;
}

}  // namespace

std::vector<Timeline> plannedTimelines(const Lowering& lowering) {
    const std::vector<Snapshot>& snapshots = lowering.snapshots;
    const auto staged = std::ranges::find(snapshots, pipelinePass.name, &Snapshot::pass);
    const auto prefetched = std::ranges::find(snapshots, prefetchPass.name, &Snapshot::pass);
    std::vector<Timeline> timelines;
    if (prefetched == snapshots.end() || staged == snapshots.end()) {
        return timelines;
    }
    for (std::size_t kernel = 0; kernel < staged->module.kernels.size(); ++kernel) {
        const bool runsAhead = !prefetched->disabled || prefetched->module.kernels[kernel].attrs.has("producer_thread");
        for (const LoopPlan& plan : planPipelines(staged[-1].module.kernels[kernel])) {
            if (const int stages = stagesGiven(staged->module.kernels[kernel], plan.loop); stages > 0) {
                timelines.push_back(Scheduler(plan, stages, runsAhead).build());
            }
        }
    }
    return timelines;
}

}  // namespace tilescope::profile
