// One thread writes one query after another, for the channels that its block has in shared memory.
// Points are scattered: from global memory, each two bytes that they need would cost 32.
#include "deformable_sample.cuh"
#include "tuned.cuh"

constexpr int BLOCK = 768;

// One pixel of as many channels as fill a bank of shared memory.
template <typename T> constexpr int TOGETHER = 4 / sizeof(T);
template <typename T> using Cell = Pack<T, TOGETHER<T>>;

// Copies planes into shared memory with two zeros on every side, so that no load needs a test.
// The zeros before a row also serve as those after the row above. Gives the place of pixel (0, 0).
template <typename T>
__device__ const Cell<T>* stage(const T* __restrict__ planes, int height, int width) {
    extern __shared__ unsigned memory[];
    int pitch = width + 2;
    for (int i = threadIdx.x; i < (height + 4) * pitch + 2; i += BLOCK) memory[i] = 0;
    __syncthreads();

    Cell<T>* image = (Cell<T>*)memory + 2 * pitch + 2;
    int pixels = height * width;
#pragma unroll 5
    for (int i = threadIdx.x; i < pixels; i += BLOCK) {
        Cell<T> cell;
        for (int k = 0; k < TOGETHER<T>; k++) cell.at[k] = planes[k * pixels + i];
        image[i + 2 * ((unsigned)i / width)] = cell;
    }
    __syncthreads();
    return image;
}

// A thread loads PACK points, and their weights, at a time.
template <typename T, int PACK>
__global__ void __launch_bounds__(BLOCK)
deformable_sample_staged(const T* __restrict__ values, const T* __restrict__ grid,
                         const T* __restrict__ weights, T* __restrict__ y, int channels,
                         int height, int width, int queries, int points) {
    size_t plane = (size_t)blockIdx.x * TOGETHER<T>;
    const Cell<T>* image = stage(values + plane * height * width, height, width);
    int pitch = width + 2;
    int packs = points / PACK;
    size_t earlier = blockIdx.x / (channels / TOGETHER<T>) * (size_t)queries;  // in earlier items
    y += plane * queries;

    for (int query = threadIdx.x; query < queries; query += BLOCK) {
        size_t first = (earlier + query) * packs;
        float sums[TOGETHER<T>] = {};
#pragma unroll 1
        for (int pack = 0; pack < packs; pack++) {
            auto places = ((const Pack<T, 2 * PACK>*)grid)[first + pack];
            auto shares = ((const Pack<T, PACK>*)weights)[first + pack];
            for (int p = 0; p < PACK; p++) {
                float across = in_pixels(places.at[2 * p], width);
                float down = in_pixels(places.at[2 * p + 1], height);
                float right = across - floorf(across);
                float below = down - floorf(down);
                // In floats, to make do with one conversion: they are slow.
                const Cell<T>* at = image + (int)(floorf(down) * pitch + floorf(across));
                Cell<T> corners[4] = {at[0], at[1], at[pitch], at[pitch + 1]};
                for (int k = 0; k < TOGETHER<T>; k++) {
                    float sample = (1 - below) * (1 - right) * (float)corners[0].at[k] +
                                   (1 - below) * right * (float)corners[1].at[k] +
                                   below * (1 - right) * (float)corners[2].at[k] +
                                   below * right * (float)corners[3].at[k];
                    sums[k] += sample * (float)shares.at[p];
                }
            }
        }
        for (int k = 0; k < TOGETHER<T>; k++) y[(size_t)k * queries + query] = T(sums[k]);
    }
}
