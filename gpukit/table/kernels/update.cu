// One step of the optimiser. The terms are sorted by row, and LANES threads add up the gradient of a row's run and
// rewrite the row. Bound by scattered reads and writes of the rows.
//
// Most runs have at most SHORT terms. For those, a group is launched for each position, with few registers. The variant
// for LONG runs has a thread look for one in each SHORT positions, and keeps many loads in flight. So that a hot id is
// not left to one group, a first launch of that adds up each SEGMENT of a run but the first. Segments count from the
// start of their run, so a sum has the same bits wherever the table happens to keep the row. The long runs are bound by
// latency, so where the GPU can, the short ones are done meanwhile.

#include "embedding.cuh"
#include "runs.cuh"
#include "terms.cuh"
#include "warp.cuh"

struct Gradient {
    const unsigned* rows;
    const Term* terms;
    const Element* bags;
    float* parts;  // the sum of the segment that begins at p is at p / SEGMENT
    unsigned n;

    __device__ bool starts_long_run(unsigned p) const { return p + SHORT < n && rows[p + SHORT] == rows[p]; }

    // The start of the long run that begins in the SHORT positions before `next`, and so covers that; or else `n`.
    __device__ unsigned long_run_before(size_t next) const {
        if (next >= n) return n;
        const unsigned before = run_length(rows + next, -1, min(unsigned(next) + 1, SHORT + 2)) - 1;
        return 0 < before && before <= SHORT && starts_long_run(next - before) ? next - before : n;
    }

    __device__ Fragment segment(unsigned begin, unsigned length) const {
        Fragment total;
        add_up(total, begin, begin + min(length, SEGMENT), [&](unsigned p) {
            const Term term = terms[p];
            return Addend<Element>{bags + size_t(term.bag) * DIM, term.factor};
        });
        return total;
    }
};

__device__ void add_up_segment(const Gradient& gradient, unsigned absent) {
    if (group_id() * SEGMENT >= gradient.n) return;
    const unsigned from = group_id() * SEGMENT, row = gradient.rows[from];
    if (row == absent) return;
    const unsigned before = run_length(gradient.rows + from, -1, from + 1) - 1;
    const unsigned p = from + (SEGMENT - before % SEGMENT) % SEGMENT;
    if (!before || p >= gradient.n || gradient.rows[p] != row) return;
    const unsigned length = run_length(gradient.rows + p, 1, min(gradient.n - p, SEGMENT));
    gradient.segment(p, length).store(gradient.parts + group_id() * DIM);
}

// The formulas are those of PyTorch's SGD, Adagrad and SparseAdam.
__device__ void update_row(
    const Table& table, char* spare, const Gradient& gradient, const Settings& settings, float step_size, unsigned p
) {
    const unsigned row = gradient.rows[p];
    if (row == table.rows) return;

    char* const stored = row_at(table, spare, row);
    float* const state = reinterpret_cast<float*>(stored + STATE_OFFSET);
    Fragment weight = Fragment::load(reinterpret_cast<Element*>(stored)), states[2];
    for (int s = 0; s < STATES; ++s) states[s] = Fragment::load(state + s * DIM);

    const unsigned length = run_length(gradient.rows + p, 1, gradient.n - p);
    Fragment total = gradient.segment(p, length);
    if (LONG)
        add_up(total, p / SEGMENT + 1, p / SEGMENT + (length + SEGMENT - 1) / SEGMENT, [&](unsigned segment) {
            return Addend<float>{gradient.parts + size_t(segment) * DIM, 1};
        });

    const float rate1 = 1 - settings.beta1, rate2 = 1 - settings.beta2;
    for (int c = 0; c < PIECES * WIDTH; ++c) {
        float step = total.values[c], &first = states[0].values[c], &second = states[1].values[c];
        if (STATES == 1) {
            first += step * step;
            step /= sqrtf(first) + settings.eps;
        } else if (STATES == 2) {
            first += (step - first) * rate1;
            second += (step * step - second) * rate2;
            step = first / (sqrtf(second) + settings.eps);
        }
        weight.values[c] -= step_size * step;
    }
    weight.store(reinterpret_cast<Element*>(stored));
    for (int s = 0; s < STATES; ++s) states[s].store(state + s * DIM);
}

// Unless it is told that few blocks will do, ptxas saves registers by waiting for each load of a sum before the next.
extern "C" __global__ void __launch_bounds__(THREADS, LONG ? 1 : 0)
update(Table table, char* spare, Gradient gradient, Settings settings, const Progress* progress, bool first_launch) {
    // One block of the short runs waits, so that their kernel does not end before those of the long ones.
    if (LONG || blockIdx.x == 0) await_previous_kernel();
    if (progress->fault) return;
    if (LONG && first_launch) return add_up_segment(gradient, table.rows);
    if (LONG) {
        const unsigned found = gradient.long_run_before((size_t(blockIdx.x) * THREADS + threadIdx.x + 1) * SHORT);
        const unsigned group = ALL_LANES >> (WARP - LANES) << (lane_id() / LANES * LANES);
        for (int lane = 0; lane < LANES; ++lane)
            if (const unsigned p = __shfl_sync(group, found, lane, LANES); p < gradient.n)
                update_row(table, spare, gradient, settings, progress->step_size, p);
    } else if (const size_t p = group_id(); p < gradient.n) {
        if ((p == 0 || gradient.rows[p - 1] != gradient.rows[p]) && !gradient.starts_long_run(p))
            update_row(table, spare, gradient, settings, progress->step_size, p);
    }
}
