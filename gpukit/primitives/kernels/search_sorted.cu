// Bisects a sorted array for ROWS values in each thread, in step, so that their reads overlap. Both are compared in
// the type Common, with NaN after all numbers. The pivots of the first `levels` steps are kept in shared memory, as a
// tree in which node i has the children 2i and 2i + 1. Bound by scattered reads.

#include "halves.cuh"

__device__ inline bool before(Common a, Common b) { return a < b || (b != b && a == a); }
__device__ inline bool passes(Common x, Common pivot) { return RIGHT ? !before(x, pivot) : before(pivot, x); }

// The answer is always one of `places` from `low` on, and each step halves those.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    search_sorted(const Sorted* sorted, long long length, int levels, const In* x, long long* out, long long n) {
    extern __shared__ __align__(8) unsigned char shared[];
    Common* const tree = reinterpret_cast<Common*>(shared);
    for (int node = threadIdx.x + 1; node < 1 << levels; node += THREADS) {
        long long low = 0, places = length + 1;
        for (int bit = 30 - __clz(node); bit >= 0; --bit, places -= places / 2) low += node >> bit & 1 ? places / 2 : 0;
        tree[node] = widen(sorted[low + places / 2 - 1]);
    }
    __syncthreads();

    constexpr long long TILE = THREADS * ROWS;
    for (long long first = blockIdx.x * TILE + threadIdx.x; first < n; first += gridDim.x * TILE) {
        Common values[ROWS];
        long long low[ROWS] = {}, places = length + 1;
        int nodes[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) values[r] = widen(x[min(first + r * THREADS, n - 1)]), nodes[r] = 1;
        for (int level = 0; level < levels; ++level, places -= places / 2)
#pragma unroll
            for (int r = 0; r < ROWS; ++r) {
                const bool right = passes(values[r], tree[nodes[r]]);
                nodes[r] += nodes[r] + right, low[r] += right ? places / 2 : 0;
            }
        for (; places > 1; places -= places / 2)
#pragma unroll
            for (int r = 0; r < ROWS; ++r)
                if (passes(values[r], widen(sorted[low[r] + places / 2 - 1]))) low[r] += places / 2;
#pragma unroll
        for (int r = 0; r < ROWS; ++r)
            if (first + r * THREADS < n) out[first + r * THREADS] = low[r];
    }
}
