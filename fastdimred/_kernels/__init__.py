"""The lowest floor: compiling, threads, and the only use of numba's internals, BLAS and LLVM."""
