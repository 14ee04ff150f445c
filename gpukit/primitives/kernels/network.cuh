// Sorting networks on a thread's registers. Every index is a constant once the loops are unrolled.

#pragma once
#include "warp.cuh"

template <class T>
__device__ T least(T a, T b) { return b < a ? b : a; }

template <class T>
__device__ T greatest(T a, T b) { return b < a ? a : b; }

__device__ inline float least(float a, float b) { return fminf(a, b); }
__device__ inline float greatest(float a, float b) { return fmaxf(a, b); }

template <class T>
__device__ void order(T& low, T& high) {
    const T a = low, b = high;
    low = least(a, b), high = greatest(a, b);
}

// Batcher's odd-even merge sort, of each run of `size` words, which is a power of two.
template <int RUN = 2, class T, int N>
__device__ void sort_words(T (&words)[N], int size = N) {
    if constexpr (RUN <= N) {
        if (RUN > size) return;
#pragma unroll
        for (int gap = RUN / 2; gap > 0; gap /= 2)
#pragma unroll
            for (int i = 0; i < N; ++i)
                if (gap == RUN / 2 ? !(i & gap) : i & gap && i % RUN + gap < RUN) order(words[i], words[(i + gap) % N]);
        sort_words<2 * RUN>(words, size);
    }
}

// Sorts words that rise and then fall, or a rotation of such.
template <class T, int N>
__device__ void sort_bitonic(T (&words)[N]) {
#pragma unroll
    for (int gap = N / 2; gap > 0; gap /= 2)
#pragma unroll
        for (int i = 0; i < N; ++i)
            if (!(i & gap)) order(words[i], words[i | gap]);
}
