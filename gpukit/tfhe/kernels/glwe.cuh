// What the kernels of a bootstrap share. An accumulator is POLYS polynomials of SIZE Words, the body last. A Word is
// the top of a torus element: 32 bits, where the noise of dropping the rest does not show.

#pragma once
#include <cuda/std/type_traits>

using Torus = unsigned long long;
using Degree = unsigned short;  // of X, modulo 2 * SIZE
using SignedWord = cuda::std::make_signed_t<Word>;

constexpr int WORD_BITS = 8 * sizeof(Word), POINTS = SIZE / 2, TERMS = 1 << GROUPING;

// The coefficients j and j + POINTS of a polynomial, which a transform takes as one complex number.
struct alignas(2 * sizeof(Word)) Folded {
    Word re, im;
};

__device__ inline Folded operator+(Folded a, Folded b) { return {a.re + b.re, a.im + b.im}; }
__device__ inline Folded operator-(Folded a, Folded b) { return {a.re - b.re, a.im - b.im}; }

struct alignas(16) Complex {
    double re, im;
};

__device__ inline Complex operator*(Complex a, Complex b) {
    return {fma(a.re, b.re, -a.im * b.im), fma(a.re, b.im, a.im * b.re)};
}

__device__ inline Complex multiply_add(Complex a, Complex b, Complex c) {
    return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
}

// For what is used once, and should not push the twiddles out of L1.
__device__ inline Complex load_past_l1(const Complex* source) {
    const double2 value = __ldcg(reinterpret_cast<const double2*>(source));
    return {value.x, value.y};
}
