// The digits of a radix sort. Key is an unsigned integer that holds the bits of the real key, and keys are moved as
// they are: only the digit is taken from a form that sorts as an unsigned number.

#pragma once
#include "warp.cuh"

constexpr int DIGIT_BITS = 8, RADIX = 1 << DIGIT_BITS;
constexpr Key SIGN = Key(1) << (8 * sizeof(Key) - 1);
constexpr Key INFINITE = INFINITY_BITS;  // which is 0 for integers
constexpr bool FLOATING = INFINITE != 0;

// For floats, minus infinity gives no ones and NaN gives all ones, so that both orders have a last key.
__device__ inline Key ordered(Key key, Key sign = SIGN) {
    if (!FLOATING) return key;
    const Key size = key & ~sign;
    return size > INFINITE ? Key(~Key(0)) : key & sign ? INFINITE - size : INFINITE + size;
}

// A number that orders keys as `ordered(key) ^ flip` does, in fewer instructions, but without its two ends. Adding zero
// turns -0.0 into 0.0, and every NaN into 0x7fffffff. A bfloat16 is the upper half of a float32.
__device__ inline Key rank_of(Key key, Key flip) {
    if (INFINITY_BITS != 0x7f800000 && INFINITY_BITS != 0x7f80) return ordered(key) ^ flip;
    constexpr int BELOW = sizeof(Key) == 2 ? 16 : 0;
    const int bits = __float_as_int(__fadd_rn(__uint_as_float(unsigned(key) << BELOW), 0.0f));
    return (bits ^ (bits >> 31 | 1u << 31)) >> BELOW ^ flip;
}

// The digit from bit `shift`, but below bit `end`. The bits of `flip` are inverted: the sign's, or all to descend.
struct Digit {
    int shift;
    unsigned flip, mask;
    Key sign = SIGN;

    __device__ Digit(int shift, int end, Key flip)
        : shift(shift), flip(flip >> shift), mask((1 << min(end - shift, DIGIT_BITS)) - 1) {}
    __device__ unsigned operator()(Key key) const { return (unsigned(ordered(key, sign) >> shift) ^ flip) & mask; }

    // Changes nothing, but stops the compiler from keeping every digit that it has worked out, which would spill.
    __device__ void forget() { shift = shuffle(shift, 0), sign = FLOATING ? shuffle(sign, 0) : sign; }
};
