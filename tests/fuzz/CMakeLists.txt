# libFuzzer programs, for the `fuzz` preset. Each is built from only the files that it reads with.
file(GLOB ir_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/ir/*.cpp)
add_library(fuzzed_ir STATIC ${ir_sources} ${PROJECT_SOURCE_DIR}/core/layout/layout.cpp
                             ${PROJECT_SOURCE_DIR}/core/target/target.cpp)
target_link_libraries(fuzzed_ir PUBLIC fmt::fmt)

add_executable(fuzz_tile tile.cpp)
target_link_libraries(fuzz_tile PRIVATE fuzzed_ir -fsanitize=fuzzer)
