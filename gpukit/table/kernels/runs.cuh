// Runs of equal values in a sorted array. Most are short, so a search gallops from where it starts.

#pragma once

// The number of elements from `from` on, in steps of 1 or -1, that equal it; there are at most `most`.
template <class T>
__device__ unsigned run_length(const T* from, long long step, unsigned most) {
    unsigned equal = 1, beyond = 1;
    for (; beyond < most && from[step * beyond] == *from; beyond *= 2) equal = beyond + 1;
    for (beyond = min(beyond, most); equal < beyond;) {
        const unsigned middle = (equal + beyond) / 2;
        if (from[step * middle] == *from) equal = middle + 1;
        else beyond = middle;
    }
    return equal;
}
