// A keyswitch as a product of bytes. A key's word is the sum of its 8 byte planes, and a digit that of LIMBS signed
// bytes, so the result modulo 2^64 is a sum of shifted int8 products.
//
// One product takes a STEP: one level of 32 mask words. Its left side is two planes of a GROUP of 8 key columns, and
// its right side 8 rows, each of which is one limb of one ciphertext. Lane 4 * g + t supplies column g and row g for
// the words 8 * t to 8 * t + 7, and receives column g of the rows 2 * t and 2 * t + 1, in all the planes.
//
// A prepared key is stored as the lanes load it: [group][32 words][level][pair of planes][lane], 16 bytes each.
//
// A product of two bytes is at most 128 * 255 in size, so an int32 holds the sum of 2^16 of them: 2,048 steps.

#pragma once
#include <cuda/std/type_traits>

#include "warp.cuh"

using Torus = unsigned long long;

constexpr int STEP = 32, GROUP = 8, OWN = 8, PAIRS = 4, KEY_PIECES = PAIRS * WARP;
static_assert(128ll * 255 * STEP * MAX_STEPS < 1ll << 31);

struct Shape {
    long long count;
    int dimension, columns, body_column, body_stride;

    __device__ int chunks() const { return (dimension + STEP - 1) / STEP; }
    __device__ int groups() const { return (columns + GROUP - 1) / GROUP; }
    __device__ long long steps() const { return static_cast<long long>(chunks()) * LEVELS; }

    // A word of (0, ..., 0, body), from which the product is subtracted. A GGSW result has the body once in each row.
    __device__ Torus start(const Torus* input, long long ciphertext, int column) const {
        return column % body_stride == body_column ? input[ciphertext * (dimension + 1) + dimension] : 0;
    }
};

// The digits of a lane's words, by the rule in reference.py.
struct Digits {
    static constexpr int BITS = BASE_LOG * LEVELS;
    using Wide = cuda::std::conditional_t<(BITS < 63), long long, __int128>;
    using Signed = cuda::std::conditional_t<(BITS < 31), int, Wide>;
    using Bytes = cuda::std::conditional_t<(LIMBS <= 4), unsigned, Torus>;

    Signed rest[OWN];
    int limb;

    // A row or a word that does not exist has zeros.
    __device__ Digits(const Torus* input, const Shape& shape, long long row, int chunk) : limb(row % LIMBS) {
        const int first = chunk * STEP + lane_id() % 4 * OWN;
        const Torus* const words = input + row / LIMBS * (shape.dimension + 1) + first;
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            const Torus word = row < shape.count * LIMBS && first + i < shape.dimension ? __ldg(words + i) : 0;
            const bool up = word << (BITS - 1) >> 62 & 1;
            const Signed whole = Signed(1) << BITS, kept = (Signed(word >> (64 - BITS)) + up) & (whole - 1);
            rest[i] = kept + up > whole / 2 ? kept - whole : kept;
        }
    }

    // The next level, least significant first, with a byte for each word.
    __device__ uint2 next() {
        constexpr Signed BASE = Signed(1) << BASE_LOG;
        constexpr Bytes MIDDLES = Bytes(0x8080808080808080);
        unsigned packed[2] = {};
#pragma unroll
        for (int i = 0; i < OWN; ++i) {
            Signed digit = rest[i] & (BASE - 1);
            rest[i] >>= BASE_LOG;
            if (digit + (rest[i] >> (BASE_LOG - 1) & 1) > BASE / 2) digit -= BASE, ++rest[i];
            const Bytes bytes = LIMBS == 1 ? Bytes(digit) : ((Bytes(digit) + MIDDLES) ^ MIDDLES) >> 8 * limb;
            packed[i / 4] |= unsigned(bytes & 0xff) << i % 4 * 8;
        }
        return {packed[0], packed[1]};
    }
};

// A lane's part of the product of a group with 8 rows.
struct Sums {
    int planes[PAIRS][2][2] = {};  // by pair, plane and row

    __device__ void add(const uint4 (&key)[PAIRS], uint2 digits) {
#pragma unroll
        for (int pair = 0; pair < PAIRS; ++pair) multiply(planes[pair][0], planes[pair][1], key[pair], digits);
    }

    __device__ Torus total(int row) const {
        Torus total = 0;
#pragma unroll
        for (int plane = 0; plane < 2 * PAIRS; ++plane) total += Torus(planes[plane / 2][plane % 2][row]) << 8 * plane;
        return total;
    }

#if __CUDA_ARCH__ >= 800
    __device__ static void multiply(int (&low)[2], int (&high)[2], uint4 key, uint2 digits) {
        asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+r"(low[0]), "+r"(low[1]), "+r"(high[0]), "+r"(high[1])
            : "r"(key.x), "r"(key.y), "r"(key.z), "r"(key.w), "r"(digits.x), "r"(digits.y));
    }
#else
    __device__ static void multiply(int (&low)[2], int (&high)[2], uint4 key, uint2 digits) {
        const auto quarter = [](int (&sums)[2], unsigned left, unsigned right) {
            asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                : "+r"(sums[0]), "+r"(sums[1])
                : "r"(left), "r"(right));
        };
        quarter(low, key.x, digits.x), quarter(high, key.y, digits.x);
        quarter(low, key.z, digits.y), quarter(high, key.w, digits.y);
    }
#endif
};
