// Cuts a raw keyswitch key into the byte planes of planes.cuh, with a warp for each group and step.

#include "planes.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) split_key(const Torus* raw, Shape shape, uint4* key) {
    const long long item = static_cast<long long>(blockIdx.x) * WARPS + warp_id(), step = item % shape.steps();
    if (item >= shape.groups() * shape.steps()) return;
    const int column = item / shape.steps() * GROUP + lane_id() / 4, first = step / LEVELS * STEP + lane_id() % 4 * OWN;
    unsigned planes[2 * PAIRS][2] = {};
#pragma unroll
    for (int i = 0; i < OWN; ++i) {
        if (first + i >= shape.dimension || column >= shape.columns) continue;
        const Torus word = raw[(size_t(first + i) * LEVELS + step % LEVELS) * shape.columns + column];
#pragma unroll
        for (int plane = 0; plane < 2 * PAIRS; ++plane)
            planes[plane][i / 4] |= unsigned(word >> 8 * plane & 0xff) << i % 4 * 8;
    }
#pragma unroll
    for (int pair = 0; pair < PAIRS; ++pair) {
        const auto &low = planes[2 * pair], &high = planes[2 * pair + 1];
        key[item * KEY_PIECES + pair * WARP + lane_id()] = {low[0], high[0], low[1], high[1]};
    }
}
