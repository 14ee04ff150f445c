// A thread lowers an expression to the very words that lowering.py gives, and from the same table of codes. It
// builds the tree in scratch and walks it by the links to parents, so depth needs no stack.
//
// It runs twice: to count each expression's words and constants, and then to write them.

#include "nodes.cuh"

// Where a node's value is found, from the cheapest operand to the costliest.
enum Place : unsigned char { IMMEDIATE, UNIFORM, COLUMN, ACCUMULATOR };

struct Node {
    int start, parent;
    Place place;
    bool swapped;    // the right child is computed first
    bool uses_slot;  // somewhere in the subtree, a result waits for its sibling
};
static_assert(sizeof(Node) == NODE_BYTES);

struct Expression {
    const unsigned char* ops;
    const Index* args;
    const double* constants;
    const int* shared_columns;  // for each column of X, its place in shared memory, or -1
    Node* tree;
    int size;

    __host__ __device__ int left(int node) const { return tree[node - 1].start - 1; }
    __host__ __device__ int first(int node) const {
        return arity(ops[node]) == 1 || tree[node].swapped ? node - 1 : left(node);
    }
    __host__ __device__ int second(int node) const { return tree[node].swapped ? left(node) : node - 1; }

    __host__ __device__ void grow() const {
        for (int node = 0; node < size; ++node) {
            const int op = ops[node], right = node - 1;
            if (!arity(op)) {
                const Place place =
                    op != NODE_VARIABLE ? IMMEDIATE : shared_columns[args[node]] < 0 ? ACCUMULATOR : COLUMN;
                tree[node] = {node, 0, place, false, false};
                continue;
            }
            const int other = arity(op) == 2 ? left(node) : right;
            const Node a = tree[other], b = tree[right];
            // There is one uniform, so a node whose children both need computing takes the accumulator.
            const bool both = other != right && arity(ops[other]) && arity(ops[right]);
            const bool swapped = a.place == b.place ? right - b.start > other - a.start : b.place > a.place;
            const bool waits = other != right && a.place == ACCUMULATOR && b.place == ACCUMULATOR;
            const Place place = both || a.place > UNIFORM || b.place > UNIFORM ? ACCUMULATOR : UNIFORM;
            tree[node] = {a.start, 0, place, swapped, waits || a.uses_slot || b.uses_slot};
            tree[other].parent = tree[right].parent = node;
        }
    }
};

__host__ __device__ inline unsigned operand(unsigned kind, unsigned index) {
    return index << INDEX_SHIFT | kind << OPERAND_SHIFT;
}

// Folds loads and pushes into the instructions after them. Null pointers make it count only.
struct Writer {
    unsigned* words;
    Real* constants;
    int word_count = 0, constant_count = 0;
    unsigned last = OP_END, prelude = 0;

    __host__ __device__ void put(unsigned word) {
        const unsigned code = word & CODE_MASK, before = last & CODE_MASK;
        if (code == OP_LOAD_COLUMN) {
            word_count -= before == OP_PUSH;
            prelude = (before == OP_PUSH ? PRELUDE_PUSH_LOAD : PRELUDE_LOAD) | word >> INDEX_SHIFT << COLUMN_SHIFT;
            last = word;
            return;
        }
        if (before == OP_UNIFORM_LOAD && code >= OP_UNIFORM_NEG && code <= OP_UNIFORM_SQRT) {
            last = (last & ~CODE_MASK) | code;
        } else {
            last = word | prelude;
            prelude = 0;
            ++word_count;
        }
        if (words) words[word_count - 1] = last;
    }

    // The bits that name a leaf in an instruction.
    __host__ __device__ unsigned name(const Expression& e, int leaf) {
        const Index arg = e.args[leaf];
        if (e.ops[leaf] == NODE_PARAMETER) return operand(OPERAND_PARAMETER, arg);
        if (e.ops[leaf] == NODE_VARIABLE)
            return e.shared_columns[arg] < 0 ? operand(OPERAND_NUMBER, arg)
                                             : operand(OPERAND_COLUMN, e.shared_columns[arg]);
        if (words) constants[constant_count] = e.constants[arg];
        ++constant_count;
        return operand(OPERAND_CONSTANT, 0);
    }

    // Loads the leaf with which a subtree begins, and returns it.
    __host__ __device__ int begin(const Expression& e, int node) {
        while (arity(e.ops[node])) node = e.first(node);
        const Place place = e.tree[node].place;
        put((place == IMMEDIATE ? OP_UNIFORM_LOAD : place == COLUMN ? OP_LOAD_COLUMN : OP_LOAD_GLOBAL) | name(e, node));
        return node;
    }
};

// `codes` is lowering.CODES: [form][op].
__host__ __device__ inline void lower_expression(const Expression& e, const unsigned* codes, bool safe, Writer& out) {
    const int root = e.size - 1;
    int spills = 0;
    for (int done = out.begin(e, root); done != root;) {
        const int node = e.tree[done].parent, op = as_run(e.ops[node], safe);
        const bool uniform = e.tree[node].place == UNIFORM;
        if (arity(op) == 1) {
            out.put(codes[(FORM_UNARY + uniform) * OPS + op]);
            done = node;
            continue;
        }
        const int second = e.second(node);
        const Place place = e.tree[second].place;
        const bool waits = place == ACCUMULATOR, spilled = waits && e.tree[second].uses_slot;
        const bool computed = waits || arity(e.ops[second]);
        if (done != second) {
            if (waits) out.put(spilled ? OP_SPILL | operand(OPERAND_NUMBER, spills++) : OP_PUSH);
            else if (!uniform && e.tree[done].place == UNIFORM) out.put(OP_SPREAD);
            if (computed) {
                done = out.begin(e, second);
                continue;
            }
        }
        if (spilled) out.put(OP_RELOAD | operand(OPERAND_NUMBER, --spills));
        if (op > NODE_MAX) out.put(OP_SELECT | operand(OPERAND_NUMBER, op));
        const int form = (uniform ? FORM_UNIFORM_BINARY : FORM_BINARY + 2 * place) + e.tree[node].swapped;
        out.put(codes[form * OPS + op] | (waits ? operand(OPERAND_COLUMN, SLOT) : computed ? 0 : out.name(e, second)));
        done = node;
    }
    out.put(OP_END | (e.tree[root].place <= UNIFORM ? PRELUDE_UNIFORM : 0));
}

// `counts` is [words | constants][expression]. `starts` is null on the first run, and then
// [words | constants][expression + 1].
extern "C" __global__ void lower(const unsigned char* ops, const Index* args, const Index* node_starts,
                                 const double* constants, Index expressions, const int* shared_columns,
                                 const unsigned* codes, bool safe, void* trees, int* counts, const Index* starts,
                                 unsigned* words, Real* ordered_constants) {
    const Index own = own_expression();
    if (own >= expressions) return;
    const Index first = node_starts[own];
    const Expression e{ops + first,    args + first, constants, shared_columns, static_cast<Node*>(trees) + first,
                       int(node_starts[own + 1] - first)};
    Writer out{};
    if (starts) out = {words + starts[own], ordered_constants + starts[expressions + 1 + own]};
    else e.grow();
    lower_expression(e, codes, safe, out);
    counts[own] = out.word_count;
    counts[expressions + own] = out.constant_count;
}
