#include "app/gui/model/flow_layout.h"

#include <fmt/format.h>
#include <gvc.h>

#include <QLineF>
#include <QScopeGuard>
#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "app/gui/widgets/mono_text.h"
#include "core/ir/diagnostic.h"

namespace tilescope::gui {
namespace {

constexpr double pixelsPerInch = 72;  // makes Graphviz's points our pixels
constexpr double nodeHeight = 40;
constexpr double nodePadding = 20;

void nameNodes(FlowLayout& layout) {
    for (const FlowBuffer& buffer : layout.flow.buffers) {
        layout.buffers.push_back({{}, buffer.name, buffer.type});
    }
    for (const FlowOperation& operation : layout.flow.operations) {
        const std::string how = operation.instruction.empty() ? "" : " (" + operation.instruction + ")";
        layout.operations.push_back({{}, operation.name + how, fmt::format("line {}", operation.origin.span.line)});
        if (std::ranges::count(layout.roles, operation.role, &FlowLayout::Role::threads) == 0) {
            layout.roles.push_back({operation.role});
        }
    }
    if (layout.roles.size() == 1) {
        layout.roles.clear();
    }
}

/// A role's box holds its operations, and the buffers on the chip that no other role uses.
std::string clustersText(const FlowLayout& layout) {
    const DataFlow& flow = layout.flow;
    std::string text;
    for (const FlowLayout::Role& role : layout.roles) {
        std::set<int> own;
        std::set<int> others;
        text += fmt::format("subgraph cluster{} {{ margin=22; ", &role - layout.roles.data());
        for (const FlowOperation& operation : flow.operations) {
            std::set<int>& used = operation.role == role.threads ? own : others;
            used.insert(operation.reads.begin(), operation.reads.end());
            used.insert(operation.writes.begin(), operation.writes.end());
            text += operation.role == role.threads ? fmt::format("o{}; ", &operation - flow.operations.data()) : "";
        }
        for (const int buffer : own) {
            text += others.contains(buffer) || flow.buffers[buffer].scope == Scope::Global
                        ? ""
                        : fmt::format("b{}; ", buffer);
        }
        text += "}\n";
    }
    return text;
}

/// Nodes are numbered and sized here and labelled when painted, so none of the user's text reaches Graphviz.
std::string dotText(const FlowLayout& layout, double characterWidth) {
    std::string text =
        "digraph { ranksep=0.3; nodesep=0.25; newrank=true; node [shape=box, fixedsize=true, label=\"\"]; edge "
        "[arrowsize=0.7];\n";
    const auto addNode = [&](char kind, std::size_t index, const FlowLayout::Node& node) {
        const double width = (std::max(columnsIn(node.title), columnsIn(node.detail)) * characterWidth) + nodePadding;
        text += fmt::format("{}{} [width={}, height={}];\n", kind, index, width / pixelsPerInch,
                            nodeHeight / pixelsPerInch);
    };
    for (std::size_t i = 0; i < layout.buffers.size(); ++i) {
        addNode('b', i, layout.buffers[i]);
    }
    for (std::size_t i = 0; i < layout.operations.size(); ++i) {
        const FlowOperation& operation = layout.flow.operations[i];
        addNode('o', i, layout.operations[i]);
        for (const int buffer : operation.reads) {
            text += fmt::format("b{} -> o{};\n", buffer, i);
        }
        for (const int buffer : operation.writes) {
            text += fmt::format("o{} -> b{};\n", i, buffer);
        }
    }
    return text + clustersText(layout) + "}\n";
}

/// Graphviz's y axis points up.
class Placer {
public:
    Placer(Agraph_t* graph, FlowLayout& layout) : m_graph(graph), m_layout(layout), m_height(GD_bb(graph).UR.y) {}

    void run() {
        m_layout.size = {GD_bb(m_graph).UR.x, m_height};
        for (Agnode_t* node = agfstnode(m_graph); node; node = agnxtnode(m_graph, node)) {
            QRectF& box = (isBuffer(node) ? m_layout.buffers : m_layout.operations)[indexOf(node)].box;
            box.setSize(QSizeF(ND_width(node), ND_height(node)) * pixelsPerInch);
            box.moveCenter(at(ND_coord(node)));
            for (Agedge_t* edge = agfstout(m_graph, node); edge; edge = agnxtout(m_graph, edge)) {
                addEdge(edge);
            }
        }
        for (std::size_t i = 0; i < m_layout.roles.size(); ++i) {
            const boxf box = GD_bb(agsubg(m_graph, fmt::format("cluster{}", i).data(), 0));
            m_layout.roles[i].box = QRectF(at(box.LL), at(box.UR)).normalized();
        }
    }

private:
    static bool isBuffer(Agnode_t* node) { return agnameof(node)[0] == 'b'; }
    static int indexOf(Agnode_t* node) { return std::stoi(agnameof(node) + 1); }
    QPointF at(pointf point) const { return {point.x, m_height - point.y}; }

    void addEdge(Agedge_t* edge) {
        if (!ED_spl(edge)) {
            return;
        }
        const bool read = isBuffer(agtail(edge));
        const bezier& curve = ED_spl(edge)->list[0];
        QPainterPath line(at(curve.list[0]));
        for (std::size_t i = 1; std::cmp_less(i + 2, curve.size); i += 3) {
            line.cubicTo(at(curve.list[i]), at(curve.list[i + 1]), at(curve.list[i + 2]));
        }
        const QPointF base = line.currentPosition();
        const QPointF along = at(curve.ep) - base;
        const QPointF across(-along.y() / 2, along.x() / 2);
        m_layout.edges.push_back({indexOf(read ? agtail(edge) : aghead(edge)),
                                  indexOf(read ? aghead(edge) : agtail(edge)), line,
                                  QPolygonF({base + along, base + across, base - across})});
    }

    Agraph_t* m_graph;
    FlowLayout& m_layout;
    double m_height;
};

}  // namespace

FlowLayout layOut(DataFlow flow, double characterWidth) {
    FlowLayout layout{.flow = std::move(flow)};
    nameNodes(layout);

    // Graphviz keeps its state in globals.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    static GVC_t* const context = gvContext();
    Agraph_t* graph = agmemread(dotText(layout, characterWidth).c_str());
    ensure(graph != nullptr, "Graphviz reads the data-flow graph");
    const auto close = qScopeGuard([&] {
        gvFreeLayout(context, graph);
        agclose(graph);
    });
    ensure(gvLayout(context, graph, "dot") == 0, "Graphviz's dot plugin is installed and lays out the graph");
    Placer(graph, layout).run();
    return layout;
}

}  // namespace tilescope::gui
