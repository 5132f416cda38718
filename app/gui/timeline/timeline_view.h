#pragma once

#include <QAbstractScrollArea>

#include "app/session/timeline/timeline.h"

namespace tilescope::gui {

using TimelineRef = std::shared_ptr<const profile::Timeline>;

QColor colorOf(profile::SpanKind kind);

/// Timelines one above the other, on one time axis. The wheel zooms, dragging pans, and dragging with Shift or along
/// the ruler selects a range.
class TimelineView : public QAbstractScrollArea {
public:
    struct Range {
        double begin = 0;
        double end = 0;

        double length() const { return end - begin; }
    };

    TimelineView();

    void setTimelines(std::vector<TimelineRef> timelines);
    const std::vector<TimelineRef>& timelines() const { return m_timelines; }
    void setPlaceholder(const QString& text);

    /// Dims the spans whose statement fails `test`, unless all would be dimmed.
    void light(const std::function<bool(const Origin&)>& test);
    int litLabelCount() const;

    Range visible() const { return m_visible; }
    void showRange(Range range);
    void zoom(double factor, double aroundTime);
    void fit();

    /// The whole time, if none is selected.
    Range selectedRange() const { return m_selected.value_or(Range{0, m_duration}); }

    /// A point of the viewport at that time in a lane of the first timeline.
    QPoint pointAt(int lane, double time) const;
    QString tipAt(QPoint point) const;

    std::function<void(const Origin&)> onPicked;
    std::function<void()> onRangeSelected;

private:
    struct Row {
        std::size_t timeline = 0;
        int lane = -1;  // -1 in the timeline's heading
        int top = 0;
        int height = 0;
    };
    struct Hit {
        const profile::Timeline* timeline = nullptr;
        const profile::Span* span = nullptr;
    };

    bool viewportEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

    QRect chart() const;
    double xOf(double time) const;
    double timeAt(double x) const;
    QRect boxOf(const Row& row) const;  // in the viewport, over the chart's width
    const Row& rowOf(std::size_t timeline, int lane) const;
    Hit hitAt(QPoint point) const;
    void selectRange(std::optional<Range> range);
    void updateScrollRange();

    // In timeline_painting.cpp.
    void paintEvent(QPaintEvent* event) override;
    void paintRuler(QPainter& painter) const;
    void paintHeading(QPainter& painter, const Row& row) const;
    void paintLane(QPainter& painter, const Row& row) const;
    void paintSpanTexts(QPainter& painter, const Row& row, std::span<const profile::Span> spans) const;
    void paintArrows(QPainter& painter, std::size_t timeline) const;

    static constexpr int rulerHeight = 22;

    std::vector<TimelineRef> m_timelines;
    std::vector<std::vector<bool>> m_lit;  // for each label of each timeline
    std::vector<Row> m_rows;
    QString m_placeholder;
    int m_nameWidth = 0;
    double m_duration = 1;
    Range m_visible{0, 1};
    std::optional<Range> m_selected;

    QPoint m_pressedAt;
    QPoint m_lastMouse;
    bool m_dragging = false;
    bool m_selecting = false;
};

}  // namespace tilescope::gui
