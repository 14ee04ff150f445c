// Enters the newcomers' keys and scores, with a thread for each position of their sorted order. The thread at the start
// of a bucket's run does the whole run, so there is no lock and the result is always the same. Neighbouring threads
// have neighbouring buckets. Bound by scattered accesses to memory; or by latency, if a few buckets get all the keys.

#include "placing.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) place(Table table, Offer offer, Plan plan) {
    const unsigned p = blockIdx.x * THREADS + threadIdx.x;
    if (p >= offer.n) return;
    if (plan.buckets[p] == table.buckets) {  // it was present, or is not its key's last place
        plan.rows[p] = NOWHERE;
        plan.leaves[p] = false;
    } else if (p == 0 || plan.buckets[p - 1] != plan.buckets[p]) {
        place_run(table, offer, plan, p);
    }
}
