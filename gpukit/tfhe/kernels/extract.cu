// Takes one `coefficient` of each accumulator as an LWE ciphertext, with a block for each.

#include "glwe.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
extract(const Word* __restrict__ accumulators, unsigned coefficient, Torus* __restrict__ out) {
    constexpr int WORDS = (POLYS - 1) * SIZE + 1;
    const Word* const accumulator = accumulators + size_t(blockIdx.x) * POLYS * SIZE;
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < WORDS; i += THREADS) {
        const unsigned degree = coefficient - i % SIZE;  // X^-1 is -X^(SIZE - 1)
        const Word found = accumulator[i / SIZE * SIZE + degree % SIZE], word = degree < SIZE ? found : 0 - found;
        out[size_t(blockIdx.x) * WORDS + i] = Torus(word) << (64 - WORD_BITS);
    }
}
