# tilescope_sources(VARIABLE [folders...]): the C++ files below the folders, by default below the current one.
function(tilescope_sources variable)
    set(folders ${ARGN})
    if(NOT folders)
        set(folders .)
    endif()
    list(TRANSFORM folders APPEND /*.cpp)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# tilescope_precompile(TARGET HEADER): parses cmake/precompiled/HEADER.h once for all of the target's files.
function(tilescope_precompile target header)
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled/${header}.h)
endfunction()

# tilescope_layer(NAME [FOLDERS folders...] [USES libraries...] [PRECOMPILE header]): one part of the library.
function(tilescope_layer name)
    cmake_parse_arguments(LAYER "" PRECOMPILE "FOLDERS;USES" ${ARGN})
    if(NOT LAYER_PRECOMPILE)
        set(LAYER_PRECOMPILE standard)
    endif()
    tilescope_sources(sources ${LAYER_FOLDERS})
    add_library(${name} OBJECT ${sources})
    target_link_libraries(${name} PUBLIC fmt::fmt ${LAYER_USES})
    tilescope_precompile(${name} ${LAYER_PRECOMPILE})
    target_link_libraries(tilescope PRIVATE ${name})
endfunction()
