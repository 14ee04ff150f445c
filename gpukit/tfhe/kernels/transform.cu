// Replaces the polynomials of GGSW ciphertexts by their spectra times `scale`, which take the same room. A block does
// one row of POLYS polynomials at a time, with a team for each. Bound by memory.

#include "product.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
transform(Complex* rows, long long count, double scale, const Tables* tables, Workspace* spare) {
    extern __shared__ Workspace on_chip[];
    Workspace& workspace = IN_SHARED ? *on_chip : spare[blockIdx.x];
    const unsigned team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    const Spectrum spectrum = {workspace.spectra[team], tables, member};
    for (long long row = blockIdx.x; row < count; row += gridDim.x) {
        Complex* const own = rows + (row * POLYS + team) * POINTS;
        const long long* const words = reinterpret_cast<const long long*>(own) + member;
        Values x;
#pragma unroll
        for (int r = 0; r < RADIX; ++r) x[r] = {double(words[r * TEAM]), double(words[(r + RADIX) * TEAM])};
        spectrum.forward(x, [] {});
        sync_team();
        for (int item = member; item < ITEMS; item += TEAM) {
            Complex last[REST];
            copy_values(last, spectrum.spots + spot_of(item, PASSES));
            butterflies<false>(last, Twiddles<REST, false>(tables->forward, ITEMS, item));
#pragma unroll
            for (int q = 0; q < REST; ++q) own[item + q * ITEMS] = {scale * last[q].re, scale * last[q].im};
        }
        sync_team();
    }
}
