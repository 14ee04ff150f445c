// The plain design: one launch evaluates one expression, a thread for each row, with the postfix stack in local
// memory. Bound by the rate of launches. The opcodes are macros, given by launch_each.py.

constexpr int MAX_DEPTH = 12;  // no expression of the population has more nodes

extern "C" __global__ void evaluate(const unsigned char* ops, const long long* args, int nodes, const float* X,
                                    int rows, int columns, const float* params, const float* y, float* out) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    float stack[MAX_DEPTH];
    int top = -1;
    for (int i = 0; i < nodes; ++i) {
        switch (ops[i]) {
            case VARIABLE: stack[++top] = X[min(row, rows - 1) * columns + args[i]]; break;
            case PARAMETER: stack[++top] = params[args[i]]; break;
            case ADD: --top; stack[top] += stack[top + 1]; break;
            case SUB: --top; stack[top] -= stack[top + 1]; break;
            case MUL: --top; stack[top] *= stack[top + 1]; break;
            case DIV: --top; stack[top] /= stack[top + 1]; break;
            case POW: --top; stack[top] = powf(stack[top], stack[top + 1]); break;
            case ABS: stack[top] = fabsf(stack[top]); break;
            case LOG: stack[top] = logf(stack[top]); break;
            case EXP: stack[top] = expf(stack[top]); break;
        }
    }
    if (!y) {
        if (row < rows) out[row] = stack[0];
        return;
    }
    const float error = row < rows ? stack[0] - y[row] : 0;
    float sum = error * error / rows;
    for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(0xffffffff, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}
