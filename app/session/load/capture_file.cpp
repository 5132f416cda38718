#include "app/session/load/capture_file.h"

#include <fstream>

namespace tilescope {

bool isCapture(const std::filesystem::path& file) {
    std::string start(captureSignature.size(), '\0');
    if (std::error_code ignored; std::filesystem::is_regular_file(file, ignored)) {  // reading a pipe would use it up
        std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
    }
    return file.extension() == captureExtension || start == captureSignature;
}

}  // namespace tilescope
