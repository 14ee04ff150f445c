// Work is divided by elements, so it is even however long the segments are. A block copies its tile to shared memory
// and finishes the segments that end in it: a lane takes a short one, and a warp a long one. The segment that is
// still open at the tile's end is carried on by a look-back. Offsets are clamped, so wrong ones cannot fault.

#include "look_back.cuh"
#include "operator.cuh"
#include "rows.cuh"
#include "segments.cuh"

constexpr int SHORT = 48;  // beyond this many elements, a warp is quicker than one lane

// One spare element in every 32 spreads segments of equal length over the banks.
__device__ constexpr int padded(int i) { return i + unsigned(i) / WARP; }

struct Tile {
    const In* items;
    long long start;
    int valid;

    __device__ int clamp(long long offset) const { return offset <= start ? 0 : valid_count(start, offset, valid); }

    __device__ Value reduce(int from, int to) const {
        Value total = Op::identity();
#pragma unroll 4
        for (int i = from; i < to; ++i) total = Op::combine(total, Op::lift(items[padded(i)], start + i));
        return total;
    }

    __device__ Value reduce_by_warp(int from, int to) const {
        const int each = (max(to - from, 0) + WARP - 1) / WARP, first = from + lane_id() * each;
        return warp_reduce<Op>(reduce(first, min(first + each, to)));
    }
};

// If `counted` is not null, it holds the number of segments.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    segmented_reduce(const In* x, const Offset* offsets, Out* out, long long n, long long count, long long length,
                     const long long* counted, Word* tile_state) {
    __shared__ In items[padded(TILE)];
    __shared__ long long bounds[2];
    __shared__ Value open_parts[WARPS], first_part;
    const Segments segments = {offsets, counted ? *counted : count, length};
    prefetch(x, n, TILE);
    const Ticket ticket = draw_ticket<Value>(tile_state);
    const long long start = 1ll * ticket.tile * TILE;
    const Tile tile = {items, start, valid_count(start, n, TILE)};

    Vector<In, VECTOR_WIDTH> rows[ROWS];
    load_rows(rows, x + start + warp_id() * WARP_TILE, valid_count(warp_id() * WARP_TILE, tile.valid, WARP_TILE));
    if (warp_id() < 2) {
        const unsigned edge = ticket.tile + warp_id();
        const long long ended = !edge ? 0 : edge == gridDim.x ? segments.count : segments.ended_by(1ll * edge * TILE);
        if (lane_id() == 0) bounds[warp_id()] = ended;
    }
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j)
            items[padded(warp_id() * WARP_TILE + (r * WARP + lane_id()) * VECTOR_WIDTH + j)] = rows[r].item[j];
    __syncthreads();
    const long long first = bounds[0], open = bounds[1];

    const int open_from = open < segments.count ? tile.clamp(segments.offset(open)) : tile.valid;
    const Value part =
        tile.reduce_by_warp(max(open_from, warp_id() * WARP_TILE), min(tile.valid, (warp_id() + 1) * WARP_TILE));
    if (lane_id() == 0) open_parts[warp_id()] = part;

    // Neighbouring segments go to different warps, so that a few long ones keep them all busy.
    for (long long batch = first + warp_id(); batch < open; batch += THREADS) {
        const long long segment = batch + lane_id() * WARPS;
        const int from = segment < open ? tile.clamp(segments.offset(segment)) : 0;
        const int to = segment < open ? tile.clamp(segments.offset(segment + 1)) : 0;
        Value total = tile.reduce(from, to - from > SHORT ? from : to);
        for (unsigned waiting = __ballot_sync(ALL_LANES, to - from > SHORT); waiting; waiting &= waiting - 1) {
            const int lane = __ffs(waiting) - 1;
            const Value found = tile.reduce_by_warp(shuffle(from, lane), shuffle(to, lane));
            if (lane_id() == lane) total = found;
        }
        if (segment == first) first_part = total;
        else if (segment < open) out[segment] = Op::result(total);
    }
    __syncthreads();

    if (warp_id() > 0) return;
    const Value total = warp_reduce<Op>(lane_id() < WARPS ? open_parts[lane_id()] : Op::identity());
    const Restart restart = {first < open, first < open && EVEN && first * length == start};
    const Value before = look_back<Op>(tile_state, ticket, total, restart);
    if (lane_id() == 0 && first < open) out[first] = Op::result(Op::combine(before, first_part));
}
