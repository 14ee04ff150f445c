// The scan of scan.cu, which starts again at each head: the first element of a segment. Only the elements before a
// tile's first head need the look-back, so tiles that hold whole rows never wait. Bound by memory.

#include "look_back.cuh"
#include "operator.cuh"
#include "rows.cuh"
#include "segments.cuh"

// Gives the heads in this lane's vector of each row in turn, as a bit for each element.
struct Heads {
#if EVEN
    // Rows that are longer than this all look alike from within a warp tile.
    int period, distance, step;
    unsigned pattern = 0;

    __device__ Heads(Segments rows, long long start) : period(min(rows.length, 2ll * WARP_TILE)) {
        const int first = min(rows.length - 1 - (start + rows.length - 1) % rows.length, 1ll * WARP_TILE);
        distance = period - 1 - unsigned(place(0, 0) + period - 1 - first) % period;
        step = unsigned(WARP * VECTOR_WIDTH) % period;
        for (int j = 0; j < VECTOR_WIDTH; j += period) pattern |= 1u << j;
    }

    __device__ unsigned next(int) {
        const unsigned heads = pattern << min(distance, VECTOR_WIDTH);
        distance += distance < step ? period - step : -step;
        return heads;
    }
#else
    unsigned* bits;

    __device__ Heads(Segments segments, long long start) {
        __shared__ unsigned of_warp[WARPS][WARP_TILE / WARP];
        bits = of_warp[warp_id()];
        for (int i = lane_id(); i < WARP_TILE / WARP; i += WARP) bits[i] = 0;
        __syncwarp();
        for (long long i = segments.ended_by(start - 1) + lane_id();; i += WARP) {
            const long long offset = i <= segments.count ? segments.offset(i) : start + WARP_TILE;
            const bool beyond = offset >= start + WARP_TILE;
            if (offset >= start && !beyond) atomicOr(bits + (offset - start) / WARP, 1u << (offset - start) % WARP);
            if (__any_sync(ALL_LANES, beyond)) break;
        }
        __syncwarp();
    }

    __device__ unsigned next(int r) { return bits[place(r, 0) / WARP] >> place(r, 0) % WARP; }
#endif
};

// Takes each lane's total since its last head, and returns what the segment that is open at the lane holds before it.
// `carry` is the same for the whole warp, and is moved on past it.
__device__ inline Value scan_lanes(Value own, unsigned lanes_with_heads, Value& carry) {
    const unsigned up_to_here = lanes_with_heads & ((2u << lane_id()) - 1);
    Value inclusive = warp_scan<Op>(own, WARP - 1 - __clz(up_to_here | 1));
    if (!up_to_here) inclusive = Op::combine(carry, inclusive);
    const Value below = shuffle_up(inclusive, 1), before = lane_id() ? below : carry;
    carry = shuffle(inclusive, WARP - 1);
    return before;
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    segmented_scan(const In* x, const Offset* offsets, Out* out, long long n, long long count, long long length,
                   Word* tile_state) {
    __shared__ Value of_warp[WARPS];
    __shared__ bool has_head[WARPS];
    prefetch(x, n, TILE);
    const Ticket ticket = draw_ticket<Value>(tile_state);
    const long long start = 1ll * ticket.tile * TILE + warp_id() * WARP_TILE;
    const int valid = valid_count(start, n, WARP_TILE);
    Vector<In, VECTOR_WIDTH> loaded[ROWS];
    load_rows(loaded, x + start, valid);

    Heads source({offsets, count, length}, start);
    Vector<Value, VECTOR_WIDTH> rows[ROWS];
    Value total = Op::identity();
    int first_head = WARP_TILE;
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        const unsigned heads = source.next(r) & ((1u << VECTOR_WIDTH) - 1);
        if (heads) first_head = min(first_head, place(r, __ffs(heads) - 1));
        Value own;
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            const Value item = rows[r].item[j] = transformed(loaded[r].item[j]);
            own = j == 0 || heads >> j & 1 ? item : Op::combine(own, item);
        }
        Value running = scan_lanes(own, __ballot_sync(ALL_LANES, heads), total);
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            if (heads >> j & 1) running = Op::identity();
            const Value next = Op::combine(running, rows[r].item[j]);
            rows[r].item[j] = EXCLUSIVE ? running : next;
            running = next;
        }
    }
#pragma unroll
    for (int mask = 1; mask < WARP; mask *= 2) first_head = min(first_head, shuffle_xor(first_head, mask));

    if (lane_id() == 0) of_warp[warp_id()] = total, has_head[warp_id()] = first_head < WARP_TILE;
    __syncthreads();
    if (warp_id() == 0) {
        const unsigned heads = __ballot_sync(ALL_LANES, lane_id() < WARPS && has_head[lane_id()]);
        total = Op::identity();
        Value before = scan_lanes(lane_id() < WARPS ? of_warp[lane_id()] : Op::identity(), heads, total);
        const Value carried = look_back<Op>(tile_state, ticket, total, {heads != 0, first_head == 0});
        if (!(heads & lower_lanes())) before = Op::combine(carried, before);
        if (lane_id() < WARPS) of_warp[lane_id()] = before;
    }
    __syncthreads();

    const Value before = of_warp[warp_id()];
    Vector<Out, VECTOR_WIDTH> results[ROWS];
#pragma unroll
    for (int r = 0; r < ROWS; ++r)
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j)
            results[r].item[j] = place(r, j) < first_head ? Op::combine(before, rows[r].item[j]) : rows[r].item[j];
    store_rows(results, out + start, valid);
}
