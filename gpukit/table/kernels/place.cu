// Enters the newcomers' keys and scores. A block fetches those of its positions in their sorted order, and then gives
// each run that starts among them to one thread. That does the bucket's whole run, so there is no lock and the result
// is always the same. Bound by scattered accesses to memory; or by latency, if a few buckets get all the keys.

#include "placing.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) place(Table table, Offer offer, Plan plan) {
    __shared__ Slot staged[THREADS];
    __shared__ unsigned starts[THREADS], runs;
    const unsigned first = blockIdx.x * THREADS, p = first + threadIdx.x;
    if (threadIdx.x == 0) runs = 0;
    __syncthreads();
    if (p < offer.n && plan.buckets[p] == table.buckets) {  // it was present, or is not its key's last place
        plan.rows[p] = NOWHERE;
        plan.leaves[p] = false;
    } else if (p < offer.n) {
        if (p == 0 || plan.buckets[p - 1] != plan.buckets[p]) starts[atomicAdd(&runs, 1)] = p;
        staged[threadIdx.x] = Queue::fetch(offer, plan, p);
    }
    __syncthreads();
    if (threadIdx.x < runs) place_run(table, offer, plan, {staged, first, THREADS}, starts[threadIdx.x]);
}
