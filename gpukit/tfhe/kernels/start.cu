// Starts a bootstrap, with a block for each ciphertext: the modulus switch of reference.py, and an accumulator that
// holds the lookup table rotated by the body. Each group of mask words gets a degree for each of its TERMS subsets.

#include "glwe.cuh"
#include "warp.cuh"

constexpr Torus UNIT = (1ull << 63) / SIZE;

// The ciphertexts are those from `first` on of a batch, in which each run of `repeats` shares a table. The top
// `index_bits` of a message pick its entry, whose bits in `mask` are moved up by `shift`. It also clears any `progress`
// of rotate.cu.
extern "C" __global__ void __launch_bounds__(THREADS) start(
    const Torus* __restrict__ input, int steps, const Torus* __restrict__ tables, long long first, long long repeats,
    int index_bits, Torus mask, int shift, Degree* __restrict__ degrees, Word* __restrict__ accumulators, int* progress
) {
    __shared__ long long errors[WARPS];
    if (progress && threadIdx.x == 0) progress[blockIdx.x] = 0;
    if (progress && threadIdx.x == 0 && blockIdx.x == 0) progress[gridDim.x] = 0;
    input += size_t(blockIdx.x) * (steps * GROUPING + 1);
    const Torus body = input[steps * GROUPING];
    long long error = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < steps * TERMS; i += THREADS) {
        Torus sum = 0;
        for (int bit = 0; bit < GROUPING; ++bit) sum += i >> bit & 1 ? input[i / TERMS * GROUPING + bit] : 0;
        const Torus degree = (sum + UNIT / 2) / UNIT;
        degrees[size_t(blockIdx.x) * steps * TERMS + i] = degree;
        error += static_cast<long long>(sum - degree * UNIT) >> GROUPING;
    }
    error = warp_reduce<Sum<Torus>>(error);
    if (lane_id() == 0) errors[warp_id()] = error;
    __syncthreads();

    Torus centred = body + (1ull << (62 - index_bits));
    for (const long long part : errors) centred -= part;
    const Torus* const table = tables + ((first + blockIdx.x) / repeats << index_bits);
    Word* const accumulator = accumulators + size_t(blockIdx.x) * POLYS * SIZE;
    for (int i = threadIdx.x; i < (POLYS - 1) * SIZE; i += THREADS) accumulator[i] = 0;
#pragma unroll 4
    for (int i = threadIdx.x; i < SIZE; i += THREADS) {
        const unsigned degree = i + centred / UNIT;
        const Word word = (table[(degree % SIZE << index_bits) / SIZE] & mask) << shift >> (64 - WORD_BITS);
        accumulator[(POLYS - 1) * SIZE + i] = degree & SIZE ? 0 - word : word;
    }
}
