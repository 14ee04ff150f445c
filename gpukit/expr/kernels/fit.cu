// A block fits one expression from start to finish, or gives its gradient, so expressions cannot disturb each
// other and the host is not asked between steps. Its warps share out the tiles of rows; with few rows it is a
// single warp. A pass over the rows gives the loss and the normal equations together.
//
// Dynamic shared memory holds triangles of `entries` doubles, and then the warps' slots unless those are too many:
//
//     the accepted sums | their factors | each warp's fresh sums | each warp's slots
//
// Bound by instruction issue, and in double precision by the instruction cache.

#include "derivatives.cuh"
#include "levenberg_marquardt.cuh"
#include "parameters.cuh"

__device__ __forceinline__ void add_up(double* sum, Real share) {
#pragma unroll
    for (int distance = WARP / 2; distance; distance /= 2) share += __shfl_xor_sync(ALL_LANES, share, distance);
    if (threadIdx.x % WARP == 0) *sum += share;
}

__device__ __forceinline__ Real dot(const Rows& a, const Rows& b) {
    Real sum = 0;
    EACH_ROW(k) sum = fma(a[k], b[k], sum);
    return sum;
}

// Adds a tile to the triangle of levenberg_marquardt.cuh. An absolute error is replaced by the parabola that touches
// it, unless it is below `smallest`. `target` is the tile's y, with the roots of its weights in the next column.
__device__ __forceinline__ void add_tile(double* sums, const Differentiator& expression, int n, Rows errors,
                                         const char* target, Real smallest, bool curvature) {
    const Rows y = load(target);
    Rows scale = load(target + expression.column_bytes);
    Real total = 0;
    EACH_ROW(k) {
        const Real error = scale[k] == 0 ? 0 : errors[k] - y[k];
        if (ABSOLUTE) {
            total = fma(scale[k] * scale[k], fabs(error), total);
            scale[k] *= rsqrt(2 * fmax(fabs(error), smallest));
        }
        errors[k] = error * scale[k];
    }
    add_up(sums + entry(n, n), ABSOLUTE ? total : dot(errors, errors));
#pragma unroll 1
    for (int i = 0; i < n; ++i) {
        Rows tangent = load(expression.slot(i));
        EACH_ROW(k) tangent[k] = defined(tangent[k] * scale[k]);
        add_up(sums + entry(n, i), dot(tangent, errors));
        if (!curvature) continue;
        add_up(sums + entry(i, i), dot(tangent, tangent));
        store(expression.slot(i), tangent);
#pragma unroll 1
        for (int j = 0; j < i; ++j) add_up(sums + entry(i, j), dot(tangent, load(expression.slot(j))));
    }
}

// `data` is from pack.cu, and `line` from loss_line.cu. With `steps` below 0, `out` gets the gradient. Otherwise it
// gets the parameters that were reached from `start`, each multiplied by its `restart` factor if there are any.
extern "C" __global__ void __maxnreg__(REGISTERS)
    fit(const Index* members, Index member_count, const Plan* plans, const Step* all_steps, const Real* constants,
        const Real* data, Index padded_rows, Index rows, int columns, const double* line, const Index* param_starts,
        const Real* start, Index start_stride, const double* restart, int steps, Real* out, Index out_stride,
        bool* converged, int entries, int slots, char* global_slots) {
    extern __shared__ Vector shared[];
    __shared__ Real params[MAX_PARAMS];
    __shared__ Real smallest;

    const int lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);  // so that the compiler knows that lanes agree
    double* const triangles = reinterpret_cast<double*>(shared);
    double* const fresh = triangles + 2 * entries;
    char* const block_slots = GLOBAL_SLOTS ? global_slots + Index(blockIdx.x) * warps * slots * COLUMN_BYTES
                                        : reinterpret_cast<char*>(fresh + warps * entries);
    constexpr Real TINY = sizeof(Real) == 4 ? 1e-30 : 1e-300;

    for (Index member = blockIdx.x; member < member_count; member += gridDim.x) {
        const Index number = members[member];
        const Plan& plan = plans[number];
        const int n = plan.tangents, count = param_starts[number + 1] - param_starts[number];
        const Differentiator expression{all_steps + plan.first_step,
                                        plan.steps,
                                        constants + plan.first_constant,
                                        params,
                                        padded_rows * Index(sizeof(Real)),
                                        block_slots + warp * slots * COLUMN_BYTES + lane * sizeof(Vector),
                                        slots};
        __syncthreads();
        if (threadIdx.x < count) {
            const Real given = params_of(start, start_stride, param_starts, number)[lane];
            params[lane] = restart ? (given == 0 ? 1 : given) * restart[lane] : given;
        }
        if (threadIdx.x == 0) smallest = TINY;
        __syncthreads();

        const int owner = lane < n ? plan.owners[lane] : 0;
        LevenbergMarquardt solver{n, steps, triangles, triangles + entries, lane < n ? params[owner] : 0};
        for (bool again = true; again;) {
            double* const sums = fresh + warp * entries;
#pragma unroll 1
            for (int i = lane; i <= entry(n, n); i += WARP) sums[i] = 0;
            __syncwarp();
            for (Index row = warp * TILE; row < rows; row += warps * TILE) {
                const char* const tile = reinterpret_cast<const char*>(data + row + lane * VECTOR_WIDTH);
                const Rows values = expression.run(tile);
                add_tile(sums, expression, n, values, tile + columns * expression.column_bytes, smallest, steps >= 0);
            }
            __syncthreads();
            again = false;
            if (warp == 0) {
#pragma unroll 1
                for (int w = 1; w < warps; ++w)
#pragma unroll 1
                    for (int i = lane; i <= entry(n, n); i += WARP) fresh[i] += fresh[w * entries + i];
                __syncwarp();
                if (steps >= 0) {
                    again = solver.advance(fresh);
                    if (lane < n) params[owner] = again ? solver.trial : solver.param;
                    // For the mean absolute error, the line's slope is one over the sum of the weights.
                    if (ABSOLUTE && lane == 0 && isfinite(solver.total()))
                        smallest = fmax(SMOOTHING * line[0] * solver.total(), double(TINY));
                }
            }
            again = __syncthreads_or(again);
        }

        if (warp) continue;
        Real* const own = params_of(out, out_stride, param_starts, number);
        if (steps >= 0) {
            if (lane < count) own[lane] = params[lane];
            if (lane == 0) converged[number] = solver.converged;
        } else {
            const bool finite = isfinite(fresh[entry(n, n)]);
            if (lane < count) own[lane] = finite ? 0 * line[0] : NAN;
            __syncwarp();
            if (lane < n && finite) own[owner] = 2 * line[0] * fresh[entry(n, lane)];
        }
    }
}
