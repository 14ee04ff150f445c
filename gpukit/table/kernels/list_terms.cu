// Gives each occurrence of an id its term of the gradient, and its row in the 32 bits that the terms are sorted by. A
// thread for each occurrence searches the offsets.

#include "embedding.cuh"
#include "terms.cuh"

// The gradients of several calls lie end to end, and this call's begin with `first_bag`. With `progress`, it also
// begins the step.
extern "C" __global__ void __launch_bounds__(THREADS) list_terms(
    const Row* rows, Bags bags, unsigned first_bag, unsigned* short_rows, Term* terms, Settings settings,
    Progress* progress
) {
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    if (i == 0 && progress && !progress->fault) {
        const double steps = ++progress->steps;
        const double correction = sqrt(1 - pow(settings.beta2, steps)) / (1 - pow(settings.beta1, steps));
        progress->step_size = settings.lr * (STATES == 2 ? correction : 1);
    }
    if (i >= bags.n) return;
    unsigned b = bags.offsets ? 0 : i / bags.size;
    for (unsigned beyond = bags.offsets ? bags.count : 0; b + 1 < beyond;) {
        const unsigned middle = (b + beyond) / 2;
        (bags.offsets[middle] <= i ? b : beyond) = middle;
    }
    const float factor = bags.mean ? 1.0f / (bags.begin(b + 1) - bags.begin(b)) : 1;
    short_rows[i] = rows[i];
    terms[i] = {first_bag + b, bags.weights ? float(bags.weights[i]) : factor};
}
