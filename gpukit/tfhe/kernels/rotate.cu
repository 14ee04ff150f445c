// The blind rotation. A team of threads has one polynomial of one accumulator, which stays in its registers. A classic
// step adds the external product of the key with the accumulator times X^degree - 1. In a multi-bit step, the product
// with the ciphertext's own bundle replaces the accumulator.
//
// In a large classic batch, the fp64 pipe and shared memory are each busy for under two thirds of the time, and the
// registers hold too few warps to overlap them further. A large multi-bit batch is bound by reading the bundles.

#include <cuda/atomic>

#include "external_product.cuh"

static_assert(TEAMS * BLOCKS_EACH == CIPHERTEXTS * POLYS && (CIPHERTEXTS == 1 || !BUNDLED));

// The folded coefficients first, first + TEAM and so on of a polynomial. Past its end they go on a quarter turn
// round, which swaps the two and negates one.
struct Rotated {
    const Folded *before, *after;  // the end of the polynomial, which comes at most once
    int room;
    bool odd;  // whether it is turned by an odd number of quarters before the end
    Word sign;

    __device__ Rotated(const Folded* words, unsigned first) {
        if (LEVELS > 1) asm volatile("" : "+r"(first));  // or all the addresses are kept from one level to the next
        before = words + first % POINTS, after = before - POINTS, room = POINTS - first % POINTS;
        odd = first & POINTS, sign = first & SIZE ? -1 : 1;
    }

    __device__ Folded at(int r) const {
        const bool wraps = r * TEAM >= room, swaps = wraps != odd;
        const auto [a, b] = (wraps ? after : before)[r * TEAM];
        const Word other = odd ? 0 - sign : sign;
        return {(swaps ? b : a) * (wraps ? other : sign), (swaps ? a : b) * (wraps ? 0 - sign : other)};
    }
};

// One of the blocks that share a key, or one in 32, asks L2 for a step of it.
__device__ inline void prefetch(const Complex* step) {
    if (blockIdx.x % (BUNDLED ? BLOCKS_EACH : 32)) return;
#if __CUDA_ARCH__ >= 900
    constexpr unsigned BYTES = GGSW_VALUES * sizeof(Complex);
    if (threadIdx.x == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(step), "r"(BYTES));
#else
    for (int i = 4 * threadIdx.x; i < GGSW_VALUES; i += 4 * THREADS)
        asm volatile("prefetch.global.L2 [%0];" ::"l"(step + i));
#endif
}

// A block's work: the steps from `first` to `end` of one job, which is CIPHERTEXTS ciphertexts or half of a pair. The
// jobs after the `whole` ones are cut into pieces of `length` steps, so that no long last wave leaves the GPU half
// idle. Pieces are handed out by ticket, so the one that a block waits for is already running.
struct Piece {
    using Progress = cuda::atomic_ref<int, cuda::thread_scope_device>;
    unsigned job = blockIdx.x;
    int first = 0, end;
    int* progress;  // the next ticket, and then the steps that each job has done; null if no job is cut

    __device__ Piece(int steps, int jobs, int whole, int length, int* progress, int& ticket)
        : end(steps), progress(BUNDLED || PAIRED ? nullptr : progress) {
        if (!this->progress || blockIdx.x < whole) return;
        if (threadIdx.x == 0) ticket = atomicAdd(progress, 1);
        __syncthreads();
        job = whole + ticket % (jobs - whole);
        first = ticket / (jobs - whole) * length, end = min(first + length, steps);
        while (threadIdx.x == 0 && Progress(progress[1 + job]).load(cuda::memory_order_acquire) < first) {}
        __syncthreads();
    }

    __device__ void finish() const {
        if (!progress) return;
        __syncthreads();
        if (threadIdx.x == 0) Progress(progress[1 + job]).store(end, cuda::memory_order_release);
    }
};

// `key` is by step, or if BUNDLED by ciphertext and step. Workspaces that do not fit IN_SHARED are in `spare`.
extern "C" __global__ void CLUSTER __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM) rotate(
    const Complex* key, int steps, const Degree* degrees, const Tables* tables, int count, Word* accumulators,
    Workspace* spare, int whole, int length, int* progress
) {
    extern __shared__ Workspace on_chip[];
    Workspace& workspace = IN_SHARED ? *on_chip : spare[blockIdx.x];
    const int jobs = (count + CIPHERTEXTS - 1) / CIPHERTEXTS;
    const Piece piece(steps, jobs, whole, length, progress, reinterpret_cast<int&>(workspace));
    const unsigned team = threadIdx.x / TEAM, member = threadIdx.x % TEAM, polynomial = piece.job * TEAMS + team;
    const unsigned ciphertext = min(polynomial / POLYS, count - 1);  // spare teams run too, to meet the barriers
    Product multiply(workspace, tables);
    const Spectrum spectrum = {workspace.spectra[team], tables, member};
    Folded* const words = OVERLAID ? reinterpret_cast<Folded*>(spectrum.spots) : workspace.words[team];
    Word* const home = accumulators + size_t(polynomial) * SIZE + member;
    key += (BUNDLED ? size_t(ciphertext) * steps : size_t(piece.first)) * GGSW_VALUES;
    if (!BUNDLED) degrees += size_t(ciphertext) * steps * TERMS + 1;

    const bool real = polynomial / POLYS == ciphertext;
    const Word* const source = accumulators + (size_t(ciphertext) * POLYS + polynomial % POLYS) * SIZE + member;
    Folded accumulator[RADIX];
#pragma unroll
    for (int r = 0; r < RADIX; ++r) accumulator[r] = {source[r * TEAM], source[r * TEAM + POINTS]};
    unsigned next_degree = BUNDLED ? 0 : degrees[piece.first * TERMS];

#pragma unroll 1
    for (int step = piece.first; step < piece.end; ++step, key += GGSW_VALUES) {
        const unsigned degree = next_degree;
        if (!BUNDLED && step + 1 < steps) next_degree = degrees[(step + 1) * TERMS];
        if (STEPS_AHEAD >= 0 && step + STEPS_AHEAD < steps) prefetch(key + STEPS_AHEAD * GGSW_VALUES);
        if (!BUNDLED || LEVELS > 1) {
            if (OVERLAID) sync_team();
#pragma unroll
            for (int r = 0; r < RADIX; ++r) words[member + r * TEAM] = accumulator[r];
            sync_team();
        }
        const auto own = [&](int r) { return LEVELS == 1 ? accumulator[r] : words[member + r * TEAM]; };
        const auto read = [&] {
            const Rotated rotated(words, member - degree);
            return [&, rotated](int r) { return BUNDLED ? own(r) : rotated.at(r) - own(r); };
        };
        external_product(spectrum, multiply, key, read, [&](int r, Folded word, bool first) {
            accumulator[r] = word + (BUNDLED && first ? Folded{} : SUMMED ? own(r) : accumulator[r]);
        });
    }

    if (real) {
#pragma unroll
        for (int r = 0; r < RADIX; ++r) home[r * TEAM] = accumulator[r].re, home[r * TEAM + POINTS] = accumulator[r].im;
    }
    piece.finish();
}
