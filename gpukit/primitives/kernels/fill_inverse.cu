// The last step of `unique`: each element that has a slot gets that slot's number. Bound by scattered reads of memory.

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    fill_inverse(const Index* slots, const Index* of_slot, long long* inverse, long long n) {
    constexpr Index NONE = ~Index(0);
    const long long first = 1ll * blockIdx.x * THREADS * ROWS + threadIdx.x;
    Index found[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) found[r] = first + r * THREADS < n ? __ldcs(slots + first + r * THREADS) : NONE;
#pragma unroll
    for (Index& slot : found)
        if (slot != NONE) slot = of_slot[slot];
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
        if (found[r] != NONE) __stcs(inverse + first + r * THREADS, static_cast<long long>(found[r]));
}
