// A thread turns an expression into the steps of steps.cuh. It never needs more steps than the expression has
// nodes, so steps and scratch are at the nodes' own offsets.

#include "steps.cuh"

struct Planner {
    const unsigned char* ops;
    const Index* args;
    const int* packed_columns;
    Step* steps;
    // The operands that await their operator: a leaf's node, or for a result, ~(its first tangent << 1 | varies).
    int* stack;
    unsigned char* owners;  // the parameter of each tangent
    Plan& plan;
    int height = 0, results = 0, tangents = 0;

    __host__ __device__ Operand leaf(int node) {
        const int op = ops[node];
        if (op == NODE_VARIABLE) return {FROM_COLUMN, unsigned(packed_columns[args[node]])};
        if (op == NODE_PARAMETER) return {FROM_PARAMETER, unsigned(args[node])};
        return {FROM_CONSTANT, unsigned(args[node] - plan.first_constant)};
    }

    __host__ __device__ void add_operator(int op, int operands) {
        const int* const given = stack + (height -= operands);
        Step step = {};
        step.op = op;
        step.uniform = true;
        // The results among the operands own the topmost tangents. Parameters get new ones above those.
        int first = tangents, taken = 0;
        for (int i = operands - 1; i >= 0; --i) {
            if (given[i] >= 0) continue;
            const int own = ~given[i] >> 1;
            step.operands[i].source = taken++ ? FROM_STACK : FROM_ACCUMULATOR;
            step.first[i] = own;
            step.count[i] = op == NODE_ADD || (op == NODE_SUB && i == 0) ? 0 : first - own;
            step.uniform &= !(~given[i] & 1);
            first = own;
        }
        for (int i = 0; i < operands; ++i) {
            if (given[i] < 0) continue;
            step.operands[i] = leaf(given[i]);
            step.uniform &= ops[given[i]] != NODE_VARIABLE;
            if (ops[given[i]] != NODE_PARAMETER) continue;
            step.first[i] = tangents;
            step.count[i] = 1;
            owners[tangents++] = args[given[i]];
        }
        step.push = !taken && results;
        const int slots = tangents + (taken ? results - 1 : results);
        if (slots > plan.slots) plan.slots = slots;
        results += 1 - taken;
        steps[plan.steps++] = step;
        stack[height++] = ~(first << 1 | !step.uniform);
        merge_from(first);
    }

    // Leaves one tangent for each parameter, so that a result never has more than MAX_PARAMS.
    __host__ __device__ void merge_from(int first) {
        unsigned seen = 0;
        for (int t = first; t < tangents;) {
            if (!(seen >> owners[t] & 1)) {
                seen |= 1u << owners[t++];
                continue;
            }
            Step step = {};
            step.op = MERGE;
            for (step.first[0] = first; owners[step.first[0]] != owners[t];) ++step.first[0];
            step.first[1] = t;
            step.operands[0].index = --tangents;
            owners[t] = owners[tangents];
            steps[plan.steps++] = step;
        }
    }

    __host__ __device__ void run(int size, bool safe) {
        for (int node = size - 1; node >= 0; --node)
            if (ops[node] == NODE_CONSTANT) plan.first_constant = args[node];
        for (int node = 0; node < size; ++node) {
            if (arity(ops[node])) add_operator(as_run(ops[node], safe), arity(ops[node]));
            else stack[height++] = node;
        }
        if (size == 1) add_operator(COPY, 1);
        plan.tangents = tangents;
        for (int t = 0; t < tangents; ++t) plan.owners[t] = owners[t];
    }
};

// `sizes` is [slots | tangents][expression], for the host to choose launches by.
extern "C" __global__ void plan_derivatives(const unsigned char* ops, const Index* args, const Index* starts,
                                            Index expressions, const int* packed_columns, bool safe, int* stacks,
                                            unsigned char* owners, void* steps, void* plans, int* sizes) {
    const Index own = own_expression();
    if (own >= expressions) return;
    const Index first = starts[own];
    Plan& plan = static_cast<Plan*>(plans)[own] = {first};
    Planner planner{ops + first,    args + first,   packed_columns, static_cast<Step*>(steps) + first,
                    stacks + first, owners + first, plan};
    planner.run(starts[own + 1] - first, safe);
    sizes[own] = plan.slots;
    sizes[expressions + own] = plan.tangents;
}
