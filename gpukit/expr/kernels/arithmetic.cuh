// The operators on one value. Special values follow NumPy, with fast math too.
#pragma once

#include "rows.cuh"

// Where PySR's power is NaN. If the kernel is SAFE, its own power and logarithm are PySR's.
__device__ __forceinline__ bool is_unsafe_power(Real x, Real y) {
    return (x == 0 && y < 0) || (x < 0 && !(y - floor(y) == 0));
}

#if FAST_MATH

// The special function unit's approximations, which flush subnormal numbers to zero.
#define APPROXIMATION(name, instruction)                                    \
    __device__ __forceinline__ float name(float x) {                        \
        float result;                                                       \
        asm(instruction ".approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x)); \
        return result;                                                      \
    }
APPROXIMATION(reciprocal, "rcp")
APPROXIMATION(log_two, "lg2")
APPROXIMATION(exp_two, "ex2")
APPROXIMATION(root, "sqrt")

__device__ __forceinline__ float quotient(float x, float y) { return x * reciprocal(y); }
__device__ __forceinline__ float logarithm(float x) { return SAFE && x <= 0 ? NAN : log_two(x) * 0.69314718f; }
__device__ __forceinline__ float exponential(float x) { return exp_two(x * 1.44269504f); }

// |x|^y. Both x^0 and 1^y are 1, even when the other factor of y log |x| is infinite or NaN.
__device__ __forceinline__ float power_size(float x, float y) {
    const float log = log_two(fabsf(x));
    return exp_two(y == 0 || log == 0 ? 0 : y * log);
}

// x^y from |x|^y: the sign and the NaN that __powf leaves out.
__device__ __forceinline__ float power_signed(float size, float x, float y) {
    // 0 for an even y, 1 for an odd one. From 2^24 up all are even, and the clamp keeps infinity among them.
    const float bounded = fabsf(y) > 0x1p24f ? 0 : y;
    const float parity = fabsf(fmaf(-2, truncf(0.5f * bounded), bounded));
    if (SAFE && x == 0 && y < 0) return NAN;
    if (parity == 1) return copysignf(size, x);
    if (SAFE) return x < 0 && (parity != 0 || isinf(y)) ? NAN : size;
    return parity != 0 && x < 0 && x > -INFINITY ? NAN : size;
}

__device__ __forceinline__ float power(float x, float y) { return power_signed(power_size(x, y), x, y); }

// The signs are most of the work, and most tiles have no negative base, nor a zero that SAFE must see.
__device__ __forceinline__ Rows power(const Rows& x, const Rows& y) {
    Rows result;
    int signs = SAFE;
    EACH_ROW(k) {
        signs = SAFE ? min(signs, __float_as_int(x[k])) : signs | __float_as_int(x[k]);
        result[k] = power_size(x[k], y[k]);
    }
    if (signs < SAFE) EACH_ROW(k) result[k] = power_signed(result[k], x[k], y[k]);
    return result;
}

#else

__device__ __forceinline__ Real quotient(Real x, Real y) { return x / y; }
__device__ __forceinline__ Real logarithm(Real x) { return SAFE && x <= 0 ? NAN : log(x); }
__device__ __forceinline__ Real exponential(Real x) { return exp(x); }
__device__ __forceinline__ Real root(Real x) { return sqrt(x); }

// A call, because a copy for every row would overflow the instruction cache.
__device__ __noinline__ Real power(Real x, Real y) { return SAFE && is_unsafe_power(x, y) ? NAN : pow(x, y); }

__device__ __forceinline__ Rows quotient(Rows x, const Rows& y) {
    EACH_ROW(k) x[k] = quotient(x[k], y[k]);
    return x;
}

__device__ __forceinline__ Rows power(Rows x, const Rows& y) {
    EACH_ROW(k) x[k] = power(x[k], y[k]);
    return x;
}

#endif

// The extra operators, which are precise with fast math too, but for the inverse and the SAFE logarithm and power.
#define LIBRARY_FUNCTIONS(F) \
    F(SIN, sin)              \
    F(COS, cos)              \
    F(TAN, tan)              \
    F(ATAN, atan)            \
    F(TANH, tanh)            \
    F(SINH, sinh)            \
    F(COSH, cosh)            \
    F(LOG10, log10)          \
    F(LOG1P, log1p)          \
    F(ASIN, asin)            \
    F(ACOS, acos)            \
    F(ASINH, asinh)          \
    F(ACOSH, acosh)          \
    F(ATANH, atanh)          \
    F(LOG2, log2)            \
    F(CBRT, cbrt)            \
    F(ERF, erf)              \
    F(ERFC, erfc)            \
    F(GAMMA, tgamma)

#define DEFINE_CALL(NAME, function) \
    __device__ __noinline__ Real call_##function(Real x) { return function(x); }
LIBRARY_FUNCTIONS(DEFINE_CALL)

// Unlike fmin and fmax, these pass a NaN on.
__device__ __forceinline__ Real smaller(Real x, Real y) { return isnan(x) || isnan(y) ? NAN : fmin(x, y); }
__device__ __forceinline__ Real larger(Real x, Real y) { return isnan(x) || isnan(y) ? NAN : fmax(x, y); }

// The remainder with the sign of y.
__device__ __noinline__ Real modulo(Real x, Real y) {
    const Real rest = fmod(x, y);
    return rest == 0 ? copysign(Real(0), y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

__device__ __noinline__ Real call_atan2(Real y, Real x) { return atan2(y, x); }

__device__ __forceinline__ Real finite_or_nan(Real x) { return isinf(x) ? NAN : x; }

// Applies one of the extra functions of one operand, in place.
template <int N> __device__ __forceinline__ void apply_extra(unsigned op, Real (&values)[N]) {
#define EXTRA_CASE(NAME, formula)                              \
    case NODE_##NAME:                                          \
        _Pragma("unroll") for (Real & a : values) a = formula; \
        break;
#define CALL_CASE(NAME, function) EXTRA_CASE(NAME, call_##function(a))
    switch (op) {
        LIBRARY_FUNCTIONS(CALL_CASE)
        EXTRA_CASE(SQUARE, a * a)
        EXTRA_CASE(CUBE, a * a * a)
        EXTRA_CASE(INV, quotient(Real(1), a))
        EXTRA_CASE(SIGN, isnan(a) ? a : Real((a > 0) - (a < 0)))
        EXTRA_CASE(FLOOR, floor(a))
        EXTRA_CASE(CEIL, ceil(a))
        EXTRA_CASE(ROUND, rint(a))
        EXTRA_CASE(RELU, a <= 0 ? 0 : a)
        EXTRA_CASE(SAFE_LOG, a > 0 ? logarithm(a) : NAN)
        EXTRA_CASE(SAFE_LOG2, call_log2(a > 0 ? a : NAN))
        EXTRA_CASE(SAFE_LOG10, call_log10(a > 0 ? a : NAN))
        EXTRA_CASE(SAFE_LOG1P, call_log1p(a > -1 ? a : NAN))
        EXTRA_CASE(SAFE_GAMMA, finite_or_nan(call_tgamma(a)))
    }
}

// The same for two operands, of which the left is replaced. MIN and MAX are not among these.
template <int N> __device__ __forceinline__ void apply_extra(unsigned op, Real (&left)[N], const Real (&right)[N]) {
#define PAIR_CASE(NAME, formula)                        \
    case NODE_##NAME:                                   \
        _Pragma("unroll") for (int k = 0; k < N; ++k) { \
            const Real a = left[k], b = right[k];       \
            left[k] = formula;                          \
        }                                               \
        break;
    switch (op) {
        PAIR_CASE(MOD, modulo(a, b))
        PAIR_CASE(ATAN2, call_atan2(a, b))
        PAIR_CASE(GREATER, a > b)
        PAIR_CASE(GREATER_EQUAL, a >= b)
        PAIR_CASE(LESS, a < b)
        PAIR_CASE(LESS_EQUAL, a <= b)
        PAIR_CASE(COND, a > 0 ? b : 0)
        PAIR_CASE(LOGICAL_OR, a > 0 || b > 0)
        PAIR_CASE(LOGICAL_AND, a > 0 && b > 0)
        PAIR_CASE(SAFE_POW, is_unsafe_power(a, b) ? NAN : power(a, b))
    }
}
