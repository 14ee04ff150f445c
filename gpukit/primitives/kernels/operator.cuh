// The operator of a scan or a reduction. An element of type In becomes an Item through TRANSFORM, an expression in
// `x`. OPERATOR is an expression in `a` and `b`, and IDENTITY holds the bits of an Item. Results are
// stored as Out.
//
// With INDEXED, OPERATOR says whether `a` beats `b`, and the result is the index of the first element that none beats.

#pragma once
#include "halves.cuh"
#include "warp.cuh"

__device__ inline Item transformed(const In element) {
    const Wide<In> x = element;
    const auto value = (TRANSFORM);
    static_assert(
        !INTEGERS_ONLY || decltype(+value)(1) / 2 == 0, "transform gives floats, so dtype must name the type to work in"
    );
    return value;
}

#if INDEXED
struct Op {
    struct Value {
        Item item;
        unsigned long long index;
    };
    static constexpr bool EXACT = true;

    __device__ static bool beats(const Item a, const Item b) { return (OPERATOR); }
    __device__ static Value identity() { return {from_bits<Item>(1ull * IDENTITY), ~0ull}; }
    __device__ static Value lift(In x, unsigned long long index) { return {transformed(x), index}; }
    __device__ static Out result(Value value) { return value.index; }
    __device__ static Value combine(Value a, Value b) {
        const bool second = beats(b.item, a.item) || (b.index < a.index && !beats(a.item, b.item));
        return {second ? b.item : a.item, second ? b.index : a.index};
    }
};

// The total of elements that come in the order of their indices, which then need neither comparing nor 64 bits.
struct Run {
    Item item;
    int offset = 0;

    __device__ explicit Run(In first) : item(transformed(first)) {}
    __device__ Op::Value value(unsigned long long start) const { return {item, start + offset}; }
    __device__ void add(In x, int at) {
        if (const Item next = transformed(x); Op::beats(next, item)) item = next, offset = at;
    }
};
#else
struct Op {
    using Value = Item;
    static constexpr bool EXACT = !ROUNDS;

    __device__ static Value identity() { return from_bits<Item>(1ull * IDENTITY); }
    __device__ static Value lift(In x, unsigned long long) { return transformed(x); }
    __device__ static Out result(Value value) { return value; }
    __device__ static Value combine(const Value a, const Value b) { return (OPERATOR); }
};

struct Run {
    Item item;

    __device__ explicit Run(In first) : item(transformed(first)) {}
    __device__ Item value(unsigned long long) const { return item; }
    __device__ void add(In x, int) { item = Op::combine(item, transformed(x)); }
};
#endif

using Value = Op::Value;

// Takes each warp's total. Only the first warp gets the result.
__device__ inline Value block_reduce(Value total) {
    __shared__ Value of_warp[WARPS];
    if (lane_id() == 0) of_warp[warp_id()] = total;
    __syncthreads();
    return warp_id() ? total : warp_reduce<Op>(lane_id() < WARPS ? of_warp[lane_id()] : Op::identity());
}
