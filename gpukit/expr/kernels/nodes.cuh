// The nodes of postfix.py, whose numbers arrive as the constants NODE_*.
#pragma once

using Index = long long;

__host__ __device__ inline int arity(int op) {
    return op <= NODE_CONSTANT ? 0 : op <= NODE_POW || (op >= NODE_MIN && op <= NODE_SAFE_POW) ? 2 : 1;
}

// The operator that stands for this one in a batch that is `safe`.
__host__ __device__ inline int as_run(int op, bool safe) {
    return safe && op == NODE_SAFE_POW ? NODE_POW : safe && op == NODE_SAFE_LOG ? NODE_LOG : op;
}

// For kernels that give a thread to each expression.
__device__ inline Index own_expression() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }
