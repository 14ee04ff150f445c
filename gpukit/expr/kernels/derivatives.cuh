// Carries out the program of steps.cuh on one tile, by the rules of fitting/derivatives.py.
#pragma once

#include "arithmetic.cuh"
#include "steps.cuh"

// A derivative need not be correctly rounded, and this is a tenth of the work of a division.
__device__ __forceinline__ float inverse(float x) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

// In double precision these are long, and a copy at each use would overflow the instruction cache.
__device__ __noinline__ double inverse(double x) { return 1 / x; }
__device__ __noinline__ double call_log(double x) { return SAFE && x <= 0 ? NAN : log(x); }
__device__ __noinline__ double call_exp(double x) { return exp(x); }
__device__ __forceinline__ float call_log(float x) { return logarithm(x); }
__device__ __forceinline__ float call_exp(float x) { return exponential(x); }

// Zero times infinity counts as zero.
__device__ __forceinline__ Real defined(Real tangent) { return isnan(tangent) ? 0 : tangent; }

__device__ __forceinline__ Rows filled(Real value) {
    Rows rows;
    EACH_ROW(k) rows[k] = value;
    return rows;
}

#if EXTRAS
// By reflection to x > 0, the recurrence up to 10, and then the asymptotic series, which is within 3e-14 there.
__device__ inline Real digamma(Real x) {
    Real sum = 0;
    if (x <= 0) sum = Real(-3.141592653589793) / call_tan(Real(3.141592653589793) * (x - rint(x))), x = 1 - x;
    for (; x < 10; x += 1) sum -= inverse(x);
    const Real r = inverse(x * x), terms[] = {1. / 132, -1. / 240, 1. / 252, -1. / 120, 1. / 12};
    Real series = 0;
    for (const Real term : terms) series = (series + term) * r;
    return sum + call_log(x) - Real(0.5) * inverse(x) - series;
}

// The derivative at a of a function whose value there is v. Steps have none.
__device__ __noinline__ Real rare_slope(int op, Real a, Real v) {
    constexpr Real TWO_BY_ROOT_PI = 1.1283791670955126;
    switch (op) {
        case NODE_ASIN: return inverse(sqrt((1 - a) * (1 + a)));
        case NODE_ACOS: return -inverse(sqrt((1 - a) * (1 + a)));
        case NODE_ASINH: return inverse(call_cosh(v));
        case NODE_ACOSH: return inverse(call_sinh(v));
        case NODE_ATANH: return inverse((1 - a) * (1 + a));
        case NODE_LOG2:
        case NODE_SAFE_LOG2: return Real(1.4426950408889634) * inverse(a);
        case NODE_CBRT: return inverse(3 * v * v);
        case NODE_ERF: return TWO_BY_ROOT_PI * call_exp(-a * a);
        case NODE_ERFC: return -TWO_BY_ROOT_PI * call_exp(-a * a);
        case NODE_GAMMA:
        case NODE_SAFE_GAMMA: return v * digamma(a);
        case NODE_RELU: return a > 0;
        default: return 0;
    }
}
#endif

// Gives the values v of an operator, and replaces each operand by the derivative of v by it. `wanted` says which
// of the two anything depends on.
template <int N>
__device__ __forceinline__ void derive(int op, Real (&v)[N], Real (&a)[N], Real (&b)[N],
                                       const unsigned char (&wanted)[2]) {
#define EACH _Pragma("unroll") for (int k = 0; k < N; ++k)
#define RULE(code, value, by_a, by_b) \
    case code:                        \
        EACH {                        \
            v[k] = value;             \
            const Real first = by_a;  \
            b[k] = by_b;              \
            a[k] = first;             \
        }                             \
        return;
    switch (op) {
        RULE(COPY, a[k], 1, b[k])
        RULE(NODE_MUL, a[k] * b[k], b[k], a[k])
        RULE(NODE_DIV, quotient(a[k], b[k]), inverse(b[k]), -v[k] * first)
        RULE(NODE_NEG, -a[k], -1, b[k])
        RULE(NODE_ABS, fabs(a[k]), copysign(Real(1), a[k]), b[k])
        RULE(NODE_LOG, call_log(a[k]), inverse(a[k]), b[k])
        RULE(NODE_EXP, call_exp(a[k]), v[k], b[k])
        RULE(NODE_SQRT, root(a[k]), Real(0.5) * inverse(v[k]), b[k])
#if EXTRAS
        case NODE_SAFE_POW:
#endif
        case NODE_POW: {
            Real by_base[N];
            EACH v[k] = power(a[k], b[k]);
            if (EXTRAS && op == NODE_SAFE_POW) EACH v[k] = is_unsafe_power(a[k], b[k]) ? NAN : v[k];
            EACH by_base[k] = b[k];
            if (wanted[0]) EACH by_base[k] = b[k] == 1 ? 1 : b[k] * (v[k] * inverse(a[k]));
            if (wanted[1]) EACH b[k] = a[k] < 0 ? INFINITY : v[k] * call_log(a[k]);
            EACH a[k] = by_base[k];
            return;
        }
#if EXTRAS
        RULE(NODE_MIN, smaller(a[k], b[k]), a[k] <= b[k], 1 - first)
        RULE(NODE_MAX, larger(a[k], b[k]), a[k] >= b[k], 1 - first)
#endif
    }
#if EXTRAS
    EACH v[k] = a[k];
    if (arity(op) == 2) {
        apply_extra(op, v, b);
        EACH {
            const Real x = a[k], y = b[k], scale = op == NODE_ATAN2 ? inverse(x * x + y * y) : 0;
            a[k] = op == NODE_ATAN2 ? y * scale : op == NODE_MOD;
            b[k] = op == NODE_ATAN2 ? -x * scale : op == NODE_COND && x > 0;
            if (op == NODE_MOD) b[k] = rint((v[k] - x) * inverse(y));
        }
        return;
    }
    apply_extra(op, v);
    if (!wanted[0]) return;
#define SLOPE(NAME, formula) \
    case NODE_##NAME:        \
        EACH a[k] = formula; \
        return;
    switch (op) {
        SLOPE(SIN, call_cos(a[k]))
        SLOPE(COS, -call_sin(a[k]))
        SLOPE(TAN, 1 + v[k] * v[k])
        SLOPE(ATAN, inverse(1 + a[k] * a[k]))
        SLOPE(TANH, 2 * inverse(1 + call_cosh(2 * a[k])))
        SLOPE(SINH, call_cosh(a[k]))
        SLOPE(COSH, call_sinh(a[k]))
        case NODE_SAFE_LOG10:
        SLOPE(LOG10, Real(0.4342944819032518) * inverse(a[k]))
        case NODE_SAFE_LOG1P:
        SLOPE(LOG1P, inverse(1 + a[k]))
        SLOPE(SQUARE, 2 * a[k])
        SLOPE(CUBE, 3 * a[k] * a[k])
        SLOPE(INV, -v[k] * v[k])
        SLOPE(SAFE_LOG, inverse(a[k]))
        default:
            EACH a[k] = rare_slope(op, a[k], v[k]);
    }
#endif
}

// Pointers to columns and slots are to this lane's first vector. No lane reads another's, so slots need no barrier.
struct Differentiator {
    const Step* steps;
    int step_count;
    const Real* constants;
    const Real* params;
    Index column_bytes;
    char* slots;
    int slot_count;

    __device__ __forceinline__ char* slot(int number) const { return slots + number * COLUMN_BYTES; }

    __device__ __forceinline__ Rows fetch(Operand operand, const char* tile, const Rows& accumulator, int& top) const {
        if (operand.source == FROM_ACCUMULATOR) return accumulator;
        if (operand.source == FROM_COLUMN) return load(tile + operand.index * column_bytes);
        if (operand.source == FROM_STACK) return load(slot(top++));
        return filled(operand.source == FROM_PARAMETER ? params[operand.index] : __ldg(constants + operand.index));
    }

    __device__ __forceinline__ void chain(const Step& step, int i, const Rows& partial) const {
        char* tangent = slot(step.first[i]);
        if (step.operands[i].source == FROM_PARAMETER) return store(tangent, partial);
#pragma unroll 1
        for (int left = step.count[i]; left; --left, tangent += COLUMN_BYTES) {
            Rows rows = load(tangent);
            EACH_ROW(k) rows[k] *= partial[k];
            store(tangent, rows);
        }
    }

    __device__ __forceinline__ void merge(const Step& step) const {
        Rows sum = load(slot(step.first[0]));
        const Rows term = load(slot(step.first[1]));
        EACH_ROW(k) sum[k] = defined(sum[k]) + defined(term[k]);
        store(slot(step.first[0]), sum);
        store(slot(step.first[1]), load(slot(step.operands[0].index)));
    }

    // The expression's values. Its tangents are left in the first slots.
    __device__ __forceinline__ Rows run(const char* tile) const {
        Rows v = {};
        int top = slot_count;
#pragma unroll 1
        for (int s = 0; s < step_count; ++s) {
            const uint4 bits = __ldg(reinterpret_cast<const uint4*>(steps) + s);
            Step step;
            memcpy(&step, &bits, sizeof step);
            if (step.op == MERGE) {
                merge(step);
                continue;
            }
            if (step.push) store(slot(--top), v);
            // An operand that is not there reads as the accumulator.
            Rows a = fetch(step.operands[0], tile, v, top), b = fetch(step.operands[1], tile, v, top);
            if (step.op == NODE_ADD || step.op == NODE_SUB) {
                const Real sign = step.op == NODE_ADD ? 1 : -1;
                EACH_ROW(k) v[k] = fma(sign, b[k], a[k]);
                if (step.count[0]) store(slot(step.first[0]), filled(1));
                if (step.count[1]) chain(step, 1, filled(sign));
                continue;
            }
            if (step.uniform) {
                Real value[1], first[] = {a[0]}, second[] = {b[0]};
                derive(step.op, value, first, second, step.count);
                v = filled(value[0]), a = filled(first[0]), b = filled(second[0]);
            } else {
                derive(step.op, v.value, a.value, b.value, step.count);
            }
            chain(step, 0, a);
            chain(step, 1, b);
        }
        return v;
    }
};
