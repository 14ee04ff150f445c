// Scans or reduces along the middle axis of an array of shape (outer, length, inner), in one pass. Its outer * inner
// columns are cut into strips of LANES vectors, and each strip into parts along the axis. A block takes one part, a
// thread some rows of one vector, and a look-back for each column joins the parts. Bound by memory.

#include "look_back.cuh"
#include "operator.cuh"
#include "rows.cuh"

constexpr int DEPTH = THREADS / LANES, COLUMNS = LANES * VECTOR_WIDTH;
constexpr int GROUP = LANES > WARP ? LANES : WARP, GROUPS = THREADS / GROUP;  // a group's rows meet by shuffles
constexpr int SIDE = COLUMNS < WARPS ? 1 : COLUMNS > THREADS ? WARP : COLUMNS / WARPS;  // a warp's look-backs
constexpr int GAP = COMMUTES && !SCANS ? DEPTH : 1;  // between a thread's rows; where it may, a block reads in order

// A thread takes `steps` times ROWS rows, and a scan has one step. `share` is the elements for each block, where the
// blocks go through memory in order, and otherwise 0.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    columns(const In* x, Out* out, long long count, long long length, long long inner, unsigned parts, int steps,
            int share, Word* tile_state) {
    __shared__ Value of_group[GROUPS][COLUMNS];
    if (share) prefetch(x, count * length, share);
    const Ticket ticket = parts > 1 ? draw_ticket<Value>(tile_state) : Ticket{blockIdx.x};
    const unsigned strips = gridDim.x / parts, part = ticket.tile / strips, strip = ticket.tile % strips;
    const int own_column = threadIdx.x % LANES * VECTOR_WIDTH;
    const long long column = 1ll * strip * COLUMNS + own_column;
    const long long top = 1ll * part * DEPTH * steps * ROWS;
    const long long first = top + (GAP > 1 ? 1ll : 1ll * steps * ROWS) * (threadIdx.x / LANES);
    const long long end = column < count ? min(first + 1ll * steps * ROWS * GAP, length) : 0;
    const long long offset = column + (column / inner * (length - 1) + first) * inner;
    x += offset;

    Vector<In, VECTOR_WIDTH> loaded[ROWS];
    Value totals[VECTOR_WIDTH];
#pragma unroll
    for (Value& total : totals) total = Op::identity();
    long long row = first;
    do {
        const int valid = valid_count(row, end, ROWS * GAP);
        Words<Vector<In, VECTOR_WIDTH>> words[ROWS] = {};
#pragma unroll
        for (int r = 0; r < ROWS; ++r, x += GAP * inner)
            if (r * GAP < valid) words[r] = as_words(*reinterpret_cast<const Vector<In, VECTOR_WIDTH>*>(x));
#pragma unroll
        for (int r = 0; r < ROWS; ++r) loaded[r] = from_bits<Vector<In, VECTOR_WIDTH>>(words[r]);
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            Run run(loaded[0].item[j]);
#pragma unroll
            for (int r = 1; r < ROWS; ++r)
                if (r * GAP < valid) run.add(loaded[r].item[j], r * GAP);
            if (valid) totals[j] = Op::combine(totals[j], run.value(row));
        }
        row += ROWS * GAP;
    } while (!SCANS && row < end);

#pragma unroll
    for (int j = 0; j < VECTOR_WIDTH; ++j) {
        const Value inclusive = warp_scan<Op, LANES>(totals[j]), below = shuffle_up(inclusive, LANES % WARP);
        if (threadIdx.x % GROUP + LANES >= GROUP) of_group[threadIdx.x / GROUP][own_column + j] = inclusive;
        totals[j] = lane_id() >= LANES ? below : Op::identity();
    }
    __syncthreads();

    for (int c = warp_id() * SIDE + lane_id() % SIDE; c < COLUMNS; c += WARPS * SIDE) {
        Value total = Op::identity(), before = Op::identity();
#pragma unroll
        for (int g = 0; g < GROUPS; ++g) total = Op::combine(total, of_group[g][c]);
        const unsigned origin = (strip * (COLUMNS / SIDE) + c / SIDE) * parts;
        if (parts > 1) before = look_back<Op, SIDE>(tile_state, {part, ticket.launch}, total, {}, origin);
        __syncwarp();
        if (lane_id() >= SIDE) continue;
        if (SCANS) {
            Value above = Op::identity();
#pragma unroll
            for (auto& group : of_group) {
                const Value own = group[c];
                group[c] = Op::combine(before, above), above = Op::combine(above, own);
            }
        } else if (part == parts - 1 && 1ll * strip * COLUMNS + c < count) {
            out[1ll * strip * COLUMNS + c] = Op::result(Op::combine(before, total));
        }
    }

#if SCANS
    __syncthreads();
#pragma unroll
    for (int j = 0; j < VECTOR_WIDTH; ++j)
        totals[j] = Op::combine(of_group[threadIdx.x / GROUP][own_column + j], totals[j]);
    const int valid = valid_count(first, end, ROWS);
    out += offset;
#pragma unroll
    for (int r = 0; r < ROWS; ++r, out += inner) {
        Vector<Out, VECTOR_WIDTH> results;
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            const Value next = Op::combine(totals[j], transformed(loaded[r].item[j]));
            results.item[j] = EXCLUSIVE ? totals[j] : next;
            totals[j] = next;
        }
        if (r < valid) store_vector(reinterpret_cast<decltype(&results)>(out), results);
    }
#endif
}
