find_package(benchmark REQUIRED)

# They are built on request: `ninja -C build benchmarks`.
add_custom_target(benchmarks)

# tilescope_benchmarks(FOLDER [libraries...]): makes each NAME.cpp there the program bench_NAME.
function(tilescope_benchmarks folder)
    file(GLOB programs CONFIGURE_DEPENDS ${folder}/*.cpp)
    foreach(source ${programs})
        cmake_path(GET source STEM name)
        add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
        target_link_libraries(bench_${name} PRIVATE tilescope_test_support benchmark::benchmark_main ${ARGN})
        add_dependencies(benchmarks bench_${name})
    endforeach()
endfunction()

tilescope_benchmarks(.)
if(TILESCOPE_WINDOW)
    tilescope_benchmarks(window tilescope_window)
endif()
