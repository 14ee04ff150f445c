// As bundle_few.cu, on the fp64 tensor cores of compute capability 9.0. At one frequency, the bundles are the product
// of a matrix of roots, by ciphertext and term, with one of the key, by term and spectrum. A warp keeps the key of RUN
// frequencies and 4 spectra in registers, and goes through the ciphertexts 16 at a time. Bound by writing the bundles.
//
// Lane 4 * g + t supplies the roots of ciphertexts g and g + 8 for a quarter of the terms, and receives one spectrum
// of each. That is spectrum t ^ j at the j-th frequency, so the four lanes hold a whole run of each spectrum between
// them, and write full sectors without a shuffle.

#include "glwe.cuh"
#include "warp.cuh"

constexpr int SPECTRA = LEVELS * POLYS * POLYS, TILES = (SPECTRA + 3) / 4, RUN = 4, OWN = TERMS / 4;

struct alignas(2 * OWN) Degrees {
    Degree of[OWN];
};

// Real and imaginary parts are the columns t and t + 4 on the left, and the results' columns 2 * t and 2 * t + 1.
__device__ inline void multiply_add(Complex (&sums)[2], const Complex (&roots)[2], Complex key) {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+d"(sums[0].re), "+d"(sums[0].im), "+d"(sums[1].re), "+d"(sums[1].im)
        : "d"(roots[0].re), "d"(roots[1].re), "d"(roots[0].im), "d"(roots[1].im), "d"(key.re), "d"(key.im));
}

// It does so many `steps_here` from `first` on, last to first, so that L2 still has those that `rotate` reads first.
extern "C" __global__ void __launch_bounds__(THREADS, 1) bundle_many(
    const Complex* __restrict__ key, const Complex* __restrict__ all_roots, const Degrees* __restrict__ degrees,
    int count, int steps, int first, int steps_here, Complex* __restrict__ bundles
) {
    extern __shared__ Complex roots[];  // multiples of 4 lie together, or the ratios would share two banks in eight
    const auto root = [&](unsigned degree) -> Complex& { return roots[degree % 4 * POINTS + degree / 4 % POINTS]; };
    for (int i = threadIdx.x; i < 2 * SIZE; i += THREADS) root(i) = all_roots[i];
    __syncthreads();

    constexpr int RUNS = POINTS / RUN;
    const int g = lane_id() / 4, t = lane_id() % 4;
    // An item is a run of one step and tile. Blocks take equal shares of the turns, each 16 ciphertexts of WARPS items.
    const int items = steps_here * TILES * RUNS, turns = (count + 15) / 16;
    const long long all = static_cast<long long>((items + WARPS - 1) / WARPS) * turns;
    const int begin = all * blockIdx.x / gridDim.x, end = all * (blockIdx.x + 1) / gridDim.x;
    for (int base = begin - begin % turns; base < end; base += turns) {
        const int item = base / turns * WARPS + warp_id(), from = 16 * max(begin - base, 0) + g;
        if (item >= items) return;
        const int frequency = item % RUNS * RUN, spectrum = item / RUNS % TILES * 4;
        const int place = steps_here - 1 - item / RUNS / TILES, step = first + place;
        Complex values[OWN][RUN];
#pragma unroll
        for (int k = 0; k < OWN * RUN; ++k) {
            const int term = t * OWN + k / RUN, j = k % RUN, column = min(spectrum + (g / 2 ^ j), SPECTRA - 1);
            const Complex value = key[((size_t(step) * TERMS + term) * SPECTRA + column) * POINTS + frequency + j];
            values[k / RUN][j] = g % 2 ? Complex{value.im, value.re} : Complex{value.re, -value.im};
        }
        const auto degrees_of = [&](int c) { return degrees[(size_t(min(c, count - 1)) * steps + step) * 4 + t]; };
        Degrees next[2] = {degrees_of(from), degrees_of(from + 8)};

        for (int c = from; c < 16 * min(end - base, turns); c += 16) {
            const Degrees own[2] = {next[0], next[1]};
            next[0] = degrees_of(c + 16), next[1] = degrees_of(c + 24);
            Complex sums[RUN][2] = {};
#pragma unroll
            for (int k = 0; k < OWN; ++k) {
                Complex powers[2], ratios[2];  // a product costs less than a scattered read
#pragma unroll
                for (int half = 0; half < 2; ++half) {
                    powers[half] = root(own[half].of[k] * (4 * frequency + 1));
                    ratios[half] = root(own[half].of[k] * 4);
                }
#pragma unroll
                for (int j = 0; j < RUN; ++j) {
                    multiply_add(sums[j], powers, values[k][j]);
                    powers[0] = powers[0] * ratios[0], powers[1] = powers[1] * ratios[1];
                }
            }
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                Complex* const to = bundles + (size_t(c + 8 * half) * steps_here + place) * SPECTRA * POINTS;
                Complex pairs[RUN];
#pragma unroll
                for (int j = 0; j < RUN; ++j) pairs[j] = t & 1 ? sums[j ^ 1][half] : sums[j][half];
#pragma unroll
                for (int s = 0; s < 4; ++s)
                    if (c + 8 * half < count && spectrum + s < SPECTRA)
                        to[(spectrum + s) * POINTS + frequency + (t ^ s)] = t & 2 ? pairs[s ^ 2] : pairs[s];
            }
        }
    }
}
