// The two floats of 16 bits are only stored. All arithmetic on them, a user's expressions too, is done in float32.

#pragma once

struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

template <class T> struct Widened { using Type = T; };
template <> struct Widened<__half> { using Type = float; using Pair = __half2; };
template <> struct Widened<__nv_bfloat16> { using Type = float; using Pair = __nv_bfloat162; };

template <class T>
using Wide = typename Widened<T>::Type;

template <class T>
__device__ Wide<T> widen(T value) { return value; }
