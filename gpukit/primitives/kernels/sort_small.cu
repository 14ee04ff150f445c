// A whole radix sort in one cooperative launch, with a tile for each block. In each pass the blocks post their counts,
// meet, and each adds up those of all the others. By then every tile is on the chip, so the output is sorted in
// place. Bound by the latency of two grid-wide barriers a pass.

#include <cooperative_groups.h>

#include "sort_tile.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    sort_small(const Key* keys, const Payload* payloads, Key* keys_out, Payload* payloads_out, long long n, int begin,
               int end, Key flip, Key last, unsigned short* counts) {
    const auto grid = cooperative_groups::this_grid();
    const auto meet = [&] { gridDim.x > 1 ? grid.sync() : __syncthreads(); };
    for (int shift = begin;; keys = keys_out, payloads = payloads_out) {
        Tile tile(Digit(shift, end, flip));
        tile.load(blockIdx.x, n, keys, payloads, last);
        Tile::clear_counters();
        __syncwarp();
        const unsigned count = tile.count();
        if (has_digit()) counts[blockIdx.x * RADIX + threadIdx.x] = count;
        const unsigned first = tile.scan_counters(count);
        __syncthreads();
        tile.scatter<false>();
        meet();

        unsigned before = 0, total = 0;
        if (has_digit()) {
            constexpr int BATCH = 32;
            for (unsigned batch = 0; batch < gridDim.x; batch += BATCH)
#pragma unroll
                for (unsigned i = 0; i < BATCH; ++i) {
                    const unsigned own = batch + i < gridDim.x ? counts[(batch + i) * RADIX + threadIdx.x] : 0;
                    total += own;
                    if (batch + i < blockIdx.x) before += own;
                }
        }
        before += sum_below(total);
        if (has_digit()) shared().shifts[threadIdx.x] = before - first;
        __syncthreads();
        tile.write_evenly(tile.valid, [=](Position to, int i) {
            keys_out[to] = shared().keys[i];
            if (PAIRS) payloads_out[to] = shared().payloads[i];
        });

        shift += DIGIT_BITS;
        if (shift >= end) return;
        meet();
    }
}
