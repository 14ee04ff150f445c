// Two kernels whose length can be set finely: one bound by memory, and one by arithmetic.

extern "C" __global__ void memory(const float4* x, float4* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i];
}

extern "C" __global__ void arithmetic(const float4* x, float4* y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = x[i].x;
#pragma unroll 1
    for (int round = 0; round < n; ++round) value = fmaf(value, 0.5f, 1);
    y[i].x = value;
}
