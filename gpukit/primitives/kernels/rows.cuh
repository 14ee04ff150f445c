// Moving arrays in vectors of up to 16 bytes. A row is one vector for each lane of a warp, and a warp's rows are
// consecutive, so a lane holds `rows[r].item[j]` = element (r * 32 + lane) * N + j of the warp tile.

#pragma once
#include "warp.cuh"

constexpr int VECTOR_BYTES = 16;
constexpr int WARP_TILE = ROWS * WARP * VECTOR_WIDTH, TILE = WARPS * WARP_TILE;

// Where element j of this lane's row r is in the warp tile.
__device__ inline int place(int r, int j) { return (r * WARP + lane_id()) * VECTOR_WIDTH + j; }

template <class T, int N>
struct alignas(sizeof(T) * N < VECTOR_BYTES ? sizeof(T) * N : VECTOR_BYTES) Vector {
    T item[N];
};

template <class T>
__device__ size_t address(const T* pointer) { return reinterpret_cast<size_t>(pointer); }

// How many of `size` elements from `start` lie below `n`.
__device__ inline int valid_count(long long start, long long n, int size) {
    return max(min(n - start, static_cast<long long>(size)), 0ll);
}

// Elements past `valid` are zero. A short or unaligned warp tile is read an element at a time.
template <class T, int N, int COUNT>
__device__ void load_rows(Vector<T, N> (&rows)[COUNT], const T* from, int valid) {
    const int first = lane_id() * N;
    from += first;
    Words<Vector<T, N>> words[COUNT];  // or else each small element would take a register
    if (valid == COUNT * WARP * N && address(from) % alignof(Vector<T, N>) == 0) {
#pragma unroll
        for (int r = 0; r < COUNT; ++r) words[r] = as_words(reinterpret_cast<const Vector<T, N>*>(from)[r * WARP]);
    } else {
#pragma unroll
        for (int r = 0; r < COUNT; ++r) {
            Vector<T, N> vector = {};
#pragma unroll
            for (int j = 0; j < N; ++j)
                if (r * WARP * N + j < valid - first) vector.item[j] = from[r * WARP * N + j];
            words[r] = as_words(vector);
        }
    }
#pragma unroll
    for (int r = 0; r < COUNT; ++r) rows[r] = from_bits<Vector<T, N>>(words[r]);
}

// The compiler would split a plain store, to share it with the code for unaligned ones.
template <class P>
__device__ void store_vector(P* to, P vector) {
    if constexpr (sizeof(P) == sizeof(uint4)) __stwb(reinterpret_cast<uint4*>(to), from_bits<uint4>(vector));
    else *to = vector;
}

template <class T, int N, int COUNT>
__device__ void store_rows(const Vector<T, N> (&rows)[COUNT], T* to, int valid) {
    const int first = lane_id() * N;
    to += first;
    if (valid == COUNT * WARP * N && address(to) % alignof(Vector<T, N>) == 0) {
#pragma unroll
        for (int r = 0; r < COUNT; ++r) store_vector(reinterpret_cast<Vector<T, N>*>(to) + r * WARP, rows[r]);
        return;
    }
#pragma unroll
    for (int r = 0; r < COUNT; ++r)
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (r * WARP * N + j < valid - first) to[r * WARP * N + j] = rows[r].item[j];
}

// Calls `visit` on every element, in no particular order, across `blocks` blocks, of which this is number `block`.
template <int COUNT, class T, class Visit>
__device__ void for_each(const T* x, long long n, Visit visit, int block = blockIdx.x, int blocks = gridDim.x) {
    constexpr int N = VECTOR_BYTES / sizeof(T), STEP = THREADS * COUNT;
    const int head = valid_count(0, n, -address(x) % VECTOR_BYTES / sizeof(T));
    const long long vectors = (n - head) / N, tail = head + vectors * N;
    if (block == 0 && threadIdx.x < head + n - tail)
        visit(x[threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head]);

    const auto* body = reinterpret_cast<const Vector<T, N>*>(x + head);
    for (long long i = 1ll * block * STEP + threadIdx.x; i < vectors; i += 1ll * blocks * STEP) {
        Vector<T, N> loaded[COUNT];
        const int valid = valid_count(i, vectors, STEP);
#pragma unroll
        for (int r = 0; r < COUNT; ++r)
            if (r * THREADS < valid) loaded[r] = body[i + r * THREADS];
#pragma unroll
        for (int r = 0; r < COUNT; ++r)
            if (r * THREADS < valid)
#pragma unroll
                for (const T value : loaded[r].item) visit(value);
    }
}

// Asks for the tile PREFETCH_DISTANCE after this block's to be brought into L2. Memory then stays busy while blocks
// wait for each other, and their own loads are short. It is only a hint, so the order of the blocks does not matter.
template <class T>
__device__ void prefetch(const T* x, long long n, int size) {
#if __CUDA_ARCH__ >= 900
    const auto request = [=](long long tile) {
        const size_t low = (address(x + tile * size) + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES;
        const size_t high = address(x + tile * size + valid_count(tile * size, n, size)) / VECTOR_BYTES * VECTOR_BYTES;
        if (low < high)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(low), "r"(unsigned(high - low)));
    };
    if (threadIdx.x != THREADS - 1) return;
    if (static_cast<int>(blockIdx.x) < PREFETCH_DISTANCE) request(blockIdx.x);
    request(blockIdx.x + PREFETCH_DISTANCE);
#endif
}
