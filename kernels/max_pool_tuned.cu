// Stride-2 pooling of even-sized images. One thread loads a pack from each row of its windows and stores
// half a pack, for a few output rows. Blocks are shaped like the rows, so finding a column takes no division.
#include "tuned.cuh"

constexpr int POOL_BYTES = 32;  // per thread and window row: enough loads in flight to keep memory busy

template <typename T, int WINDOW, int BYTES>
__device__ void pool_packs(const T* x, T* y, long long rows, int out_height, int packs) {
    constexpr int N = BYTES / sizeof(T), ROWS = POOL_BYTES / BYTES, PAD = WINDOW - 2;
    int column = blockIdx.y * blockDim.x + threadIdx.x;
    if (column >= packs) return;
    long long first = (long long)blockIdx.x * blockDim.y * ROWS + threadIdx.y;

    // All loads come before any use. In place of padding, the edge is loaded again.
    Pack<T, N> in[ROWS][WINDOW];
    T before[ROWS][WINDOW];
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        long long row = min(first + r * blockDim.y, rows - 1);
        const Pack<T, N>* middle = (const Pack<T, N>*)x + 2 * row * packs + column;
#pragma unroll
        for (int k = 0; k < WINDOW; k++) {
            const Pack<T, N>* pack = middle + (k < PAD && row % out_height == 0 ? 0 : (k - PAD) * packs);
            in[r][k] = *pack;
            if (PAD) before[r][k] = ((const T*)pack)[column ? -1 : 0];
        }
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
        Pack<T, N / 2> out;
#pragma unroll
        for (int i = 0; i < N / 2; i++)
#pragma unroll
            for (int k = 0; k < WINDOW; k++)
#pragma unroll
                for (int j = -PAD; j < 2; j++) {
                    T value = 2 * i + j < 0 ? before[r][k] : in[r][k].at[max(2 * i + j, 0)];
                    out.at[i] = k == 0 && j == -PAD ? value : larger(out.at[i], value);
                }
        long long row = first + r * blockDim.y;
        if (row < rows) ((Pack<T, N / 2>*)y)[row * packs + column] = out;
    }
}

template <typename T, int WINDOW>
__device__ void pool(const T* x, T* y, long long rows, int out_height, int packs, int pack_bytes) {
    if (pack_bytes == 16) pool_packs<T, WINDOW, 16>(x, y, rows, out_height, packs);
    else if (pack_bytes == 8) pool_packs<T, WINDOW, 8>(x, y, rows, out_height, packs);
    else if constexpr (sizeof(T) <= 2) pool_packs<T, WINDOW, 4>(x, y, rows, out_height, packs);
}

template <typename T>
__global__ void max_pool_2x2(const T* __restrict__ x, T* __restrict__ y, long long rows, int out_height,
                             int packs, int pack_bytes) {
    pool<T, 2>(x, y, rows, out_height, packs, pack_bytes);
}

template <typename T>
__global__ void max_pool_3x3(const T* __restrict__ x, T* __restrict__ y, long long rows, int out_height,
                             int packs, int pack_bytes) {
    pool<T, 3>(x, y, rows, out_height, packs, pack_bytes);
}
