#include "tests/formats/capture_property.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    tilescope::exerciseCapture({data, size});
    return 0;
}
