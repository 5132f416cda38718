#include "tests/support/kernels.h"

#include <boost/algorithm/string/replace.hpp>
#include <ranges>

#include "core/ir/text.h"
#include "core/system/files.h"

namespace tilescope {

Module loadTestKernel(const std::string& name, const std::map<std::string, std::string>& values) {
    const std::string path = TILESCOPE_SOURCE_DIR "/tests/kernels/" + name + ".tile";
    std::string text = readFile(path);
    // In reverse, so that $KEYS is replaced before $KEY.
    for (const auto& [key, value] : std::views::reverse(values)) {
        boost::replace_all(text, "$" + key, value);
    }
    return parseModule(text, path);
}

Module moduleOf(const TestGemm& gemm) {
    return loadTestKernel("gemm", {{"ARCH", gemm.arch},
                                   {"M", std::to_string(gemm.m)},
                                   {"N", std::to_string(gemm.n)},
                                   {"K", std::to_string(gemm.k)},
                                   {"BM", std::to_string(gemm.tile[0])},
                                   {"BN", std::to_string(gemm.tile[1])},
                                   {"BK", std::to_string(gemm.tile[2])},
                                   {"STAGES", std::to_string(gemm.stages)},
                                   {"THREADS", std::to_string(gemm.threads)}});
}

}  // namespace tilescope
