#include "app/gui/timeline/timeline_view.h"

#include <QtWidgets>

#include "app/gui/widgets/parts.h"

namespace tilescope::gui {
namespace {

constexpr double zoomStep = 1.3;
constexpr int headingHeight = 26;
constexpr int laneHeight = 22;
constexpr int thinLaneHeight = 4;  // where there are as many lanes as SMs
constexpr std::size_t manyLanes = 48;
constexpr int widestName = 240;

}  // namespace

TimelineView::TimelineView() {
    setFrameShape(QFrame::NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    viewport()->setAttribute(Qt::WA_OpaquePaintEvent);
    verticalScrollBar()->setSingleStep(laneHeight);
    setAccessibleName("Timeline");
}

void TimelineView::setTimelines(std::vector<TimelineRef> timelines) {
    if (timelines == m_timelines) {
        return viewport()->update();
    }
    m_timelines = std::move(timelines);
    m_rows.clear();
    m_lit.clear();
    m_duration = 1;
    m_nameWidth = 60;
    int top = 0;
    for (std::size_t index = 0; index < m_timelines.size(); ++index) {
        const profile::Timeline& timeline = *m_timelines[index];
        for (int lane = -1; lane < std::ssize(timeline.lanes); ++lane) {
            m_rows.push_back({index, lane, top,
                              lane < 0                            ? headingHeight
                              : timeline.lanes.size() > manyLanes ? thinLaneHeight
                                                                  : laneHeight});
            top += m_rows.back().height;
            const int width = lane < 0 ? 0 : fontMetrics().horizontalAdvance(qs(timeline.lanes[lane].name)) + 20;
            m_nameWidth = std::clamp(width, m_nameWidth, widestName);
        }
        m_lit.emplace_back(timeline.labels.size(), true);
        m_duration = std::max(m_duration, timeline.duration);
    }
    updateScrollRange();
    fit();
    selectRange(std::nullopt);
}

void TimelineView::setPlaceholder(const QString& text) {
    m_placeholder = text;
    viewport()->update();
}

void TimelineView::light(const std::function<bool(const Origin&)>& test) {
    for (std::size_t index = 0; index < m_timelines.size(); ++index) {
        for (std::size_t label = 0; label < m_lit[index].size(); ++label) {
            m_lit[index][label] = test(m_timelines[index]->labels[label].origin);
        }
    }
    if (litLabelCount() == 0) {
        for (std::vector<bool>& lit : m_lit) {
            lit.flip();
        }
    }
    viewport()->update();
}

int TimelineView::litLabelCount() const {
    int count = 0;
    for (const std::vector<bool>& lit : m_lit) {
        count += static_cast<int>(std::ranges::count(lit, true));
    }
    return count;
}

void TimelineView::showRange(Range range) {
    const double length = std::min(range.length(), m_duration);
    const double begin = std::clamp(range.begin, 0.0, m_duration - length);
    m_visible = {begin, begin + length};
    viewport()->update();
}

void TimelineView::zoom(double factor, double aroundTime) {
    const double shortest = !m_timelines.empty() && m_timelines.front()->basis == profile::Basis::Planned ? 2 : 50;
    factor = std::min(factor, std::max(m_visible.length() / shortest, 1.0));
    showRange(
        {aroundTime - (aroundTime - m_visible.begin) / factor, aroundTime + (m_visible.end - aroundTime) / factor});
}

void TimelineView::fit() {
    showRange({0, m_duration});
}

QRect TimelineView::chart() const {
    return {m_nameWidth, rulerHeight, std::max(viewport()->width() - m_nameWidth - 8, 1),
            viewport()->height() - rulerHeight};
}

double TimelineView::xOf(double time) const {
    return chart().left() + (time - m_visible.begin) / m_visible.length() * chart().width();
}

double TimelineView::timeAt(double x) const {
    return m_visible.begin + (x - chart().left()) / chart().width() * m_visible.length();
}

QRect TimelineView::boxOf(const Row& row) const {
    return {chart().left(), rulerHeight + row.top - verticalScrollBar()->value(), chart().width(), row.height};
}

const TimelineView::Row& TimelineView::rowOf(std::size_t timeline, int lane) const {
    return std::ranges::find(m_rows, timeline, &Row::timeline)[lane + 1];
}

QPoint TimelineView::pointAt(int lane, double time) const {
    return {static_cast<int>(xOf(time)), boxOf(rowOf(0, lane)).center().y()};
}

TimelineView::Hit TimelineView::hitAt(QPoint point) const {
    const auto row =
        std::ranges::find_if(m_rows, [&](const Row& one) { return one.lane >= 0 && boxOf(one).contains(point); });
    if (row == m_rows.end() || point.y() < rulerHeight) {
        return {};
    }
    const profile::Timeline& timeline = *m_timelines[row->timeline];
    const double time = timeAt(point.x() + 0.5);
    const auto spans = timeline.lanes[row->lane].between(time, time);
    return spans.empty() ? Hit{} : Hit{&timeline, spans.data()};
}

QString TimelineView::tipAt(QPoint point) const {
    const auto [timeline, span] = hitAt(point);
    if (span == nullptr) {
        return {};
    }
    const int line = timeline->labels[span->label].origin.span.line;
    return qformat("{}\n{}, {}{}", timeline->describe(*span), timeline->describeLength(span->end - span->begin),
                   nameOf(timeline->basis), line > 0 ? fmt::format("\nline {}", line) : "");
}

void TimelineView::selectRange(std::optional<Range> range) {
    m_selected = range;
    viewport()->update();
    if (onRangeSelected) {
        onRangeSelected();
    }
}

void TimelineView::updateScrollRange() {
    const int height = m_rows.empty() ? 0 : m_rows.back().top + m_rows.back().height;
    verticalScrollBar()->setRange(0, std::max(height - chart().height(), 0));
    verticalScrollBar()->setPageStep(chart().height());
}

bool TimelineView::viewportEvent(QEvent* event) {
    if (event->type() != QEvent::ToolTip) {
        return QAbstractScrollArea::viewportEvent(event);
    }
    const auto* help = static_cast<QHelpEvent*>(event);
    const QString tip = tipAt(help->pos());
    QToolTip::showText(help->globalPos(), tip.isEmpty() ? tip : Qt::convertFromPlainText(tip, Qt::WhiteSpacePre), this);
    return true;
}

void TimelineView::resizeEvent(QResizeEvent* /*event*/) {
    updateScrollRange();
}

void TimelineView::wheelEvent(QWheelEvent* event) {
    if (event->position().x() < chart().left()) {
        return QAbstractScrollArea::wheelEvent(event);
    }
    zoom(std::pow(zoomStep, event->angleDelta().y() / 120.0), timeAt(event->position().x()));
}

void TimelineView::mousePressEvent(QMouseEvent* event) {
    m_pressedAt = m_lastMouse = event->pos();
    m_dragging = false;
    m_selecting = event->modifiers().testFlag(Qt::ShiftModifier) || m_pressedAt.y() < rulerHeight;
}

void TimelineView::mouseMoveEvent(QMouseEvent* event) {
    m_dragging = m_dragging || (event->pos() - m_pressedAt).manhattanLength() > 4;
    if (m_dragging && m_selecting) {
        const auto clamped = [&](int x) { return std::clamp(timeAt(x), 0.0, m_duration); };
        m_selected = {clamped(std::min(m_pressedAt.x(), event->pos().x())),
                      clamped(std::max(m_pressedAt.x(), event->pos().x()))};
        viewport()->update();
    } else if (m_dragging) {
        const double moved = timeAt(m_lastMouse.x()) - timeAt(event->pos().x());
        showRange({m_visible.begin + moved, m_visible.end + moved});
        verticalScrollBar()->setValue(verticalScrollBar()->value() + m_lastMouse.y() - event->pos().y());
        m_lastMouse = event->pos();
    }
}

void TimelineView::mouseReleaseEvent(QMouseEvent* event) {
    if (m_selecting) {
        selectRange(m_dragging && m_selected->length() > 0 ? m_selected : std::nullopt);
    } else if (!m_dragging && onPicked) {
        const auto [timeline, span] = hitAt(event->pos());
        onPicked(span == nullptr ? Origin{} : timeline->labels[span->label].origin);
    }
}

void TimelineView::mouseDoubleClickEvent(QMouseEvent* event) {
    const profile::Span* span = hitAt(event->pos()).span;
    span == nullptr ? fit() : zoom(m_visible.length() / (8 * (span->end - span->begin)), timeAt(event->pos().x()));
}

void TimelineView::keyPressEvent(QKeyEvent* event) {
    const double middle = std::midpoint(m_visible.begin, m_visible.end);
    const double step = m_visible.length() / 8;
    switch (event->key()) {
        case Qt::Key_Plus:
        case Qt::Key_Equal: return zoom(zoomStep, middle);
        case Qt::Key_Minus: return zoom(1 / zoomStep, middle);
        case Qt::Key_0: return fit();
        case Qt::Key_Left: return showRange({m_visible.begin - step, m_visible.end - step});
        case Qt::Key_Right: return showRange({m_visible.begin + step, m_visible.end + step});
        case Qt::Key_Return: return showRange(selectedRange());
        case Qt::Key_Escape: return selectRange(std::nullopt);
        default: QAbstractScrollArea::keyPressEvent(event);
    }
}

}  // namespace tilescope::gui
