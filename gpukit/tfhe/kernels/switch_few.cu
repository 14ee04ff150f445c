// The whole keyswitch of up to 8 rows. A block takes one group of columns, and its warps share out the mask words.
// The key goes straight to registers, and the digits are worked out while it is on its way. Bound by reading the key,
// which is marked to leave L2 first.

#include "planes.cuh"

constexpr int AT_ONCE = LEVELS < 5 ? LEVELS : 5;  // levels in flight; each takes 16 registers

extern "C" __global__ void __launch_bounds__(THREADS)
switch_few(const Torus* __restrict__ input, const uint4* __restrict__ key, Shape shape, Torus* __restrict__ out) {
    __shared__ Torus parts[WARPS][8][GROUP];
    const int row = threadIdx.x / GROUP, column = blockIdx.x * GROUP + threadIdx.x % GROUP;
    const bool writes = row < shape.count && column < shape.columns;
    Torus result = writes ? shape.start(input, row, column) : 0;

    Torus totals[2] = {};
    for (int chunk = warp_id(); chunk < shape.chunks(); chunk += WARPS) {
        const uint4* const pieces = key + (blockIdx.x * shape.steps() + chunk * LEVELS) * KEY_PIECES + lane_id();
        uint4 held[AT_ONCE][PAIRS];
        const auto fetch = [&](int level, uint4(&into)[PAIRS]) {
#pragma unroll
            for (int pair = 0; pair < PAIRS; ++pair) into[pair] = __ldcs(pieces + level * KEY_PIECES + pair * WARP);
        };
#pragma unroll
        for (int level = 0; level < AT_ONCE; ++level) fetch(level, held[level]);
        Digits digits(input, shape, lane_id() / 4, chunk);
        Sums sums;
#pragma unroll
        for (int level = 0; level < LEVELS; ++level) {
            sums.add(held[level % AT_ONCE], digits.next());
            if (level + AT_ONCE < LEVELS) fetch(level + AT_ONCE, held[level % AT_ONCE]);
        }
        totals[0] += sums.total(0), totals[1] += sums.total(1);
    }
    for (int half = 0; half < 2; ++half) parts[warp_id()][lane_id() % 4 * 2 + half][lane_id() / 4] = totals[half];
    __syncthreads();

    if (!writes) return;
    for (int limb = 0; limb < LIMBS; ++limb)
        for (int warp = 0; warp < WARPS; ++warp)
            result -= parts[warp][row * LIMBS + limb][threadIdx.x % GROUP] << 8 * limb;
    out[size_t(row) * shape.columns + column] = result;
}
