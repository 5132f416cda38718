# `cpack` makes one tarball, and the Debian packages tilescope and tilescope-gui, in build/packages.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_NAME tilescope)
set(CPACK_PACKAGE_VENDOR Tilescope)
set(CPACK_PACKAGE_CONTACT "The Tilescope project" CACHE STRING "The packages' maintainer: Name <address>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "debugger for GPU tile kernels")
set(CPACK_PACKAGE_FILE_NAME tilescope-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
set(CPACK_TILESCOPE_MISSING_NOTICES "${TILESCOPE_MISSING_NOTICES}")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/RequireNotices.cmake)

# Unless they are named, CPack treats a lone component as none, and leaves out its settings below.
get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_CLI_PACKAGE_NAME tilescope)
set(CPACK_DEBIAN_CLI_PACKAGE_DEPENDS "python3 (>= 3.10), python3-numpy")
set(CPACK_DEBIAN_CLI_PACKAGE_RECOMMENDS python3-venv)
set(CPACK_DEBIAN_CLI_PACKAGE_SUGGESTS tilescope-gui)
set(CPACK_DEBIAN_CLI_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/postinst
                                           ${CMAKE_CURRENT_LIST_DIR}/debian/prerm)
set(CPACK_DEBIAN_CLI_DESCRIPTION "Compiles TileLang and Hidet Script kernels, and runs every step on the way to CUDA,
on an NVIDIA GPU or on a simulator that finds races and deadlocks.
This package has the command line, which needs no Qt and no display.")

set(CPACK_DEBIAN_WINDOW_PACKAGE_NAME tilescope-gui)
set(CPACK_DEBIAN_WINDOW_PACKAGE_DEPENDS "tilescope (= ${PROJECT_VERSION}), qt6-qpa-plugins, fonts-dejavu-core")
set(CPACK_DEBIAN_WINDOW_DESCRIPTION "Shows a kernel's passes, layouts, bank conflicts, verdicts and timelines.
This package has the window.")

include(CPack)
