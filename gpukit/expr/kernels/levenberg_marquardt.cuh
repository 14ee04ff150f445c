// Levenberg-Marquardt for one expression, as fitting/reference.py specifies it. One warp runs it, in double
// precision, and lane i looks after the parameter of tangent i.
//
// The sums over the rows come as the lower triangle of a matrix: n rows of curvature, and then a row with the slope
// and, last, the total of the errors.
#pragma once

#include "rows.cuh"

__device__ __forceinline__ int entry(int row, int column) { return row * (row + 1) / 2 + column; }

struct LevenbergMarquardt {
    enum Phase { STARTING, RESCALING, STEPPING };

    int n, steps_left;
    double* sums;     // at `param`
    double* factors;  // scratch of the same size
    Real param, trial = param;
    Phase phase = STARTING;
    int retreats = 0;
    bool converged = false;
    double radius, damping = 0, promise, length;

    __device__ __forceinline__ double total() const { return sums[entry(n, n)]; }

    __device__ __forceinline__ double sum_lanes(double own) const {
        double sum = 0;
#pragma unroll 1
        for (int i = 0; i < n; ++i) sum += __shfl_sync(ALL_LANES, own, i);
        return sum;
    }

    // Takes the sums at `trial`, and sets the next trial. False when there is none, and `param` is the answer.
    __device__ __forceinline__ bool advance(const double* fresh) {
        const int lane = threadIdx.x;
        const double fresh_total = fresh[entry(n, n)];
        bool accepted = true;
        if (phase == STEPPING) {
            const double gained = total() - fresh_total;
            if (!(gained >= POOR_GAIN * promise)) radius = SHRINK * length;
            else if (gained > GOOD_GAIN * promise) radius = fmax(radius, GROW * length);
            accepted = gained > 0;
        }
        __syncwarp();
        if (accepted) {
            param = trial;
#pragma unroll 1
            for (int i = lane; i <= entry(n, n); i += WARP) sums[i] = fresh[i];
            __syncwarp();
        }
        if (phase == STARTING) {
            if (fresh_total == INFINITY && n && steps_left && retreats++ < RETREATS) {
                trial *= Real(RETREAT);
                return true;
            }
            if (!isfinite(fresh_total)) return false;
            radius = sqrt(sum_lanes(double(param) * param));
            if (radius == 0) radius = 1;
            phase = RESCALING;
            if (ABSOLUTE) return true;  // the same point again, now that the errors' size is known
        }
        phase = STEPPING;
        trial = param + step();
        if (!(promise > TOLERANCE * total()) || !__any_sync(ALL_LANES, trial != param)) {
            converged = isfinite(promise);
            return false;
        }
        return steps_left-- > 0;
    }

    // This lane's part of the best step within the radius. The damping is found by Newton's method.
    __device__ __forceinline__ double step() {
        const int lane = threadIdx.x, row = entry(lane, 0);
        const double diagonal = lane < n ? sums[row + lane] : 0, given = lane < n ? sums[entry(n, lane)] : 0;
        const bool free = diagonal > 0 && isfinite(diagonal) && isfinite(given);
        const unsigned all_free = __ballot_sync(ALL_LANES, free);
        const double slope = free ? given : 0;
        for (int trials = 1;; ++trials) {
#pragma unroll 1
            for (int j = 0; j < lane && lane < n; ++j) factors[row + j] = free && all_free >> j & 1 ? sums[row + j] : 0;
            __syncwarp();

            // Elimination, which leaves L D in `factors`. No pivot can be below what was added, but for rounding.
            const double added = free ? RIDGE * diagonal + damping : 1;
            double pivot = free ? diagonal + added : 1, reciprocal = 0, h = -slope;
#pragma unroll 1
            for (int k = 0; k < n; ++k) {
                const double r = 1 / __shfl_sync(ALL_LANES, fmax(pivot, added), k), h_k = __shfl_sync(ALL_LANES, h, k);
                if (lane == k) reciprocal = r;
                if (lane > k && lane < n) {
                    const double l = factors[row + k] * r;
                    pivot -= l * factors[row + k];
                    h -= l * h_k;
#pragma unroll 1
                    for (int j = k + 1; j < lane; ++j) factors[row + j] -= l * factors[entry(j, k)];
                }
                __syncwarp();
            }
#pragma unroll 1
            for (int k = n - 1; k > 0; --k) {
                const double h_k = __shfl_sync(ALL_LANES, h * reciprocal, k);
                if (lane < k) h -= factors[entry(k, lane)] * h_k;
            }
            h *= reciprocal;

            const double squared = sum_lanes(h * h);
            length = sqrt(squared);
            const double excess = length - radius;
            if (!(excess > SLACK * radius || (damping > 0 && excess < -SLACK * radius)) || trials == DAMPING_TRIALS) {
                promise = sum_lanes(h * (added * h - slope));
                return h;
            }
            // h times the inverse times h, by a forward substitution.
            double rate = 0;
#pragma unroll 1
            for (int k = 0; k < n; ++k) {
                const double scaled = __shfl_sync(ALL_LANES, h * reciprocal, k);
                rate += scaled * __shfl_sync(ALL_LANES, h, k);
                if (lane > k && lane < n) h -= factors[row + k] * scaled;
            }
            damping = fmax(damping + excess * squared / (radius * rate), 0.0);
            __syncwarp();
        }
    }
};
