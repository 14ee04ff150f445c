// For a multi-bit bootstrap, adds up a step's TERMS keys, each times X to its degree, into one for each ciphertext.
// That does not depend on the accumulator, so the whole GPU does it ahead of `rotate`. A thread keeps one value of each
// key, and goes through the ciphertexts. Bound by reading the key for a few, and for more by looking up roots.

#include "glwe.cuh"

constexpr int SPECTRA = LEVELS * POLYS * POLYS, VALUES = SPECTRA * POINTS;

// Lanes take so many frequencies of one spectrum, a whole sector, and then the same of the next. They thereby share
// their roots, which are scattered.
constexpr int RUN = 2;

struct alignas(2 * TERMS < 16 ? 2 * TERMS : 16) Degrees {
    Degree of[TERMS];
};

// It does so many `steps_here` from `first` on, with a row of the grid for each.
// `roots` holds the 2 * SIZE roots of unity.
extern "C" __global__ void __launch_bounds__(THREADS) bundle_few(
    const Complex* __restrict__ key, const Complex* __restrict__ roots, const Degrees* __restrict__ degrees, int count,
    int steps, int first, int steps_here, Complex* __restrict__ bundles
) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x, step = first + blockIdx.y;
    if (i >= VALUES) return;
    const unsigned frequency = i / (RUN * SPECTRA) * RUN + i % RUN, at = i / RUN % SPECTRA * POINTS + frequency;
    Complex values[TERMS];
#pragma unroll
    for (int term = 0; term < TERMS; ++term)
        values[term] = load_past_l1(key + (size_t(step) * TERMS + term) * VALUES + at);
    for (int c = 0; c < count; ++c) {
        const Degrees own = degrees[size_t(c) * steps + step];
        Complex sum = values[0];
#pragma unroll
        for (int term = 1; term < TERMS; ++term)
            sum = multiply_add(values[term], roots[own.of[term] * (4 * frequency + 1) % (2 * SIZE)], sum);
        bundles[(size_t(c) * steps_here + blockIdx.y) * VALUES + at] = sum;
    }
}
