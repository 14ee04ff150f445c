"""Compiles kernels at run time: nvcc, ptxas, the disk cache, and signatures."""
