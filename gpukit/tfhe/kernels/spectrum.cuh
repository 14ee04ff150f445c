// A polynomial's FFT, by a TEAM of threads with RADIX values each.
//
// A value's position is a number with PASSES digits of base RADIX, and a last one of base REST. A pass turns one digit
// of the coefficient's degree into one of the frequency, or back, and leaves its values where it found them: so one
// barrier between passes is enough. The last digit is left to the product with the key, and so is the last
// pass if the product is FUSED.
//
// In the first pass, neighbouring lanes have neighbouring positions. In the others they differ in the first digit,
// whose stride is odd, so the banks do not conflict.

#pragma once
#include "butterflies.cuh"

constexpr int TEAM = POINTS / RADIX, PASSES = LOG<POINTS> / LOG<RADIX>, REST = POINTS >> PASSES * LOG<RADIX>;
constexpr int SPOTS = RADIX * (TEAM + 1), TEAMS = THREADS / TEAM;

// An item is the REST values that differ in the last digit. A block takes one with each thread in a round.
constexpr int ITEMS = POINTS / REST, ROUNDS = (ITEMS + THREADS - 1) / THREADS;

struct Tables {
    Complex forward[POINTS], inverse[POINTS], untwist[POINTS];
    Complex shifted[6][128];  // for fused_product.cuh, by thread: the twiddle of each stage, and then the untwist
};

using Values = Complex[RADIX];

__device__ inline void sync_team() {
    const unsigned barrier = 1 + threadIdx.x / TEAM;  // a block has 16
    if (TEAM <= 32) __syncwarp();
    else if (TEAMS > 1 && TEAMS < 16) asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(TEAM) : "memory");
    else __syncthreads();
}

__host__ __device__ constexpr int level_of(int pass) { return 1 << pass * LOG<RADIX>; }
__host__ __device__ constexpr int stride_of(int pass) { return pass ? TEAM / level_of(pass) : TEAM + 1; }

// Where residue f begins, after so many passes.
__device__ __forceinline__ int spot_of(unsigned f, int passes) {
    int spot = 0;
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass)
        spot += pass < passes ? f / level_of(pass) % RADIX * stride_of(pass) : 0;
    return spot;
}

__device__ __forceinline__ int spot_of_item(int round) {
    constexpr bool DISJOINT_BITS = (THREADS & (THREADS - 1)) == 0;  // then the rounds' spots differ by constants
    if (DISJOINT_BITS) return spot_of(round * THREADS, PASSES) + spot_of(threadIdx.x, PASSES);
    return spot_of(round * THREADS + threadIdx.x, PASSES);
}

__device__ __forceinline__ void copy_values(Complex* to, const Complex* from) {
#pragma unroll
    for (int q = 0; q < REST; ++q) to[q] = from[q];
}

struct Spectrum {
    Complex* spots;
    const Tables* tables;
    unsigned member;

    __device__ Complex* own(int pass) const { return spots + spot_of(member, pass) + member / level_of(pass); }

    __device__ __forceinline__ void load(Values& x, int pass) const {
#pragma unroll
        for (int k = 0; k < RADIX; ++k) x[needed<RADIX>(k)] = own(pass)[needed<RADIX>(k) * stride_of(pass)];
    }

    template <bool INVERSE, class Source>
    __device__ __forceinline__ void finish(Values& x, int pass, const Source& twiddles) const {
        butterflies<INVERSE>(x, twiddles, [&](int u, Complex value) { own(pass)[u * stride_of(pass)] = value; });
    }

    // x[r] is the folded coefficient member + r * TEAM. `meanwhile` is called before the last pass.
    template <class Work>
    __device__ __forceinline__ void forward(Values& x, Work meanwhile) const {
        if (PASSES == 1) meanwhile();
        finish<false>(x, 0, Opening<false>{});
#pragma unroll
        for (int pass = 1; pass < PASSES - FUSED; ++pass) {
            const Twiddles<RADIX, false> twiddles(tables->forward, level_of(pass), member % level_of(pass));
            sync_team();
            load(x, pass);
            if (pass == PASSES - 1) meanwhile();
            finish<false>(x, pass, twiddles);
        }
    }

    // Calls `emit(r, value)` with the coefficients as `forward` takes them, times POINTS.
    template <class Emit>
    __device__ __forceinline__ void inverse(Emit emit) const {
        Values x;
#pragma unroll
        for (int pass = PASSES - 1 - FUSED; pass > 0; --pass) {
            load(x, pass);
            const int level = stride_of(pass);
            if (level == 1) finish<true>(x, pass, Opening<true>{});
            else finish<true>(x, pass, Twiddles<RADIX, true>(tables->inverse, level, member / level_of(pass)));
            sync_team();
        }
        // The member's share of z^-j goes into the first stage, where half of it is free. The rest is constant.
        Twiddles<RADIX, true> twiddles(tables->inverse, TEAM, member);
        const Complex untwist = twiddle(FUSED ? tables->shifted[5] + threadIdx.x : tables->untwist + member);
        load(x, 0);
        twiddles.firsts[0] = twiddles.firsts[0] * untwist;
#pragma unroll
        for (int k = 0; k < RADIX; k += 2) x[needed<RADIX>(k)] = x[needed<RADIX>(k)] * untwist;
        butterflies<true>(x, twiddles, [&](int r, Complex y) { emit(r, r ? y * root(-32 / RADIX * r) : y); });
    }
};
