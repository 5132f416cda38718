#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/session/timeline/clocks.h"
#include "codegen/cuda/nvrtc.h"

namespace tilescope {
namespace {

int emit(const CommonOptions& options, bool asPtx, bool recordClocks) {
    const Compiled compiled =
        recordClocks ? profile::withClocks(compileChosenKernel(options)) : compileChosenKernel(options);
    const std::string text = asPtx ? compileCuda(compiled.last(), *compiled.cuda).ptx : compiled.cuda->listing.text();
    if (options.json) {
        printJson({{"name", compiled.source().name},
                   {"arch", targetOf(compiled.source().arch).name},
                   {asPtx ? "ptx" : "cuda", text}});
    } else {
        fmt::print("{}", text);
    }
    return exitSuccess;
}

CommandAction setUp(CLI::App& app) {
    const CLI::Option* ptx = app.add_flag("--ptx")->description("Prints the PTX instead");
    const auto recordClocks = std::make_shared<bool>();
    addClocksFlag(app, *recordClocks);
    addExamples(app, {{"tilescope emit samples/gemm.py > gemm.cu", "A complete file, which nvcc compiles"},
                      {"tilescope emit samples/gemm.py --kernel gemm --arg M=4096 --arg stages=4",
                       "The kernel that this function makes from these arguments"}});
    return withSaveOption(app,
                          [=](const CommonOptions& options) { return emit(options, ptx->count() > 0, *recordClocks); });
}

const RegisterCommand registration("emit", "Prints the CUDA of one kernel", setUp);

}  // namespace
}  // namespace tilescope
