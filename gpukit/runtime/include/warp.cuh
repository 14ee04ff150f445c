// Shuffles, scans and reductions across a whole warp, for values of any type. Lower lanes stay on the left of
// `combine`.

#pragma once

constexpr int WARP = 32;
#ifdef THREADS
constexpr int WARPS = THREADS / WARP;
#endif
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ inline int lane_id() { return threadIdx.x % WARP; }
__device__ inline int warp_id() { return threadIdx.x / WARP; }
__device__ inline unsigned lower_lanes() { return (1u << lane_id()) - 1; }

// For a kernel that may be launched with `pdl`, before it touches memory. It lets the next kernel start early too.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
#endif
}

template <class To, class From>
__device__ To from_bits(const From& from) {
    To to = {};
    memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <class T>
struct Words {
    static constexpr int COUNT = (sizeof(T) + 3) / 4;
    unsigned word[COUNT];
};

template <class T>
__device__ Words<T> as_words(T value) { return from_bits<Words<T>>(value); }

template <class T, class Move>
__device__ T move_words(T value, Move move) {
    auto words = as_words(value);
#pragma unroll
    for (unsigned& word : words.word) word = move(word);
    return from_bits<T>(words);
}

template <class T>
__device__ T shuffle(T value, int lane) {
    return move_words(value, [=](unsigned word) { return __shfl_sync(ALL_LANES, word, lane); });
}

template <class T>
__device__ T shuffle_up(T value, int distance) {
    return move_words(value, [=](unsigned word) { return __shfl_up_sync(ALL_LANES, word, distance); });
}

template <class T>
__device__ T shuffle_xor(T value, int mask) {
    return move_words(value, [=](unsigned word) { return __shfl_xor_sync(ALL_LANES, word, mask); });
}

template <class T>
struct Sum {
    using Value = T;
    static constexpr bool EXACT = true;
    __device__ static T identity() { return 0; }
    __device__ static T combine(T a, T b) { return a + b; }
};

// A lane's total reaches back to lane `first`, over every `spacing`-th lane.
template <class Op, int spacing = 1>
__device__ typename Op::Value warp_scan(typename Op::Value value, int first = 0) {
#pragma unroll
    for (int distance = spacing; distance < WARP; distance *= 2) {
        const auto below = shuffle_up(value, distance);
        if (lane_id() >= first + distance) value = Op::combine(below, value);
    }
    return value;
}

// Every lane gets the result.
template <class Op>
__device__ typename Op::Value warp_reduce(typename Op::Value value) {
    return shuffle(warp_scan<Op>(value), WARP - 1);
}

// What the lower lanes add up to, from the result of warp_scan.
template <class Op>
__device__ typename Op::Value exclusive(typename Op::Value inclusive) {
    const auto below = shuffle_up(inclusive, 1);
    return lane_id() ? below : Op::identity();
}
