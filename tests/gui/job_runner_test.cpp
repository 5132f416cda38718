// These also run alone, under ThreadSanitizer: see tsan_main.cpp.

#include "app/gui/model/job_runner.h"

#include <gmock/gmock.h>

#include <QSemaphore>
#include <QTest>

#include "app/session/settings.h"

namespace tilescope::gui {
namespace {

TEST(Jobs, OnlyTheNewestIsHeardAndOlderOnesAreStopped) {
    JobRunner jobs;
    std::vector<int> heard;
    QSemaphore started;
    const auto hear = [&](int value) { heard.push_back(value); };
    const auto runUntilStopped = [&](const JobContext& job) {
        QSemaphore stopped;
        const std::stop_callback wake(job.stop, [&] { stopped.release(); });
        started.release();
        stopped.acquire();
        return 1;
    };
    jobs.restart("job", runUntilStopped, hear);
    started.acquire();
    jobs.restart("job", [](const JobContext&) { return 2; }, hear);
    jobs.restart(
        "other", [](const JobContext&) -> int { throw UsageError("no"); }, hear, [&](const Diagnostic&) { hear(3); });
    ASSERT_TRUE(QTest::qWaitFor([&] { return jobs.isIdle(); }));
    EXPECT_THAT(heard, testing::UnorderedElementsAre(2, 3));
}

/// Posts parts as it goes, as a load does, and now and then throws.
std::vector<int> countTo(int last, const JobContext& job, const std::function<void(int)>& onPart) {
    std::vector<int> numbers;
    for (int number = 1; number <= last && !job.stop.stop_requested(); ++number) {
        numbers.push_back(number);
        job.post([onPart, numbers] { onPart(numbers.back()); });
    }
    if (last % 7 == 0) {
        throw UsageError(std::to_string(last));
    }
    return numbers;
}

TEST(Jobs, ManyRestartsAndCancelsEndWithTheNewestOfEachTag) {
    constexpr int tags = 5;
    constexpr int rounds = 600;
    JobRunner jobs;
    std::map<std::string, int> newest;
    std::map<std::string, int> heard;
    for (int round = 1; round <= rounds; ++round) {
        const std::string tag = std::to_string(round % tags);
        const int last = newest[tag] = round % 23 + 1;
        const auto onPart = [&, tag, last](int) { EXPECT_EQ(newest[tag], last); };
        jobs.restart(
            tag, [last, onPart](const JobContext& job) { return countTo(last, job, onPart); },
            [&, tag](const std::vector<int>& numbers) { heard[tag] = numbers.back(); },
            [&, tag](const Diagnostic& error) { heard[tag] = std::stoi(error.message); });
        if (round % 11 == 0 && round < rounds - tags) {
            jobs.cancel(tag);
        }
        if (round % 3 == 0) {
            QCoreApplication::processEvents();
        }
    }
    ASSERT_TRUE(QTest::qWaitFor([&] { return jobs.isIdle(); }, 60'000));
    EXPECT_EQ(heard, newest);
}

TEST(Jobs, NothingIsHeardOnceTheRunnerHasGone) {
    int heard = 0;
    for (int round = 0; round < 50; ++round) {
        JobRunner jobs;
        for (const char* tag : {"a", "b", "c"}) {
            jobs.restart(
                tag, [&](const JobContext& job) { return countTo(round, job, [&](int) { ++heard; }); },
                [&](const std::vector<int>&) { ++heard; });
        }
    }
    QCoreApplication::processEvents();
    EXPECT_EQ(heard, 0);
}

}  // namespace
}  // namespace tilescope::gui
