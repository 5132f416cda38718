#include "app/session/process/warm_python.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "app/session/load/script.h"
#include "core/system/files.h"

namespace tilescope {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class WarmPython : public testing::Test {
protected:
    WarmPython() {
        keepPythonWarm();
        fs::create_directories(m_folder);
        printed("import numpy.random");
    }
    ~WarmPython() override { fs::remove_all(m_folder); }

    std::string printed(const std::string& script, const Settings& settings = {}) {
        writeFile(m_folder / "script.py", "import os, sys\n" + script + "\n", Durability::Unsynced);
        std::string output;
        m_loaded = loadFile({.file = m_folder / "script.py", .settings = settings},
                            {.onOutput = [&](std::string_view text) { output += text; }});
        return output;
    }

    /// The process that the script's was forked from, or this one.
    pid_t parentOf(const std::string& script) { return std::stoi(printed(script + "\nprint(os.getppid())")); }

    fs::path m_folder = fs::path(testing::TempDir()) / fmt::format("warm-python-{}", getpid());
    LoadedFile m_loaded;
};

TEST_F(WarmPython, NothingPassesFromOneRunToTheNext) {
    const pid_t server = parentOf("import numpy; numpy.mark = sys.mark = os.environ['MARK'] = 'x'");
    EXPECT_NE(server, getpid());
    EXPECT_EQ(printed("print('numpy' in sys.modules, 'MARK' in os.environ, hasattr(sys, 'mark'))\n"
                      "import numpy; print(hasattr(numpy, 'mark'))"),
              "False False False\nFalse\n");
    const std::string draw = "import numpy; print(numpy.random.rand())";
    EXPECT_NE(printed(draw), printed(draw));
    EXPECT_EQ(parentOf("import numpy"), server);
}

TEST_F(WarmPython, ReadsTheUsersModulesAgain) {
    for (const std::string value : {"1", "2"}) {
        writeFile(m_folder / "helper.py", "VALUE = " + value);
        EXPECT_EQ(printed("import helper; print(helper.VALUE)"), value + "\n");
    }
    ASSERT_EQ(m_loaded.imported.size(), 1);
    EXPECT_FALSE(anyHasChanged(m_loaded.imported));
    fs::remove(m_folder / "helper.py");
    EXPECT_TRUE(anyHasChanged(m_loaded.imported));
}

TEST_F(WarmPython, TheUsersModulesHideThoseImportedAhead) {
    writeFile(m_folder / "secrets.py", "print('mine')");  // numpy.random imports the standard one
    EXPECT_EQ(printed("import secrets"), "mine\n");
    writeFile(m_folder / "numpy.py", "print('mine too')");
    EXPECT_EQ(printed("import numpy"), "mine too\n");
}

TEST_F(WarmPython, AVariableSetBeforeAnImportTakesEffect) {
    const std::string script = "os.environ['NUMPY_MADVISE_HUGEPAGE'] = '0'\nimport numpy\n";
    const std::string usesHugePages = "print(numpy._core.multiarray._get_madvise_hugepage())";
    EXPECT_EQ(printed(script + usesHugePages), "False\n");
    EXPECT_NE(parentOf(script), getpid());
    EXPECT_EQ(printed("os.environ['NUMPY_MADVISE_HUGEPAGE'] = '1'\nimport numpy\n" + usesHugePages), "True\n");
}

TEST_F(WarmPython, AForkThatHasStartedTheDriverCannotChooseAnotherGpu) {
    const std::string script =
        "os.environ['CUDA_VISIBLE_DEVICES'] = '3'; import tilelang.contrib.nvcc as nvcc\n"
        "nvcc.get_target_compute_version()";
    EXPECT_EQ(parentOf(script), getpid());
    EXPECT_NE(parentOf(script), getpid());
}

TEST_F(WarmPython, EachRunHasItsOwnSettings) {
    const std::string script = "from tilelang.contrib import nvcc; print(nvcc.get_target_compute_version())";
    EXPECT_EQ(printed(script, {.arch = Arch::Sm80}), "8.0\n");
    EXPECT_EQ(printed(script, {.arch = Arch::Sm89}), "8.9\n");
    EXPECT_EQ(printed(script, {.arch = Arch::Sm80}), "8.0\n");
}

TEST_F(WarmPython, EvidenceIsKeptUntilTheNextLoad) {
    const std::string script =
        "import tilelang.language as T\n"
        "@T.prim_func\n"
        "def main(Y: T.Tensor((1,), 'int32')):\n"
        "    with T.Kernel(1):\n"
        "        Y[0] = 1\n"
        "print('runs')";
    for (int load = 0; load < 2; ++load) {
        printed(script);
        std::string output;
        for (int asked = 0; asked < 2; ++asked) {
            gatherEvidence({.file = m_folder / "script.py"}, m_loaded.kernels.at(0).module,
                           {.onOutput = [&](std::string_view text) { output += text; }});
        }
        EXPECT_EQ(output, "runs\n");
    }
}

TEST_F(WarmPython, TellsHowARunEnded) {
    printed("os._exit(7)");
    ASSERT_EQ(m_loaded.diagnostics.size(), 1);
    EXPECT_THAT(m_loaded.diagnostics[0].message, HasSubstr("exited with status 7"));
}

TEST_F(WarmPython, IsReplacedIfItDies) {
    const pid_t server = parentOf("");
    ASSERT_NE(server, getpid());
    kill(server, SIGKILL);
    for (int run = 0; run < 3; ++run) {  // forks that it had made still serve
        EXPECT_EQ(printed("print('runs')"), "runs\n");
    }
    EXPECT_THAT(parentOf(""), testing::Not(testing::AnyOf(server, getpid())));
}

}  // namespace
}  // namespace tilescope
