// The functions that PTX has no instruction for. nvcc makes PTX of this file, which a transpiled module includes if
// it calls any of them. So both engines compute them with the same code.

#include "arithmetic.cuh"

#define EXPORT(NAME, function) \
    extern "C" __device__ __noinline__ Real gpukit_##NAME(Real x) { return function(x); }

LIBRARY_FUNCTIONS(EXPORT)
EXPORT(LOG, log)
EXPORT(EXP, exp)

extern "C" __device__ __noinline__ Real gpukit_POW(Real x, Real y) { return pow(x, y); }
