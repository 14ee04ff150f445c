// As product.cuh, for a ciphertext of two polynomials that has a cluster of two blocks, one for each. A block sends its
// spectrum to the other's shared memory, and works out its own column of the product. It needs compute capability 9.0.
//
// The stores signal a barrier as they land, so the blocks never meet. Two inboxes are enough: a block can send turn
// t + 2 only after it has all of turn t + 1, which each thread of the other sent after it had read turn t.

#pragma once
#include <cooperative_groups.h>

#include "spectrum.cuh"

#define CLUSTER __cluster_dims__(2)
constexpr int BLOCKS_EACH = 2;
static_assert(POLYS == 2 && TEAMS == 1 && !OVERLAID && !SUMMED);

struct Workspace {
    Complex spectra[1][SPOTS];
    Complex inboxes[2][RADIX][THREADS];
    Folded words[1][POINTS];
    unsigned long long arrivals[2];
};

__device__ inline unsigned here(const void* shared) { return __cvta_generic_to_shared(shared); }

__device__ inline unsigned in_other_block(const void* shared) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(here(shared)), "r"(~blockIdx.x & 1));
    return address;
}

__device__ inline void send(Complex value, unsigned to, unsigned barrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f64 [%0], {%1, %2}, [%3];"
                 ::"r"(to), "d"(value.re), "d"(value.im), "r"(barrier) : "memory");
}

__device__ inline void await(unsigned barrier, unsigned parity) {
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier), "r"(parity) : "memory");
}

struct Product {
    Workspace& workspace;
    unsigned turn = 0;
    Twiddles<REST, false> twiddles[ROUNDS];  // read in their turn, they would queue behind the key
    Complex own[RADIX], other[RADIX];  // the key's two rows, at the frequencies threadIdx.x + k * THREADS

    __device__ Product(Workspace& workspace, const Tables* tables) : workspace(workspace) {
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round)
            twiddles[round] = {tables->forward, ITEMS, int(round * THREADS + threadIdx.x)};
        if (threadIdx.x == 0)
            for (auto& barrier : workspace.arrivals)
                asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(here(&barrier)) : "memory");
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
        cooperative_groups::this_cluster().sync();
    }

    __device__ __forceinline__ void fetch(Complex (&into)[RADIX], const Complex* key, unsigned row) {
        key += (row % 2 * POLYS + blockIdx.x % 2) * POINTS + threadIdx.x;
#pragma unroll
        for (int k = 0; k < RADIX; ++k) into[k] = load_past_l1(key + k * THREADS);
    }

    // With PREFETCH_DISTANCE, one row of the key is asked for before the last pass. The rest arrives while the spectra
    // cross.
    __device__ __forceinline__ void early(const Complex* key) {
        if (PREFETCH_DISTANCE) fetch(own, key, blockIdx.x);
    }

    __device__ __forceinline__ void operator()(const Complex* key, int) {
        const auto inbox = &workspace.inboxes[turn % 2][0][threadIdx.x];
        const auto arrivals = workspace.arrivals + turn % 2;
        if (threadIdx.x == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                         ::"r"(here(arrivals)), "n"(POINTS * int(sizeof(Complex))) : "memory");
        __syncthreads();

        Complex x[ROUNDS][REST];
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            copy_values(x[round], workspace.spectra[0] + spot_of_item(round));
            butterflies<false>(x[round], twiddles[round]);
        }
        const auto value = [&](int k) -> Complex& { return x[k % ROUNDS][k / ROUNDS]; };
#pragma unroll
        for (int k = 0; k < RADIX; ++k)
            send(value(k), in_other_block(inbox) + k * THREADS * sizeof(Complex), in_other_block(arrivals));
        if (!PREFETCH_DISTANCE) fetch(own, key, blockIdx.x);
        fetch(other, key, blockIdx.x + 1);
#pragma unroll
        for (int k = 0; k < RADIX; ++k) value(k) = value(k) * own[k];

        await(here(arrivals), turn++ / 2 % 2);
#pragma unroll
        for (int k = 0; k < RADIX; ++k) value(k) = multiply_add(inbox[k * THREADS], other[k], value(k));
#pragma unroll
        for (int round = 0; round < ROUNDS; ++round) {
            butterflies<true>(x[round], Opening<true>{});
            copy_values(workspace.spectra[0] + spot_of_item(round), x[round]);
        }
        __syncthreads();
    }
};
