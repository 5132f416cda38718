tilescope_layer(tilescope_core FOLDERS system ir arith layout target launch compare USES ${CMAKE_DL_LIBS})
