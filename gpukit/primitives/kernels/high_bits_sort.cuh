// The high-bits sort for 64-bit keys. When their upper halves are nearly all different, four passes over those leave
// only short groups of keys to be put in order, which `fixup_ties` does in one read. A sample decides whether to try
// it. If `fixup_ties` finds a long group out of order, the eight passes follow after all. The host never learns which
// it was: it enqueues every launch, and those that are not needed return at once.

#pragma once
#include "digits.cuh"

constexpr int HIGH_BITS_PASSES = 4;

// The sample has 2 sqrt(n) keys, so it shows about two collisions for each key that the average key shares a group
// with.
constexpr unsigned TOO_MANY_COLLISIONS = 4;

__device__ inline unsigned upper_half(Key key) { return 1ull * ordered(key) >> 32; }

// It starts at zero.
struct Progress {
    unsigned tickets[8 + HIGH_BITS_PASSES];
    unsigned collisions, failed;

    __device__ bool trying() const { return collisions < TOO_MANY_COLLISIONS; }

    __device__ bool needs(int launch) const { return launch < HIGH_BITS_PASSES ? trying() : !trying() || failed; }

    // How many earlier launches have sorted. Each block of those drew a ticket for each tile, and one more.
    __device__ int passes_before(int launch) const {
        int passes = 0;
#pragma unroll
        for (int i = 0; i < 8 + HIGH_BITS_PASSES; ++i) passes += i < launch && tickets[i] > gridDim.x;
        return passes;
    }

    // For the whole grid. Counts different keys with one upper half that meet in `table`, which starts at zero.
    __device__ void sample(const Key* keys, long long n, unsigned samples, unsigned long long* table) {
        const auto mixed = [](unsigned value) { return (value ^ value >> 15) * 0x9e3779b1u; };
        const long long gap = n / samples;
        for (unsigned i = threadIdx.x * gridDim.x + blockIdx.x; i < samples; i += gridDim.x * THREADS) {
            const unsigned long long key = ordered(keys[i * gap + __umulhi(mixed(mixed(i)), gap)]);
            const auto other = atomicExch(table + __umulhi(mixed(key >> 32), samples), key);
            if (other && other != key && other >> 32 == key >> 32) atomicAdd(&collisions, 1);
        }
    }
};
