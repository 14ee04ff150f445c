// The code under test. Make `contains` a linear search, and see what gpukit says.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

inline bool contains(const std::vector<int>& sorted, int key) {
    return std::binary_search(sorted.begin(), sorted.end(), key);
}

inline long total(const std::vector<int>& items) { return std::accumulate(items.begin(), items.end(), 0L); }
