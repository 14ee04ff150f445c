// The weighted sums of program.py, with a block for each sum and element of the batch. Bound by memory.

using Torus = unsigned long long;

struct Term {
    long long source, block, weight;
};

// `operands` has the address of each element of each operand, or null for zeros. Bit i of `plains` says that operand i
// has only bodies. `results` is by lookup and element, and so is `out` unless it is `by_element`. Sum s is lookup
// `first` + s, for its `dither`.
extern "C" __global__ void __launch_bounds__(THREADS) weighted_sums(
    const Term* __restrict__ terms, int width, const Torus* __restrict__ constants,
    const Torus* const* __restrict__ operands, int operand_count, Torus plains, const Torus* __restrict__ results,
    int dimension, Torus dither, int first, bool by_element, Torus* __restrict__ out
) {
    constexpr int OWN = 4;
    const size_t element = blockIdx.x, sum = blockIdx.y, count = gridDim.x, length = dimension + 1;
    const int lookup = first + sum;
    out += (by_element ? element * gridDim.y + sum : sum * count + element) * length;
    for (int start = threadIdx.x; start <= dimension; start += OWN * THREADS) {
        Torus words[OWN] = {};
        for (int t = 0; t < width; ++t) {
            const auto [source, block, weight] = terms[sum * width + t];
            if (!weight) break;
            const Torus* const from = source < 0 ? results : operands[element * operand_count + source];
            if (!from) continue;
            const bool plain = source >= 0 && plains >> source & 1;
            const size_t row = (source < 0 ? block * count + element : block) * length;
#pragma unroll
            for (int k = 0, i = start; k < OWN; ++k, i += THREADS)
                if (plain ? i == dimension : i <= dimension) words[k] += weight * from[plain ? block : row + i];
        }
#pragma unroll
        for (int k = 0, i = start; k < OWN; ++k, i += THREADS) {
            if (i == lookup % dimension) words[k] += dither * (1 + lookup / dimension);
            if (i <= dimension) out[i] = words[k] + (i == dimension ? constants[sum] : 0);
        }
    }
}
