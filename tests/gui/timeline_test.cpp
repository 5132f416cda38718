#include <QtWidgets>

#include "app/gui/model/pass_list_model.h"
#include "app/gui/timeline/timeline_view.h"
#include "core/launch/gpu.h"
#include "tests/gui/window_test.h"

namespace tilescope::gui {
namespace {

class TimelineTest : public WindowTest {
protected:
    void openTimeline() {
        open(gemm());
        show("timeline");
        m_view = static_cast<TimelineView*>(find("timeline"));
        ASSERT_EQ(m_view->timelines().size(), 1);
    }

    /// The middle of the longest span with that text.
    QPoint pointOn(const std::string& text) const {
        const profile::Timeline& timeline = *m_view->timelines().front();
        QPoint point;
        double longest = 0;
        for (int lane = 0; lane < std::ssize(timeline.lanes); ++lane) {
            for (const profile::Span& span : timeline.lanes[lane].spans) {
                if (timeline.labels[span.label].text == text && span.end - span.begin > longest) {
                    longest = span.end - span.begin;
                    point = m_view->pointAt(lane, std::midpoint(span.begin, span.end));
                }
            }
        }
        return point;
    }

    void drag(QPoint from, QPoint to, Qt::KeyboardModifiers modifiers = {}) const {
        QTest::mousePress(m_view->viewport(), Qt::LeftButton, modifiers, from);
        QTest::mouseMove(m_view->viewport(), to);
        QTest::mouseRelease(m_view->viewport(), Qt::LeftButton, modifiers, to);
    }

    TimelineView* m_view = nullptr;
};

TEST_F(TimelineTest, SpansAndSourceLinesSelectEachOther) {
    openTimeline();
    EXPECT_THAT(textOf("bottleneck"), HasSubstr("modelled: Consumers"));
    const QPoint wait = pointOn("waits for A_shared and B_shared");
    EXPECT_THAT(m_view->tipAt(wait).toStdString(),
                testing::ContainsRegex("iteration [0-9]+\n.* cycles .*, modelled\nline 15"));
    const int all = m_view->litLabelCount();
    click(m_view->viewport(), wait);
    EXPECT_EQ(focus().span.line, 15);

    clickSourceLine(14);
    EXPECT_LT(m_view->litLabelCount(), all);
    clickSourceLine(1);
    EXPECT_EQ(m_view->litLabelCount(), all);
}

TEST_F(TimelineTest, ZoomsPansAndTotalsARange) {
    openTimeline();
    const double duration = m_view->visible().length();
    press("timeline", Qt::Key_Plus);
    EXPECT_LT(m_view->visible().length(), duration);
    const double begin = m_view->visible().begin;
    const QPoint middle = m_view->pointAt(0, duration / 2);
    drag(middle, middle - QPoint(20, 0));
    EXPECT_GT(m_view->visible().begin, begin);
    press("timeline", Qt::Key_0);

    const QPoint wait = pointOn("waits for A_shared and B_shared");
    drag(wait - QPoint(4, 0), wait + QPoint(4, 0), Qt::ShiftModifier);
    const auto rows = find<QTreeWidget>("totals")->findItems("consumer 0 (modelled)", Qt::MatchExactly);
    ASSERT_EQ(rows.size(), 1);
    EXPECT_EQ(rows[0]->text(1), "waits for A_shared and B_shared");
    EXPECT_EQ(rows[0]->text(3), "100.0%");
}

TEST_F(TimelineTest, ShowsTheSchedule) {
    openTimeline();
    find<QTabBar>("timelinePages")->setCurrentIndex(1);
    EXPECT_THAT(textOf("bottleneck"), HasSubstr("planned: Loop k has"));
    click(m_view->viewport(), pointOn("copy into B_shared"));
    EXPECT_EQ(focus().span.line, 14);
}

bool hasHopper() {
    return findGpu() != nullptr && findGpu()->canRun(Arch::Sm90a);
}

TEST_F(TimelineTest, MeasuringSaysThatItNeedsAGpu) {
    if (hasHopper()) {
        GTEST_SKIP() << "there is a GPU";
    }
    openTimeline();
    click("measure");
    EXPECT_EQ(m_view->timelines().size(), 1);
    EXPECT_THAT(textOf("bottleneck"), HasSubstr("GPU"));
}

TEST_F(TimelineTest, MeasuringLaysTheGpusTimelineBesideTheModel) {
    if (!hasHopper()) {
        GTEST_SKIP() << "there is no GPU for sm_90a";
    }
    openTimeline();
    click("measure");
    ASSERT_EQ(m_view->timelines().size(), 2) << textOf("bottleneck");
    EXPECT_THAT(textOf("bottleneck"), testing::AllOf(HasSubstr("measured: "), HasSubstr("modelled: "),
                                                     HasSubstr("with the probes"), HasSubstr("With them: Passed")));
    EXPECT_FALSE(m_view->timelines().front()->arrows.empty());
    EXPECT_THAT(m_view->timelines().front()->lanes.back().name, HasSubstr("slot"));
    click(m_view->viewport(), pointOn("waits for A_shared and B_shared"));
    EXPECT_EQ(focus().span.line, 15);

    clickLink("bottleneck", "Show the probes");
    EXPECT_EQ(currentPass(), "record-clocks");
    show("timeline");
    EXPECT_EQ(m_view->timelines().size(), 2);
    find<QTabBar>("timelinePages")->setCurrentIndex(2);
    EXPECT_THAT(textOf("bottleneck"), HasSubstr("waves"));
}

TEST_F(TimelineTest, TheClockPassIsListedAndStepsLikeTheOthers) {
    openTimeline();
    const TimelineRef modelled = m_view->timelines().front();
    auto* list = find<QTreeView>("passes");
    const QModelIndex row = list->model()->index(list->model()->rowCount() - 1, 0);
    EXPECT_EQ(row.data().toString(), "record-clocks");
    EXPECT_EQ(row.siblingAtColumn(PassListModel::Time).data().toString(), "off");
    list->setCurrentIndex(row);
    press("passes", Qt::Key_Return);
    EXPECT_EQ(currentPass(), "record-clocks");
    EXPECT_THAT(textOf("pass"), HasSubstr("probes"));
    EXPECT_THAT(find<CodeView>("diff")->rows().code().after->text(), HasSubstr("clock()"));
    EXPECT_THAT(workspace().build()->cuda->text(), HasSubstr("sm_clock()"));
    show("timeline");
    EXPECT_EQ(m_view->timelines().front(), modelled);

    workspace().setPassEnabled("record-clocks", false);
    settle();
    EXPECT_THAT(workspace().build()->cuda->text(), Not(HasSubstr("sm_clock()")));
}

TEST_F(TimelineTest, ASweepsCandidateOpensAsADiff) {
    openFile(TILESCOPE_SOURCE_DIR "/samples/gemm.py");
    show("sweep");
    QTest::keyClicks(find("sweepRanges"), "stages=1,2");
    press("sweepRanges", Qt::Key_Return);
    EXPECT_THAT(textOf("sweepStatus"), HasSubstr("2 of 2 candidates were verified"));
    clickRow("candidates", "stages=2");
    EXPECT_THAT(find<CodeView>("sweepDiff")->rows().code().after->text(), HasSubstr("num_stages=2"));
    click("sweepApply");
    EXPECT_THAT(printModule(workspace().build()->compiled.source()), HasSubstr("num_stages=2"));
    EXPECT_TRUE(find("sweepOutdated")->isHidden());
    choose("target", "sm_80");
    EXPECT_FALSE(find("sweepOutdated")->isHidden());
}

}  // namespace
}  // namespace tilescope::gui
