// A warp evaluates one expression at a time on a tile of 32 * ROWS rows, so lanes never diverge and each
// instruction is decoded once for ROWS values. It works through a segment of expressions, tile after tile.
// A block's warps have different segments and share the tile, whose columns are in shared memory:
//
//     the variables | y and the weights, as a loss needs them | a SLOT for each warp
//
// Losses are bound by instruction issue, and the matrix by writing it.

#include "arithmetic.cuh"
#include "results.cuh"

constexpr int TARGETS = LOSS + WEIGHTED;

// In each formula, a is a row's accumulator and b the operand.
#define LIGHT_OPERATORS(F) \
    F(ADD, a + b)          \
    F(SUB, a - b)          \
    F(RSUB, b - a)         \
    F(MUL, a * b)

#define UNARY_OPERATORS(F) \
    F(NEG, -a)             \
    F(ABS, fabs(a))        \
    F(LOG, logarithm(a))   \
    F(EXP, exponential(a)) \
    F(SQRT, root(a))

// The ways into a handler. Each prelude falls through to the next, so they add a few instructions and no copy.
#define ENTRY(code)                                                          \
    case code | PRELUDE_PUSH_LOAD:                                           \
        store(tile + slot, accumulator);                                     \
    case code | PRELUDE_LOAD:                                                \
        accumulator = load(tile + (here(instruction.head) >> COLUMN_SHIFT)); \
    case code:

#define SCALAR_ENTRY(code)                   \
    case code | PRELUDE_UNIFORM:             \
        assign(instruction.scalar, uniform); \
        goto run_##code;                     \
        ENTRY(code)                          \
        run_##code:

#define BINARY_CASES(NAME, formula)                                 \
    ENTRY(OP_##NAME##_COLUMN) {                                     \
        const Rows operand = load(tile + here(instruction.number)); \
        EACH_ROW(k) {                                               \
            const Real a = accumulator[k], b = operand[k];          \
            accumulator[k] = formula;                               \
        }                                                           \
        continue;                                                   \
    }                                                               \
    SCALAR_ENTRY(OP_##NAME##_SCALAR) {                              \
        EACH_ROW(k) {                                               \
            const Real a = accumulator[k], b = instruction.scalar;  \
            accumulator[k] = formula;                               \
        }                                                           \
        continue;                                                   \
    }                                                               \
    case OP_UNIFORM_##NAME: {                                       \
        const Real a = uniform, b = instruction.scalar;             \
        uniform = formula;                                          \
        continue;                                                   \
    }

// The four forms of a long operator share its code, at the price of some moves. A copy for each would overflow
// the instruction cache.
#define SHARED_CASES(NAME, function)                            \
    ENTRY(OP_##NAME##_COLUMN) {                                 \
        right = load(tile + here(instruction.number));          \
        goto run_##NAME;                                        \
    }                                                           \
    ENTRY(OP_R##NAME##_COLUMN) {                                \
        right = accumulator;                                    \
        accumulator = load(tile + here(instruction.number));    \
        goto run_##NAME;                                        \
    }                                                           \
    SCALAR_ENTRY(OP_##NAME##_SCALAR) {                          \
        EACH_ROW(k) assign(right[k], instruction.scalar);       \
        goto run_##NAME;                                        \
    }                                                           \
    SCALAR_ENTRY(OP_R##NAME##_SCALAR) {                         \
        right = accumulator;                                    \
        EACH_ROW(k) assign(accumulator[k], instruction.scalar); \
    }                                                           \
    run_##NAME:                                                 \
        accumulator = function(accumulator, right);             \
        continue;                                               \
    case OP_UNIFORM_##NAME:                                     \
        uniform = function(uniform, instruction.scalar);        \
        continue;                                               \
    case OP_UNIFORM_R##NAME:                                    \
        uniform = function(instruction.scalar, uniform);        \
        continue;

#define UNARY_CASES(NAME, formula)         \
    ENTRY(OP_##NAME) {                     \
        EACH_ROW(k) {                      \
            const Real a = accumulator[k]; \
            accumulator[k] = formula;      \
        }                                  \
        continue;                          \
    }                                      \
    SCALAR_ENTRY(OP_UNIFORM_##NAME) {      \
        const Real a = instruction.scalar; \
        uniform = formula;                 \
        continue;                          \
    }

// The extra operator of two operands that SELECT last chose.
struct Pair {
    unsigned op;

    __device__ __forceinline__ Rows operator()(Rows a, const Rows& b) const {
        apply_extra(op, a.value, b.value);
        return a;
    }

    __device__ __forceinline__ Real operator()(Real a, Real b) const {
        Real left[] = {a};
        const Real right[] = {b};
        apply_extra(op, left, right);
        return left[0];
    }
};

extern "C" __global__ void __launch_bounds__(WARPS * WARP, MIN_BLOCKS)
    interpret(const unsigned* words, const Real* constants, const Segment* segments, Index segment_count,
              Index expressions, const int* columns, int column_count, const Real* X, Index row_stride,
              Index column_stride, Index rows, const Real* y, Index y_stride, const Real* weights,
              Index weight_stride, const Real* params, Index param_stride, const Index* param_starts, Real* out,
              Real* partials, unsigned* arrivals, unsigned slices) {
    extern __shared__ Vector shared_columns[];
    __shared__ Instruction all_staged[WARPS][STAGED_WORDS + 1];  // the loop reads one instruction ahead

    const int lane = threadIdx.x % WARP;
    // The shuffle tells the compiler that all lanes agree, so it prepares for no divergence in the dispatch.
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    const Index number = Index(blockIdx.x / slices) * WARPS + warp;
    const Segment segment = number < segment_count ? segments[number] : Segment{};
    const Program program{words, constants, params, param_stride, param_starts};
    const Destination to{out, partials, arrivals, expressions, rows, int(blockIdx.x % slices), int(slices)};
    char* const tile = reinterpret_cast<char*>(shared_columns + lane);
    Instruction* const staged = all_staged[warp];
    const unsigned slot = here((column_count + TARGETS + warp) * COLUMN_BYTES);

#if LOSS
    __shared__ MeanError::Shares shares[WARPS];
    MeanError results{shares[warp], tile + column_count * COLUMN_BYTES};
#else
    Matrix results;
#endif
    Rows accumulator = {}, spilled[MAX_SPILLS];
    Real uniform = 0;
#if EXTRAS
    Pair pair = {};
#endif
    const bool fits = segment.words < STAGED_WORDS;
    Cursor cursor = {};
    for (Index first = Index(to.slice) * TILE; first < rows; first += Index(slices) * TILE) {
        const Index row = first + lane;
        const int tile_rows = min(rows - first, Index(TILE));
        const Extent extent{tile_rows, tile_rows - lane};
        __syncthreads();
        for (int c = warp; c < column_count + TARGETS; c += WARPS) {
            const bool is_y = c == column_count, is_weights = WEIGHTED && c > column_count;
            const Index stride = is_weights ? weight_stride : is_y ? y_stride : row_stride;
            const Real* column = is_weights ? weights : is_y ? y : X + columns[c] * column_stride;
            store(tile + c * COLUMN_BYTES, gather(column + row * stride, stride, extent.lane));
        }
        __syncthreads();

        if (!segment.words) continue;

        results.begin_tile(to, segment, row);
        // A segment that fits is staged once. A longer one passes through in pieces, for every tile.
        if (!fits) cursor = {};
        do {
            if (cursor.words < segment.words) stage(staged, cursor, program, segment, slot);
            Instruction upcoming = *staged;
            for (const Instruction* next = staged + 1;;) {
                Instruction instruction = upcoming;
                upcoming = *next++;
                Rows right;
                switch (instruction.head & OPCODE_MASK) {
                    LIGHT_OPERATORS(BINARY_CASES)
#if FAST_MATH
                    BINARY_CASES(DIV, quotient(a, b))
                    BINARY_CASES(RDIV, quotient(b, a))
#else
                    SHARED_CASES(DIV, quotient)
#endif
                    SHARED_CASES(POW, power)
                    UNARY_OPERATORS(UNARY_CASES)
#if EXTRAS
                    BINARY_CASES(MIN, smaller(a, b))
                    BINARY_CASES(MAX, larger(a, b))
                    SHARED_CASES(PAIR, pair)
                    ENTRY(OP_SELECT)
                        pair.op = here(instruction.number);
                        continue;
                    ENTRY(OP_CALL)
                        apply_extra(here(instruction.number), accumulator.value);
                        continue;
                    case OP_UNIFORM_CALL: {
                        Real one[] = {uniform};
                        apply_extra(here(instruction.number), one);
                        uniform = one[0];
                        continue;
                    }
#endif
                    case OP_END | PRELUDE_UNIFORM:
                        EACH_ROW(k) assign(accumulator[k], uniform);
                        goto end;
                    ENTRY(OP_END)
                    end:
                        results.add(to, accumulator, extent);
                        continue;
                    ENTRY(OP_UNIFORM_LOAD)
                        assign(uniform, instruction.scalar);
                        continue;
                    case OPCODE_MASK:  // never made; with it the table covers the mask, and needs no range check
                    case OP_SPREAD:
                        EACH_ROW(k) assign(accumulator[k], uniform);
                        continue;
                    case OP_LOAD_GLOBAL:
                        accumulator = gather(X + here(instruction.number) * column_stride + row * row_stride,
                                             row_stride, extent.lane);
                        continue;
                    case OP_PUSH:
                        store(tile + slot, accumulator);
                        continue;
                    case OP_SPILL:
                        spilled[here(instruction.number)] = accumulator;
                        continue;
                    case OP_RELOAD:
                        store(tile + slot, spilled[here(instruction.number)]);
                        continue;
                    default:  // STOP
                        break;
                }
                break;
            }
        } while (cursor.words < segment.words);
        results.end_tile(segment);
    }
    if (segment.words) results.finish(to, segment, number);
}
