// CUB's device-wide algorithms behind one C function. OPERATION names one of them, and TYPE its element. As in CUB,
// a call without scratch only says how much is needed.

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

using float32_t = float;
using float64_t = double;

struct Arguments {
    void *x, *extra, *out, *extra_out, *scratch;
    size_t bytes;
    int n, bins;
};

template <class T>
int scan(const T* x, Arguments& a) {
    return cub::DeviceScan::ExclusiveSum(a.scratch, a.bytes, x, static_cast<T*>(a.out), a.n);
}

template <class T>
int reduce(const T* x, Arguments& a) {
    return cub::DeviceReduce::Sum(a.scratch, a.bytes, x, static_cast<T*>(a.out), a.n);
}

template <class T>
int select(const T* x, Arguments& a) {
    return cub::DeviceSelect::Flagged(a.scratch, a.bytes, x, static_cast<const bool*>(a.extra), static_cast<T*>(a.out),
                                      static_cast<int*>(a.extra_out), a.n);
}

template <class T>
int histogram(const T* x, Arguments& a) {
    return cub::DeviceHistogram::HistogramEven(a.scratch, a.bytes, x, static_cast<int*>(a.out), a.bins + 1, T(0),
                                               T(1), a.n);
}

template <class T>
int sort(const T* x, Arguments& a) {
    return cub::DeviceRadixSort::SortKeys(a.scratch, a.bytes, x, static_cast<T*>(a.out), a.n);
}

template <class T>
int pairs(const T* x, Arguments& a) {
    return cub::DeviceRadixSort::SortPairs(a.scratch, a.bytes, x, static_cast<T*>(a.out),
                                           static_cast<const unsigned*>(a.extra), static_cast<unsigned*>(a.extra_out),
                                           a.n);
}

extern "C" int run(Arguments* a) { return OPERATION(static_cast<const TYPE*>(a->x), *a); }
