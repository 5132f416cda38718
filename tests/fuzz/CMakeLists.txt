# libFuzzer programs, for the `fuzz` preset. Each is built from only the files that it reads with.
file(GLOB ir_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/ir/*.cpp)
add_library(fuzzed_ir STATIC ${ir_sources} ${PROJECT_SOURCE_DIR}/core/target/target.cpp)
target_link_libraries(fuzzed_ir PUBLIC fmt::fmt)

add_executable(fuzz_tile tile.cpp)
target_link_libraries(fuzz_tile PRIVATE fuzzed_ir -fsanitize=fuzzer)

# seeds/ has small captures with no container around them; see partsOf in tests/formats/capture_property.h.
set(capture_sources
    app/session/capture/archive.cpp app/session/capture/container.cpp app/session/capture/format.cpp
    app/session/capture/stored_tensors.cpp app/session/analysis/error_map.cpp app/session/analysis/tile_maps.cpp
    app/session/analysis/tiles.cpp app/session/analysis/colors.cpp app/session/timeline/timeline.cpp
    app/session/timeline/chrome_trace.cpp core/compare/comparison.cpp
    core/compare/host_tensor.cpp core/launch/arguments.cpp core/launch/element.cpp core/machine/isa/formats.cpp
    core/system/memory.cpp core/system/files.cpp)
list(TRANSFORM capture_sources PREPEND ${PROJECT_SOURCE_DIR}/)
add_executable(fuzz_capture capture.cpp ${capture_sources})
# The rest of those files needs the rest of the library, and is dropped, which mold cannot do in instrumented code.
target_compile_options(fuzz_capture PRIVATE -ffunction-sections -fdata-sections)
target_link_libraries(fuzz_capture PRIVATE fuzzed_ir PkgConfig::Zstd -fsanitize=fuzzer -Wl,--gc-sections
                                           -Wl,-z,start-stop-gc -fuse-ld=bfd)
