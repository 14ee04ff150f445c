// Subtracts the product of the digits and the key from `out`. A block takes GROUPS groups of columns, ROWS rows and a
// share of the steps, and a warp one group and 64 rows. Blocks that share a result add with integer atomics, whose
// order does not matter. Both sides pass through a ring of STAGES stages in shared memory, each of DEPTH steps.
// Bound by the tensor cores and by L2; up to about 128 rows, by reading the key.

#include <cuda_pipeline.h>

#include "planes.cuh"

constexpr int WARP_EIGHTS = 8, DIGIT_PIECES = ROWS / 8 * WARP / 2;
static_assert(WARPS * WARP_EIGHTS * 8 == GROUPS * ROWS);

struct Stage {
    uint4 key[GROUPS][DEPTH][PAIRS][WARP];
    uint2 digits[DEPTH][ROWS / 8][WARP];
};

// A thread's part in starting a copy of COUNT pieces by STRIDE threads. It moves `from` on past them. What is read only
// `once` should leave L2 first: it then displaces itself, and not lines that would have to be written back.
template <int COUNT, int STRIDE>
__device__ void copy(uint4* to, const uint4*& from, bool once) {
    static_assert(COUNT % STRIDE == 0);
#pragma unroll
    for (int at = 0; at < COUNT; at += STRIDE) {
#if __CUDA_ARCH__ >= 800
        Torus policy;
        asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
        if (once)
            asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
                         ::"r"(unsigned(__cvta_generic_to_shared(to + at))), "l"(from + at), "l"(policy) : "memory");
        else
#endif
            __pipeline_memcpy_async(to + at, from + at, sizeof(uint4));
    }
    from += COUNT;
}

// The digits have `chunks` for each row, and zeros past the key's last step. A block does up to `share` stages.
extern "C" __global__ void __launch_bounds__(THREADS, 1) switch_many(
    const uint4* digits, const uint4* key, Shape shape, int chunks, int share, Torus* out
) {
    extern __shared__ Stage ring[];
    const int steps = shape.steps(), all = (steps + DEPTH - 1) / DEPTH;
    const unsigned across = (shape.groups() + GROUPS - 1) / GROUPS, shares = (all + share - 1) / share;
    const int first_group = blockIdx.x % across * GROUPS, first = blockIdx.x / across % shares * share;
    const int stages = min(share, all - first);
    __builtin_assume(stages > 0);  // or the compiler carries the sums through the loop in 64 bits
    const long long tile = blockIdx.x / across / shares;
    digits += (tile * chunks * LEVELS + first * DEPTH) * DIGIT_PIECES + threadIdx.x;

    // Past the key's edge, any bytes will do: their digits are zero, or their columns are not written.
    constexpr int LOADERS = THREADS / GROUPS;  // the threads that fetch a group
    const int fetched = threadIdx.x / LOADERS, member = threadIdx.x % LOADERS;
    key += (size_t(min(first_group + fetched, shape.groups() - 1)) * steps + first * DEPTH) * KEY_PIECES + member;
    const bool one_tile = shape.count * LIMBS <= ROWS;
    const auto fetch = [&](int stage, Stage& into) {
        if (stage < stages) {
            copy<DEPTH * KEY_PIECES, LOADERS>(reinterpret_cast<uint4*>(into.key[fetched]) + member, key, one_tile);
            copy<DEPTH * DIGIT_PIECES, THREADS>(reinterpret_cast<uint4*>(into.digits) + threadIdx.x, digits, false);
        }
        __pipeline_commit();
    };

    const int group = warp_id() % GROUPS, first_eight = warp_id() / GROUPS * WARP_EIGHTS;
    Sums sums[WARP_EIGHTS];
    for (int stage = 0; stage < STAGES - 1; ++stage) fetch(stage, ring[stage]);
    for (int stage = 0; stage < stages; ++stage) {
        const Stage& ready = ring[unsigned(stage) % STAGES];
        __pipeline_wait_prior(STAGES - 2);
        __syncthreads();  // this stage has arrived for all, and all are done with the one before
#pragma unroll
        for (int step = 0; step < DEPTH; ++step) {
            uint4 left[PAIRS];
#pragma unroll
            for (int pair = 0; pair < PAIRS; ++pair) left[pair] = ready.key[group][step][pair][lane_id()];
#pragma unroll
            for (int e = 0; e < WARP_EIGHTS; ++e) sums[e].add(left, ready.digits[step][first_eight + e][lane_id()]);
        }
        fetch(stage + STAGES - 1, ring[unsigned(stage + STAGES - 1) % STAGES]);
    }

    const int column = (first_group + group) * GROUP + lane_id() / 4;
#pragma unroll
    for (int k = 0; k < 2 * WARP_EIGHTS; ++k) {
        const long long row = tile * ROWS + (first_eight + k / 2) * 8 + lane_id() % 4 * 2 + k % 2;
        if (column < shape.columns && row < shape.count * LIMBS)
            atomicAdd(out + row / LIMBS * shape.columns + column, 0 - (sums[k / 2].total(k % 2) << row % LIMBS * 8));
    }
}
