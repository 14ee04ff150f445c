// Where a table keeps things. layout.py has the same sums for the host.
//
// A key's hash names its home bucket, of up to SLOTS slots; probing.cuh says where it goes if that is full. A slot's
// number in the whole table is its row, which indexes both `slots` and the vectors. A bucket's header spares most reads
// of its slots:
//
//   digests           a byte of each key's hash, or VACANT. No key is reserved to mean "empty".
//   min_score_bounds  for each GROUP of slots, a lower bound on its scores. Raising a score leaves that true, so a
//                     lookup never writes the header; the search for a victim raises the bounds that it finds too low.
//
// A header of all ones is that of an empty bucket.

#pragma once
#include <cuda/std/bit>

using Key = unsigned long long;
using Score = unsigned long long;
using Row = unsigned long long;

constexpr int GROUP = 8, GROUPS = SLOTS / GROUP;  // a group's slots are one cache line
constexpr int CHUNK = 16, CHUNKS = SLOTS / CHUNK;  // digests are loaded so many at a time
constexpr unsigned VACANT = 0xff;
constexpr Score HIGHEST = ~0ull;
constexpr Row NOWHERE = ~0ull;
static_assert(SLOTS % 32 == 0 && SLOTS <= VACANT);

struct alignas(16) Slot {
    Key key;
    Score score;
};

struct alignas(16) BoundPair {
    Score bound[2];
};

struct Header {
    union {
        unsigned char digests[SLOTS];
        uint4 chunks[CHUNKS];
    };
    union {
        Score min_score_bounds[GROUPS];
        BoundPair pairs[GROUPS / 2];
    };
};
static_assert(sizeof(Header) == HEADER_BYTES && sizeof(Slot) == SLOT_BYTES);

// SplitMix64's output function, a bijection in which every bit of the key moves every bit of the hash.
__device__ inline Key hash_of(Key key) {
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    return key ^ key >> 31;
}

__device__ inline unsigned digest_of(Key hash) { return (unsigned(hash) & 0xffff) * VACANT >> 16; }

// Bit i says whether byte i of the chunk is `digest`.
__device__ inline unsigned matches(uint4 chunk, unsigned digest) {
    const auto of_word = [=](unsigned word) {
        const unsigned difference = word ^ digest * 0x01010101;
        const unsigned tops = ~(((difference & 0x7f7f7f7f) + 0x7f7f7f7f) | difference) & 0x80808080;
        return tops * 0x00204081 >> 28;  // the product has the four top bits side by side, and no carries
    };
    return of_word(chunk.x) | of_word(chunk.y) << 4 | of_word(chunk.z) << 8 | of_word(chunk.w) << 12;
}

// Some of a bucket's slots, as bits in registers.
struct SlotSet {
    static constexpr int WORDS = SLOTS / 32;
    unsigned words[WORDS];

    // Removes the lowest and returns it, or SLOTS if there is none.
    __device__ int pop() {
        int first = WORDS;
        unsigned bits = 1;
        for (int w = WORDS - 1; w >= 0; --w)
            if (words[w]) first = w, bits = words[w];
        for (int w = 0; w < WORDS; ++w) words[w] = w == first ? bits & (bits - 1) : words[w];
        return 32 * first + cuda::std::countr_zero(bits);
    }

    __device__ int count() const {
        int total = 0;
        for (const unsigned word : words) total += __popc(word);
        return total;
    }
};

struct Bucket {
    Header* header;
    Slot* slots;
    Row first_row;
    int size;

    // For one thread by itself. The slots past the bucket's size are always VACANT.
    __device__ SlotSet slots_with(unsigned digest) const {
        const uint4* const chunks = header->chunks;
        SlotSet found;
        for (int w = 0; w < SlotSet::WORDS; ++w)
            found.words[w] = matches(chunks[2 * w], digest) | matches(chunks[2 * w + 1], digest) << CHUNK;
        return found;
    }
};

struct Counters {
    unsigned long long entries;
    unsigned long long guests;  // the entries that are not in their home buckets
    unsigned deferred;          // whether `place` has left work for `overflow`, which clears it
    unsigned waiting;           // the candidates that `overflow` has yet to make guests
};
static_assert(sizeof(Counters) == COUNTER_BYTES);

struct Table {
    Header* headers;
    unsigned long long* filters;  // of probing.cuh
    Counters* counters;
    Slot* slots;
    char* device_vectors;  // the first `device_rows` vectors, in device memory
    char* host_vectors;    // the others, in pinned host memory
    Row device_rows, rows;
    Row capacity;                    // the most entries, which is a little less than the rows
    unsigned buckets, size, larger;  // a bucket has `size` slots, and each of the first `larger` one more
    unsigned vector_bytes;

    __device__ unsigned index_of(Key hash) const { return (hash >> 28) * buckets >> 36; }

    __device__ Bucket bucket(unsigned index) const {
        const Row first = Row(index) * size + (index < larger ? index : larger);
        return {headers + index, slots + first, first, int(size + (index < larger))};
    }

    __device__ unsigned index_of_row(Row row) const {
        return row < Row(larger) * (size + 1) ? row / (size + 1) : (row - larger) / size;
    }

    __device__ char* vector(Row row) const {
        return row < device_rows ? device_vectors + row * vector_bytes
                                 : host_vectors + (row - device_rows) * vector_bytes;
    }
};

// Dense arrays that receive entries of the table.
struct Entries {
    Key* keys;
    char* vectors;
    Score* scores;
};
