tilescope_layer(tilescope_session USES nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS} PRECOMPILE json)
target_compile_definitions(tilescope_session PRIVATE TILESCOPE_VERSION="${PROJECT_VERSION}")
