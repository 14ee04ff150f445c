// Bisects a sorted array for ROWS values in each thread, in step, so that their reads overlap. Both are compared in
// the type Common, with NaN after all numbers. Bound by scattered reads.

#include "halves.cuh"

__device__ inline bool before(Common a, Common b) { return a < b || (b != b && a == a); }

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    search_sorted(const Sorted* sorted, long long length, const In* x, long long* out, long long n) {
    const long long first = 1ll * blockIdx.x * THREADS * ROWS + threadIdx.x;
    Common values[ROWS];
    const Sorted* low[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) values[r] = widen(x[min(first + r * THREADS, n - 1)]), low[r] = sorted;
    // The answer is one of `places` from `low` on.
    for (long long places = length + 1; places > 1; places -= places / 2)
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const Common pivot = widen(low[r][places / 2 - 1]);
            if (RIGHT ? !before(values[r], pivot) : before(pivot, values[r])) low[r] += places / 2;
        }
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
        if (first + r * THREADS < n) out[first + r * THREADS] = low[r] - sorted;
}
