#pragma once

#include <QPainterPath>
#include <QPolygonF>

#include "app/session/analysis/data_flow.h"

namespace tilescope::gui {

/// A data-flow graph with places for its parts, in pixels.
struct FlowLayout {
    struct Node {
        QRectF box;
        std::string title;
        std::string detail;
    };
    struct Edge {
        int buffer = 0;
        int operation = 0;
        QPainterPath line;
        QPolygonF arrow;
    };
    struct Role {
        ThreadRange threads;
        QRectF box;
    };

    DataFlow flow;
    std::vector<Node> buffers;  // these two match the flow's
    std::vector<Node> operations;
    std::vector<Edge> edges;
    std::vector<Role> roles;  // none if all operations have the same
    QSizeF size;
};

/// Runs Graphviz's dot. `characterWidth` is that of the monospaced font of the labels.
FlowLayout layOut(DataFlow flow, double characterWidth);

}  // namespace tilescope::gui
