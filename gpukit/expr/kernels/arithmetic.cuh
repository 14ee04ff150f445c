// The operators on one value. Special values follow NumPy, with fast math too.
#pragma once

#if FAST_MATH

// The special function unit's approximations, which flush subnormal numbers to zero.
#define APPROXIMATION(name, instruction)                              \
    __device__ __forceinline__ float name(float x) {                  \
        float result;                                                 \
        asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x)); \
        return result;                                                \
    }
APPROXIMATION(reciprocal, "rcp")
APPROXIMATION(log_two, "lg2")
APPROXIMATION(exp_two, "ex2")
APPROXIMATION(root, "sqrt")

__device__ __forceinline__ float quotient(float x, float y) { return x * reciprocal(y); }
__device__ __forceinline__ float logarithm(float x) { return log_two(x) * 0.69314718f; }
__device__ __forceinline__ float exponential(float x) { return exp_two(x * 1.44269504f); }

// 2^(y log2 |x|), with the sign and the special cases that __powf leaves out.
__device__ __forceinline__ float power(float x, float y) {
    const float log = log_two(fabsf(x));
    // x^0 and 1^y are 1, even when the other factor is infinite or NaN.
    const float size = exp_two(y == 0 || log == 0 ? 0 : y * log);
    // 0 for an even y, 1 for an odd one. From 2^24 up all are even, and the clamp keeps infinity among them.
    const float bounded = fabsf(y) > 0x1p24f ? 0 : y;
    const float parity = fabsf(fmaf(-2, truncf(0.5f * bounded), bounded));
    if (parity == 1) return copysignf(size, x);
    return parity != 0 && x < 0 && x > -INFINITY ? NAN : size;
}

#else

__device__ __forceinline__ Real quotient(Real x, Real y) { return x / y; }
__device__ __forceinline__ Real logarithm(Real x) { return log(x); }
__device__ __forceinline__ Real exponential(Real x) { return exp(x); }
__device__ __forceinline__ Real root(Real x) { return sqrt(x); }
// A call, because a copy for every row of every form of power would overflow the instruction cache.
__device__ __noinline__ Real power(Real x, Real y) { return pow(x, y); }

#endif
