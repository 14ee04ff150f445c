// Lists segments for their sort, with a thread for each. Segment i runs from cut i - 1 to cut i, where the cuts never
// fall, and have 0 before them and n after them. The order of the lists varies, but that of the sorted keys does not.

#include "listing.cuh"
#include "warp.cuh"

extern "C" __global__ void list_segments(const long long* cuts, long long cut_count, long long segments, long long n,
                                         int longest, int tile, Listing* listing, unsigned long long* lists,
                                         Span* spans) {
    const long long i = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
    const auto cut = [=](long long i) { return i < 0 ? 0 : i < cut_count ? max(min(cuts[i], n), 0ll) : n; };
    const long long start = cut(i - 1), length = i < segments ? cut(i) - start : 0;

    const int bits = length > 0 && length <= longest ? max(32 - __clz(int(length) - 1), LEAST_BITS) : 0;
    const unsigned peers = __match_any_sync(ALL_LANES, bits), leader = __ffs(peers) - 1;
    unsigned long long place = 0;
    if (bits && lane_id() == leader) place = atomicAdd(listing->short_ones + bits, __popc(peers));
    place = shuffle(place, leader) + __popc(peers & lower_lanes());
    if (bits) lists[list_start(bits, segments, n) + place] = start << LENGTH_BITS | length;

    Span span = {start, length};
    if (length > longest) {
        const auto before = atomicAdd(&listing->long_ones, (1ull << 32) + (length + tile - 1) / tile);
        span.number = before >> 32, span.first_tile = before;
    }
    for (unsigned waiting = __ballot_sync(ALL_LANES, length > longest); waiting; waiting &= waiting - 1) {
        const Span other = shuffle(span, __ffs(waiting) - 1);
        for (long long t = lane_id(); t * tile < other.length; t += WARP) spans[other.first_tile + t] = other;
    }
}
