// out = factor * a + other_factor * b + (0, ..., 0, plain), with a block for each ciphertext. `b` may be null, and so
// may `factors` and `plains`, which replace `factor` and `plain` with one for each ciphertext. Bound by memory.

using Torus = unsigned long long;

extern "C" __global__ void __launch_bounds__(THREADS) combine(
    const Torus* __restrict__ a, Torus factor, const Torus* factors, const Torus* __restrict__ b, Torus other_factor,
    Torus plain, const Torus* plains, int words, Torus* __restrict__ out
) {
    if (factors) factor = factors[blockIdx.x];
    if (plains) plain = plains[blockIdx.x];
    const size_t first = size_t(blockIdx.x) * words;
#pragma unroll 4
    for (int i = threadIdx.x; i < words; i += THREADS)
        out[first + i] = factor * a[first + i] + (b ? other_factor * b[first + i] : 0) + (i == words - 1 ? plain : 0);
}
