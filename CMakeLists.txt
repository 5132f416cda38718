cmake_minimum_required(VERSION 3.25)
project(Tilescope VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-missing-designated-field-initializers
                    -fno-semantic-interposition)
# libstdc++ 12 calls a function that it has deprecated from its own std::stable_sort.
add_compile_options(-Wno-deprecated-declarations)
include_directories(${PROJECT_SOURCE_DIR})

option(TILESCOPE_WINDOW "Build the window, which needs Qt and Graphviz" ON)
option(TILESCOPE_TESTS "Build the tests, which need GoogleTest and Google Benchmark" ON)

include(cmake/Layers.cmake)

find_package(Boost CONFIG REQUIRED COMPONENTS context)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Everything but the executables is this one library. Each folder adds its objects to it.
add_library(tilescope SHARED)
target_link_libraries(tilescope PUBLIC fmt::fmt Threads::Threads)
# Triton and Mesa load an LLVM of their own into the same process, so ours stays hidden.
target_link_options(tilescope PRIVATE -Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,-z,defs)
# LLVM's libraries name the Z3 solver, which we never call.
target_link_options(tilescope PRIVATE -Wl,--as-needed)

foreach(folder core core/machine passes codegen/cuda codegen/cpu app/session app/capi app/cli)
    add_subdirectory(${folder})
endforeach()

# What ./run builds and `cmake --install` needs: everything but the tests.
add_custom_target(programs DEPENDS tilescope_cli)

if(TILESCOPE_WINDOW)
    add_subdirectory(app/gui)
    add_dependencies(programs tilescope_gui)
endif()
if(TILESCOPE_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()

include(cmake/Install.cmake)
include(cmake/Packages.cmake)
