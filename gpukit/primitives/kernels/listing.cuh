// What `list_segments` tells the two kinds of sort about segments, whose lengths the host never learns. A short one
// goes on the list for its size: the power of two that holds it. A long one gets a Span for each of its tiles.

#pragma once

constexpr int LEAST_BITS = 2, LENGTH_BITS = 16;

// A row or a long segment, its number among those, and that of its first tile.
struct Span {
    long long start, length;
    unsigned number, first_tile;
};

// It starts at zero. The Spans and the lists lie elsewhere.
struct Listing {
    unsigned long long long_ones;  // their number in the upper half, and that of their tiles in the lower
    unsigned long long short_ones[LENGTH_BITS - 1];

    __device__ unsigned tiles() const { return long_ones; }
};

// Where the list for 2^bits starts. An entry is a segment's start, above LENGTH_BITS bits of its length.
__device__ inline long long list_start(int bits, long long segments, long long n) {
    long long start = 0;
    for (int below = LEAST_BITS; below < bits; ++below) start += min(segments, below > LEAST_BITS ? n >> below - 1 : n);
    return start;
}
