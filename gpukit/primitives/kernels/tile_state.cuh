// How the blocks of one launch talk to each other, through memory that is never cleared between launches.
//
// A tile state is zero when it is new. Word 0 counts tickets in its low half and launches in its high half. From word
// HEADER on come slots, in which every 64-bit word is a tag above 32 bits of a value. The tag names the launch, so
// what earlier launches left is never taken for news. A word is read and written whole, so no fence is needed.

#pragma once
#include "warp.cuh"

using Word = unsigned long long;
constexpr int HEADER = 16;

__device__ inline Word load_relaxed(const Word* at) {
    Word word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(at) : "memory");
    return word;
}

__device__ inline void store_relaxed(Word* at, Word word) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(at), "l"(word) : "memory");
}

// Tiles are numbered in the order in which their blocks start. A block therefore only ever waits for blocks that are
// already running, in whatever order the GPU schedules them.
struct Ticket {
    unsigned tile, launch;
    __device__ unsigned partial() const { return 2 * launch + 2; }
    __device__ unsigned complete() const { return 2 * launch + 3; }
};

template <class T, class W>
__device__ W* slot_of(W* tile_state, unsigned slot) { return tile_state + HEADER + size_t(slot) * Words<T>::COUNT; }

// For the whole block, and a barrier. T is the type in the slots.
template <class T>
__device__ Ticket draw_ticket(Word* tile_state) {
    __shared__ Word drawn;
    // Those who read a slot must wait until the rest of its sector has come from memory, so fetch it early.
    if (threadIdx.x == WARP) asm volatile("prefetch.global.L2 [%0];" ::"l"(slot_of<T>(tile_state, blockIdx.x)));
    if (threadIdx.x == 0) {
        drawn = atomicAdd(tile_state, 1);
        if (unsigned(drawn) == gridDim.x - 1) atomicAdd(tile_state, (1ull << 32) - gridDim.x);
    }
    __syncthreads();
    return {unsigned(drawn), unsigned(drawn >> 32)};
}

template <class T>
__device__ void write_slot(Word* tile_state, unsigned slot, T value, unsigned tag) {
    const auto words = as_words(value);
#pragma unroll
    for (int i = 0; i < words.COUNT; ++i)
        store_relaxed(slot_of<T>(tile_state, slot) + i, Word(tag) << 32 | words.word[i]);
}

// Returns the tag, or 0 if the slot was caught half written.
template <class T>
__device__ unsigned read_slot(const Word* tile_state, unsigned slot, T& value) {
    Words<T> words;
    unsigned tag = 0;
#pragma unroll
    for (int i = 0; i < words.COUNT; ++i) {
        const Word word = load_relaxed(slot_of<T>(tile_state, slot) + i);
        words.word[i] = word;
        tag = i == 0 || tag == word >> 32 ? word >> 32 : 0;
    }
    value = from_bits<T>(words);
    return tag;
}
