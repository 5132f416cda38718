#pragma once

// Compiles a function twice, and picks the AVX2 version when the library is loaded on a CPU that has it.
#if defined(__x86_64__)
#define TILESCOPE_WIDE_VECTORS __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define TILESCOPE_WIDE_VECTORS
#endif
