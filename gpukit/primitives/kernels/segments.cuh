// Where the segments of a scan or a reduction begin. With EVEN they are rows of one `length`, and no offsets are read.

#pragma once
#include "warp.cuh"

struct Segments {
    const Offset* offsets;
    long long count, length;

    __device__ long long offset(long long i) const { return EVEN ? i * length : offsets[i]; }

    // For one warp: how many segments end at or before `position`.
    __device__ long long ended_by(long long position) const {
        if (EVEN) return position / length;
        long long low = 0;
        for (long long left = count; left > 0;) {
            const long long step = (left + WARP - 1) / WARP, probe = (lane_id() + 1) * step;
            const bool ended = probe <= left && offset(low + probe) <= position;
            const long long passed = __popc(__ballot_sync(ALL_LANES, ended)) * step;
            low += passed;
            left = min(step - 1, left - passed);
        }
        return low;
    }
};
