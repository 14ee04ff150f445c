// CUB's device-wide algorithms behind one C function. OPERATION names one of them, and TYPE its element. As in CUB,
// a call without scratch only says how much is needed.

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>
#include <cub/device/device_select.cuh>
#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

using bfloat16_t = __nv_bfloat16;
using float32_t = float;
using float64_t = double;

struct Arguments {
    void *x, *extra, *out, *extra_out, *scratch;
    size_t bytes;
    int n, bins, length;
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

struct RowOf {
    unsigned length;
    __host__ __device__ unsigned operator()(unsigned i) const { return i / length; }
};

struct StartOf {
    int length;
    __host__ __device__ int operator()(int row) const { return row * length; }
};

template <class T>
int scan_rows(const T* x, Arguments& a) {
    const auto rows = thrust::make_transform_iterator(thrust::make_counting_iterator(0u), RowOf{unsigned(a.length)});
    return cub::DeviceScan::InclusiveSumByKey(a.scratch, a.bytes, rows, x, static_cast<T*>(a.out), a.n);
}

// `extra` holds the indices. CUB has one sort for short segments, and one that suits long ones.
template <class T>
int sort_rows(const T* x, Arguments& a) {
    const auto starts = thrust::make_transform_iterator(thrust::make_counting_iterator(0), StartOf{a.length});
    const auto* from = static_cast<const long long*>(a.extra);
    auto* to = static_cast<long long*>(a.extra_out);
    if constexpr (sizeof(T) > 2)
        return cub::DeviceSegmentedSort::StableSortPairs(a.scratch, a.bytes, x, static_cast<T*>(a.out), from, to, a.n,
                                                         a.n / a.length, starts, starts + 1);
    else
        return cub::DeviceSegmentedRadixSort::SortPairs(a.scratch, a.bytes, x, static_cast<T*>(a.out), from, to, a.n,
                                                        a.n / a.length, starts, starts + 1);
}

extern "C" int run(Arguments* a) { return OPERATION(static_cast<const TYPE*>(a->x), *a); }
