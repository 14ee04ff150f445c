// The functions that PTX has no instruction for. nvcc makes PTX of this file, which a transpiled module includes if
// it calls any of them. So both engines compute them with the same code.

#include "arithmetic.cuh"

#define EXPORT(NAME, function) \
    extern "C" __device__ __noinline__ Real gpukit_##NAME(Real x) { return function(x); }

EXPORT(LOG, log)
EXPORT(EXP, exp)

extern "C" __device__ __noinline__ Real gpukit_POW(Real x, Real y) { return pow(x, y); }

// ptxas reads all of the library for each module, so one that has no extra operator gets none of these.
#if EXTRAS
LIBRARY_FUNCTIONS(EXPORT)
extern "C" __device__ __noinline__ Real gpukit_MOD(Real x, Real y) { return modulo(x, y); }
extern "C" __device__ __noinline__ Real gpukit_ATAN2(Real y, Real x) { return atan2(y, x); }
#endif
