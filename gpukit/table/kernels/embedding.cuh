// What the kernels of an embedding layer share. torch/rows.py has the same layout for the host.
//
// A row holds DIM Elements, and from STATE_OFFSET on DIM floats for each state of the optimiser. LANES neighbouring
// threads share a row: it is cut into pieces of WIDTH columns, and lane l takes pieces l, l + LANES and so on.

#pragma once
#include "bucket.cuh"

constexpr int PIECES = (DIM / WIDTH + LANES - 1) / LANES;  // of each lane

// Bag b is the ids from offsets[b] to the next offset, or to `n`. Without offsets, each bag has `size` of them.
struct Bags {
    const long long* offsets;
    const Element* weights;  // or null
    unsigned n, count, size;
    bool mean;

    __device__ long long begin(unsigned b) const { return b == count ? n : offsets ? offsets[b] : 1ll * b * size; }
};

// `table.rows` stands for an absent id, and the rows after it are those of `spare`, for ids that the table lacks.
__device__ inline char* row_at(const Table& table, char* spare, Row row) {
    return row < table.rows ? table.vector(row) : spare + (row - table.rows - 1) * table.vector_bytes;
}

__device__ inline size_t group_id() { return (size_t(blockIdx.x) * THREADS + threadIdx.x) / LANES; }

template <class T>
struct alignas(sizeof(T) * WIDTH) Columns {
    T column[WIDTH];
};

// A lane's columns of one vector.
struct Fragment {
    float values[PIECES * WIDTH] = {};

    template <class Visit>
    __device__ static void for_each_piece(Visit visit) {
#pragma unroll
        for (int k = 0; k < PIECES; ++k)
            if (const int piece = k * LANES + threadIdx.x % LANES; piece < DIM / WIDTH) visit(k * WIDTH, piece);
    }

    template <class T>
    __device__ static Fragment load(const T* vector) {
        Fragment loaded;
        for_each_piece([&](int first, int piece) {
            const Columns<T> columns = reinterpret_cast<const Columns<T>*>(vector)[piece];
            for (int c = 0; c < WIDTH; ++c) loaded.values[first + c] = columns.column[c];
        });
        return loaded;
    }

    template <class T>
    __device__ void store(T* vector) const {
        for_each_piece([&](int first, int piece) {
            Columns<T> columns;
            for (int c = 0; c < WIDTH; ++c) columns.column[c] = values[first + c];
            reinterpret_cast<Columns<T>*>(vector)[piece] = columns;
        });
    }
};

// A vector of a sum, which is left out if it is null, and its factor.
template <class T>
struct Addend {
    const T* vector;
    float factor;
};

// Adds `addend(i)` for each i from `begin` to `end`, in that order, with several loads in flight.
template <class Get>
__device__ void add_up(Fragment& total, unsigned begin, unsigned end, Get addend) {
    constexpr int AT_ONCE = (LOADS_IN_FLIGHT + PIECES - 1) / PIECES;
    for (unsigned i = begin; i < end; i += AT_ONCE) {
        decltype(addend(i)) addends[AT_ONCE] = {};
        Fragment loaded[AT_ONCE];
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k)
            if (i + k < end) addends[k] = addend(i + k);
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k)
            if (addends[k].vector) loaded[k] = Fragment::load(addends[k].vector);
#pragma unroll
        for (int k = 0; k < AT_ONCE; ++k)
            for (int c = 0; c < PIECES * WIDTH; ++c)
                total.values[c] = fmaf(addends[k].factor, loaded[k].values[c], total.values[c]);
    }
}
