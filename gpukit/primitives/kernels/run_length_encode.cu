// Keeps each element that differs from the one before it: the head of a run. A head also writes the length of the
// run that it ends, so the look-back carries the position of the latest head with the count. Bound by memory.
//
// With STARTS, `lengths` gets the runs' offsets instead, of which there is one more than there are runs.

#include "compact.cuh"

struct Heads {
    struct Value {
        Count count, latest;
    };
    static constexpr bool EXACT = true;
    __device__ static Value identity() { return {0, 0}; }
    __device__ static Value combine(Value a, Value b) { return {a.count + b.count, max(a.latest, b.latest)}; }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    run_length_encode(const In* x, In* values, long long* lengths, long long* count, long long n, Word* tile_state) {
    extern __shared__ __align__(16) unsigned char shared[];
    In* const stage = reinterpret_cast<In*>(shared) + warp_id() * WARP_TILE;
    short* const places = reinterpret_cast<short*>(shared + TILE * sizeof(In)) + warp_id() * WARP_TILE;
    prefetch(x, n, TILE);
    const Ticket ticket = draw_ticket<Heads::Value>(tile_state);
    const long long start = 1ll * ticket.tile * TILE + warp_id() * WARP_TILE;
    const int valid = valid_count(start, n, WARP_TILE);

    Vector<In, VECTOR_WIDTH> rows[ROWS];
    unsigned heads[ROWS];
    int ranks[ROWS];
    load_heads(rows, heads, x, start, valid);
    const int total = rank_rows(heads, valid, ranks);
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j)
            if (heads[r] >> j & 1) stage[ranks[r]] = rows[r].item[j], places[ranks[r]++] = place(r, j);
    __syncwarp();

    const Heads::Value own = {Count(total), Count(total ? start + places[total - 1] : 0)};
    const Heads::Value before = warp_prefix<Heads>(tile_state, ticket, own);
    write_lines(values + before.count, total, [=](int i) { return stage[i]; });
    if (STARTS) {
        write_lines(lengths + before.count, total, [=](int i) { return start + places[i]; });
    } else {
        const int skipped = start == 0;  // the very first head ends no run
        write_lines(lengths + before.count + skipped - 1, total - skipped, [=](int i) {
            i += skipped;
            return i ? places[i] - places[i - 1] : start + places[0] - static_cast<long long>(before.latest);
        });
    }
    if (ticket.tile == gridDim.x - 1 && threadIdx.x == THREADS - 1) {
        const Heads::Value all = Heads::combine(before, own);
        *count = all.count;
        if (STARTS) lengths[all.count] = n;
        else if (n) lengths[all.count - 1] = n - all.latest;
    }
}
