find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets Test)

tilescope_sources(sources)
add_executable(gui_tests ${sources})
target_link_libraries(gui_tests PRIVATE tilescope_window tilescope_test_support Qt6::Test)
target_compile_options(gui_tests PRIVATE -O0)
tilescope_precompile(gui_tests qt)
add_dependencies(gui_tests tilescope_cli tilescope_gui mocks)
add_test(NAME gui COMMAND gui_tests)

if(TILESCOPE_TSAN)
    add_executable(job_runner_tests tsan_main.cpp job_runner_test.cpp ${PROJECT_SOURCE_DIR}/app/gui/model/job_runner.cpp
                                    ${PROJECT_SOURCE_DIR}/core/ir/diagnostic.cpp)
    set_target_properties(job_runner_tests PROPERTIES AUTOMOC ON)
    target_link_libraries(job_runner_tests PRIVATE fmt::fmt Qt6::Test GTest::gmock ${CMAKE_DL_LIBS})
endif()
