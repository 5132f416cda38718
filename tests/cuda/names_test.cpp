#include "codegen/cuda/names.h"

#include <gmock/gmock.h>

#include <set>

#include "codegen/cuda/emitter.h"
#include "tests/cuda/programs.h"
#include "tests/support/kernels.h"

namespace tilescope::cuda {
namespace {

/// The functions that the statements of a kernel call.
void addCallsIn(const Module& module, std::set<std::string>& called) {
    const CudaSource source = emitCuda(module);
    for (std::size_t index = 0; index < source.listing.lines.size(); ++index) {
        const std::string& line = source.listing.lines[index];
        const bool isStatement = source.listing.origins[index].span.line > 0 && line.starts_with(' ');
        std::string word;
        for (const char character : isStatement ? line.substr(0, line.find('"')) : "") {
            if (!word.empty() && (character == '(' || character == '<')) {
                called.insert(word);
            }
            word = isNameCharacter(character) ? word + character : "";
        }
    }
}

TEST(Names, NoBufferCanHideAFunctionThatGeneratedCodeCalls) {
    conformance::Programs programs;
    conformance::addScalarPrograms(programs);
    conformance::addMatrixPrograms(programs);
    conformance::addCopyPrograms(programs);
    std::set<std::string> called;
    for (const conformance::Program& program : programs) {
        addCallsIn(program.module(), called);
    }
    for (const char* name : {"ampere_gemm", "hopper_gemm", "hopper_attention", "blackwell_gemm"}) {
        addCallsIn(loadTestKernel(std::string("lowered/") + name), called);
    }
    EXPECT_THAT(called, testing::IsSupersetOf({"mbarrier_wait", "expf", "__syncthreads"}));
    for (const std::string& name : called) {
        EXPECT_NE(safeName(name), name);
    }
}

TEST(Names, KeywordsAndMacrosAreChangedAndOrdinaryNamesAreNot) {
    for (const char* name : {"float", "threadIdx", "M_PIf", "EXIT_SUCCESS", "INT_MAX", "_Bool", "2d", "a b", ""}) {
        EXPECT_NE(safeName(name), name);
    }
    for (const char* name : {"A_shared", "M", "M_tile", "TILE_WIDTH", "scores_max", "_"}) {
        EXPECT_EQ(safeName(name), name);
    }
}

}  // namespace
}  // namespace tilescope::cuda
