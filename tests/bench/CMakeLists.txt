find_package(benchmark REQUIRED)

# Each NAME.cpp here is the program bench_NAME. They are built on request: `ninja -C build benchmarks`.
add_custom_target(benchmarks)
file(GLOB programs CONFIGURE_DEPENDS *.cpp)
foreach(source ${programs})
    cmake_path(GET source STEM name)
    add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(bench_${name} PRIVATE tilescope_test_support benchmark::benchmark_main)
    add_dependencies(benchmarks bench_${name})
endforeach()
target_link_libraries(bench_window PRIVATE tilescope_window)
target_link_libraries(bench_timeline_view PRIVATE tilescope_window)
