// Turns each expression's mean over the rows into its loss, by the line of loss_line.cu.

#include "nodes.cuh"

extern "C" __global__ void apply_line(Real* means, Index expressions, Index rows, const double* line) {
    const Index own = own_expression();
    if (own < expressions) means[own] = line[0] * (double(means[own]) * rows) + line[1];
}
