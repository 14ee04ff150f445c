// Reduces each row of a matrix by an operator that commutes. LANES threads share a row, and take its vectors in turn.
// Where rows are few, each is cut into parts of `steps` steps, which a look-back joins. Bound by memory.

#include "look_back.cuh"
#include "operator.cuh"
#include "rows.cuh"

constexpr int STRIDE = LANES * VECTOR_WIDTH, STEP = ROWS * STRIDE;

// Takes ROWS vectors from column `first` on, and of them the elements that are less than `valid` from it. Unless
// they are in WHOLE vectors, they are read one at a time.
template <bool WHOLE>
__device__ Value reduce_step(const In* row, long long first, int valid) {
    using Loaded = Vector<In, VECTOR_WIDTH>;
    Words<Loaded> words[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        Loaded vector = {};
        if (WHOLE && r * STRIDE < valid) vector = *reinterpret_cast<const Loaded*>(row + first + r * STRIDE);
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j)
            if (!WHOLE && r * STRIDE + j < valid) vector.item[j] = row[first + r * STRIDE + j];
        words[r] = as_words(vector);
    }
    Run run(from_bits<Loaded>(words[0]).item[0]);
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = r == 0; j < VECTOR_WIDTH; ++j)
            if (r * STRIDE + (WHOLE ? 0 : j) < valid) run.add(from_bits<Loaded>(words[r]).item[j], r * STRIDE + j);
    return run.value(first);
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    reduce_rows(const In* x, Out* out, long long rows, long long length, unsigned parts, int steps, Word* tile_state) {
    static_assert(LANES <= WARP || LANES == THREADS);
    const bool cut = LANES == THREADS && parts > 1;
    const Ticket ticket = cut ? draw_ticket<Value>(tile_state) : Ticket{blockIdx.x};
    const unsigned part = cut ? ticket.tile % parts : 0;
    const long long number = cut ? ticket.tile / parts : (1ll * blockIdx.x * THREADS + threadIdx.x) / LANES;
    const long long end = number < rows ? min((part + 1ll) * steps * STEP, length) : 0;
    const bool whole = (address(x) | length * sizeof(In)) % sizeof(Vector<In, VECTOR_WIDTH>) == 0;
    const In* const row = x + number * length;

    Value total = Op::identity();
    for (long long i = 1ll * part * steps * STEP + threadIdx.x % LANES * VECTOR_WIDTH; i < end; i += STEP) {
        const int valid = valid_count(i, end, STEP);
        total = Op::combine(total, whole ? reduce_step<true>(row, i, valid) : reduce_step<false>(row, i, valid));
    }
#pragma unroll
    for (int mask = 1; mask < LANES && mask < WARP; mask *= 2) total = Op::combine(total, shuffle_xor(total, mask));
    if (LANES > WARP) total = block_reduce(total);
    if (cut && warp_id() == 0)
        total = Op::combine(look_back<Op>(tile_state, {part, ticket.launch}, total, {}, ticket.tile - part), total);
    if (threadIdx.x % LANES == 0 && number < rows && part == parts - 1) out[number] = Op::result(total);
}
