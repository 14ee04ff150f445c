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

// Calls visit(k) for each of this lane's rows that exists. Most tiles lack less than a warp of rows, and need
// only one test.
template <class Visit> __device__ __forceinline__ void each_existing_row(Extent extent, Visit visit) {
    if (extent.tile > TILE - WARP) {
        EACH_ROW(k) if (k < ROWS - 1 || k * WARP < extent.lane) visit(k);
    } else {
        const int lane = here(extent.lane);
        EACH_ROW(k) if (k * WARP < lane) visit(k);
    }
}

struct Matrix {
    Real* next;

    __device__ __forceinline__ void begin_tile(const Destination& to, const Segment& segment, Index row) {
        next = to.out + segment.expression * to.rows + row;
    }

    __device__ __forceinline__ void add(const Destination& to, const Rows& values, Extent extent) {
        each_existing_row(extent, [&](int k) { next[k * WARP] = values[k]; });
        next += to.rows;
    }

    __device__ __forceinline__ void end_tile(const Segment&) {}
    __device__ __forceinline__ void finish(const Destination&, const Segment&, Index) {}
};

// Each lane leaves its share of each expression's sum in shared memory. At the end of the tile, lane i adds up
// those of expression i, which is cheaper than five shuffles an expression. Every sum is taken in a fixed order,
// so a loss has the same bits on every run.
struct MeanError {
    // The padding puts the vectors that a quarter of a warp reads together into different banks.
    using Shares = Vector[MAX_EXPRESSIONS][WARP / VECTOR_WIDTH + 1];

    Shares& shares;
    const char* target;  // y, and then the weights
    double total = 0;
    Real* next;

    __device__ __forceinline__ void begin_tile(const Destination&, const Segment&, Index) {
        next = reinterpret_cast<Real*>(shares) + threadIdx.x % WARP;
    }

    __device__ __forceinline__ void add(const Destination&, const Rows& values, Extent extent) {
        const Rows y = load(target), weights = load(target + WEIGHTED * COLUMN_BYTES);
        Real sum = 0;
        each_existing_row(extent, [&](int k) {
            const Real error = values[k] - y[k], weight = WEIGHTED ? weights[k] : 1;
            if (weight != 0) sum = ABSOLUTE ? fma(weight, fabs(error), sum) : fma(weight * error, error, sum);
        });
        *next = sum;
        next += WARP + VECTOR_WIDTH;
    }

    __device__ __forceinline__ void end_tile(const Segment& segment) {
        const int lane = threadIdx.x % WARP;
        __syncwarp();
        if (lane >= segment.expressions) return;
        Vector sums = shares[lane][0];
#pragma unroll
        for (int p = 1; p < WARP / VECTOR_WIDTH; ++p) {
            const Vector vector = shares[lane][p];
#pragma unroll
            for (int i = 0; i < VECTOR_WIDTH; ++i) sums.value[i] += vector.value[i];
        }
#pragma unroll
        for (int i = 1; i < VECTOR_WIDTH; ++i) sums.value[0] += sums.value[i];
        total += sums.value[0];
    }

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
