// Brings a warp's instructions into shared memory, one for each lane at a time, with their parameters and
// constants already fetched. The interpreter's loop then never waits for global memory.
#pragma once

#include "rows.cuh"

struct Segment {
    Index expression, word, constant;
    int expressions, words;
};

struct alignas(2 * sizeof(Real)) Instruction {
    unsigned head;  // the opcode, and above it the offset in bytes of the column that the prelude loads
    union {
        Real scalar;
        unsigned number;  // for a column, its offset in bytes
    };
};

struct Program {
    const unsigned* words;
    const Real* constants;
    const Real* params;
    Index param_stride;
    const Index* param_starts;  // null when params is padded
};

// How far into its segment a warp has staged.
struct Cursor {
    int words, expressions, constants;
};

// Stages the next instructions, at most STAGED_WORDS - 1, and a STOP. `slot` is the offset of this warp's SLOT.
// All the words are requested first and then all their operands, so that the trips to memory overlap.
__device__ __forceinline__ void stage(Instruction* staged, Cursor& cursor, const Program& program,
                                      const Segment& segment, unsigned slot) {
    constexpr int ROUNDS = STAGED_WORDS / WARP;
    const int lane = threadIdx.x % WARP;
    const unsigned earlier_lanes = (1u << lane) - 1;
    const int count = min(segment.words - cursor.words, STAGED_WORDS - 1);
    const unsigned* source = program.words + segment.word + cursor.words + lane;
    cursor.words += count;

    unsigned words[ROUNDS];
#pragma unroll
    for (int r = 0; r < ROUNDS; ++r) words[r] = r * WARP + lane < count ? __ldg(source + r * WARP) : OP_STOP;

    Instruction instructions[ROUNDS];
#pragma unroll
    for (int r = 0; r < ROUNDS; ++r) {
        const unsigned word = words[r], operand = word >> OPERAND_SHIFT & 3, index = word >> INDEX_SHIFT;
        const unsigned ends = __ballot_sync(ALL_LANES, (word & CODE_MASK) == OP_END);
        const unsigned constants = __ballot_sync(ALL_LANES, operand == OPERAND_CONSTANT);
        const Index expression = segment.expression + (cursor.expressions + __popc(ends & earlier_lanes));
        const Index constant = segment.constant + (cursor.constants + __popc(constants & earlier_lanes));
        cursor.expressions += __popc(ends);
        cursor.constants += __popc(constants);

        Index first = expression * program.param_stride;
        if (program.param_starts && operand == OPERAND_PARAMETER) first = __ldg(program.param_starts + expression);
        const Real* scalar =
            operand == OPERAND_PARAMETER ? program.params + first + index : program.constants + constant;

        instructions[r].head = (word & OPCODE_MASK) + (word & COLUMN_MASK << COLUMN_SHIFT) * COLUMN_BYTES;
        instructions[r].number = operand == OPERAND_COLUMN ? (index == SLOT ? slot : index * COLUMN_BYTES) : index;
        if (operand == OPERAND_PARAMETER || operand == OPERAND_CONSTANT) instructions[r].scalar = __ldg(scalar);
    }

    __syncwarp();  // every lane has left the instructions that these replace
#pragma unroll
    for (int r = 0; r < ROUNDS; ++r) staged[r * WARP + lane] = instructions[r];
    __syncwarp();
}
