"""What kernels need of the machine: the compiler, SIMD, threads and collective operations."""
