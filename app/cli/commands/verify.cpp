#include "app/cli/command.h"
#include "app/cli/saving.h"
#include "app/cli/verifying.h"

namespace tilescope {
namespace {

CommandAction setUp(CLI::App& app) {
    const auto own = std::make_shared<VerifyOptions>();
    addAtOption(app, own->at);
    app.add_option("--reference", own->referenceFunction, "Takes the kernel's inputs and returns what it should write")
        ->type_name("FILE:FUNCTION");
    addAssignmentOption(app, "--expect", "A .npy file of what a tensor should hold afterwards",
                        [own](const std::string& name, const std::string& value) { own->expectedFiles[name] = value; });
    const auto takeCuda = [own](const std::string& file) {
        own->cuda = sourceTextOf(file);
        own->cudaFileName = file;
    };
    app.add_option_function<std::string>("--cuda", takeCuda, "Runs this edited output of `emit` on the GPU")
        ->type_name("FILE");
    const auto addBound = [&](const std::string& name, double Tolerance::* field, const std::string& description) {
        const auto take = [own, field](double value) {
            own->tolerance = own->tolerance.value_or(Tolerance{.reason = "as given"});
            (*own->tolerance).*field = value;
        };
        app.add_option_function<double>(name, take, description)->check(CLI::NonNegativeNumber.description(""));
    };
    addBound("--rtol", &Tolerance::relative, "A relative tolerance, in place of the derived one");
    addBound("--atol", &Tolerance::absolute, "An absolute tolerance, in place of the derived one");
    app.add_flag_callback(
        "--quick", [own] { own->timed = own->findCulprit = false; },
        "Neither times nor looks for the first wrong pass");
    const auto snapshot = std::make_shared<std::string>();
    app.add_option("--snapshot", *snapshot, "Carries on from this edited output of `passes --dump`")->type_name("FILE");
    addExamples(app, {{"tilescope verify samples/gemm.py",
                       "Compares every element with the simulated source and the file's own reference"},
                      {"tilescope verify samples/softmax.py --device sim --arch sm_80 --json",
                       "Another GPU's code, on the simulator, for a script to read"}});
    return withSaveOption(
        app, [own, snapshot](const CommonOptions& options) { return verifyFile(options, *own, *snapshot); });
}

const RegisterCommand registration("verify", "Runs each kernel and compares it with the reference", setUp);

}  // namespace
}  // namespace tilescope
