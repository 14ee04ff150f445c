// Adds deltas to vectors, with a thread for each position and column. The positions are sorted by row, and the first of
// a row's run adds up the whole run and writes once: there are no atomics, which pinned host memory would make slow,
// and a float sum has the same bits every time.
//
// So that a hot key is not left to one thread, positions are cut into segments. A first launch, with a thread for each
// segment and column, adds up the part that continues a run from the segment before.

#include "bucket.cuh"
#include "runs.cuh"

struct Deltas {
    const Element* values;
    const Row* rows;              // `table.rows` for an absent key
    const unsigned* key_indices;  // null if no row repeats, and they are not sorted
    unsigned n, dim;

    // The end of the run that position p is in.
    __device__ unsigned run_end(unsigned p) const {
        return p + (key_indices ? run_length(rows + p, 1, n - p) : 1);
    }

    // From p to the end of its run, or of its segment.
    __device__ Total add_up(unsigned p, unsigned end, unsigned column) const {
        end = min(end, (p / SEGMENT + 1) * SEGMENT);
        Total total = 0;
#pragma unroll 4
        for (; p < end; ++p) total += Total(values[size_t(key_indices ? key_indices[p] : p) * dim + column]);
        return total;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
accumulate(Table table, Deltas deltas, Total* parts, bool first_launch) {
    // A position's columns are shared among `blockDim.x` threads.
    const unsigned step = first_launch ? SEGMENT : 1, p = (blockIdx.x * blockDim.y + threadIdx.y) * step;
    if (p >= deltas.n || deltas.rows[p] == table.rows) return;
    const bool continues = deltas.key_indices && p && deltas.rows[p - 1] == deltas.rows[p];
    if (continues != first_launch) return;

    const unsigned end = deltas.run_end(p);
    Element* const vector = reinterpret_cast<Element*>(table.vector(deltas.rows[p]));
    for (unsigned column = threadIdx.x; column < deltas.dim; column += blockDim.x) {
        Total total = deltas.add_up(p, end, column);
        if (first_launch) {
            parts[size_t(p / SEGMENT) * deltas.dim + column] = total;
            continue;
        }
#pragma unroll 4
        for (unsigned segment = p / SEGMENT + 1; segment * SEGMENT < end; ++segment)
            total += parts[size_t(segment) * deltas.dim + column];
        vector[column] = static_cast<Element>(static_cast<Total>(vector[column]) + total);
    }
}
