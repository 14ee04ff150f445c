// One pass of a one-sweep radix sort (Adinets and Merrill, 2022): every key is read once and written once, and a
// look-back for each digit says where the tile's run of it goes. Bound by the ranking in shared memory for bare
// keys, and by the writes for pairs. Blocks stay for the whole pass, and load their next tile while they write one.
//
// A slot for every tile would take more than 1% of the input, so RING slots are used in turn. Tiles are numbered on
// through the passes of a sort. No tile looks back further than REACH, so tile t may take over the slot of t - RING
// once those within REACH of that one have finished looking. A slot's word holds the parity of its lap, a bit for a
// complete total, and the count. All of it starts at zero.

#include "high_bits_sort.cuh"
#include "sort_tile.cuh"
#include "spans.cuh"

constexpr unsigned REACH = 32;
constexpr int LOOK = 4;  // slots that are read at once
constexpr Position LAP = Position(1) << (8 * sizeof(Position) - 1), COMPLETE = LAP / 2;
static_assert(RING > REACH && (RING & (RING - 1)) == 0);

struct Ring {
    unsigned finished[RING];  // one more than the number of the slot's latest tile to finish looking
    volatile Position slots[RING][RADIX];

    __device__ static Position lap_of(unsigned number) { return number & RING ? 0 : LAP; }

    __device__ void post(unsigned number, Position word) { slots[number % RING][threadIdx.x] = lap_of(number) | word; }

    // A barrier must follow.
    __device__ void wait_for_slot(unsigned number) const {
        const int other = number - RING - REACH + threadIdx.x;
        if (threadIdx.x > 2 * REACH || other < 0) return;
        for (unsigned seen = 0; seen <= other;)
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(finished + other % RING) : "memory");
    }

    // A barrier must precede.
    __device__ void finish(unsigned number) {
        if (threadIdx.x != THREADS - 1) return;
        asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(finished + number % RING), "r"(number + 1) : "memory");
    }

    // Where the keys of this thread's digit end in the `earlier` tiles of the pass.
    __device__ Position look_back(unsigned number, unsigned earlier) const {
        const unsigned furthest = number - min(earlier, REACH);
        Position sum = 0;
        for (unsigned next = number - 1;;) {
            Position words[LOOK];
#pragma unroll
            for (int i = 0; i < LOOK; ++i) words[i] = slots[(next - i) % RING][threadIdx.x];
#pragma unroll
            for (const Position word : words) {
                const Position news = word ^ lap_of(next);
                if (news & LAP) break;
                if (news & COMPLETE) return sum + news - COMPLETE;
                if (next == furthest) break;
                sum += news;
                --next;
            }
        }
    }
};

// This is the sort's launch number `pass`, counting those of the high-bits sort. It sorts the digit at `shift` of keys
// that are sorted from bit `begin` up to there. `totals` counts each digit, and those of the next row are `spacing`
// further on. The last pass of a sort with INDICES widens its payloads into `indices`, and may have no `keys_out`.
extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    sort_pass(const Key* __restrict__ keys, const Payload* __restrict__ payloads, Key* __restrict__ keys_out,
              Payload* __restrict__ payloads_out, long long* __restrict__ indices, int pass, int begin, int shift,
              int end, Key flip, Key last, const unsigned long long* totals, int spacing, Progress* progress,
              Ring* ring, long long length, unsigned rows, const Listing* listing, const Span* of_tile) {
    __shared__ unsigned drawn, numbered;  // the latest ticket, and the tiles of earlier passes
    __shared__ Span drawn_span;
    await_previous_kernel();
    if (HIGH_BITS_SORT && !progress->needs(pass)) return;
    const Spans spans = {length, rows, listing, of_tile, TILE};
    const unsigned tiles = spans.tiles();
    if (threadIdx.x == 0) numbered = progress->passes_before(pass) * tiles;
    const auto draw = [&] {
        if (threadIdx.x != THREADS - 1) return;
        drawn = atomicAdd(progress->tickets + pass, 1);
        if (!FLAT) drawn_span = spans[drawn];
    };
    Tile tile(Digit(shift, end, flip));
    unsigned ticket, index;  // of the tile in the pass, and in its row
    const auto number = [&] { return numbered + ticket; };
    const auto span = [&] { return FLAT ? spans[0] : drawn_span; };
    const auto load = [&] {
        ticket = drawn, index = ticket - span().first_tile;
        tile.load(index, span().length, keys, payloads, last, span().start);
    };

    draw();
    if (__syncthreads_or(FLAT && has_digit() && totals[threadIdx.x] == length)) {  // one digit, so nothing moves
        for (index = blockIdx.x; index < tiles; index += gridDim.x) {
            tile.load(index, length, keys, payloads, last);
            if (keys_out) tile.store_items(tile.keys, keys_out);
            if (INDICES && indices) tile.store_items(tile.payloads, indices);
            else if (PAIRS) tile.store_items(tile.payloads, payloads_out);
        }
        return;
    }
    load();
    while (ticket < tiles) {
        Tile::clear_counters();
        ring->wait_for_slot(number());
        __syncwarp();
        const bool free = BARE && tile.order_is_free(begin);
        const unsigned count = tile.count();
        Position before = 0;
        if (index == 0) {
            before = span().start + sum_below(has_digit() ? totals[1ll * span().number * spacing + threadIdx.x] : 0);
            __syncthreads();
        }
        if (has_digit()) ring->post(number(), index ? count : COMPLETE | (before + count));

        const unsigned first = tile.scan_counters(count);
        // A common digit makes atomic adds take turns, and leaves one warp most of the writing.
        const bool skewed = __syncthreads_or(count > TILE / 16);
        if (free && !skewed) tile.scatter<true>();
        else tile.scatter<false>();

        draw();
        if (has_digit()) {
            if (index) {
                before = ring->look_back(number(), index);
                ring->post(number(), COMPLETE | (before + count));
            }
            shared().shifts[threadIdx.x] = before - first;
            shared().ends[threadIdx.x] = first + count;
        }
        __syncthreads();
        ring->finish(number());

        const int valid = tile.valid;
        load();
        const auto write = [&](auto put) { skewed ? tile.write_evenly(valid, put) : Tile::write_runs(put); };
        if (INDICES && indices) {
            write([=](Position to, int i) {
                if (keys_out) keys_out[to] = shared().keys[i];
                indices[to] = shared().payloads[i];
            });
        } else {
            write([=](Position to, int i) {
                keys_out[to] = shared().keys[i];
                if (PAIRS) payloads_out[to] = shared().payloads[i];
            });
        }
    }
}
