#include "tests/formats/tile_property.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    tilescope::exerciseTile({data, size});
    return 0;
}
