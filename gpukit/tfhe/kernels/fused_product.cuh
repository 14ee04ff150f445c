// As product.cuh, for two ciphertexts of two polynomials with a warp each. It also does the second pass of both
// transforms, and a quarter of each spectrum never leaves its registers.
//
// Warp w multiplies the frequencies lane + 32 * (w + 4 * k) of all four polynomials. Registers cannot be indexed by w,
// so its twiddles shift its spectrum instead: its value u is the frequency lane + 32 * (u + w - KEPT), modulo POINTS.
// The inverse's last pass undoes the shift along with the twist.

#pragma once
#include "spectrum.cuh"

#define CLUSTER
constexpr int BLOCKS_EACH = 1, KEPT = TEAMS - 1, SHARE = RADIX / TEAMS;
static_assert(POLYS == 2 && TEAMS == 4 && TEAM == 32 && RADIX == 32 && OVERLAID);

struct Workspace {
    Complex spectra[TEAMS][SPOTS];
    Folded words[1][1];
};

struct Product {
    Workspace& workspace;
    const Tables* tables;

    __device__ Product(Workspace& workspace, const Tables* tables) : workspace(workspace), tables(tables) {}
    __device__ void early(const Complex*) {}

    __device__ __forceinline__ void operator()(const Complex* key, int) {
        const int warp = threadIdx.x / TEAM;
        const Spectrum spectrum = {workspace.spectra[warp], tables, threadIdx.x % TEAM};
        Complex factors[SHARE][POLYS][POLYS], kept[SHARE];  // the warp's own row and column come first
        const auto fetch = [&](int k) {
#pragma unroll
            for (int i = 0; i < POLYS * POLYS; ++i)
                factors[k][i / 2][i % 2] = load_past_l1(key + (i ^ warp % 2 * 3) * POINTS + k * THREADS + threadIdx.x);
        };
        Twiddles<RADIX, false> twiddles;
#pragma unroll
        for (int stage = 0; stage < LOG<RADIX>; ++stage) twiddles.firsts[stage] = tables->shifted[stage][threadIdx.x];
        sync_team();
        Values x;
        spectrum.load(x, 1);
        butterflies<false>(x, twiddles, [&](int u, Complex value) {
            if (u % TEAMS == KEPT) kept[u / TEAMS] = value;
            else spectrum.own(1)[u] = value;
        });
#pragma unroll
        for (int k = 0; k < PREFETCH_DISTANCE; ++k) fetch(k);
        __syncthreads();

#pragma unroll
        for (int k = 0; k < SHARE; ++k) {
            if (k == SHARE / 2) keep_order();
            // The value of polynomial warp ^ i.
            const auto of = [&](int i) -> Complex& {
                const int other = warp ^ i, u = TEAMS * k + warp - other + KEPT;
                const int spot = spectrum.member * stride_of(0) + (k == SHARE - 1 ? u % RADIX : u);
                return i ? workspace.spectra[other][spot] : kept[k];
            };
            const Complex values[TEAMS] = {of(0), of(1), of(2), of(3)};
#pragma unroll
            for (int i = 0; i < TEAMS; ++i)
                of(i) = multiply_add(values[i | 1], factors[k][1][i % 2], values[i & 2] * factors[k][0][i % 2]);
            if (k + PREFETCH_DISTANCE < SHARE) fetch(k + PREFETCH_DISTANCE);
        }
        __syncthreads();

#pragma unroll
        for (int k = 0; k < RADIX; ++k) {
            const int u = needed<RADIX>(k);
            x[u] = u % TEAMS == KEPT ? kept[u / TEAMS] : spectrum.own(1)[u];
        }
        spectrum.finish<true>(x, 1, Opening<true>{});
        sync_team();
    }
};
