// Finishes the sort of high_bits_sort.cuh. The keys are sorted by their upper halves; a group is a run that shares one.
// A block lists the groups that start in its tile, and then a thread sorts each in place. No upper half ever changes,
// so other threads can rely on them meanwhile. Bound by memory.

#include "rows.cuh"
#include "high_bits_sort.cuh"

constexpr int LONGEST = 32;

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    fixup_ties(Key* keys, Payload* payloads, long long n, Key flip, Progress* progress) {
    __shared__ unsigned short starts[TILE / 2];
    __shared__ int groups;
    if (!progress->trying()) return;
    const auto rank = [=](Key key) { return ordered(key) ^ flip; };
    const auto in_group = [=](long long i, Key key) {
        return 0 <= i && i < n && upper_half(keys[i]) == upper_half(key);
    };

    for (long long tile = 1ll * blockIdx.x * TILE; tile < n; tile += 1ll * gridDim.x * TILE) {
        if (threadIdx.x == 0) groups = 0;
        __syncthreads();
        Key own[ROWS], next[ROWS];
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const long long i = min(tile + r * THREADS + threadIdx.x, n - 2);
            own[r] = keys[i], next[r] = keys[i + 1];
        }
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const long long i = tile + r * THREADS + threadIdx.x;
            if (i + 1 >= n || upper_half(own[r]) != upper_half(next[r])) continue;
            if (!in_group(i - 1, own[r])) starts[atomicAdd(&groups, 1)] = i - tile;
            // Every key of a group that is too long has another of it half of LONGEST away.
            if (rank(next[r]) >= rank(own[r])) continue;
            if (in_group(i - LONGEST / 2, own[r]) || in_group(i + LONGEST / 2, own[r])) progress->failed = 1;
        }
        __syncthreads();

        for (int group = threadIdx.x; group < groups; group += THREADS) {
            const long long start = tile + starts[group];
            const Key first = keys[start];
            for (long long i = start + 1; i < start + LONGEST && in_group(i, first); ++i) {
                const Key key = keys[i];
                if (rank(key) >= rank(keys[i - 1])) continue;
                if (in_group(start + LONGEST, first)) break;
                const Payload payload = PAIRS ? payloads[i] : 0;
                long long to = i;
                for (; to > start && rank(key) < rank(keys[to - 1]); --to) {
                    keys[to] = keys[to - 1];
                    if (PAIRS) payloads[to] = payloads[to - 1];
                }
                keys[to] = key;
                if (PAIRS) payloads[to] = payload;
            }
        }
        __syncthreads();
    }
}
