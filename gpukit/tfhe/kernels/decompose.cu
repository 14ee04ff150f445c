// Gets ready for `switch_many`: sets each result to (0, ..., 0, body), and writes the digits as its lanes load them:
// [tile of ROWS rows][step][8 rows][lane], 8 bytes each. A warp takes 8 rows of one chunk of 32 words. The padding,
// up to whole tiles and `chunks`, is zeros. Bound by memory.

#include "planes.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) decompose(
    const Torus* __restrict__ input, Shape shape, int chunks, uint2* __restrict__ out_digits, Torus* __restrict__ out
) {
    constexpr int EIGHTS = ROWS / 8;
    static_assert(EIGHTS % WARPS == 0);  // so the grid has no warp to spare
    const long long item = static_cast<long long>(blockIdx.x) * WARPS + warp_id(), eight = item / chunks;
    const int chunk = item % chunks;
    Digits digits(input, shape, eight * 8 + lane_id() / 4, chunk);
    uint2* const target = out_digits + (eight / EIGHTS * chunks + chunk) * LEVELS * EIGHTS * WARP;
#pragma unroll 4
    for (int level = 0; level < LEVELS; ++level)
        target[(level * EIGHTS + eight % EIGHTS) * WARP + lane_id()] = digits.next();

    for (long long row = blockIdx.x; row < shape.count; row += gridDim.x)
        for (int column = threadIdx.x; column < shape.columns; column += THREADS)
            out[row * shape.columns + column] = shape.start(input, row, column);
}
