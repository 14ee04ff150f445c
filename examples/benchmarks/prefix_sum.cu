// One prefix sum, twice. Thrust takes its scratch from cudaMalloc in every call, waits for the GPU, and gives the
// scratch back with cudaFree, which stalls every stream. CUB runs the same kernels in scratch that it is given.

#include <cub/device/device_scan.cuh>
#include <thrust/execution_policy.h>
#include <thrust/scan.h>

extern "C" int with_thrust(const int* in, int* out, int n, void*, size_t) {
    thrust::exclusive_scan(thrust::device, in, in + n, out);
    return cudaGetLastError();
}

extern "C" int with_cub(const int* in, int* out, int n, void* scratch, size_t scratch_bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, scratch_bytes, in, out, n);
}
