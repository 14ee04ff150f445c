// Copies 32 vectors with a warp. They are laid end to end and cut into Pieces, of up to 16 bytes, and lane l takes
// pieces l, l + 32 and so on. Accesses therefore coalesce at any dim, and the same lane always gets the same piece.

#pragma once
#include "warp.cuh"

constexpr int IN_FLIGHT = 4;  // loads of a lane before its first store; each takes up to six registers

// For the whole warp. Each lane names one vector: a null `to` skips it, and a null `from` writes zeros.
__device__ inline void copy_vectors(char* to, const char* from, unsigned bytes) {
    if (!__any_sync(ALL_LANES, to != nullptr)) return;
    const unsigned pieces = bytes / sizeof(Piece);
    for (unsigned round = 0; round < pieces; round += IN_FLIGHT) {
        Piece* targets[IN_FLIGHT] = {};
        Piece held[IN_FLIGHT] = {};
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            if (round + k >= pieces) continue;
            const unsigned at = (round + k) * WARP + lane_id(), owner = at / pieces, piece = at - owner * pieces;
            const auto target = shuffle(reinterpret_cast<Piece*>(to), owner);
            const auto source = shuffle(reinterpret_cast<const Piece*>(from), owner);
            if (target) targets[k] = target + piece;
            if (target && source) held[k] = __ldcg(source + piece);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
            if (targets[k]) __stcg(targets[k], held[k]);
    }
}
