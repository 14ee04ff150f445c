// The stages of an FFT that a thread does on values in its registers.
//
// With z = exp(i pi / SIZE), a polynomial is folded into the POINTS values a[j] + i a[j + POINTS], and frequency f is
// its value at z^(4f + 1). The forward transform gets there by halving: a residue f of `level` becomes the residues f
// and f + level of 2 * level, through a +- w b. Its twiddles w include the twist, and a butterfly is six FMAs. The
// inverse is a cyclic transform of the same shape, after which coefficient j is multiplied by z^-j.

#pragma once
#include "glwe.cuh"

template <int N>
constexpr int LOG = 1 + LOG<N / 2>;
template <>
constexpr int LOG<1> = 0;

// exp(i pi k / 64) for |k| <= 64, which is a constant once the loops are unrolled.
__device__ __forceinline__ Complex root(int k) {
    constexpr double cosines[] = {COSINES};
    const int size = k < 0 ? -k : k;
    const double sine = cosines[size < 32 ? 32 - size : size - 32];
    return {size < 32 ? cosines[size] : -cosines[64 - size], k < 0 ? -sine : sine};
}

// The compiler may move a PAIRED kernel's loads ahead of barriers. It has registers to spare, and no other warp to run.
__device__ inline Complex twiddle(const Complex* source) {
    if (!PAIRED) return *source;
    Complex value;
    asm("ld.global.nc.v2.f64 {%0, %1}, [%2];" : "=d"(value.re), "=d"(value.im) : "l"(source));
    return value;
}

// The twiddles of a transform of COUNT values that goes on from residue f of `level`. A stage's first is read from a
// table, which has it at level + f. The others differ from it by constants, and cost less to compute than to read.
template <int COUNT, bool INVERSE>
struct Twiddles {
    static constexpr bool PLAIN = false;
    Complex firsts[LOG<COUNT> + 1];

    Twiddles() = default;
    __device__ Twiddles(const Complex* table, int level, int f) {
#pragma unroll
        for (int stage = 0; stage < LOG<COUNT>; ++stage) firsts[stage] = twiddle(table + (level << stage) + f);
    }

    __device__ Complex at(int stage, int u) const {
        return u ? firsts[stage] * root((INVERSE ? -64 : 64) * u >> stage) : firsts[stage];
    }
};

// Those of a transform's first stages are constants. The inverse's are PLAIN: the first of each stage is 1.
template <bool INVERSE>
struct Opening {
    static constexpr bool PLAIN = INVERSE;
    __device__ Complex at(int stage, int u) const { return root((INVERSE ? -64 * u : 16 + 64 * u) >> stage); }
};

__device__ __forceinline__ int reversed(int number, int bits) { return bits ? __brev(number) >> (32 - bits) : 0; }

// The butterfly of a stage, in place, on value k and its partner.
template <bool INVERSE, int COUNT, class Source>
__device__ __forceinline__ void butterfly(Complex (&x)[COUNT], const Source& twiddles, int stage, int k) {
    const int gap = COUNT / 2 >> stage, u = reversed(k / (2 * gap), stage);
    if (k & gap) return;
    const int distinct = stage ? 1 << stage >> 1 : 1;  // the other twiddles are these, a quarter turn on
    const Complex a = x[k], c = x[k | gap], rotated = INVERSE ? Complex{c.im, -c.re} : Complex{-c.im, c.re};
    const Complex b = u < distinct ? c : rotated;
    if (Source::PLAIN && u % distinct == 0) {
        x[k] = {a.re + b.re, a.im + b.im};
        x[k | gap] = {a.re - b.re, a.im - b.im};
    } else {
        x[k] = multiply_add(twiddles.at(stage, u % distinct), b, a);
        x[k | gap] = {fma(2.0, a.re, -x[k].re), fma(2.0, a.im, -x[k].im)};
    }
}

// ptxas moves no instruction across this, which only signals a profiler. Left alone, it puts off every store of a long
// pass until the end, and the fp64 pipe idles while they drain. That costs 4% at a radix of 32.
__device__ inline void keep_order() { asm volatile("pmevent 0;" ::: "memory"); }

// The last stages of a transform work on runs of so many values, and the first on values that are as far apart.
template <int COUNT>
constexpr int RUN = COUNT >= 16 ? COUNT / 4 : COUNT;

// The k-th value that a transform needs.
template <int COUNT>
__device__ __forceinline__ int needed(int k) { return reversed(k, LOG<COUNT>); }

// Calls `emit(u, value)` for the residue f + u * level. It works in groups, so that the first stages can begin before
// all the values have arrived, and the first results can leave while others are worked out.
template <bool INVERSE, int COUNT, class Source, class Emit>
__device__ __forceinline__ void butterflies(Complex (&x)[COUNT], const Source& twiddles, Emit emit) {
    constexpr int LENGTH = RUN<COUNT>, SPLIT = LOG<COUNT / LENGTH>;
#pragma unroll
    for (int group = 0; group < LENGTH; ++group)
#pragma unroll
        for (int stage = 0; stage < SPLIT; ++stage)
#pragma unroll
            for (int k = 0; k < COUNT; k += LENGTH)
                butterfly<INVERSE>(x, twiddles, stage, k + reversed(group, LOG<LENGTH>));
    // At a radix of 32, a run's results leave bit by bit during the next, so that no warp waits for a burst of stores.
    constexpr bool LATE = COUNT == 32;
    const auto leave = [&](int from, int to) {
#pragma unroll
        for (int k = from; k < to; ++k) emit(reversed(k, LOG<COUNT>), x[k]);
    };
#pragma unroll
    for (int first = 0; first < COUNT; first += LENGTH) {
        if (LATE && first) keep_order();
#pragma unroll
        for (int stage = SPLIT; stage < LOG<COUNT>; ++stage) {
            const int next = first - LENGTH + 3 * (stage - SPLIT);
            if (LATE && first) leave(next, min(next + 3, first));
#pragma unroll
            for (int k = 0; k < LENGTH; ++k) butterfly<INVERSE>(x, twiddles, stage, first + k);
        }
        if (!LATE || first + LENGTH == COUNT) leave(first, first + LENGTH);
    }
}

// The same, with the results in order in `x`.
template <bool INVERSE, int COUNT, class Source>
__device__ __forceinline__ void butterflies(Complex (&x)[COUNT], const Source& twiddles) {
    Complex y[COUNT];
    butterflies<INVERSE>(x, twiddles, [&](int u, Complex value) { y[u] = value; });
#pragma unroll
    for (int u = 0; u < COUNT; ++u) x[u] = y[u];
}
