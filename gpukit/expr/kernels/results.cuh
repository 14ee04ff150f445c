// What becomes of an expression's values: they are stored, or reduced to a loss.
#pragma once

#include "staging.cuh"

struct Destination {
    Real* out;
    Real* partials;      // [slice][expression]
    unsigned* arrivals;  // for each segment, how many slices have finished; starts at zero
    Index expressions, rows;
    int slice, slices;
};

struct Matrix {
    Real* next;

    __device__ __forceinline__ void begin_tile(const Destination& to, const Segment& segment, Index row) {
        next = to.out + segment.expression * to.rows + row;
    }

    // This lane has a row k when k * WARP < count.
    __device__ __forceinline__ void add(const Destination& to, const Rows& values, const char*, int count) {
        EACH_ROW(k) if (k * WARP < count) next[k * WARP] = values[k];
        next += to.rows;
    }

    __device__ __forceinline__ void end_tile() {}
    __device__ __forceinline__ void finish(const Destination&, const Segment&, Index) {}
};

// Lane i keeps the total of the segment's expression i. Every sum is taken in a fixed order, so a loss has the
// same bits on every run.
struct SquaredError {
    double total = 0;
    Real of_tile;
    int expression;

    __device__ __forceinline__ void begin_tile(const Destination&, const Segment&, Index) {
        expression = 0;
        of_tile = 0;
    }

    __device__ __forceinline__ void add(const Destination&, const Rows& values, const char* target, int count) {
        const Rows y = load(target);
        Real sum = 0;
        EACH_ROW(k) {
            const Real error = values[k] - y[k];
            if (k * WARP < count) sum = fma(error, error, sum);
        }
#pragma unroll
        for (int distance = WARP / 2; distance; distance /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, distance);
        if (threadIdx.x % WARP == expression++) of_tile = sum;
    }

    __device__ __forceinline__ void end_tile() { total += of_tile; }

    __device__ __forceinline__ void finish(const Destination& to, const Segment& segment, Index number) {
        const int lane = threadIdx.x % WARP;
        const Index own = segment.expression + lane;
        double mean = total / to.rows;
        if (to.slices > 1) {
            if (lane < segment.expressions) to.partials[to.slice * to.expressions + own] = mean;
            // The last warp to arrive adds up. The fences put every warp's partials before its arrival, and
            // the last one's reads after its own.
            __threadfence();
            __syncwarp();
            const unsigned before = lane == 0 ? atomicAdd(to.arrivals + number, 1) : 0;
            if (__shfl_sync(ALL_LANES, before, 0) != to.slices - 1) return;
            __threadfence();
            mean = 0;
            if (lane < segment.expressions) {
#pragma unroll 8
                for (int s = 0; s < to.slices; ++s) mean += __ldcg(to.partials + s * to.expressions + own);
            }
        }
        if (lane < segment.expressions) to.out[own] = mean;
    }
};
