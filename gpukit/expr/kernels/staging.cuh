// Brings a warp's instructions into shared memory, one for each lane at a time, with their parameters and
// constants already fetched. The interpreter's loop then never waits for global memory.
#pragma once

#include "rows.cuh"

// segments.py writes this layout.
struct Segment {
    Index expression, word, constant;
    int expressions, words;
};

struct alignas(2 * sizeof(Real)) Instruction {
    unsigned short opcode;
    unsigned short column;  // the offset in bytes of the one that the prelude loads
    union {
        Real scalar;
        int number;  // for a column, its offset in bytes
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

// Stages the next STAGED_WORDS instructions or fewer, then a STOP. `slot` is this warp's column number.
__device__ __forceinline__ void stage(Instruction* staged, Cursor& cursor, const Program& program,
                                      const Segment& segment, int slot) {
    const int lane = threadIdx.x % WARP;
    const unsigned earlier_lanes = (1u << lane) - 1;
    const int count = min(segment.words - cursor.words, STAGED_WORDS);
    const unsigned* words = program.words + segment.word + cursor.words;

    __syncwarp();  // every lane has left the instructions that these replace
    for (int i = lane; i - lane <= count; i += WARP) {
        const unsigned word = i < count ? words[i] : OP_STOP;
        const unsigned operand = word >> OPERAND_SHIFT & 3;
        const int index = word >> INDEX_SHIFT;
        const unsigned ends = __ballot_sync(ALL_LANES, (word & CODE_MASK) == OP_END);
        const unsigned constants = __ballot_sync(ALL_LANES, operand == OPERAND_CONSTANT);

        Instruction instruction;
        instruction.opcode = word & OPCODE_MASK;
        instruction.column = (word >> COLUMN_SHIFT & COLUMN_MASK) * COLUMN_BYTES;
        if (operand == OPERAND_PARAMETER) {
            const Index expression = segment.expression + cursor.expressions + __popc(ends & earlier_lanes);
            const Index first =
                program.param_starts ? program.param_starts[expression] : expression * program.param_stride;
            instruction.scalar = program.params[first + index];
        } else if (operand == OPERAND_CONSTANT) {
            instruction.scalar =
                program.constants[segment.constant + cursor.constants + __popc(constants & earlier_lanes)];
        } else {
            instruction.number = operand == OPERAND_COLUMN ? (index == SLOT ? slot : index) * COLUMN_BYTES : index;
        }
        if (i <= count) staged[i] = instruction;
        cursor.expressions += __popc(ends);
        cursor.constants += __popc(constants);
    }
    cursor.words += count;
    __syncwarp();
}
