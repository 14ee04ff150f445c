#include <benchmark/benchmark.h>

#include "search.h"

static std::vector<int> ascending(int count) {
    std::vector<int> items(count);
    std::iota(items.begin(), items.end(), 0);
    return items;
}

static void Contains(benchmark::State& state) {
    const auto items = ascending(state.range(0));
    for (auto _ : state) benchmark::DoNotOptimize(contains(items, items.back()));
}
BENCHMARK(Contains)->Arg(1024)->Arg(65536)->MinTime(0.1);

static void Total(benchmark::State& state) {
    const auto items = ascending(state.range(0));
    for (auto _ : state) benchmark::DoNotOptimize(total(items));
    state.SetBytesProcessed(state.iterations() * items.size() * sizeof(int));
}
BENCHMARK(Total)->Arg(4096)->MinTime(0.1);
