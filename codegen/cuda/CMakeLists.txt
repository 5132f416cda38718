tilescope_layer(tilescope_cuda USES ${CMAKE_DL_LIBS})

# The device helpers become one string literal. A file comes after those whose sections it uses.
set(helpers "")
foreach(name types math memory threads tensor_cores)
    set(path ${PROJECT_SOURCE_DIR}/resources/cuda/${name}.cuh)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND helpers "// == \n${text}")
endforeach()
file(CONFIGURE OUTPUT device_helpers.inc CONTENT "R\"cuda(@helpers@)cuda\"\n" @ONLY)
target_include_directories(tilescope_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
