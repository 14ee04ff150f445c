// Makes the hash table's keys and vectors, and checks that vectors belong to their keys. A thread has one element.

using Key = unsigned long long;

// A bijection, so distinct numbers give distinct keys. It is MurmurHash3's finaliser, which the table does not use.
__device__ Key key_of(Key number) {
    number = (number ^ number >> 33) * 0xff51afd7ed558ccd;
    number = (number ^ number >> 33) * 0xc4ceb9fe1a85ec53;
    return number ^ number >> 33;
}

// With `wrong`, it counts the elements that differ. Without, key i is made from first + numbers[i].
extern "C" __global__ void embeddings(Key* keys, float* vectors, long long n, int dim, Key first,
                                      const long long* numbers, unsigned long long* wrong) {
    const long long at = blockIdx.x * (long long)blockDim.x + threadIdx.x, i = at / dim, column = at % dim;
    if (i >= n) return;
    const Key key = wrong ? keys[i] : key_of(first + numbers[i]);
    const float element = key_of(key + column) >> 44;  // whole, and small enough that adding ones is exact
    if (wrong) {
        if (vectors[at] != element) atomicAdd(wrong, 1);
    } else {
        if (column == 0) keys[i] = key;
        vectors[at] = element;
    }
}
