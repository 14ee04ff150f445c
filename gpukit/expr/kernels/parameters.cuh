// Parameters are padded to `stride`, or laid end to end if that is below 0.
#pragma once

#include "nodes.cuh"

template <class T>
__device__ __forceinline__ T* params_of(T* all, Index stride, const Index* starts, Index expression) {
    return all + (stride < 0 ? starts[expression] : expression * stride);
}
