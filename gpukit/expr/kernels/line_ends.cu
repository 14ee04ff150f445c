// Lists the zero bytes that end the lines of a text. A block takes a piece of PIECE_LINES lines, and each thread a
// stretch of its bytes, which it reads twice: to count its zeros, and then to list them. Bound by the latency of L1.

#include "warp.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
line_ends(const unsigned char* __restrict__ text, const long long* piece_starts, long long* __restrict__ ends) {
    __shared__ unsigned warp_counts[WARPS];
    const long long first = piece_starts[blockIdx.x], stop = piece_starts[blockIdx.x + 1];
    const long long stretch = (stop - first + THREADS - 1) / THREADS;
    const long long begin = first + threadIdx.x * stretch, end = min(begin + stretch, stop);

    unsigned count = 0;
    for (long long i = begin; i < end; ++i) count += !text[i];
    const unsigned through = warp_scan<Sum<unsigned>>(count);
    if (lane_id() == WARP - 1) warp_counts[warp_id()] = through;
    __syncthreads();

    long long line = 1ll * blockIdx.x * PIECE_LINES + through - count;
    for (int warp = 0; warp < warp_id(); ++warp) line += warp_counts[warp];
    for (long long i = begin; i < end; ++i)
        if (!text[i]) ends[line++] = i;
}
