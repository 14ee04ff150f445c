// A reduction in one launch. Each warp reduces `steps` consecutive warp tiles, each block leaves its total in the tile
// state, and the block that ends last reduces those. The shape of the tree depends only on n. Bound by memory.

#include "tile_state.cuh"
#include "operator.cuh"
#include "rows.cuh"

template <bool WHOLE>
__device__ Value reduce_warp_tile(Value total, const In* x, long long start, int valid) {
    Vector<In, VECTOR_WIDTH> rows[ROWS];
    load_rows(rows, x + start, WHOLE ? WARP_TILE : valid);
#pragma unroll
    for (int r = 0; r < ROWS; ++r) {
        Value own = Op::identity();
#pragma unroll
        for (int j = 0; j < VECTOR_WIDTH; ++j) {
            const int i = place(r, j);
            const Value item = Op::lift(rows[r].item[j], start + i);
            if (WHOLE || i < valid) own = j ? Op::combine(own, item) : item;
        }
        total = Op::combine(total, COMMUTES ? own : warp_reduce<Op>(own));
    }
    return total;
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
    reduce(const In* x, Out* out, long long n, int steps, Word* tile_state) {
    long long start = (1ll * blockIdx.x * WARPS + warp_id()) * steps * WARP_TILE;
    Value total = Op::identity();
    for (; steps && start + WARP_TILE <= n; --steps, start += WARP_TILE)
        total = reduce_warp_tile<true>(total, x, start, 0);
    if (steps && start < n) total = reduce_warp_tile<false>(total, x, start, n - start);
    total = block_reduce(COMMUTES ? warp_reduce<Op>(total) : total);

    if (gridDim.x > 1) {
        bool last = false;
        if (threadIdx.x == 0) {
            write_slot(tile_state, blockIdx.x, total, 0);  // no launch has this tag
            __threadfence();
            last = atomicInc(reinterpret_cast<unsigned*>(tile_state + 1), gridDim.x - 1) == gridDim.x - 1;  // back to 0
            if (last) __threadfence();
        }
        if (!__syncthreads_or(last)) return;

        constexpr int BATCH = 8;
        const int each = (gridDim.x + THREADS * BATCH - 1) / (THREADS * BATCH) * BATCH;
        total = Op::identity();
        for (int first = threadIdx.x * each; first < (threadIdx.x + 1) * each; first += BATCH) {
            Value totals[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; ++i) {
                totals[i] = Op::identity();
                if (first + i < gridDim.x) read_slot(tile_state, first + i, totals[i]);
            }
#pragma unroll
            for (const Value next : totals) total = Op::combine(total, next);
        }
        total = block_reduce(warp_reduce<Op>(total));
    }
    if (threadIdx.x == 0) *out = Op::result(total);
}
