// What a radix sort sorts: one FLAT array of `length` keys, `count` EVEN rows of that length, or LISTED segments. No
// tile holds keys of two.

#pragma once
#include "listing.cuh"

constexpr bool FLAT = !EVEN && !LISTED;

struct Spans {
    long long length;
    unsigned count;
    const Listing* listing;
    const Span* of_tile;
    int tile;

    __device__ unsigned tiles_in(long long keys) const { return (keys + tile - 1) / tile; }
    __device__ unsigned tiles() const { return LISTED ? listing->tiles() : (FLAT ? 1 : count) * tiles_in(length); }

    __device__ Span operator[](unsigned index) const {
        if (LISTED) return index < tiles() ? of_tile[index] : Span();
        const unsigned each = tiles_in(length), row = FLAT ? 0 : index / each;
        return {row * length, FLAT || row < count ? length : 0, row, row * each};
    }
};
