#pragma once

#include <QWidget>

namespace tilescope::gui {

/// Points and a line, on logarithmic axes.
class LogPlot : public QWidget {
public:
    struct Content {
        QString xTitle;
        QString yTitle;
        QList<QPointF> line;
        QList<QPointF> points;  // all coordinates are positive
        int marked = -1;        // of the points
    };

    LogPlot();
    void setContent(Content content);

    std::function<void(int point)> onPicked;

private:
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void paintAxes(QPainter& painter) const;
    QRectF frame() const;
    QPointF toWidget(QPointF value) const;

    Content m_content;
    QRectF m_logRange;
};

}  // namespace tilescope::gui
