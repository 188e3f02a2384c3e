// One thread stores 16 bytes of output at the same place in several planes.
// The divisions that find its input pixels are the costly part, and all the planes share them.
#include "tuned.cuh"

constexpr int RESIZE_PLANES = 8;

template <typename T>
__global__ void resize_packs(const T* __restrict__ x, T* __restrict__ y, long long planes, int packs,
                             int height, int width, int out_width, float scale) {
    constexpr int N = 16 / sizeof(T);
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    long long first = i / packs * RESIZE_PLANES;
    int pack = i % packs;
    if (first >= planes) return;

    int source[N], out_row = pack * N / out_width, out_column = pack * N % out_width;
#pragma unroll
    for (int k = 0; k < N; k++) {
        source[k] = min((int)((float)out_row / scale), height - 1) * width +
                    min((int)((float)out_column / scale), width - 1);
        if (++out_column == out_width) out_column = 0, out_row++;
    }

    Pack<T, N> out[RESIZE_PLANES];
#pragma unroll
    for (int p = 0; p < RESIZE_PLANES; p++) {
        const T* image = x + min(first + p, planes - 1) * (height * width);
#pragma unroll
        for (int k = 0; k < N; k++) out[p].at[k] = image[source[k]];
    }
#pragma unroll
    for (int p = 0; p < RESIZE_PLANES; p++)
        if (first + p < planes) ((Pack<T, N>*)y)[(first + p) * packs + pack] = out[p];
}
