// Sums or averages the vectors of each bag, in float and in the order of its ids, with LANES threads for a bag. Bound
// by scattered reads of the rows.

#include "embedding.cuh"

// Offsets that do not rise from 0 to at most `n` give NaN, and set both `fault`, for `update`, and `reported`, which is
// in the host's memory.
extern "C" __global__ void __launch_bounds__(THREADS)
pool(Table table, char* spare, const Row* __restrict__ rows, Bags bags, Element* out, long long* fault, int* reported) {
    if (group_id() >= bags.count) return;
    const unsigned b = group_id();
    const long long begin = bags.begin(b), end = bags.begin(b + 1);
    Fragment total;
    if (0 <= begin && begin <= end && end <= bags.n && (b || !begin)) {
        add_up(total, begin, end, [&](unsigned i) {
            const char* const row = rows[i] == table.rows ? nullptr : row_at(table, spare, rows[i]);
            return Addend<Element>{reinterpret_cast<const Element*>(row), bags.weights ? float(bags.weights[i]) : 1};
        });
        if (bags.mean && begin < end)
            for (float& value : total.values) value /= end - begin;
    } else {
        for (float& value : total.values) value = nanf("");
        *fault = *reported = 1;
    }
    total.store(out + size_t(b) * DIM);
}
