# What `cmake --install` puts where. The component `cli` needs no Qt, and `window` adds the desktop program.
# core/system/locations.h finds these files at run time.

# The build folder gets the same layout, by relative links, so a built checkout can be moved and edited in place.
function(tilescope_link_shared name target)
    set(folder ${PROJECT_BINARY_DIR}/share/tilescope)
    file(MAKE_DIRECTORY ${folder})
    file(REAL_PATH ${folder} folder)
    file(REAL_PATH ${PROJECT_SOURCE_DIR} checkout)
    file(RELATIVE_PATH relative ${folder} ${checkout}/${target})
    file(CREATE_LINK ${relative} ${folder}/${name} SYMBOLIC)
endfunction()
tilescope_link_shared(python resources/python)
tilescope_link_shared(samples samples)
tilescope_link_shared(venv .venv)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME cli)
set(docs share/doc/tilescope)

set_target_properties(tilescope PROPERTIES INSTALL_RPATH "$ORIGIN/tilescope")
set_target_properties(tilescope_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/tilescope")
install(TARGETS tilescope tilescope_cli RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY resources/python samples DESTINATION share/tilescope PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION ${docs})
install(FILES README.md CHANGELOG.md NOTICES.md DESTINATION ${docs})

# These libraries change their names from one distribution's release to the next, so we bring our own copies.
foreach(library fmt::fmt Boost::context)
    get_target_property(type ${library} TYPE)
    if(NOT type STREQUAL STATIC_LIBRARY)
        get_target_property(location ${library} LOCATION)
        install(FILES ${location} DESTINATION lib/tilescope RENAME $<TARGET_SONAME_FILE_NAME:${library}>)
    endif()
endforeach()

# The notices come from the packages that were built against, so they are those of the code in the binaries.
function(tilescope_notice name file)
    if(EXISTS ${file})
        file(REAL_PATH ${file} file)
        install(FILES ${file} DESTINATION ${docs}/licenses RENAME ${name}.txt)
    else()
        set(TILESCOPE_MISSING_NOTICES ${TILESCOPE_MISSING_NOTICES} ${file} PARENT_SCOPE)
    endif()
endfunction()
tilescope_notice(llvm /usr/share/doc/llvm-19-dev/copyright)
tilescope_notice(Apache-2.0 /usr/share/common-licenses/Apache-2.0)
tilescope_notice(boost /usr/share/doc/libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev/copyright)
tilescope_notice(cli11 /usr/share/doc/libcli11-dev/copyright)
tilescope_notice(fmt /usr/share/doc/libfmt-dev/copyright)
tilescope_notice(nlohmann-json /usr/share/doc/nlohmann-json3-dev/copyright)

if(TILESCOPE_WINDOW)
    set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME window)
    set_target_properties(tilescope_gui PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/tilescope")
    install(TARGETS tilescope_gui RUNTIME DESTINATION bin)
    install(FILES resources/desktop/tilescope.desktop DESTINATION share/applications)
    install(FILES resources/desktop/tilescope.xml DESTINATION share/mime/packages)
    install(FILES resources/icons/tilescope.svg DESTINATION share/icons/hicolor/scalable/apps)
endif()
