// Looks up a tile of keys with each block, rescores those that are present, and reads or overwrites their vectors. No
// key enters or leaves a slot during this kernel, so it needs no lock. Bound by scattered accesses to memory.
//
// A block searches its tile roughly in the order of the buckets. All the running blocks therefore cross the table
// together, and a header that several keys need is still in L2 for the later ones. The outputs then go out in the
// order of the call, and the few keys that may be guests are looked for then.

#include "probing.cuh"
#include "searching.cuh"
#include "vectors.cuh"

// Any may be null. A call that asks for rows only searches, and need not be deduplicated yet. Any other that brings
// vectors, and asks for none, overwrites those that it finds.
struct Outputs {
    char* vectors;  // a key's vector; for an absent key, the one that the call brings, or else zeros
    bool* found;
    Row* rows;              // `table.rows` for an absent key
    unsigned* buckets;      // where a candidate belongs; one past the last bucket for every other key
    unsigned* key_indices;  // 0, 1, 2, ..., to be sorted by either of those
};

constexpr int BINS = 256;

// In shared memory. The keys are those from index `first` on.
struct Tile {
    unsigned first, size;
    Key* keys;
    unsigned short* order;
    unsigned char* slots;  // SLOTS for a key that is not at home
};

// A counting sort by the top of the hash, which is also the top of the bucket's number.
__device__ void load_and_order(const Tile& tile, const Key* keys) {
    __shared__ unsigned counts[BINS];
    const auto counter = [](Key key) { return counts + hash_of(key) / (HIGHEST / BINS + 1); };
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) counts[bin] = 0;
#pragma unroll 8
    for (unsigned j = threadIdx.x; j < tile.size; j += THREADS) tile.keys[j] = __ldg(keys + tile.first + j);
    __syncthreads();
    for (unsigned j = threadIdx.x; j < tile.size; j += THREADS) atomicAdd(counter(tile.keys[j]), 1);
    __syncthreads();
    if (warp_id() == 0) {
        unsigned before = 0;
#pragma unroll
        for (int bin = 0; bin < BINS; bin += WARP) {
            const unsigned count = counts[bin + lane_id()], through = warp_scan<Sum<unsigned>>(count);
            counts[bin + lane_id()] = before + through - count;
            before += shuffle(through, WARP - 1);
        }
    }
    __syncthreads();
    for (unsigned j = threadIdx.x; j < tile.size; j += THREADS) tile.order[atomicAdd(counter(tile.keys[j]), 1)] = j;
}

// For the whole warp, with a position of the tile's order for each lane.
__device__ void look_up(const Table& table, const KeyBatch& batch, const Tile& tile, unsigned position) {
    const unsigned j = tile.order[min(position, tile.size - 1)];
    const Key key = tile.keys[j];
    const int slot = search(table, batch, table.index_of(hash_of(key)), key, tile.first + j, position < tile.size);
    if (position < tile.size) tile.slots[j] = slot;
}

// For the whole warp, with a key of the tile for each lane.
__device__ void store(const Table& table, const KeyBatch& batch, const Outputs& outputs, const Tile& tile, unsigned j) {
    char* to = nullptr;
    const char* from = nullptr;
    if (j < tile.size) {
        const unsigned i = tile.first + j, last = outputs.rows ? i : batch.last_index(i);
        Location at = {table.index_of(hash_of(tile.keys[j])), tile.slots[j]};
        if (at.slot == SLOTS && (at = find_guest(table, tile.keys[j])).slot < SLOTS) {
            const Bucket bucket = table.bucket(at.index);
            batch.rescore(bucket, at.slot, bucket.slots[at.slot].score, i);
        }
        const bool found = at.slot < SLOTS;
        const Row row = table.bucket(at.index).first_row + at.slot;
        if (!found && last != i && batch.repeats) atomicAdd(batch.repeats + last, 1);

        if (outputs.found) outputs.found[i] = found;
        if (outputs.rows) outputs.rows[i] = found ? row : table.rows;
        if (outputs.buckets) outputs.buckets[i] = !found && last == i ? at.index : table.buckets;
        if (outputs.key_indices) outputs.key_indices[i] = i;

        if (batch.vectors) from = batch.vectors + size_t(last) * table.vector_bytes;
        if (outputs.vectors) {
            to = outputs.vectors + size_t(i) * table.vector_bytes;
            if (found) from = table.vector(row);
        } else if (from && found && last == i && !outputs.rows) {
            to = table.vector(row);
        }
    }
    copy_vectors(to, from, table.vector_bytes);
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS_PER_SM)
lookup(Table table, KeyBatch batch, Outputs outputs, unsigned tile_size) {
    extern __shared__ Key keys[];
    const auto order = reinterpret_cast<unsigned short*>(keys + tile_size);
    const auto slots = reinterpret_cast<unsigned char*>(order + tile_size);
    const unsigned first = blockIdx.x * tile_size;
    const Tile tile = {first, min(tile_size, batch.n - first), keys, order, slots};

    load_and_order(tile, batch.keys);
    __syncthreads();
    for (unsigned j = threadIdx.x; j - lane_id() < tile.size; j += THREADS) look_up(table, batch, tile, j);
    __syncthreads();
    for (unsigned j = threadIdx.x; j - lane_id() < tile.size; j += THREADS) store(table, batch, outputs, tile, j);
}
