// A tile is 32 * ROWS rows. Lane i holds rows i, i + 32, ... in registers, so that a warp's accesses to global
// memory coalesce. In shared memory a column is VECTORS runs of 32 vectors, so that a lane moves 16 bytes at a time
// and no two lanes meet in a bank.
#pragma once

#include "nodes.cuh"
#include "warp.cuh"

constexpr int TILE = WARP * ROWS;
constexpr int VECTOR_WIDTH = 16 / sizeof(Real);
constexpr int VECTORS = ROWS / VECTOR_WIDTH;
constexpr int COLUMN_BYTES = TILE * sizeof(Real);

struct alignas(16) Vector {
    Real value[VECTOR_WIDTH];
};

struct alignas(16) Rows {
    Real value[ROWS];

    __device__ __forceinline__ Real& operator[](int k) { return value[k]; }
    __device__ __forceinline__ Real operator[](int k) const { return value[k]; }
};

// How many rows a tile has, and how many of them remain from this lane's first on.
struct Extent {
    int tile, lane;
};

#define EACH_ROW(k) _Pragma("unroll") for (int k = 0; k < ROWS; ++k)

// Hides where a value came from, so that the optimiser computes with it here. Otherwise it does the arithmetic
// of one case of the interpreter before every jump, and multiplies out each address that an addition would give.
__device__ __forceinline__ unsigned here(unsigned value) {
    asm volatile("" : "+r"(value));
    return value;
}
__device__ __forceinline__ const Real* here(const Real* value) {
    asm volatile("" : "+l"(value));
    return value;
}

// `column` points to this lane's first vector.
__device__ __forceinline__ Rows load(const char* column) {
    Rows rows;
#pragma unroll
    for (int p = 0; p < VECTORS; ++p) {
        const Vector vector = reinterpret_cast<const Vector*>(column)[p * WARP];
#pragma unroll
        for (int i = 0; i < VECTOR_WIDTH; ++i) rows[p * VECTOR_WIDTH + i] = vector.value[i];
    }
    return rows;
}

__device__ __forceinline__ void store(char* column, const Rows& rows) {
#pragma unroll
    for (int p = 0; p < VECTORS; ++p) {
        Vector vector;
#pragma unroll
        for (int i = 0; i < VECTOR_WIDTH; ++i) vector.value[i] = rows[p * VECTOR_WIDTH + i];
        reinterpret_cast<Vector*>(column)[p * WARP] = vector;
    }
}

// This lane's rows of a column in global memory, of which `count` remain from `first` on. Rows past the end
// are given a value that keeps every operator off its slow path.
__device__ __forceinline__ Rows gather(const Real* first, Index stride, int count) {
    Rows rows;
    EACH_ROW(k) {
        rows[k] = k * WARP < count ? __ldg(first) : 1;
        first = here(first + WARP * stride);
    }
    return rows;
}

// Plain copies would leave this case of the interpreter's switch empty, and the compiler then makes them before
// every jump instead. Adding -0 changes no value.
__device__ __forceinline__ void assign(float& to, float value) {
    asm volatile("add.f32 %0, %1, 0f80000000;" : "=f"(to) : "f"(value));
}
__device__ __forceinline__ void assign(double& to, double value) {
    asm volatile("add.f64 %0, %1, 0d8000000000000000;" : "=d"(to) : "d"(value));
}
