tilescope_layer(tilescope_session USES nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS} PRECOMPILE json)

# The library finds resources and samples relative to itself, so a built checkout can be moved.
file(RELATIVE_PATH checkout ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${PROJECT_SOURCE_DIR})
target_compile_definitions(tilescope_session PRIVATE TILESCOPE_VERSION="${PROJECT_VERSION}"
                                                     TILESCOPE_CHECKOUT_FROM_LIBRARY="${checkout}")
