find_package(GTest REQUIRED)

tilescope_sources(support_sources support)
add_library(tilescope_test_support STATIC ${support_sources})
target_link_libraries(tilescope_test_support PUBLIC tilescope GTest::gtest GTest::gmock)
target_compile_definitions(tilescope_test_support PUBLIC TILESCOPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tilescope_precompile(tilescope_test_support tests)

# tilescope_suite(NAME [libraries...]): the GoogleTest program NAME_tests, from the current folder's NAME.
function(tilescope_suite name)
    tilescope_sources(sources ${name})
    add_executable(${name}_tests ${sources})
    target_link_libraries(${name}_tests PRIVATE tilescope_test_support GTest::gtest_main ${ARGN})
    # Tests spend their time in the library, so optimising their own code only slows the build.
    target_compile_options(${name}_tests PRIVATE -O0)
    tilescope_precompile(${name}_tests tests)
    add_dependencies(${name}_tests tilescope_cli)  # it is also the worker process
    add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

foreach(suite core layout machine simulator cuda instructions schedule lowering session analysis formats)
    tilescope_suite(${suite})
endforeach()

if(TILESCOPE_WINDOW)
    add_subdirectory(gui)
endif()
add_subdirectory(mock)
add_subdirectory(bench)
if(TILESCOPE_FUZZ)
    add_subdirectory(fuzz)
endif()
