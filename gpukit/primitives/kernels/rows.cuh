// Moving arrays in packs of up to 16 bytes. A row is one pack for each lane of a warp, and a warp's rows are
// consecutive, so a lane holds `rows[r].item[j]` = element (r * 32 + lane) * N + j of the warp's stretch.

#pragma once
#include "warp.cuh"

constexpr int PACK_BYTES = 16;
constexpr int STRETCH = ROWS * WARP * PACK, TILE = WARPS * STRETCH;

// Where element j of this lane's row r is in the warp's stretch.
__device__ inline int place(int r, int j) { return (r * WARP + lane_id()) * PACK + j; }

template <class T, int N>
struct alignas(sizeof(T) * N < PACK_BYTES ? sizeof(T) * N : PACK_BYTES) Pack {
    T item[N];
};

template <class T>
__device__ size_t address(const T* pointer) { return reinterpret_cast<size_t>(pointer); }

// How many of `size` elements from `start` lie below `n`.
__device__ inline int present(long long start, long long n, int size) {
    return max(min(n - start, static_cast<long long>(size)), 0ll);
}

// Elements past `valid` are zero. A short or unaligned stretch is read an element at a time.
template <class T, int N, int COUNT>
__device__ void load_rows(Pack<T, N> (&rows)[COUNT], const T* from, int valid) {
    const int first = lane_id() * N;
    from += first;
    Words<Pack<T, N>> words[COUNT];  // or else each small element would take a register
    if (valid == COUNT * WARP * N && address(from) % alignof(Pack<T, N>) == 0) {
#pragma unroll
        for (int r = 0; r < COUNT; ++r) words[r] = as_words(reinterpret_cast<const Pack<T, N>*>(from)[r * WARP]);
    } else {
#pragma unroll
        for (int r = 0; r < COUNT; ++r) {
            Pack<T, N> pack = {};
#pragma unroll
            for (int j = 0; j < N; ++j)
                if (r * WARP * N + j < valid - first) pack.item[j] = from[r * WARP * N + j];
            words[r] = as_words(pack);
        }
    }
#pragma unroll
    for (int r = 0; r < COUNT; ++r) rows[r] = from_bits<Pack<T, N>>(words[r]);
}

// The compiler would split a plain store, to share it with the code for unaligned ones.
template <class P>
__device__ void store_pack(P* to, P pack) {
    if constexpr (sizeof(P) == sizeof(uint4)) __stwb(reinterpret_cast<uint4*>(to), from_bits<uint4>(pack));
    else *to = pack;
}

template <class T, int N, int COUNT>
__device__ void store_rows(const Pack<T, N> (&rows)[COUNT], T* to, int valid) {
    const int first = lane_id() * N;
    to += first;
    if (valid == COUNT * WARP * N && address(to) % alignof(Pack<T, N>) == 0) {
#pragma unroll
        for (int r = 0; r < COUNT; ++r) store_pack(reinterpret_cast<Pack<T, N>*>(to) + r * WARP, rows[r]);
        return;
    }
#pragma unroll
    for (int r = 0; r < COUNT; ++r)
#pragma unroll
        for (int j = 0; j < N; ++j)
            if (r * WARP * N + j < valid - first) to[r * WARP * N + j] = rows[r].item[j];
}

// Calls `visit` on every element, in no particular order, across the whole grid.
template <int COUNT, class T, class Visit>
__device__ void for_each(const T* x, long long n, Visit visit) {
    constexpr int N = PACK_BYTES / sizeof(T), STEP = THREADS * COUNT;
    const int head = present(0, n, -address(x) % PACK_BYTES / sizeof(T));
    const long long packs = (n - head) / N, tail = head + packs * N;
    if (blockIdx.x == 0 && threadIdx.x < head + n - tail)
        visit(x[threadIdx.x < head ? threadIdx.x : tail + threadIdx.x - head]);

    const auto* body = reinterpret_cast<const Pack<T, N>*>(x + head);
    for (long long i = 1ll * blockIdx.x * STEP + threadIdx.x; i < packs; i += 1ll * gridDim.x * STEP) {
        Pack<T, N> loaded[COUNT];
        const int valid = present(i, packs, STEP);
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

// Asks for the tile AHEAD of this block's to be brought into L2. Memory then stays busy while blocks wait for each
// other, and their own loads are short. It is only a hint, so the order of the blocks does not matter.
template <class T>
__device__ void prefetch(const T* x, long long n, int size) {
#if __CUDA_ARCH__ >= 900
    const auto request = [=](long long tile) {
        const size_t low = (address(x + tile * size) + PACK_BYTES - 1) / PACK_BYTES * PACK_BYTES;
        const size_t high = address(x + tile * size + present(tile * size, n, size)) / PACK_BYTES * PACK_BYTES;
        if (low < high)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(low), "r"(unsigned(high - low)));
    };
    if (threadIdx.x != THREADS - 1) return;
    if (static_cast<int>(blockIdx.x) < AHEAD) request(blockIdx.x);
    request(blockIdx.x + AHEAD);
#endif
}
