// Makes the inputs of the primitives' benchmarks, and checks their outputs without a scan or a sort of its own. Each
// step gives a term for every index. The terms are added up in `sums`, where the host compares them.

using Sum = unsigned long long;

__device__ Sum mixed(Sum z) {  // SplitMix64's output function
    z = (z + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

__device__ Sum bits_of(T value) {
    Sum bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

// A value is its index times SCRAMBLE, so that a sort's stability can be checked.
constexpr unsigned SCRAMBLE = 0x9e3779b1, UNSCRAMBLE = 0x0e8b2f51;
static_assert(SCRAMBLE * UNSCRAMBLE == 1);

// `draws` random words are ANDed, and each halves the chance of a set bit. Floats are in [0, 1).
__device__ T random_item(long long i, int draws) {
    Sum bits = draws ? ~0ull : 0;
    for (int draw = 0; draw < draws; ++draw) bits &= mixed(16 * i + draw);
    return FLOATING ? T((bits >> 40) / 16777216.0) : T(bits);
}

__device__ Sum term(int step, T* a, void* b, long long i, long long argument) {
    auto* const flags = static_cast<bool*>(b);
    auto* const values = static_cast<unsigned*>(b);
    auto* const totals = static_cast<T*>(b);
    switch (step) {
        case FILL: a[i] = random_item(i, argument); return 0;
        case FILL_WHOLE: a[i] = T(int(mixed(i) % 15) - 7); return 0;  // float sums of these stay exact
        case FILL_FLAGS: flags[i] = mixed(~i) & 1; return 0;
        case FILL_VALUES: values[i] = unsigned(i) * SCRAMBLE; return 0;
        case FIXED_POINT: return FLOATING ? Sum(a[i] * 16777216.0) : Sum(a[i]);
        case SCAN_ERRORS: {
            const T added = argument ? a[i] : i ? a[i - 1] : 0, before = i ? totals[i - 1] : 0;
            return totals[i] != (FLOATING ? T(before + added) : T(bits_of(before) + bits_of(added)));
        }
        case NEIGHBOURS: {  // of the flagged elements, or of all
            if (flags && !flags[i]) return 0;
            long long before = i - 1;
            while (flags && before >= 0 && !flags[before]) --before;
            return mixed(bits_of(a[i]) + mixed(before < 0 ? 0 : bits_of(a[before])));
        }
        case BIN_SUM: return Sum(a[i] * argument) * Sum(a[i] * argument) * SCRAMBLE + Sum(a[i] * argument) + 1;
        case CONTENTS: return mixed(bits_of(a[i]) + mixed(values ? values[i] : 0));
        default:  // ORDER_ERRORS
            if (i == 0 || a[i - 1] < a[i]) return 0;
            return a[i - 1] != a[i] || (values && values[i - 1] * UNSCRAMBLE >= values[i] * UNSCRAMBLE);
    }
}

extern "C" __global__ void survey(int step, T* a, void* b, long long n, long long argument, Sum* sums) {
    Sum sum = 0;
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        sum += term(step, a, b, i, argument);
    if (sum) atomicAdd(sums + threadIdx.x, sum);
}
