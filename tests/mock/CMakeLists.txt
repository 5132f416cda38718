# Stand-ins for NVIDIA's libraries. Each has a folder below build/mock, for LD_LIBRARY_PATH or CUDA_HOME.
add_custom_target(mocks ALL)

function(tilescope_mock name source file)
    add_library(mock_${name} MODULE ${source})
    target_compile_definitions(mock_${name} PRIVATE ${ARGN})
    # Like the real ones, they match our declarations in their ABI, and not in their C++ types.
    target_compile_options(mock_${name} PRIVATE -fno-sanitize=function)
    set_target_properties(mock_${name} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                                                  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock/${name}/lib)
    add_dependencies(mocks mock_${name})
endfunction()

tilescope_mock(driver driver.cpp libcuda.so.1)
tilescope_mock(old_driver driver.cpp libcuda.so.1 BEFORE_CUDA_12)
tilescope_mock(nvrtc_12_4 nvrtc.cpp libnvrtc.so.12 MOCK_MAJOR=12 MOCK_MINOR=4)
tilescope_mock(nvrtc_12_8 nvrtc.cpp libnvrtc.so.12 MOCK_MAJOR=12 MOCK_MINOR=8)
tilescope_mock(nvrtc_13_0 nvrtc.cpp libnvrtc.so.13 MOCK_MAJOR=13 MOCK_MINOR=0)
