// The main function of job_runner_tests, in the `tsan` preset. A packaged Qt is not instrumented, so ThreadSanitizer
// cannot see its locks. This tells it of the two hand-overs that Qt promises: to a pool's thread, and to an event loop.

#ifdef TILESCOPE_TSAN

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sanitizer/tsan_interface.h>

#include <QCoreApplication>
#include <QThreadPool>

namespace {

class Task : public QRunnable {
public:
    explicit Task(std::function<void()> function) : m_function(std::move(function)) {}

    void run() override {
        __tsan_acquire(this);
        m_function();
    }

private:
    std::function<void()> m_function;
};

class Application : public QCoreApplication {
public:
    using QCoreApplication::QCoreApplication;

    bool notify(QObject* receiver, QEvent* event) override {
        __tsan_acquire(receiver);
        return QCoreApplication::notify(receiver, event);
    }
};

}  // namespace

// Being in the executable, these two come before Qt's own. Their signatures are those of Qt 6.4.

void QThreadPool::start(std::function<void()> function, int priority) {
    auto* task = new Task(std::move(function));
    __tsan_release(task);
    start(task, priority);
}

bool QMetaObject::invokeMethodImpl(QObject* object, QtPrivate::QSlotObjectBase* slot, Qt::ConnectionType type,
                                   void* result) {
    constexpr auto symbol =
        "_ZN11QMetaObject16invokeMethodImplEP7QObjectPN9QtPrivate15QSlotObjectBaseEN2Qt14ConnectionTypeEPv";
    const auto qts = reinterpret_cast<decltype(&invokeMethodImpl)>(dlsym(RTLD_NEXT, symbol));
    __tsan_release(object);
    return qts(object, slot, type, result);
}

extern "C" const char* __tsan_default_options() {
    return "ignore_noninstrumented_modules=1";
}

int main(int count, char** words) {
    testing::InitGoogleTest(&count, words);
    const Application application(count, words);
    return RUN_ALL_TESTS();
}

#endif
