// Copies between a strided array and a dense one in C order, with a thread for each Word of the dense one. An element
// of several Words has a last axis of its own. Bound by scattered accesses to memory.

// The axes run from the last to the first, and their strides are in bytes.
struct Axes {
    long long lengths[MAX_AXES], strides[MAX_AXES];
};

extern "C" __global__ void copy_strided(Word* dense, char* strided, long long n, int count, Axes axes, bool gathers) {
    const long long i = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned long long rest = i;
#pragma unroll
    for (int axis = 0; axis < MAX_AXES && axis < count; ++axis) {
        strided += static_cast<long long>(rest % axes.lengths[axis]) * axes.strides[axis];
        rest /= axes.lengths[axis];
    }
    if (gathers) dense[i] = *reinterpret_cast<const Word*>(strided);
    else *reinterpret_cast<Word*>(strided) = dense[i];
}
