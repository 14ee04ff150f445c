// Copies the data for fit.cu, which reads it on every step: [used variables | y | root of the weight][padded row].
// A thread copies a row. The padding repeats the last row, with the weight 0.

#include "nodes.cuh"

extern "C" __global__ void pack(const Real* X, Index row_stride, Index column_stride, Index rows, const Real* y,
                                Index y_stride, const Real* weights, Index weight_stride, const int* columns,
                                int column_count, Real* data, Index padded_rows) {
    const Index row = Index(blockIdx.x) * blockDim.x + threadIdx.x, source = min(row, rows - 1);
    if (row >= padded_rows) return;
    for (int c = 0; c < column_count; ++c)
        data[c * padded_rows + row] = X[source * row_stride + columns[c] * column_stride];
    data[column_count * padded_rows + row] = y[source * y_stride];
    data[(column_count + 1) * padded_rows + row] = row >= rows ? 0 : weights ? sqrt(weights[row * weight_stride]) : 1;
}
