// A scan in one pass. A block holds a tile in registers, a warp tile of ROWS rows for each warp, and learns what
// precedes it by a look-back. It reads all of its tile before it writes any, so `out` may be `x`. Bound by memory.
//
// The very first warp tile is `misalignment` elements short, less than a vector, so that the others' stores are
// aligned.

#include "look_back.cuh"
#include "operator.cuh"
#include "rows.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    scan(const In* x, Out* out, long long n, int misalignment, Word* tile_state) {
    prefetch(x, n, TILE);
    const Ticket ticket = draw_ticket<Value>(tile_state);
    const long long nominal = 1ll * ticket.tile * TILE + warp_id() * WARP_TILE;
    const long long start = nominal ? nominal - misalignment : 0;
    const int valid = valid_count(start, n, nominal ? WARP_TILE : WARP_TILE - misalignment);
    Vector<In, VECTOR_WIDTH> loaded[ROWS];
    load_rows(loaded, x + start, valid);

    Vector<Value, VECTOR_WIDTH> rows[ROWS];
    Value total = Op::identity();
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        Value own;
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            rows[r].item[j] = transformed(loaded[r].item[j]);
            if (r == ROWS - 1 && place(r, j) >= valid) rows[r].item[j] = Op::identity();
            own = j ? Op::combine(own, rows[r].item[j]) : rows[r].item[j];
        }
        const Value inclusive = warp_scan<Op>(own);
        Value running = Op::combine(total, exclusive<Op>(inclusive));
        total = Op::combine(total, shuffle(inclusive, WARP - 1));
#pragma unroll
        for (Value& item : rows[r].item) {
            const Value next = Op::combine(running, item);
            item = EXCLUSIVE ? running : next;
            running = next;
        }
    }

    const Value before = warp_prefix<Op>(tile_state, ticket, total);
    Vector<Out, VECTOR_WIDTH> results[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) results[r].item[j] = Op::combine(before, rows[r].item[j]);
    store_rows(results, out + start, valid);
}
