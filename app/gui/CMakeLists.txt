find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets Svg)
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Graphviz REQUIRED IMPORTED_TARGET libgvc)

# All of the window but main, so that tests and benchmarks can drive it.
tilescope_sources(sources model panels shell timeline widgets)
add_library(tilescope_window STATIC ${sources} ${PROJECT_SOURCE_DIR}/resources/icons/icons.qrc)
set_target_properties(tilescope_window PROPERTIES AUTOMOC ON AUTORCC ON)
target_link_libraries(tilescope_window PUBLIC tilescope Qt6::Widgets PRIVATE Qt6::Svg PkgConfig::Graphviz)
tilescope_precompile(tilescope_window qt)

add_executable(tilescope_gui main.cpp)
set_target_properties(tilescope_gui PROPERTIES OUTPUT_NAME tilescope-gui)
target_link_libraries(tilescope_gui PRIVATE tilescope_window CLI11::CLI11)
target_compile_options(tilescope_gui PRIVATE -O0)  # optimising CLI11 would only slow the build
