find_package(PkgConfig REQUIRED)
pkg_check_modules(Zstd REQUIRED IMPORTED_TARGET GLOBAL libzstd)

tilescope_layer(tilescope_session USES nlohmann_json::nlohmann_json PkgConfig::Zstd ${CMAKE_DL_LIBS} PRECOMPILE json)
target_compile_definitions(tilescope_session PRIVATE TILESCOPE_VERSION="${PROJECT_VERSION}")
