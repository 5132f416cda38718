tilescope_layer(tilescope_core FOLDERS ir arith layout target launch compare USES ${CMAKE_DL_LIBS})
