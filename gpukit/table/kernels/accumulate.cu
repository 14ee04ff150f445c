// Adds deltas to vectors, with a thread for each position and column. The positions are sorted by row, and the first of
// a row's run adds up the whole run and writes once: there are no atomics, which pinned host memory would make slow,
// and a float sum has the same bits every time.
//
// So that a hot key is not left to one thread, positions are cut into stretches. A first launch, with a thread for each
// stretch and column, adds up the part that continues a run from the stretch before.

#include <cuda_fp16.h>

#include "bucket.cuh"

struct Deltas {
    const Element* values;
    const Row* rows;         // the capacity for an absent key
    const unsigned* places;  // null if no row repeats, and they are not sorted
    unsigned n, dim;

    // The end of the run that position p is in.
    __device__ unsigned run_end(unsigned p) const {
        unsigned low = p + 1, high = n;
        if (!places || low == n || rows[low] != rows[p]) return low;
        while (low < high) {
            const unsigned middle = (low + high) / 2;
            if (rows[middle] == rows[p]) low = middle + 1;
            else high = middle;
        }
        return low;
    }

    // From p to the end of its run, or of its stretch.
    __device__ Total add_up(unsigned p, unsigned end, unsigned column) const {
        end = min(end, (p / STRETCH + 1) * STRETCH);
        Total total = 0;
#pragma unroll 4
        for (; p < end; ++p) total += Total(values[size_t(places ? places[p] : p) * dim + column]);
        return total;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
accumulate(Table table, Deltas deltas, Total* parts, bool first_launch) {
    // A position's columns are shared among `blockDim.x` threads.
    const unsigned step = first_launch ? STRETCH : 1, p = (blockIdx.x * blockDim.y + threadIdx.y) * step;
    if (p >= deltas.n || deltas.rows[p] == table.capacity) return;
    const bool continues = deltas.places && p && deltas.rows[p - 1] == deltas.rows[p];
    if (continues != first_launch) return;

    const unsigned end = deltas.run_end(p);
    Element* const vector = reinterpret_cast<Element*>(table.vector(deltas.rows[p]));
    for (unsigned column = threadIdx.x; column < deltas.dim; column += blockDim.x) {
        Total total = deltas.add_up(p, end, column);
        if (first_launch) {
            parts[size_t(p / STRETCH) * deltas.dim + column] = total;
            continue;
        }
#pragma unroll 4
        for (unsigned stretch = p / STRETCH + 1; stretch * STRETCH < end; ++stretch)
            total += parts[size_t(stretch) * deltas.dim + column];
        vector[column] = static_cast<Element>(static_cast<Total>(vector[column]) + total);
    }
}
