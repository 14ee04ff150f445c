// The blind rotation. A team of threads has one polynomial of one accumulator, which stays in its registers. In a step,
// each team takes the digits of its polynomial times X^degree - 1 to the frequency domain, a Product multiplies them by
// the key, and the teams transform the results back. Levels take their turns one after another, which needs no second
// set of spectra.
//
// If GROUPING is above 1, each ciphertext has a key of its own from `bundle`, and the product replaces the accumulator.
//
// The fp64 pipe and shared memory are each busy for just over half of the time. Registers leave too few warps to
// overlap them further.

#if PAIRED
#include "paired_product.cuh"
#else
#include "product.cuh"
#endif

constexpr bool BUNDLED = GROUPING > 1;
constexpr int LEVEL_VALUES = POLYS * POLYS * POINTS, STEP_VALUES = LEVELS * LEVEL_VALUES;
static_assert(TEAMS * BLOCKS_EACH == CIPHERTEXTS * POLYS && (CIPHERTEXTS == 1 || !BUNDLED));
static_assert((LEVELS == 1 || !OVERLAID) && sizeof(Workspace) <= WORKSPACE_BYTES);

// Digits lie from -B/2 up to B/2 - 1. A tie is rounded away from zero: a bias would be multiplied by the whole secret.
__device__ inline double digit(Word word, int level) {
    constexpr int DROPPED = WORD_BITS - BASE_LOG * LEVELS;
    if (DROPPED) word += (Word(1) << DROPPED >> 1) + (SignedWord(word) >> (WORD_BITS - 1));
    Word halves = 0;  // added to the lower levels, they make the carries
    for (int j = 0; j < LEVELS; ++j) halves += Word(1) << (DROPPED + (j + 1) * BASE_LOG - 1);
    const int below = DROPPED + level * BASE_LOG;
    word += halves & ((Word(1) << below) - 1);
    return int(SignedWord(word << (WORD_BITS - BASE_LOG - below)) >> (WORD_BITS - BASE_LOG));
}

// The key is scaled so that 1 is a Word's last bit. Words have 32 bits only where a product is far below 2^63.
__device__ inline Word to_word(double x) {
    return __double2ll_rn(WORD_BITS == 32 ? x : fma(-0x1p64, floor(fma(x, 0x1p-64, 0.5)), x));
}

// The coefficients first, first + TEAM and so on of a polynomial that is continued by X^SIZE = -1.
struct Rotated {
    const Word *before, *after;  // the end of the polynomial, which comes at most once
    int room;
    Word sign;

    __device__ Rotated(const Word* words, unsigned first)
        : before(words + first % SIZE), after(before - SIZE), room(SIZE - first % SIZE), sign(first & SIZE ? -1 : 1) {}

    __device__ Word at(int r) const {
        const bool wraps = r * TEAM >= room;
        return (wraps ? after : before)[r * TEAM] * (wraps ? 0 - sign : sign);
    }
};

// One of the blocks that share a key, or one in 32, asks L2 for a later step of it.
__device__ inline void prefetch(const Complex* step) {
    if (blockIdx.x % (BUNDLED ? BLOCKS_EACH : 32)) return;
#if __CUDA_ARCH__ >= 900
    constexpr unsigned BYTES = STEP_VALUES * sizeof(Complex);
    if (threadIdx.x == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(step), "r"(BYTES));
#else
    for (int i = 4 * threadIdx.x; i < STEP_VALUES; i += 4 * THREADS)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(step + i));
#endif
}

// `key` is by step, level, row, column and frequency. Workspaces that do not fit IN_SHARED are in `spare`.
extern "C" __global__ void CLUSTER __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM) rotate(
    const Complex* key, int steps, const Degree* degrees, const Tables* tables, int count, Word* accumulators,
    Workspace* spare
) {
    extern __shared__ Workspace on_chip[];
    Workspace& workspace = IN_SHARED ? *on_chip : spare[blockIdx.x];
    const unsigned team = threadIdx.x / TEAM, member = threadIdx.x % TEAM, polynomial = blockIdx.x * TEAMS + team;
    const unsigned ciphertext = min(polynomial / POLYS, count - 1);  // spare teams run too, to meet the barriers
    Product multiply(workspace, tables);
    const Spectrum spectrum = {workspace.spectra[team], tables, member};
    Word* const words = OVERLAID ? reinterpret_cast<Word*>(spectrum.spots) : workspace.words[team];
    Word* const home = accumulators + size_t(polynomial) * SIZE + member;
    if (BUNDLED) key += size_t(ciphertext) * steps * STEP_VALUES;
    else degrees += size_t(ciphertext) * steps * TERMS + 1;

    const bool real = polynomial / POLYS == ciphertext;
    Word accumulator[2 * RADIX];
#pragma unroll
    for (int r = 0; r < 2 * RADIX; ++r) accumulator[r] = real ? home[r * TEAM] : 0;
    unsigned next_degree = BUNDLED ? 0 : *degrees;

#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
        const Rotated rotated(words, member - next_degree);
        if (!BUNDLED && step + 1 < steps) next_degree = degrees[(step + 1) * TERMS];
        if (step + 2 < steps) prefetch(key + 2 * STEP_VALUES);
        if (!BUNDLED || LEVELS > 1) {
            if (OVERLAID) sync_team();
#pragma unroll
            for (int r = 0; r < 2 * RADIX; ++r) words[member + r * TEAM] = accumulator[r];
            sync_team();
        }

#pragma unroll 1
        for (int level = 0; level < LEVELS; ++level, key += LEVEL_VALUES) {
            const auto digit_at = [&](int r) {
                const Word own = LEVELS == 1 ? accumulator[r] : words[member + r * TEAM];
                return digit(BUNDLED ? own : rotated.at(r) - own, level);
            };
            Values x;
#pragma unroll
            for (int k = 0; k < RADIX; ++k) {
                const int r = needed<RADIX>(k);
                x[r] = {digit_at(r), digit_at(r + RADIX)};
            }
            if (OVERLAID && !BUNDLED) sync_team();

            spectrum.forward(x, [&] { multiply.early(key); });
            multiply(key);
            spectrum.inverse([&](int r, Complex value) {
                const bool replaces = BUNDLED && level == 0;
                accumulator[r] = (replaces ? 0 : accumulator[r]) + to_word(value.re);
                accumulator[r + RADIX] = (replaces ? 0 : accumulator[r + RADIX]) + to_word(value.im);
            });
        }
    }

    if (!real) return;
#pragma unroll
    for (int r = 0; r < 2 * RADIX; ++r) home[r * TEAM] = accumulator[r];
}
