// Counts the digits of all the passes of a sort in one read. Shared memory holds COPIES of each counter, a bank for
// each lane if they fit, since a key costs an atomic add for every pass. `totals` starts at zero. Bound by memory.

#include "rows.cuh"
#include "high_bits_sort.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    count_digits(const Key* keys, long long n, int begin, int end, Key flip, unsigned long long* totals,
                 Progress* progress, unsigned samples, unsigned long long* table) {
    extern __shared__ unsigned counters[];
    if (sizeof(Key) == 8 && samples) progress->sample(keys, n, samples, table);
    for (int i = threadIdx.x; i < PASSES * RADIX * COPIES; i += THREADS) counters[i] = 0;
    __syncthreads();

    unsigned* const own = counters + lane_id() % COPIES;
    const Key mask = Key(~Key(0)) >> (8 * sizeof(Key) - (end - begin));
    for_each<ROWS>(keys, n, [&](Key key) {
        const Key bits = Key(ordered(key) ^ flip) >> begin & mask;
#pragma unroll
        for (int pass = 0; pass < PASSES; ++pass)
            atomicAdd(own + (pass * RADIX + unsigned(bits >> pass * DIGIT_BITS) % RADIX) * COPIES, 1);
    });
    __syncthreads();

    for (int i = threadIdx.x; i < PASSES * RADIX; i += THREADS) {
        unsigned sum = 0;
#pragma unroll
        for (int copy = 0; copy < COPIES; ++copy) sum += counters[i * COPIES + (copy + i) % COPIES];
        if (sum) atomicAdd(totals + i, sum);
    }
}
