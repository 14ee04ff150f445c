// A thread parses a line, by the method of parser.py. It gives up on whatever is malformed or unusual, which the
// host then parses again, so this parser needs no messages and may have tighter limits.
//
// It runs twice: to count each line's nodes and constants, and then to write them. Lanes diverge freely; even
// so, joining and copying the text takes longer than this.

#include "decimal.cuh"
#include "nodes.cuh"

struct Name {
    Index text;
    int length, op;
    double value;  // a constant's value, a variable's column, or whether a function takes its argument's size
};

struct Numbered {
    int letter, first, count, op;
};

struct Vocabulary {
    const unsigned char* text;
    const Name* names;  // the functions and then the operands, each in the order of their bytes
    int functions, operands;
    Numbered variables, parameters;
    int caret;
    bool tight_signs;
};

// Null pointers make it count only.
struct Output {
    unsigned char* ops;
    Index* args;
    double* constants;
    Index first_constant;
    int nodes = 0, constant_count = 0;

    __host__ __device__ void node(int op, Index arg = 0) {
        if (ops) ops[nodes] = op, args[nodes] = arg;
        ++nodes;
    }

    __host__ __device__ void constant(double value) {
        if (ops) constants[constant_count] = value;
        node(NODE_CONSTANT, first_constant + constant_count++);
    }
};

__host__ __device__ inline bool starts_name(unsigned char c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c >= 0x80;
}

__host__ __device__ inline void skip_spaces(const unsigned char*& at) {
    while (*at == ' ' || (*at >= '\t' && *at <= '\r')) ++at;
}

__host__ __device__ inline const Name* find(const unsigned char* texts, const Name* names, int count,
                                            const unsigned char* word, int length) {
    while (count > 0) {
        const Name& middle = names[count / 2];
        int order = 0;
        for (int i = 0; !order && i < length && i < middle.length; ++i) order = word[i] - texts[middle.text + i];
        if (!order) order = length - middle.length;
        if (!order) return &middle;
        if (order > 0) names += count / 2 + 1;
        count = order > 0 ? (count - 1) / 2 : count / 2;
    }
    return nullptr;
}

__host__ __device__ inline bool put_operand(const Vocabulary& words, const unsigned char* word, int length,
                                            Output& out) {
    if (const Name* name = find(words.text, words.names + words.functions, words.operands, word, length)) {
        name->op == NODE_CONSTANT ? out.constant(name->value) : out.node(name->op, name->value);
        return true;
    }
    if (length < 2 || length > 9 || (word[1] == '0' && length > 2)) return false;
    int number = 0;
    for (int i = 1; i < length; ++i) {
        if (!is_digit(word[i])) return false;
        number = 10 * number + (word[i] - '0');
    }
    const Numbered runs[] = {words.variables, words.parameters};
    for (const Numbered& run : runs) {
        if (run.letter != word[0] || number < run.first || number - run.first >= run.count) continue;
        out.node(run.op, number - run.first);
        return true;
    }
    return false;
}

// How tightly a waiting operator binds. The first three are not operators, and stop the search for one. One that
// applies to a whole ARGUMENT waits for its comma or parenthesis.
enum Binding : unsigned char {
    FLOOR, OPEN, OPEN_BEFORE_COMMA, ARGUMENT, COMPARISON, SUM, PRODUCT, NEGATION, POWER, SIGN, CALL
};

static_assert(NODE_LESS_EQUAL == NODE_LESS + 1 && NODE_GREATER_EQUAL == NODE_GREATER + 1);

struct Waiting {
    Binding binding;
    unsigned char op;
};

// The line is `at` up to `end`, where there is a zero byte.
__host__ __device__ inline bool parse_line(const unsigned char* at, const unsigned char* end, const Vocabulary& words,
                                           Output& out) {
    Waiting waiting[MAX_WAITING];
    Waiting* top = waiting;
    *top = {FLOOR, 0};
    for (bool wants_operand = true; top < waiting + MAX_WAITING - 3;) {
        skip_spaces(at);
        if (wants_operand && starts_name(*at)) {
            const unsigned char* word = at;
            while (starts_name(*at) || is_digit(*at)) ++at;
            const int length = at - word;
            skip_spaces(at);
            if (*at == '(') {
                const Name* function = find(words.text, words.names, words.functions, word, length);
                if (!function) return false;
                *++top = {CALL, static_cast<unsigned char>(function->op)};
                *++top = {arity(function->op) == 2 ? OPEN_BEFORE_COMMA : OPEN, 0};
                if (function->value) *++top = {ARGUMENT, NODE_ABS};
                ++at;
            } else {
                if (!put_operand(words, word, length, out)) return false;
                wants_operand = false;
            }
        } else if (wants_operand && *at == '(') {
            *++top = {OPEN, 0};
            ++at;
        } else if (wants_operand && (*at == '-' || *at == '+')) {
            const bool minus = *at++ == '-';
            skip_spaces(at);
            const bool tight = words.tight_signs && (is_digit(*at) || *at == '.' || *at == '(');
            if (minus) *++top = {tight ? SIGN : NEGATION, NODE_NEG};
        } else if (wants_operand) {
            double value;
            if (!read_decimal(at, value)) return false;
            out.constant(value);
            wants_operand = false;
        } else {
            unsigned char symbol = *at++;
            const bool stars = symbol == '*' && *at == '*';
            if (stars) symbol = '^', ++at;
            const bool compares = symbol == '<' || symbol == '>', or_equal = compares && *at == '=';
            at += or_equal;
            const unsigned char power = stars ? NODE_POW : words.caret;
            const unsigned char comparison = (symbol == '<' ? NODE_LESS : NODE_GREATER) + or_equal;
            const Waiting infix = symbol == '+'   ? Waiting{SUM, NODE_ADD}
                                  : symbol == '-' ? Waiting{SUM, NODE_SUB}
                                  : symbol == '*' ? Waiting{PRODUCT, NODE_MUL}
                                  : symbol == '/' ? Waiting{PRODUCT, NODE_DIV}
                                  : symbol == '^' ? Waiting{POWER, power}
                                  : compares      ? Waiting{COMPARISON, comparison}
                                                  : Waiting{ARGUMENT, 0};
            const Binding least = stars ? CALL : symbol == '^' ? SIGN : compares ? SUM : infix.binding;
            for (; top->binding >= least; --top) out.node(top->op);
            if (compares && top->binding == COMPARISON) return false;
            wants_operand = symbol != ')';
            if (infix.op) *++top = infix;
            else if (symbol == ')' && top->binding == OPEN) --top;
            else if (symbol == ',' && top->binding == OPEN_BEFORE_COMMA) top->binding = OPEN;
            else return at > end && top == waiting;
        }
    }
    return false;
}

// Counts an expression's variables in `summary`, and returns the highest parameter that it names.
__device__ inline int summarize(const Output& nodes, unsigned* summary) {
    enum { KINDS, MAY_FOLD = 2, COLUMN_USES };  // KINDS has a bit for each, in two words
    static_assert(NODE_KINDS <= 64);
    unsigned long long kinds = 0, *const all = reinterpret_cast<unsigned long long*>(summary + KINDS);
    int parameters = 0;
    for (int i = 0; i < nodes.nodes; ++i) {
        const int op = nodes.ops[i], operands = arity(op);
        if (op == NODE_VARIABLE) atomicAdd(summary + COLUMN_USES + nodes.args[i], 1);
        if (op == NODE_PARAMETER) parameters = max(parameters, int(nodes.args[i]) + 1);
        kinds |= 1ull << op;
        if (operands && nodes.ops[i - 1] == NODE_CONSTANT && nodes.ops[i - operands] == NODE_CONSTANT)
            summary[MAY_FOLD] = 1;
    }
    if (kinds & ~__ldcg(all)) atomicOr(all, kinds);
    return parameters;
}

// Line i ends at ends[i]. `counts` is [nodes | constants][line], with no nodes for a line that is given up. `starts` is
// null on the first run, and then [nodes | constants][line + 1]. The second run also fills `param_counts`, and
// `summary`, which starts at zero.
extern "C" __global__ void parse(const unsigned char* text, const Index* ends, Index lines, Vocabulary words,
                                 int* counts, const Index* starts, unsigned char* ops, Index* args,
                                 double* constants, int* param_counts, unsigned* summary) {
    const Index line = own_expression();
    if (line >= lines || (starts && !counts[line])) return;
    const Index begin = line ? ends[line - 1] + 1 : 0, end = ends[line];
    Output out{};
    if (starts) {
        const Index node = starts[line], constant = starts[lines + 1 + line];
        out = {ops + node, args + node, constants + constant, constant};
    }
    const bool parsed = end - begin <= MAX_BYTES && parse_line(text + begin, text + end, words, out);
    counts[line] = parsed ? out.nodes : 0;
    counts[lines + line] = parsed ? out.constant_count : 0;
    if (starts) param_counts[line] = summarize(out, summary);
}
