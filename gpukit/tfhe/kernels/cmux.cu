// One layer of a vertical packing. Each result is one of two GLWE ciphertexts, as a GGSW ciphertext of a bit chooses:
// the first, plus the external product with their difference. A block does one result at a time.
//
// In the tree, the two are neighbours. After it, the second is the first times X^-degree.

#include "external_product.cuh"

static_assert(CIPHERTEXTS == 1 && TEAMS == POLYS && !PAIRED && !OVERLAID && !BUNDLED);

// Each of `count` messages has `each` results, and a GGSW ciphertext `key_stride` values after the last one's. Its
// inputs begin `input_stride` words after the last one's, which is 0 if all share a table. In the tree, `degree` is 0.
extern "C" __global__ void __launch_bounds__(THREADS, 1) cmux(
    const Complex* __restrict__ keys, long long key_stride, const Word* __restrict__ inputs, long long input_stride,
    int degree, int each, long long count, const Tables* tables, Word* __restrict__ out, Workspace* spare
) {
    extern __shared__ Workspace on_chip[];
    Workspace& workspace = IN_SHARED ? *on_chip : spare[blockIdx.x];
    const unsigned team = threadIdx.x / TEAM, member = threadIdx.x % TEAM;
    Product multiply(workspace, tables);
    const Spectrum spectrum = {workspace.spectra[team], tables, member};
    Folded* const differences = workspace.words[team] + member;

    for (long long result = blockIdx.x; result < count * each; result += gridDim.x) {
        const long long message = result / each, place = result % each * (degree ? 1 : 2);
        const Word* const first = inputs + message * input_stride + (place * POLYS + team) * SIZE;
        const Word* const second = degree ? first : first + POLYS * SIZE;
        Word* const home = out + (result * POLYS + team) * SIZE + member;
        const auto folded = [&](const Word* words, int r) { return Folded{words[r * TEAM], words[r * TEAM + POINTS]}; };
        const auto turned = [&](unsigned i) { return i < SIZE ? second[i] : 0 - second[i - SIZE]; };
#pragma unroll
        for (int r = 0; r < RADIX; ++r) {
            const unsigned i = member + r * TEAM + degree;
            differences[r * TEAM] = Folded{turned(i), turned(i + POINTS)} - folded(first + member, r);
        }
        const auto read = [&] { return [&](int r) { return differences[r * TEAM]; }; };
        external_product(spectrum, multiply, keys + message * key_stride, read, [&](int r, Folded part, bool is_first) {
            const Folded sum = part + folded(is_first ? first + member : home, r);
            home[r * TEAM] = sum.re, home[r * TEAM + POINTS] = sum.im;
        });
    }
}
