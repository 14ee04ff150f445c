// Finds the last place of each key of a call, with a thread for each place. `lasts` is an open-addressed set, at most
// half full and all -1 at first, whose entries are places. Once taken, an entry only ever changes to another place
// of the same key, so no thread waits for another. Bound by atomics in L2.

#include "bucket.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
collapse(const Key* __restrict__ keys, unsigned n, int* lasts, unsigned mask, unsigned* __restrict__ homes) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    if (thread >= n) return;
    const int i = n - 1 - thread;  // the last places run first, so that most repeats need no atomic
    const Key key = keys[i];
    for (unsigned home = hash_of(key) & mask;; home = (home + 1) & mask) {
        int other = __ldcg(lasts + home);
        if (other < 0) other = atomicCAS(lasts + home, -1, i);
        if (other >= 0 && keys[other] != key) continue;
        if (other >= 0 && other < i) atomicMax(lasts + home, i);
        homes[i] = home;
        return;
    }
}
