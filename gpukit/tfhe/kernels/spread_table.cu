// Spreads lookup tables over the indices that bit extraction gives, as GLWE ciphertexts with no mask. They are by
// table, residue and piece of SIZE indices, with a block for each. wop/residues.py has the arithmetic.

#include "glwe.cuh"

// `classes` has each index's number modulo `product`. The least message has the class `low_class`, and is
// `low_message` modulo the number of `entries`.
extern "C" __global__ void __launch_bounds__(THREADS) spread_table(
    const Torus* __restrict__ tables, int entries, const int* __restrict__ classes, int indices, int product,
    int low_class, int low_message, const int* __restrict__ moduli, int residues, Word* __restrict__ out
) {
    const int pieces = (indices + SIZE - 1) / SIZE, first = blockIdx.x % pieces * SIZE;
    const unsigned modulus = moduli[blockIdx.x / pieces % residues];
    const Torus step = (0 - Torus(modulus)) / modulus + 1;  // 2^64 / modulus
    const Torus* const table = tables + size_t(blockIdx.x / pieces / residues) * entries;
    out += size_t(blockIdx.x) * POLYS * SIZE;
    for (int i = threadIdx.x; i < (POLYS - 1) * SIZE; i += THREADS) out[i] = 0;
    for (int i = threadIdx.x; i < SIZE; i += THREADS) {
        Torus word = 0;
        if (first + i < indices) {
            const int message = ((classes[first + i] - low_class + product) % product + low_message) & (entries - 1);
            word = unsigned(table[message] & (entries - 1)) % modulus * step;
        }
        out[(POLYS - 1) * SIZE + i] = word >> (64 - WORD_BITS);
    }
}
