// The program that gives an expression's values with their derivatives, by sparse forward differentiation.
//
// A result has a tangent for each parameter under it, and no others. An operator multiplies its operands' tangents
// by its partial derivatives where they lie, so a sum costs nothing. Tangents fill a warp's slots from the bottom,
// and the results that wait for a sibling fill them from the top.
#pragma once

#include "nodes.cuh"

enum Source { FROM_ACCUMULATOR, FROM_STACK, FROM_COLUMN, FROM_PARAMETER, FROM_CONSTANT };

// Steps that are no operator take the numbers of leaves.
constexpr int COPY = NODE_VARIABLE;
constexpr int MERGE = NODE_PARAMETER;  // adds tangent first[1] to first[0], and fills the gap with operands[0].index

struct Operand {
    unsigned source : 3, index : 29;
};

struct alignas(16) Step {
    Operand operands[2];
    unsigned short first[2];  // each operand's tangents; a parameter's is made by this step
    unsigned char count[2];
    unsigned char op;
    bool push : 1;     // the accumulator must wait on the stack
    bool uniform : 1;  // the same on every row
};
static_assert(sizeof(Step) == STEP_BYTES);

struct Plan {
    Index first_step, first_constant;
    int steps, slots, tangents;
    unsigned char owners[MAX_PARAMS];  // the parameter of each of the last result's tangents
};
static_assert(sizeof(Plan) == PLAN_BYTES);
