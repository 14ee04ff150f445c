// Adds up GLWE ciphertexts, the j-th of them times X^j, into `out`, which starts as zeros. A thread takes one
// coefficient of SHARE of them. Bound by reading them once.

using Torus = unsigned long long;

extern "C" __global__ void __launch_bounds__(THREADS)
pack(const Torus* __restrict__ glwes, int count, int columns, int size, Torus* out) {
    const int column = blockIdx.x * THREADS + threadIdx.x, degree = column % size, first = blockIdx.y * SHARE;
    if (column >= columns) return;
    Torus sum = 0;
#pragma unroll 8
    for (int j = first; j < min(first + SHARE, count); ++j) {
        const Torus word = glwes[size_t(j) * columns + column - j + (j > degree ? size : 0)];
        sum += j > degree ? 0 - word : word;
    }
    atomicAdd(out + column, sum);
}
