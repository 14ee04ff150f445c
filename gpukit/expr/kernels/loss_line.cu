// The slope and intercept of losses.line, without a trip to the host. Blocks sum over the rows in a fixed order, and
// the last to finish adds their sums up. A negative weight makes the line NaN.

#include "nodes.cuh"

// Weight, and the weighted mean of y and sum of squares about it. Joining these loses nothing to cancellation.
struct Moments {
    double weight, mean, spread, logs;

    __device__ void join(const Moments& other) {
        if (other.weight == 0) return;
        const double gap = other.mean - mean, share = other.weight / (weight + other.weight);
        spread += other.spread + gap * weight * gap * share;
        mean += gap * share;
        weight += other.weight;
        logs += other.logs;
    }
};
static_assert(sizeof(Moments) == MOMENTS_BYTES);

__device__ Moments join_block(Moments own) {
    __shared__ Moments all[BLOCK];
    __syncthreads();
    all[threadIdx.x] = own;
    for (int half = BLOCK / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) all[threadIdx.x].join(all[threadIdx.x + half]);
    }
    __syncthreads();
    return all[0];
}

// `arrivals` starts at zero. There are at most BLOCK blocks.
extern "C" __global__ void loss_line(const Real* y, Index y_stride, const Real* weights, Index weight_stride,
                                     Index rows, int kind, Moments* partials, unsigned* arrivals, double* line) {
    Moments own = {};
    for (Index row = Index(blockIdx.x) * BLOCK + threadIdx.x; row < rows; row += Index(gridDim.x) * BLOCK) {
        const double weight = weights ? weights[row * weight_stride] : 1;
        const double logs = kind == KIND_GAUSSIAN ? log(6.283185307179586 / weight) : 0;
        own.join({weight < 0 ? NAN : weight, y[row * y_stride], 0, logs});
    }
    own = join_block(own);
    bool last = false;
    if (threadIdx.x == 0) {
        partials[blockIdx.x] = own;
        __threadfence();  // the sums before the arrival, and the last block's reads after its own
        last = atomicAdd(arrivals, 1) == gridDim.x - 1;
        __threadfence();
    }
    if (!__syncthreads_or(last)) return;
    const Moments all = join_block(threadIdx.x < gridDim.x ? partials[threadIdx.x] : Moments{});
    if (threadIdx.x) return;
    const double slope = kind == KIND_R2 ? -1 / all.spread : kind == KIND_GAUSSIAN ? 0.5 : 1 / all.weight;
    line[0] = all.weight > 0 ? slope : NAN;
    line[1] = kind == KIND_R2 ? 1 : 0.5 * all.logs;
}
