// Blocks stride through the input and count in shared memory, then add their counts to `out`. With COPIES = 32 each
// lane has its own bank, so no data can cause a conflict. With COPIES = 0 the bins do not fit, and are counted in
// `out` itself. Bound by memory, for even bins.

#include "halves.cuh"
#include "tile_state.cuh"
#include "rows.cuh"

using Step = Wide<Stored>;

// Bytes are counted by value, and the 256 values are put in their bins at the end.
constexpr bool BY_VALUE = sizeof(In) == 1;

// Bin i holds edge(i) <= x < edge(i + 1); the last also holds its upper edge. The bin of anything else is `count`.
struct Bins {
    int count;
    const Stored* edges;
    Step first, last, step;

    // Even edges are rounded twice, as by numpy.linspace: the kernel is compiled without fused multiply-adds.
    __device__ Edge edge(int i) const { return !EVEN ? widen(edges[i]) : i == count ? last : Step(i) * step + first; }
};

// Bisects, from a guess that the bin is at least `low` and below `high`.
__device__ __noinline__ int search(Bins bins, Edge x, int low, int high) {
    if (!(x >= bins.edge(0) && x <= bins.edge(bins.count))) return bins.count;
    if (x < bins.edge(low)) low = 0;
    if (x >= bins.edge(high)) high = bins.count;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (x >= bins.edge(middle)) low = middle;
        else high = middle;
    }
    return low;
}

__device__ inline int round_down(float x) { return __float2int_rd(x); }
__device__ inline int round_down(double x) { return __double2int_rd(x); }

// Arithmetic finds the even bin of a value that is more than `margin` of a bin from any edge.
__device__ inline int find(Bins bins, Edge x, Edge scale, Edge margin) {
#if EVEN
    const Edge position = (x - Edge(bins.first)) * scale;
    const int low = round_down(position - margin), high = round_down(position + margin);
    if (low == high && position == position) return min(unsigned(low), unsigned(bins.count));
    const int from = max(min(low, bins.count - 1), 0);
    return search(bins, x, from, min(from + 2, bins.count));
#else
    return search(bins, x, 0, bins.count);
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    histogram(const In* x, long long n, unsigned long long* out, int count, const Stored* edges, Step first,
              Step last, Step step, Edge scale, Edge margin, Word* tile_state) {
    const auto bin_of = [=](In value) { return find({count, edges, first, last, step}, widen(value), scale, margin); };
#if COPIES
    extern __shared__ unsigned counters[];
    const int slots = BY_VALUE ? 256 : count + 1;
    for (int i = threadIdx.x; i < slots * COPIES; i += THREADS) counters[i] = 0;

    // The first block to start clears `out`, so that no other launch is needed.
    const Ticket ticket = draw_ticket<int>(tile_state);
    if (ticket.tile == 0) {
        for (int i = threadIdx.x; i < count; i += THREADS) out[i] = 0;
        __syncthreads();
        if (threadIdx.x == 0) __threadfence(), write_slot(tile_state, 0, 0, ticket.complete());
    }

    unsigned* const own = counters + lane_id() % COPIES;
    for_each<ROWS>(x, n, [&](In value) {
        atomicAdd(own + (BY_VALUE ? from_bits<unsigned char>(value) : bin_of(value)) * COPIES, 1);
    });

    if (threadIdx.x == 0) {
        for (int nothing; read_slot(tile_state, 0, nothing) != ticket.complete();) {}
        __threadfence();
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < slots; slot += THREADS) {
        unsigned sum = 0;
#pragma unroll
        for (int copy = 0; copy < COPIES; ++copy) sum += counters[slot * COPIES + (copy + slot) % COPIES];
        const int bin = BY_VALUE ? bin_of(from_bits<In>(slot)) : slot;
        if (sum && bin < count) atomicAdd(out + bin, sum);
    }
#else
    for_each<ROWS>(x, n, [&](In value) {
        if (const int bin = bin_of(value); bin < count) atomicAdd(out + bin, 1);
    });
#endif
}
