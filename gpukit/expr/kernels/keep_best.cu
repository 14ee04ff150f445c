// After a fit, a thread keeps an expression's new parameters if their loss is the best so far. The losses are
// those that `Batch.loss` gives, so a fit is never worse than its start by that measure.

#include "parameters.cuh"

extern "C" __global__ void keep_best(Index expressions, const Index* param_starts, const Real* start,
                                     Index start_stride, const Real* params, const Real* losses, const bool* stopped,
                                     int sign, int width, bool first, Real* best, Real* best_losses, bool* converged) {
    const Index own = own_expression();
    if (own >= expressions) return;
    const bool better = isfinite(losses[own]) && !(sign * losses[own] >= sign * best_losses[own]);
    if (!better && !first) return;
    if (better) best_losses[own] = losses[own];
    converged[own] = stopped[own] && isfinite(best_losses[own]);
    const Real* const source = better ? params + own * width : params_of(start, start_stride, param_starts, own);
    const int count = param_starts[own + 1] - param_starts[own];
    for (int j = 0; j < width; ++j) best[own * width + j] = j < count ? source[j] : 0;
}
