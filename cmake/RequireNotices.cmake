# A package is for passing on, which the licences of the code in it allow only with their notices.
if(CPACK_TILESCOPE_MISSING_NOTICES)
    message(FATAL_ERROR "Build the packages on Debian. These notices are missing: ${CPACK_TILESCOPE_MISSING_NOTICES}")
endif()
