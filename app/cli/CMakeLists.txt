find_package(CLI11 REQUIRED)

tilescope_sources(sources)
add_executable(tilescope_cli ${sources})
set_target_properties(tilescope_cli PROPERTIES OUTPUT_NAME tilescope)
target_link_libraries(tilescope_cli PRIVATE tilescope CLI11::CLI11 nlohmann_json::nlohmann_json)
# The time goes to the library, and optimising CLI11 would only slow the build.
target_compile_options(tilescope_cli PRIVATE -O0)
target_precompile_headers(tilescope_cli PRIVATE <CLI/CLI.hpp> <nlohmann/json.hpp>)
