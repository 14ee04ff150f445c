// The product of a GLWE ciphertext with a GGSW one. A team of threads has one polynomial. For each level it takes the
// digits to the frequency domain, where a Product multiplies them by the key. If the levels are SUMMED there, in
// registers, one transform brings them all back. Otherwise each level comes back by itself.

#pragma once
#if PAIRED
#include "paired_product.cuh"
#elif FUSED
#include "fused_product.cuh"
#else
#include "product.cuh"
#endif

// A multi-bit step multiplies the accumulator itself, by a key that `bundle` has made for its ciphertext.
constexpr bool BUNDLED = GROUPING > 1;
constexpr int LEVEL_VALUES = POLYS * POLYS * POINTS, GGSW_VALUES = LEVELS * LEVEL_VALUES;
static_assert((LEVELS == 1 || !OVERLAID) && sizeof(Workspace) <= WORKSPACE_BYTES);

// Digits lie from -B/2 up to B/2 - 1. Neighbouring coefficients round a tie in opposite directions, since a bias
// would be multiplied by the whole secret.
__device__ inline double digit(Word word, int level) {
    constexpr int DROPPED = WORD_BITS - BASE_LOG * LEVELS;
    if (DROPPED) word += (Word(1) << DROPPED >> 1) - threadIdx.x % 2;
    Word halves = 0;  // added to the lower levels, they make the carries
    for (int j = 0; j < LEVELS; ++j) halves += Word(1) << (DROPPED + (j + 1) * BASE_LOG - 1);
    const int below = DROPPED + level * BASE_LOG;
    word += halves & ((Word(1) << below) - 1);
    return int(SignedWord(word << (WORD_BITS - BASE_LOG - below)) >> (WORD_BITS - BASE_LOG));
}

// The key is scaled so that 1 is a Word's last bit. Words have 32 bits only where a product is far below 2^63.
__device__ inline Word to_word(double x) {
    return __double2ll_rn(WORD_BITS == 32 ? x : fma(-0x1p64, floor(fma(x, 0x1p-64, 0.5)), x));
}

// For the whole block. `key` is by level, row, column and frequency. `read()` gives a function from r to the team's
// folded coefficient member + r * TEAM, and `add(r, words, first)` takes each part of that of the result.
template <class Source, class Add>
__device__ __forceinline__ void
external_product(const Spectrum& spectrum, Product& multiply, const Complex* key, Source read, Add add) {
    const auto restore = [&](bool first) {
        spectrum.inverse([&](int r, Complex y) { add(r, Folded{to_word(y.re), to_word(y.im)}, first); });
    };
#pragma unroll 1
    for (int level = 0; level < LEVELS; ++level, key += LEVEL_VALUES) {
        const auto word_at = read();
        Values x;
#pragma unroll
        for (int k = 0; k < RADIX; ++k) {
            const int r = needed<RADIX>(k);
            const Folded words = word_at(r);
            x[r] = {digit(words.re, level), digit(words.im, level)};
        }
        if (OVERLAID && !BUNDLED) sync_team();

        spectrum.forward(x, [&] { multiply.early(key); });
        multiply(key, level);
        if (!SUMMED) restore(level == 0);
    }
    if (SUMMED) restore(true);
}
