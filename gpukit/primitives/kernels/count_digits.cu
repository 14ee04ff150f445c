// Counts the digits of all the passes of a sort in one read. Shared memory holds COPIES of each counter, a bank for
// each lane if they fit, since a key costs an atomic add for every pass. `totals` starts at zero. Bound by memory.

#include "rows.cuh"
#include "high_bits_sort.cuh"
#include "spans.cuh"

// Adds the counts of this block's share of the keys to `totals`.
__device__ void count(const Key* keys, long long n, int block, int blocks, int begin, int end, Key flip,
                      unsigned long long* totals) {
    extern __shared__ unsigned counters[];
    for (int i = threadIdx.x; i < PASSES * RADIX * COPIES; i += THREADS) counters[i] = 0;
    __syncthreads();

    unsigned* const own = counters + lane_id() % COPIES;
    const Key mask = Key(~Key(0)) >> (8 * sizeof(Key) - (end - begin));
    const auto add = [&](Key key) {
        const Key bits = Key(ordered(key) ^ flip) >> begin & mask;
#pragma unroll
        for (int pass = 0; pass < PASSES; ++pass)
            atomicAdd(own + (pass * RADIX + unsigned(bits >> pass * DIGIT_BITS) % RADIX) * COPIES, 1);
    };
    for_each<ROWS>(keys, n, add, block, blocks);
    __syncthreads();

    for (int i = threadIdx.x; i < PASSES * RADIX; i += THREADS) {
        unsigned sum = 0;
#pragma unroll
        for (int copy = 0; copy < COPIES; ++copy) sum += counters[i * COPIES + (copy + i) % COPIES];
        if (sum) atomicAdd(totals + i, sum);
    }
}

// Where there are several rows, a block takes some consecutive tiles of the sort, which have `tile` keys each.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    count_digits(const Key* keys, int begin, int end, Key flip, unsigned long long* totals, Progress* progress,
                 unsigned samples, unsigned long long* table, int tile, long long length, unsigned rows,
                 const Listing* listing, const Span* of_tile) {
    await_previous_kernel();
    if (FLAT) {
        if (sizeof(Key) == 8 && samples) progress->sample(keys, length, samples, table);
        return count(keys, length, blockIdx.x, gridDim.x, begin, end, flip, totals);
    }
    const Spans spans = {length, rows, listing, of_tile, tile};
    const unsigned last = (blockIdx.x + 1ull) * spans.tiles() / gridDim.x;
    for (unsigned next = 1ull * blockIdx.x * spans.tiles() / gridDim.x; next < last;) {
        const Span span = spans[next];
        const long long from = 1ll * (next - span.first_tile) * tile;
        const long long n = min(span.length - from, 1ll * (last - next) * tile);
        count(keys + span.start + from, n, 0, 1, begin, end, flip, totals + 1ll * span.number * PASSES * RADIX);
        next += spans.tiles_in(n);
        __syncthreads();
    }
}
