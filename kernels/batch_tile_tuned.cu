// One thread loads 16 bytes of the template and stores them into several items of the batch.
// The bytes are only moved, so their type does not matter.
constexpr int TILE_COPIES = 4;

__global__ void tile_packs(const uint4* __restrict__ pattern, uint4* __restrict__ y, long long copies,
                           long long packs) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    long long first = i / packs * TILE_COPIES, pack = i % packs;
    uint4 value = pattern[pack];
#pragma unroll
    for (int copy = 0; copy < TILE_COPIES; copy++)
        if (first + copy < copies) y[(first + copy) * packs + pack] = value;
}
