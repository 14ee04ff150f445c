// The product with one level of the key, for a block that has all the polynomials of its CIPHERTEXTS. Its threads
// share out the frequencies, so that a value of the key is read once for all of those. The forward transform's last
// stages and the inverse's first are done here too, which spares two passes through shared memory.

#pragma once
#include "spectrum.cuh"

#define CLUSTER
constexpr int BLOCKS_EACH = 1;

// `words` has the accumulators as they were at the start of the step. If they are OVERLAID, the spectra hold them.
struct Workspace {
    Complex spectra[TEAMS][SPOTS];
    Folded words[OVERLAID ? 1 : TEAMS][OVERLAID ? 1 : POINTS];
};

// A thread's results in one round, by polynomial of the block and frequency.
using Sums = Complex[TEAMS][REST];

// The part of the key that a thread needs in one round. With a PREFETCH_DISTANCE of 0, it is read as it is used: for a
// large k it would not fit in registers.
struct Factors {
    Complex of[POLYS][POLYS][REST];  // by row, column and frequency
    const Complex* source;

    __device__ static bool exist(int round) {
        return (round + 1) * THREADS <= ITEMS || round * THREADS + threadIdx.x < ITEMS;
    }

    __device__ __forceinline__ void fetch(const Complex* key, int round) {
        source = key + (exist(round) ? round * THREADS + threadIdx.x : 0);
#pragma unroll
        for (int k = 0; k < (PREFETCH_DISTANCE ? POLYS * POLYS * REST : 0); ++k)
            of[k / (POLYS * REST)][k / REST % POLYS][k % REST] = load_past_l1(source + k * ITEMS);
    }

    __device__ __forceinline__ Complex at(int row, int k) const {
        return PREFETCH_DISTANCE ? of[row][k / REST][k % REST]
                                 : load_past_l1(source + (row * POLYS * REST + k) * ITEMS);
    }

    __device__ __forceinline__ void
    apply(Workspace& workspace, const Tables* tables, int round, Sums& all, int level) const {
        if (!exist(round)) return;
        const int spot = spot_of_item(round);
        const Twiddles<REST, false> twiddles(tables->forward, ITEMS, round * THREADS + threadIdx.x);
#pragma unroll
        for (int first = 0; first < TEAMS; first += POLYS) {
            const auto sums = all + first;
#pragma unroll
            for (int row = 0; row < POLYS; ++row) {
                Complex x[REST];
                copy_values(x, workspace.spectra[first + row] + spot);
                butterflies<false>(x, twiddles);
#pragma unroll
                for (int k = 0; k < POLYS * REST; ++k) {
                    Complex& sum = sums[k / REST][k % REST];
                    const Complex factor = at(row, k);
                    sum = row || SUMMED ? multiply_add(x[k % REST], factor, sum) : x[k % REST] * factor;
                }
            }
            if (SUMMED && level < LEVELS - 1) continue;
#pragma unroll
            for (int column = 0; column < POLYS; ++column) {
                butterflies<true>(sums[column], Opening<true>{});
                copy_values(workspace.spectra[first + column] + spot, sums[column]);
            }
        }
    }
};

struct Product {
    Workspace& workspace;
    const Tables* tables;
    Sums sums[ROUNDS];

    __device__ Product(Workspace& workspace, const Tables* tables) : workspace(workspace), tables(tables) {}
    __device__ void early(const Complex*) {}

    // For the whole block. The key's first PREFETCH_DISTANCE rounds arrive while the other teams finish.
    __device__ __forceinline__ void operator()(const Complex* key, int level) {
        if (SUMMED && level == 0) memset(sums, 0, sizeof(sums));
        constexpr int HELD = PREFETCH_DISTANCE == 0 ? 1 : PREFETCH_DISTANCE < ROUNDS ? PREFETCH_DISTANCE : ROUNDS;
        Factors held[HELD];
#pragma unroll
        for (int round = 0; round < HELD; ++round) held[round].fetch(key, round);
        __syncthreads();
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            if (RADIX == 32 && round == ROUNDS / 2) keep_order();
            held[round % HELD].apply(workspace, tables, round, sums[round], level);
            if (round + HELD < ROUNDS) held[round % HELD].fetch(key, round + HELD);
        }
        __syncthreads();
    }
};
