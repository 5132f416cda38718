find_package(LLVM 19.1 CONFIG REQUIRED HINTS /usr/lib/llvm-19/lib/cmake/llvm)

llvm_map_components_to_libnames(llvm_libraries orcjit nativecodegen)
tilescope_layer(tilescope_cpu USES ${llvm_libraries} PRECOMPILE llvm)
target_include_directories(tilescope_cpu SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
