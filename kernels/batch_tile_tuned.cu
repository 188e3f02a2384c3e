// One thread loads 16 bytes of the template and stores them into one item of the batch, or into several
// if the batch is taller than the grid. The bytes are only moved, so their type does not matter.
#include "tuned.cuh"

__global__ void tile_packs(const uint4* __restrict__ pattern, uint4* __restrict__ y, long long copies,
                           long long packs) {
    long long pack = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (pack >= packs) return;
    uint4 value = load_and_keep(pattern + pack);
    for (long long copy = blockIdx.y; copy < copies; copy += gridDim.y) y[copy * packs + pack] = value;
}
