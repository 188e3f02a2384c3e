// One thread writes one output: one channel of one query.
// For each of the query's points it blends the four pixels around it, and adds that up by weight.
#include "deformable_sample.cuh"

// Outside the image there are zeros.
template <typename T>
__device__ float pixel(const T* image, int height, int width, int row, int column) {
    if (row < 0 || row >= height || column < 0 || column >= width) return 0;
    return image[(long long)row * width + column];
}

template <typename T>
__global__ void deformable_sample(const T* values, const T* grid, const T* weights, T* y,
                                  long long count, int channels, int height, int width,
                                  int queries, int points) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;

    long long plane = i / queries;
    long long query = plane / channels * queries + i % queries;  // counted over the whole batch
    const T* image = values + plane * height * width;

    float sum = 0;
    for (long long point = query * points; point < (query + 1) * points; point++) {
        float across = in_pixels(grid[2 * point], width);
        float down = in_pixels(grid[2 * point + 1], height);
        int column = floorf(across);
        int row = floorf(down);
        float right = across - column;  // the share of the two pixels on the right
        float below = down - row;
        float sample = (1 - below) * (1 - right) * pixel(image, height, width, row, column) +
                       (1 - below) * right * pixel(image, height, width, row, column + 1) +
                       below * (1 - right) * pixel(image, height, width, row + 1, column) +
                       below * right * pixel(image, height, width, row + 1, column + 1);
        sum += sample * (float)weights[point];
    }
    y[i] = T(sum);
}
